//! Seeded random numbers, so that a script needs no matching version of `rand`.

use ndarray::{Array, ShapeBuilder};
use rand::SeedableRng;
pub use rand::{self, Rng, RngExt};
pub use rand_distr;
use rand_distr::StandardNormal;

/// A generator whose stream depends on the seed alone, on every platform.
pub fn seeded(seed: u64) -> rand_chacha::ChaCha8Rng {
    SeedableRng::seed_from_u64(seed)
}

/// An array of independent standard normal draws.
pub fn normal<S: ShapeBuilder>(shape: S, rng: &mut impl Rng) -> Array<f64, S::Dim> {
    Array::from_shape_simple_fn(shape, || rng.sample(StandardNormal))
}

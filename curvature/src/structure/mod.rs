//! Approximations that keep only each layer's own block, exactly or as a Kronecker product.
//!
//! Each is a [`LinearOperator`](ad_core::LinearOperator), made by a method of [`Curvature`](crate::Curvature).
//! The other two structures are [`Diagonal`] and [`LowRank`].

mod block_diagonal;
mod ekfac;
mod factor;
mod kfac;
mod kronecker;

pub use ad_core::operator::{Diagonal, LowRank};
pub use block_diagonal::BlockDiagonal;
pub(crate) use ekfac::EigenBlock;
pub use ekfac::Ekfac;
pub use factor::Factor;
pub use kfac::{Kfac, KroneckerFactors};
pub use kronecker::{KroneckerOptions, Sharing};

use ad_core::ndarray::{Array1, Array2, ArrayRef1};
use ad_core::{Error, Precision, Result, validate};

use crate::Block;
use crate::layer::Layer;

/// λ v, plus what `block` makes of each layer's matrix within v.
fn apply_by_layer<'a, B>(
    blocks: impl Iterator<Item = (&'a Layer, B)>,
    (dim, decay): (usize, f64),
    v: &ArrayRef1<f64>,
    block: impl Fn(B, Array2<f64>) -> Result<Array2<f64>>,
) -> Result<Array1<f64>> {
    validate::shape("vector", v.shape(), &[dim])?;
    validate::finite("vector", v)?;
    let mut product = v * decay;
    for (layer, own) in blocks {
        layer.add_to(&mut product, &block(own, layer.read(v))?);
    }
    Ok(product)
}

/// The floating-point operations of multiplying a layer's matrix by two factors that hold these many numbers.
fn two_sided_flops(layer: &Layer, [output, input]: [usize; 2]) -> f64 {
    2.0 * (output as f64 * layer.columns() as f64 + input as f64 * layer.rows as f64)
}

/// The relative size below which an eigenvalue may be a rounded zero. A shift that is added afterwards is exact, so
/// then only the inversion's own rounding counts.
fn rounding(precision: Precision, shift: f64, side: usize) -> f64 {
    side as f64 * if shift > 0.0 { f64::EPSILON } else { precision.epsilon() }
}

fn singular(block: &Block, least_eigenvalue: f64) -> Error {
    let what = format!("the block of {:?}, up to rounding (raise the damping),", block.name);
    Error::Indefinite { what, least_eigenvalue }
}

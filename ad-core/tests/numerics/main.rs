//! Dense linear algebra, operators, solvers and minimisers, against closed forms and identities.

mod linalg;
mod operators;
mod optim;
mod solvers;

use ad_core::linalg::qr;
use ad_core::ndarray::{Array1, Array2, ArrayRef, Dimension};
use ad_core::random::{normal, seeded};

/// A symmetric matrix with these eigenvalues and random eigenvectors.
fn with_spectrum(values: &Array1<f64>, seed: u64) -> Array2<f64> {
    let q = qr(&normal((values.len(), values.len()), &mut seeded(seed))).unwrap().q;
    (&q * values).dot(&q.t())
}

#[track_caller]
fn assert_close<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>, tolerance: f64) {
    assert_eq!(found.shape(), expected.shape());
    let (gap, size) = ((found - expected).pow2().sum().sqrt(), expected.pow2().sum().sqrt());
    assert!(gap <= tolerance * size, "off by {gap:e} in a norm of {size:e}");
}

#[track_caller]
fn assert_refused<T>(result: ad_core::Result<T>, words: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(words), "{message}");
}

//! Estimators and comparisons, on matrices whose answers are known.

mod comparison;
mod coverage;
mod range;
mod spectra;
mod stochastic;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use curvature::Result;
use curvature::ad_core::LinearOperator;
use curvature::ad_core::linalg::{matmul, qr};
use curvature::ad_core::random::{normal, seeded};
use curvature::ndarray::{Array1, Array2, ArrayRef, ArrayRef1, Dimension};

/// A symmetric matrix with these eigenvalues and random eigenvectors.
fn with_spectrum(values: &Array1<f64>, seed: u64) -> Array2<f64> {
    let q = qr(&normal((values.len(), values.len()), &mut seeded(seed))).unwrap().q;
    matmul(&(&q * values), &q.t()).unwrap()
}

/// The values f(0), …, f(n − 1).
fn spectrum(n: usize, f: impl Fn(f64) -> f64) -> Array1<f64> {
    Array1::from_shape_fn(n, |i| f(i as f64))
}

fn norm<D: Dimension>(array: &ArrayRef<f64, D>) -> f64 {
    array.pow2().sum().sqrt()
}

/// An operator that offers only its product, and counts the calls.
struct Counted<A>(A, AtomicUsize);

impl<A: LinearOperator> Counted<A> {
    fn new(operator: A) -> Self {
        Self(operator, AtomicUsize::new(0))
    }

    /// The products since the last call.
    fn take(&self) -> usize {
        self.1.swap(0, Relaxed)
    }
}

impl<A: LinearOperator> LinearOperator for Counted<A> {
    fn dim(&self) -> usize {
        self.0.dim()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        self.1.fetch_add(1, Relaxed);
        self.0.apply(v)
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(words), "{message}");
}

//! The curvature matrices of a problem: against a naive dense oracle, known answers and curvlinops.

mod bad_input;
mod batches;
mod cases;
mod exact;
mod generate;
mod known;
mod losses;
mod oracle;
mod peers;
mod single;
mod structured;

use ad_core::ndarray::{ArrayRef, Dimension};

fn norm<D: Dimension>(array: &ArrayRef<f64, D>) -> f64 {
    array.pow2().sum().sqrt()
}

/// Requires agreement to 10⁻¹² of `size`, in Frobenius norm.
#[track_caller]
fn assert_within<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>, size: f64, what: &str) {
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let gap = norm(&(found - expected));
    assert!(gap <= 1e-12 * size, "{what} is off by {gap:e} in a norm of {size:e}");
}

#[track_caller]
fn assert_close<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>, what: &str) {
    assert_within(found, expected, norm(expected), what);
}

#[track_caller]
fn assert_refused<T>(result: ad_core::Result<T>, words: &[&str]) {
    let text = result.err().expect("a refusal").to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} are not all in: {text}");
}

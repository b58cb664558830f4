//! Data and assertions that the tests share.

use std::f64::consts::TAU;

use gp::ad_core::linalg::Cholesky;
use gp::ad_core::random::{normal, seeded};
use gp::ndarray::{Array1, Array2, ArrayRef, Axis, Dimension};
use gp::{Gp, Kernel, Likelihood, Method, Result};
use serde_json::Value;

/// sin(Σx) with noise of standard deviation 0.2, at standard normal inputs.
pub fn wave(rows: usize, columns: usize, seed: u64) -> (Array2<f64>, Array1<f64>) {
    let rng = &mut seeded(seed);
    let x = normal((rows, columns), rng);
    let y = x.sum_axis(Axis(1)).sin() + 0.2 * normal(rows, rng);
    (x, y)
}

pub fn labels(y: &Array1<f64>) -> Array1<f64> {
    y.mapv(|y| f64::from(y > 0.0))
}

pub fn methods() -> impl Iterator<Item = Method> {
    Method::NAMES.into_iter().map(|name| name.parse().unwrap())
}

/// A model whose kernel and noise are given, so that no method's start differs from another's.
pub fn given(method: Method) -> Result<Gp> {
    let kernel = Kernel::matern52().with("length_scale", 1.2)?.with("variance", 0.9)?;
    Ok(Gp::default().method(method).kernel(kernel).likelihood(Likelihood::gaussian().with("noise", 0.05)?))
}

/// The log evidence of a GP with a zero mean, and its mean and covariance at new rows, from the textbook's formulas.
pub fn dense_posterior(
    noisy: &Array2<f64>,
    y: &Array1<f64>,
    cross: &Array2<f64>,
    prior: &Array2<f64>,
) -> Result<(f64, Array1<f64>, Array2<f64>)> {
    let cholesky = Cholesky::new(noisy)?;
    let weights = cholesky.solve(y)?;
    let evidence = -0.5 * (y.dot(&weights) + cholesky.log_determinant() + y.len() as f64 * TAU.ln());
    Ok((evidence, weights.dot(cross), prior - cross.t().dot(&cholesky.solve(cross)?)))
}

/// Every number in a JSON array, however nested.
pub fn numbers(value: &Value) -> Array1<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        other => Array1::from_elem(1, other.as_f64().expect("a number")),
    }
}

pub fn matrix(value: &Value, columns: usize) -> Array2<f64> {
    let entries = numbers(value);
    let rows = entries.len() / columns;
    entries.into_shape_with_order((rows, columns)).unwrap()
}

/// Every entry is within `tolerance` times the largest expected magnitude.
#[track_caller]
pub fn assert_close<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>, tolerance: f64) {
    assert_eq!(found.shape(), expected.shape());
    let allowed = tolerance * expected.fold(0.0, |largest, x| x.abs().max(largest));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= allowed, "entry {index} is {found:e}, expected {expected:e}");
    }
}

/// The call fails with a message that holds these words.
#[track_caller]
pub fn refused<T>(result: Result<T>, words: &str) {
    let Err(error) = result else { panic!("expected an error about {words:?}") };
    assert!(error.to_string().contains(words), "{error} does not mention {words:?}");
}

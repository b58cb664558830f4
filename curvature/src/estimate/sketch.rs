//! The budget of an estimator that builds a basis from its probes, and so cannot add one probe at a time.

use ad_core::LinearOperator;
use ad_core::ndarray::Array1;

use super::result::{Entries, judge};
use super::{Budget, Estimate};
use crate::Result;

pub(super) fn exact_trace(diagonal: Array1<f64>) -> (f64, f64) {
    (diagonal.sum(), 0.0)
}

pub(super) fn exact_diagonal(diagonal: Array1<f64>) -> (Array1<f64>, Array1<f64>) {
    let error = Array1::zeros(diagonal.len());
    (diagonal, error)
}

/// Runs `estimate` on a number of products: once on the whole budget, or under a tolerance on twice as many
/// each time. A run that could afford one product for each row takes the exact diagonal in its place.
pub(super) fn redrawing<T: Entries>(
    operator: &dyn LinearOperator,
    budget: Budget,
    exact: fn(Array1<f64>) -> (T, T),
    estimate: &mut dyn FnMut(usize) -> Result<Estimate<T>>,
) -> Result<Estimate<T>> {
    let mut checkpoints = budget.checkpoints(2.0);
    let mut used = 0;
    loop {
        let left = budget.products - used;
        // A run takes all that is left when the next one could not be twice its size.
        let count = checkpoints.next().filter(|&count| count <= left / 3).unwrap_or(left);
        if count >= operator.dim() {
            let (value, error) = exact(operator.diagonal()?);
            return judge(Estimate::new(value, error, used + operator.dim(), None), Budget::from(count));
        }
        let mut result = judge(estimate(count)?, budget)?;
        used += result.products;
        if result.converged || count == left {
            result.products = used;
            return Ok(result);
        }
    }
}

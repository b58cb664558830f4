//! Squared distances between the columns of two arrays.

use ad_core::{Var, concatenate};

use crate::data::column;

/// The largest ‖a‖² for which the product's rounding, about ε‖a‖², stays below 10⁻¹¹.
const PRODUCT_REACH: f64 = 4e4;

pub(super) type Distance = fn(Var, Var) -> Var;

/// The fastest way that is accurate for points whose squared norms are about `reach` at most.
pub(super) fn fastest(dimensions: usize, reach: f64) -> Distance {
    if dimensions > 2 && reach <= PRODUCT_REACH { by_product } else { by_differences }
}

/// Both sets of points, less the mean of the first.
///
/// A stationary kernel is the same for any origin, so the origin needs no derivative. Moving it before scaling
/// keeps the digits of inputs such as time stamps.
pub(super) fn centred(a: Var, b: Var) -> (Var, Var) {
    let origin = column(a.stop_gradient().mean_axis(1));
    (a - origin, b - origin)
}

/// Σ_d (a_dm − b_dn)², one pass for each dimension. It is accurate for near points and zero for equal ones.
pub(super) fn by_differences(a: Var, b: Var) -> Var {
    let squares = (0..a.dim(0)).map(|d| (column(a.at(d)) - b.at(d)).square());
    squares.reduce(|sum, square| sum + square).unwrap_or_else(|| Var::zeros([a.dim(1), b.dim(1)]))
}

/// ‖a‖² + ‖b‖² − 2aᵀb as one matrix product.
///
/// Its error is of either sign, so it suits a kernel that has a finite slope in r² at zero.
fn by_product(a: Var, b: Var) -> Var {
    let norms = |points: Var| points.square().sum_axis(0).insert_axis(0);
    let ones = |points: Var| Var::ones([1, points.dim(1)]);
    concatenate(&[-2.0 * a, norms(a), ones(a)], 0).t().matmul(concatenate(&[b, ones(b), norms(b)], 0))
}

//! Integrals against a normal density, one for each row.

use ad_core::linalg::symmetric_eigenvalues;
use ad_core::ndarray::{Array1, Array2};
use ad_core::{Result, Var};

use crate::data::column;
use crate::tape::Prediction;

/// E g(f) under N(μ, v) as Σ_q w_q g(μ + √v t_q), by the Gauss-Hermite rule with this many nodes.
pub(super) fn expectation(nodes: usize, f: Prediction, g: impl FnOnce(Var) -> Var) -> Var {
    match gauss_hermite(nodes) {
        Ok((t, weights)) => {
            // The floor keeps the root's derivative finite where a kernel's variance is zero.
            let points = f.mean + column(Var::constant(&t)) * f.variance.maximum(1e-300).sqrt();
            (column(Var::constant(&weights)) * g(points)).sum_axis(0)
        }
        Err(error) => Var::fail(error),
    }
}

/// h₀(t), h₁(t), …: the Hermite polynomials that are orthonormal under N(0, 1), by t hₖ = √(k + 1) hₖ₊₁ + √k hₖ₋₁.
pub(super) fn hermite(t: f64) -> impl Iterator<Item = f64> {
    (0..).map(f64::from).scan((0.0, 1.0), move |(previous, current): &mut (f64, f64), k| {
        (*previous, *current) = (*current, (t * *current - k.sqrt() * *previous) / (k + 1.0).sqrt());
        Some(*previous)
    })
}

/// The nodes and weights for N(0, 1).
///
/// The nodes are the eigenvalues of that recurrence. The weights 1 / Σₖ hₖ(t)² stay accurate in the tails, where
/// those from eigenvectors do not.
fn gauss_hermite(count: usize) -> Result<(Array1<f64>, Array1<f64>)> {
    let entry = |(i, j): (usize, usize)| if i.abs_diff(j) == 1 { (i.max(j) as f64).sqrt() } else { 0.0 };
    let roots = symmetric_eigenvalues(&Array2::from_shape_fn((count, count), entry))?;
    let nodes = Array1::from_shape_fn(count, |q| 0.5 * (roots[q] - roots[count - 1 - q]));
    let weights = nodes.mapv(|t| hermite(t).take(count).map(|h| h * h).sum::<f64>().recip());
    Ok((nodes, weights))
}

/// log E exp g(f) under N(μ, v), where g changes over a distance `width` around `centre`.
///
/// Gauss-Hermite nodes would step over a peak that is much narrower than √v, as with a large count. This is the
/// trapezoid rule over μ ± 12√v in the variable t, with f = centre + width · sinh t, which resolves both scales.
pub(super) fn log_expectation(f: Prediction, centre: Var, width: Var, g: impl FnOnce(Var) -> Var) -> Var {
    const NODES: usize = 256;
    let asinh = |x: Var| {
        let magnitude = (x.abs() + (x.square() + 1.0).sqrt()).log();
        ad_core::select(x.lt(0.0), -magnitude, magnitude)
    };
    let mean = (f.mean - centre) / width;
    let deviation = (f.variance.sqrt() / width).maximum(1e-8 * (1.0 + mean.abs()));
    let (low, high) = (asinh(mean - 12.0 * deviation), asinh(mean + 12.0 * deviation));
    let t = low + (high - low) * column(Var::arange(NODES) / (NODES - 1) as f64);
    let (sinh, cosh) = (0.5 * (t.expm1() - (-t).expm1()), 0.5 * (t.exp() + (-t).exp()));
    let log_weights = cosh.log() - 0.5 * ((sinh - mean) / deviation).square();
    (log_weights + g(centre + width * sinh)).logsumexp_axis(0) - log_weights.logsumexp_axis(0)
}

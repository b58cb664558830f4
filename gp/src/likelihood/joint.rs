//! The covariance of observations where it has no closed form, by Mehler's expansion.
//!
//! Write E(y | f) at row i as Σₖ cᵢₖ hₖ(t), with f = μᵢ + √vᵢ t and the orthonormal Hermite polynomials hₖ. Two rows
//! whose f have the correlation ρ then have the covariance Σₖ ρᵏ cᵢₖ cⱼₖ, from k = 1. What the first terms leave out
//! is at most what they leave of the two variances, so the error is known.

use std::f64::consts::TAU;

use ad_core::linalg::matmul;
use ad_core::ndarray::{Array1, Array2, ArrayRef1, Axis};
use ad_core::{Error, Result, Var};

use super::Likelihood;
use super::quadrature::hermite;
use crate::data::{column, compute};
use crate::normal::Prediction;

/// The trapezoid rule in t, over ±12, is fine enough for the longest expansion.
const SPACING: f64 = 0.02;
const NODES: usize = 1201;
const TERMS: [usize; 4] = [32, 128, 512, 2048];
/// Relative to the variance of an observation.
const TOLERANCE: f64 = 1e-8;

/// cᵢₖ as terms × rows, from k = 1.
fn coefficients(likelihood: &Likelihood, latent: &Prediction, observed: &Prediction) -> Result<Array2<f64>> {
    let t = Array1::from_shape_fn(NODES, |node| SPACING * (node as f64 - (NODES / 2) as f64));
    let weights = (-0.5 * t.pow2()).exp() * (SPACING / TAU.sqrt());
    let centred: Array2<f64> = compute(|| {
        let f = latent.on_tape();
        let points = f.mean + column(Var::constant(&t)) * f.variance.sqrt();
        let means = likelihood.with_constants(|bound| bound.conditional_mean(points));
        means - Var::constant(&weights).matmul(means)
    })?;
    let variances = weights.dot(&centred.pow2());
    let allowed = TOLERANCE * &observed.variance + (1e-14 * &observed.mean).pow2();
    for terms in TERMS {
        let mut basis = Array2::zeros((NODES, terms));
        for ((mut row, &t), weight) in basis.rows_mut().into_iter().zip(&t).zip(&weights) {
            row.iter_mut().zip(hermite(t).skip(1)).for_each(|(entry, h)| *entry = weight * h);
        }
        let found = matmul(&basis.t(), &centred)?;
        let left_out = &variances - found.pow2().sum_axis(Axis(0));
        if left_out.iter().zip(&allowed).all(|(left_out, allowed)| left_out <= allowed) {
            return Ok(found);
        }
    }
    let detail = "the latent variance is too large for its series; estimate it from samples".into();
    Err(Error::NotConverged { what: "the covariance of observations", detail })
}

/// From the mean and the covariance of f.
pub(super) fn expanded(
    likelihood: &Likelihood,
    mean: &ArrayRef1<f64>,
    covariance: Array2<f64>,
) -> Result<Array2<f64>> {
    let latent = Prediction { mean: mean.to_owned(), variance: covariance.diag().to_owned() };
    let observed = likelihood.observe(&latent)?;
    let coefficients = coefficients(likelihood, &latent, &observed)?;
    let mut result: Array2<f64> = compute(|| {
        let outer = |x: Var| x * column(x);
        let deviation = Var::constant(&latent.variance).sqrt().maximum(1e-150);
        let correlation =
            (Var::shared(covariance.into_shared()) / outer(deviation)).minimum(1.0).maximum(-1.0);
        coefficients
            .outer_iter()
            .rev()
            .fold(Var::scalar(0.0), |sum, c| (sum + outer(Var::constant(&c))) * correlation)
    })?;
    result.diag_mut().assign(&observed.variance);
    Ok(result)
}

//! The prior precision and the noise variance, and their values that maximise the evidence.

use ad_core::validate;

use super::structure::LossCurvature;
use crate::{Error, Loss, Problem, Result};

/// The prior and the noise. A plain number converts to that prior precision, with a noise variance of 1.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Hyperparameters {
    /// τ, for the prior N(0, I/τ). Minimising a summed loss with weight decay λ finds the mode for τ = λ / σ².
    pub prior_precision: f64,
    /// σ², the variance of a target around the model's output. It must be 1 unless the loss is squared.
    pub noise_variance: f64,
}

impl From<f64> for Hyperparameters {
    fn from(prior_precision: f64) -> Self {
        Self { prior_precision, noise_variance: 1.0 }
    }
}

impl Hyperparameters {
    pub(super) fn validate(self, loss: &Loss) -> Result<Self> {
        validate::positive("prior precision", self.prior_precision)?;
        validate::positive("noise variance", self.noise_variance)?;
        if self.noise_variance != 1.0 {
            require_noise("noise variance", loss)?;
        }
        Ok(self)
    }
}

pub(super) fn require_noise(name: &str, loss: &Loss) -> Result<()> {
    match loss {
        Loss::Squared | Loss::SquaredError => Ok(()),
        _ => Err(Error::invalid(name, format!("only the squared loss has noise, and this loss is {loss:?}"))),
    }
}

/// The problem's objective over the negative log likelihood that goes with unit noise, raised to `power` if the
/// matrix is a product of that many of its derivatives. [`Loss::SquaredError`] is twice its likelihood's.
pub(super) fn objective_scale(problem: &Problem, power: i32) -> f64 {
    problem.scale() * if matches!(problem.loss(), Loss::SquaredError) { 2f64.powi(power) } else { 1.0 }
}

/// Which hyperparameters to tune.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tune {
    /// The prior precision alone.
    Prior,
    /// The prior precision and the noise variance, for a squared loss.
    PriorAndNoise,
}

/// What the evidence needs of the fit, beside the curvature.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fit {
    /// L = Σ wₙ ℓₙ, without weight decay.
    pub loss: f64,
    /// ‖θ‖².
    pub square: f64,
    /// The number of targets, each counted with its weight.
    pub observations: f64,
}

impl Fit {
    /// The evidence is stationary where τ ‖θ‖² = γ, the effective number of parameters Σ a / (a + ρ) over the
    /// curvature's eigenvalues a. Here ρ = τ sᵖ, with s = σ² and p the curvature's noise power. For each ρ the
    /// best s solves N = 2L / s + p ρ ‖θ‖² / sᵖ. So either way this is a search for ρ, and with no negative
    /// eigenvalue it has at most one root.
    pub fn tune(self, curvature: &LossCurvature, noise_variance: f64, tune: Tune) -> Result<Hyperparameters> {
        let (Self { loss, square, observations }, eigenvalues) = (self, curvature.eigenvalues()?);
        let at = |rho: f64| {
            let noise_variance = match (tune, curvature.noise_power) {
                (Tune::Prior, _) => noise_variance,
                (Tune::PriorAndNoise, 1) => (2.0 * loss + rho * square) / observations,
                (Tune::PriorAndNoise, _) => {
                    (loss + (loss * loss + 2.0 * observations * rho * square).sqrt()) / observations
                }
            };
            Hyperparameters {
                prior_precision: rho / noise_variance.powi(curvature.noise_power),
                noise_variance,
            }
        };
        let too_weak = |rho: f64| {
            at(rho).prior_precision * square <= eigenvalues.fold(0.0, |sum, a| sum + a / (a + rho))
        };

        let (least, greatest) = eigenvalues.fold((0.0, 0.0), |(low, high), &a| (a.min(low), a.max(high)));
        let no_maximum =
            |reason: &str| Err(Error::invalid("the evidence", format!("has no maximum: {reason}")));
        if square == 0.0 {
            return no_maximum("the parameters are all zero, so it rises with the prior precision");
        }
        if least == greatest {
            return no_maximum("the curvature is zero, so it rises as the prior weakens");
        }
        let mut above = 1e3 * (greatest - least);
        while too_weak(above) && above.is_finite() {
            above *= 2.0;
        }
        // A negative eigenvalue makes the evidence infinite at ρ = −least. The maximum that means something is
        // the first one met on the way down, so the steps are short wherever that edge is near.
        let mut below = above;
        while !too_weak(below) && below.is_finite() {
            above = below;
            below = -least + (below + least) * if below < -100.0 * least { 0.9 } else { 0.5 };
            if below + least <= 1e-6 * -least + 1e-15 * greatest {
                return no_maximum("it rises as the prior weakens, until the precision is singular");
            }
        }
        for _ in 0..52 {
            let middle = f64::midpoint(below, above);
            (below, above) = if too_weak(middle) { (middle, above) } else { (below, middle) };
        }
        Ok(at(above))
    }
}

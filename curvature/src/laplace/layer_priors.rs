//! A prior precision for each layer.

use ad_core::ndarray::{Array1, ArrayRef1, s};
use ad_core::{LinearOperator, validate};

use super::Laplace;
use super::structure::{Form, Spectral};
use crate::{Error, Result};

const MAX_UPDATES: usize = 500;
/// Tuning has converged when an update gains fewer nats of log evidence.
const LEAST_GAIN: f64 = 1e-8;

impl Laplace {
    /// The prior precision of each of the problem's [blocks](crate::Problem::blocks).
    pub fn layer_priors(&self) -> Array1<f64> {
        self.point.problem().blocks().iter().map(|block| self.precision.prior(block.indices.start)).collect()
    }

    /// The same curvature and noise, with this prior precision for each of the problem's
    /// [blocks](crate::Problem::blocks). A low-rank structure has no such form.
    pub fn with_layer_priors(&self, priors: &ArrayRef1<f64>) -> Result<Self> {
        let blocks = self.point.problem().blocks();
        validate::shape("the layers' priors", priors.shape(), &[blocks.len()])?;
        priors.iter().try_for_each(|&prior| validate::positive("prior precision", prior))?;
        if matches!(self.precision.curvature.form, Form::Spectral(Spectral::LowRank { .. })) {
            return Err(Error::invalid("the layers' priors", "need a structure that is not of low rank"));
        }
        let mut each = Array1::zeros(self.mean().len());
        blocks
            .into_iter()
            .zip(priors)
            .for_each(|(block, &prior)| each.slice_mut(s![block.indices]).fill(prior));
        self.with_priors(self.hyperparameters(), Some(each))
    }

    /// The same curvature and noise, with the layers' priors that maximise the evidence at this θ.
    ///
    /// It repeats MacKay's update τ ← γ / ‖θ‖² in each layer, where γ = Σ (1 − τ P⁻¹ᵢᵢ) counts the parameters that the
    /// data determine. A layer in which either is zero keeps its prior.
    pub fn tuned_by_layer(&self) -> Result<Self> {
        let (blocks, mut here) =
            (self.point.problem().blocks(), self.with_layer_priors(&self.layer_priors())?);
        for _ in 0..MAX_UPDATES {
            let (variances, mut priors) = (here.covariance()?.diagonal()?, here.layer_priors());
            for (prior, block) in priors.iter_mut().zip(&blocks) {
                let own = s![block.indices.clone()];
                let determined = block.indices.len() as f64 - *prior * variances.slice(own).sum();
                let update = determined / self.mean().slice(own).pow2().sum();
                *prior = if determined > 1e-9 && update.is_finite() { update } else { *prior };
            }
            let before = std::mem::replace(&mut here, self.with_layer_priors(&priors)?);
            if (here.log_evidence() - before.log_evidence()).abs()
                <= LEAST_GAIN.max(1e-13 * here.log_evidence().abs())
            {
                return Ok(here);
            }
        }
        Err(Error::NotConverged { what: "tuning by layer", detail: format!("in {MAX_UPDATES} updates") })
    }
}

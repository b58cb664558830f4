//! From the marginals of the latent function to observations.

use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2};
use ad_core::random::rand_distr::{Poisson, StandardNormal, StudentT};
use ad_core::random::{Rng, RngExt};
use ad_core::{Error, Result, Var};

use super::family::normal_log_density;
use super::{BoundLikelihood, Family, Likelihood, joint};
use crate::data::{check_targets, compute};
use crate::normal::Prediction;
use crate::parameter::Values;

/// What a prediction is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// The latent function f.
    Latent,
    /// An observation y, with the likelihood's noise.
    Observed,
}

impl Likelihood {
    /// The mean and the variance of an observation, given normal marginals of f. For labels the mean is p(y = 1).
    pub fn observe(&self, latent: &Prediction) -> Result<Prediction> {
        latent.check()?;
        self.check_same_for_all_rows()?;
        self.check_variance_exists()?;
        Prediction::compute(|| self.with_constants(|bound| bound.observe(latent.on_tape())))
    }

    /// log ∫ p(yₙ | f) N(f; μₙ, vₙ) df for each row.
    pub fn log_density(&self, latent: &Prediction, y: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        self.check_pair(latent, y)?;
        compute(|| {
            self.with_constants(|bound| bound.predictive_log_density(Var::constant(y), latent.on_tape()))
        })
    }

    pub(crate) fn log_density_of(
        &self,
        output: Output,
        latent: &Prediction,
        values: &ArrayRef1<f64>,
    ) -> Result<Array1<f64>> {
        if output == Output::Observed {
            return self.log_density(latent, values);
        }
        check_targets(values, latent.mean.len())?;
        compute(|| {
            let f = latent.on_tape();
            normal_log_density(Var::constant(values) - f.mean, f.variance)
        })
    }

    /// From the mean and the covariance of f.
    pub(crate) fn covariance_of(
        &self,
        output: Output,
        mean: &ArrayRef1<f64>,
        covariance: Array2<f64>,
    ) -> Result<Array2<f64>> {
        if output == Output::Latent {
            return Ok(covariance);
        }
        if let Family::Logit | Family::Probit | Family::Custom { .. } = self.family {
            return joint::expanded(self, mean, covariance);
        }
        self.check_variance_exists()?;
        let covariance = covariance.into_shared();
        compute(|| {
            self.with_constants(|bound| bound.observe_jointly(Var::constant(mean), Var::shared(covariance)))
        })
    }

    /// From samples of f.
    pub(crate) fn samples_of(
        &self,
        output: Output,
        f: Array2<f64>,
        rng: &mut impl Rng,
    ) -> Result<Array2<f64>> {
        if output == Output::Latent { Ok(f) } else { self.draw(&f, rng) }
    }

    /// One observation for each latent value.
    pub(super) fn draw(&self, f: &ArrayRef2<f64>, rng: &mut impl Rng) -> Result<Array2<f64>> {
        let refused = |error: &dyn std::fmt::Display| Error::invalid(self.to_string(), error.to_string());
        Ok(match self.family {
            Family::Gaussian => {
                let deviation = self.group.scalar("noise").sqrt();
                f.mapv(|f| f + deviation * rng.sample::<f64, _>(StandardNormal))
            }
            Family::Logit => f.mapv(|f| f64::from(rng.random::<f64>() * (1.0 + (-f).exp()) < 1.0)),
            Family::Probit => f.mapv(|f| f64::from(rng.sample::<f64, _>(StandardNormal) < f)),
            Family::StudentT => {
                let t = StudentT::new(self.group.scalar("degrees_of_freedom")).map_err(|e| refused(&e))?;
                let scale = self.group.scalar("scale");
                f.mapv(|f| f + scale * rng.sample(t))
            }
            Family::Poisson => {
                let mut counts = f.exp();
                for count in &mut counts {
                    // Past 10¹⁵ the count's spread is below 10⁻⁷ of the rate.
                    if *count > 0.0 && *count < 1e15 {
                        *count = rng.sample(Poisson::new(*count).map_err(|e| refused(&e))?);
                    }
                }
                ad_core::validate::finite("the Poisson rate", &counts)?;
                counts
            }
            Family::Softmax | Family::Custom { .. } => {
                return Err(refused(&"this likelihood cannot be sampled; sample the latent f"));
            }
        })
    }

    pub(super) fn check_pair(&self, latent: &Prediction, y: &ArrayRef1<f64>) -> Result<()> {
        latent.check()?;
        self.check_same_for_all_rows()?;
        check_targets(y, latent.mean.len())?;
        self.check_support(y)
    }

    pub(crate) fn with_constants<T>(&self, formula: impl FnOnce(BoundLikelihood) -> T) -> T {
        formula(self.bind(&Values::constants([&self.group])))
    }

    pub(crate) fn check_variance_exists(&self) -> Result<()> {
        let freedom = self.group.scalar("degrees_of_freedom");
        if matches!(self.family, Family::StudentT) && freedom <= 2.0 {
            let reason =
                format!("is {freedom}, and up to 2 an observation has no variance; predict the latent f");
            return Err(Error::invalid("degrees_of_freedom", reason));
        }
        Ok(())
    }
}

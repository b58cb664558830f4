//! The formulas of each kind of likelihood, on the tape.

use std::f64::consts::{PI, TAU};
use std::fmt;
use std::sync::Arc;

use ad_core::{Error, Var};

use super::quadrature::{expectation, log_expectation};
use super::{ByRow, softmax};
use crate::parameter::Hyperparameters;
use crate::tape::{Prediction, shaped};

type LogDensity = dyn Fn(Hyperparameters, Var, Var) -> Var + Send + Sync;
type Moments = dyn Fn(Hyperparameters, Var) -> Prediction + Send + Sync;

#[derive(Clone)]
pub(crate) enum Family {
    Gaussian,
    Logit,
    Probit,
    Poisson,
    StudentT,
    /// Of one latent function for each class.
    Softmax,
    Custom {
        log_density: Arc<LogDensity>,
        moments: Option<Arc<Moments>>,
    },
}

impl Family {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Gaussian => "gaussian",
            Self::Logit => "bernoulli",
            Self::Probit => "probit",
            Self::Poisson => "poisson",
            Self::StudentT => "student-t",
            Self::Softmax => "softmax",
            Self::Custom { .. } => "custom",
        }
    }
}

impl fmt::Debug for Family {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A likelihood with its parameters on the tape.
#[derive(Clone, Copy)]
pub(crate) struct BoundLikelihood<'a> {
    pub family: &'a Family,
    pub by_row: ByRow,
    pub p: Hyperparameters<'a>,
    pub nodes: usize,
}

impl BoundLikelihood<'_> {
    /// log p(y | f), with the N targets broadcast along the last axis of f.
    fn log_density(self, y: Var, f: Var) -> Var {
        match self.family {
            Family::Gaussian => normal_log_density(y - f, self.p.get("noise")),
            Family::Logit => -((1.0 - 2.0 * y) * f).softplus(),
            Family::Probit => ((2.0 * y - 1.0) * f).log_normal_cdf(),
            Family::Poisson => y * f - f.exp() - (y + 1.0).lgamma(),
            Family::StudentT => {
                let (freedom, scale) = (self.p.get("degrees_of_freedom"), self.p.get("scale"));
                let (power, spread) = (0.5 * (freedom + 1.0), freedom * scale.square());
                let normaliser = power.lgamma() - (0.5 * freedom).lgamma() - 0.5 * (PI * spread).log();
                normaliser - power * ((y - f).square() * spread.recip()).log1p()
            }
            Family::Softmax => softmax::needs_every_class(),
            Family::Custom { log_density, .. } => {
                shaped("the custom log density", log_density(self.p, y, f), &f.shape())
            }
        }
    }

    /// E log p(y | f) for each row, from its inputs and the marginals of every latent function.
    pub fn expected_log_density(self, x: Var, y: Var, latents: &[Prediction]) -> Var {
        let f = latents[0];
        match self.family {
            Family::Gaussian => {
                normal_log_density(y - f.mean, self.noise(x)) - 0.5 * f.variance / self.noise(x)
            }
            Family::Poisson => {
                let f = self.with_row_effect(x, f);
                y * f.mean - (f.mean + 0.5 * f.variance).exp() - (y + 1.0).lgamma()
            }
            Family::Softmax => softmax::expected_log_density(self.p.get("intercepts"), y, latents),
            _ => expectation(self.nodes, f, |f| self.log_density(y, f)),
        }
    }

    /// log E p(y | f) for each row.
    pub fn predictive_log_density(self, y: Var, f: Prediction) -> Var {
        let (centre, width) = match self.family {
            Family::Gaussian => return normal_log_density(y - f.mean, f.variance + self.p.get("noise")),
            Family::Probit => return self.log_density(y, f.mean / (1.0 + f.variance).sqrt()),
            Family::Logit => (Var::scalar(0.0), Var::scalar(1.0)),
            Family::Poisson => ((y + 0.5).log(), (y + 0.5).sqrt().recip()),
            Family::StudentT => (y, self.p.get("scale")),
            // Nothing is known of the peak, so the nodes are spread almost evenly.
            Family::Softmax | Family::Custom { .. } => (f.mean, 12.0 * f.variance.maximum(1e-100).sqrt()),
        };
        log_expectation(f, centre, width, |f| self.log_density(y, f))
    }

    /// The mean and the variance of an observation.
    pub fn observe(self, f: Prediction) -> Prediction {
        match self.family {
            Family::Gaussian | Family::StudentT => {
                Prediction { variance: f.variance + self.added_variance(), ..f }
            }
            Family::Logit | Family::Probit => {
                let probability =
                    |label| self.predictive_log_density(Var::scalar(label), f).exp().minimum(1.0);
                let mean = probability(1.0);
                Prediction { mean, variance: mean * (1.0 - mean) }
            }
            Family::Poisson => {
                let mean = (f.mean + 0.5 * f.variance).exp();
                Prediction { mean, variance: mean + f.variance.expm1() * mean.square() }
            }
            Family::Custom { moments: Some(moments), .. } => {
                let given = |f: Var| {
                    let Prediction { mean, variance } = moments(self.p, f);
                    (mean.broadcast_to(f.shape()), variance.broadcast_to(f.shape()))
                };
                let mean = expectation(self.nodes, f, |f| given(f).0);
                let variance = expectation(self.nodes, f, |f| {
                    let (conditional_mean, conditional_variance) = given(f);
                    conditional_variance + (conditional_mean - mean).square()
                });
                Prediction { mean, variance }
            }
            Family::Softmax => Prediction { mean: softmax::needs_every_class(), ..f },
            Family::Custom { moments: None, .. } => {
                let reason = "has only a log density; give it `moments` to predict observations";
                let failure = Var::fail(Error::invalid("the custom likelihood", reason));
                Prediction { mean: failure, variance: failure }
            }
        }
    }

    /// E(y | f).
    pub fn conditional_mean(self, f: Var) -> Var {
        match self.family {
            Family::Logit | Family::Probit => self.log_density(Var::scalar(1.0), f).exp(),
            Family::Custom { moments: Some(moments), .. } => moments(self.p, f).mean.broadcast_to(f.shape()),
            _ => self.observe(Prediction { mean: f, variance: Var::scalar(0.0) }).mean,
        }
    }

    /// The covariance of observations under a Gaussian, Student-t or Poisson likelihood, from that of f.
    pub fn observe_jointly(self, mean: Var, covariance: Var) -> Var {
        if let Family::Poisson = self.family {
            let rate = self.observe(Prediction { mean, variance: covariance.diagonal() }).mean;
            return covariance.expm1() * (rate * rate.insert_axis(1)) + rate.diag();
        }
        covariance + self.added_variance().broadcast_to(mean.shape()).diag()
    }

    /// Var(y | f), where it does not depend on f.
    fn added_variance(self) -> Var {
        if let Family::StudentT = self.family {
            let freedom = self.p.get("degrees_of_freedom");
            return self.p.get("scale").square() * freedom / (freedom - 2.0);
        }
        self.p.get("noise")
    }
}

pub(super) fn normal_log_density(residual: Var, variance: Var) -> Var {
    -0.5 * ((TAU * variance).log() + residual.square() / variance)
}

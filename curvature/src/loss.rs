//! Losses of one sample's outputs.

use std::fmt;
use std::sync::Arc;

use ad_core::ndarray::{ArrayRef, ArrayRef1, ArrayViewMut1, IxDyn};
use ad_core::random::rand_distr::StandardNormal;
use ad_core::random::{Rng, RngExt};
use ad_core::{Error, Result, Var, hessian};

/// The loss ℓ(f, t) of one sample's outputs f against its target t, with Hessian Λ = ∇²_f ℓ.
#[derive(Clone)]
pub enum Loss {
    /// ½‖f − t‖², with Λ = I. Note the half.
    Squared,
    /// Σ softplus(f) − t f for logits f and targets in \[0, 1\], with Λ = diag σ(f) σ(−f).
    Logistic,
    /// logsumexp(f) − tᵀf for logits f, with Λ = diag p − p pᵀ. A target is a class index or a probability vector.
    Softmax,
    /// Your own: see [`Loss::custom`].
    Custom(Arc<dyn Fn(Var, Var) -> Var + Send + Sync>),
}

/// A probability vector may miss a sum of 1 by this much, as one saved in single precision does.
const PROBABILITY_TOLERANCE: f64 = 1e-6;

impl Loss {
    /// A loss of one sample's outputs and its row of the targets, each in its own shape, that gives one number.
    ///
    /// Its Λ comes from the tape, and need not be positive semi-definite.
    pub fn custom(loss: impl Fn(Var, Var) -> Var + Send + Sync + 'static) -> Self {
        Self::Custom(Arc::new(loss))
    }

    /// Records ℓ(f, t) for one sample, inside a trace.
    pub fn value(&self, outputs: Var, target: Var) -> Var {
        let (f, t) = (outputs.flatten(), target.flatten());
        match self {
            Self::Squared => 0.5 * (f - t).square().sum(),
            // Not softplus(f) − t f, whose two terms cancel when the prediction is confident and right.
            Self::Logistic => (t * (-f).softplus() + (1.0 - t) * f.softplus()).sum(),
            Self::Softmax if t.size() == f.size() => f.logsumexp() - (t * f).sum(),
            Self::Softmax => f.logsumexp() - (Var::arange(f.size()).equal(t) * f).sum(),
            Self::Custom(loss) => match loss(outputs, target) {
                value if value.size() == 1 => value.reshape([]),
                value => Var::fail(Error::invalid(
                    "loss",
                    format!("gives shape {:?}, not one number", value.shape()),
                )),
            },
        }
    }

    /// S with Λ = S Sᵀ, for the losses that have one in closed form.
    pub(crate) fn hessian_root(&self, outputs: Var) -> Option<Var> {
        let f = outputs.flatten();
        match self {
            Self::Squared => Some(Var::eye(f.size())),
            Self::Logistic => Some((f.sigmoid() * (-f).sigmoid()).sqrt().diag()),
            Self::Softmax => Some((Var::eye(f.size()) - f.softmax(0).insert_axis(1)) * f.softmax(0).sqrt()),
            Self::Custom(_) => None,
        }
    }

    /// Λ.
    pub(crate) fn hessian(&self, outputs: Var, target: Var) -> Var {
        match self.hessian_root(outputs) {
            Some(root) => root.matmul(root.t()),
            None => hessian(|f| self.value(f, target), outputs).reshape([outputs.size(); 2]),
        }
    }

    /// Requires targets, in row-major order and with at least one row, that suit a model with this many outputs.
    pub(crate) fn check_targets(&self, targets: &ArrayRef<f64, IxDyn>, outputs: usize) -> Result<()> {
        let width = targets.len() / targets.shape()[0];
        let classes = matches!(self, Self::Softmax) && width == 1;
        match self {
            Self::Custom(_) => return Ok(()),
            Self::Softmax if outputs == 1 => {
                return Err(Error::invalid(
                    "loss",
                    "softmax needs two or more outputs; with one, use logistic",
                ));
            }
            _ if width != outputs && !classes => {
                let reason =
                    format!("have shape {:?}, but the model gives {outputs} outputs a row", targets.shape());
                return Err(Error::invalid("targets", reason));
            }
            _ => {}
        }
        let fault = |t: &[f64]| match self {
            Self::Squared | Self::Custom(_) => None,
            _ if classes => (t[0].fract() != 0.0 || !(0.0..outputs as f64).contains(&t[0]))
                .then(|| format!("{} is not a class index from 0 to {}", t[0], outputs - 1)),
            _ if t.iter().any(|t| !(0.0..=1.0).contains(t)) => Some(format!("{t:?} is not between 0 and 1")),
            Self::Logistic => None,
            Self::Softmax => Some(t.iter().sum::<f64>())
                .filter(|sum| (sum - 1.0).abs() > PROBABILITY_TOLERANCE)
                .map(|sum| format!("the probabilities sum to {sum}, not 1")),
        };
        let rows = targets.as_slice().unwrap_or_default().chunks(width.max(1));
        match rows.enumerate().find_map(|(row, t)| Some((row, fault(t)?))) {
            Some((row, reason)) => Err(Error::InvalidRow { name: "targets", row, reason }),
            None => Ok(()),
        }
    }

    /// Writes ∇_f ℓ(f, t) for a target t drawn from the model's own distribution. Its covariance is Λ.
    pub(crate) fn sample_gradient(
        &self,
        f: &ArrayRef1<f64>,
        mut out: ArrayViewMut1<f64>,
        rng: &mut impl Rng,
    ) -> Result<()> {
        match self {
            Self::Squared => out.map_inplace(|r| *r = rng.sample(StandardNormal)),
            Self::Logistic => out.zip_mut_with(f, |r, f| {
                let p = 1.0 / (1.0 + (-f).exp());
                *r = p - f64::from(rng.random::<f64>() < p);
            }),
            Self::Softmax => {
                let largest = f.fold(f64::NEG_INFINITY, |largest, &f| largest.max(f));
                out.zip_mut_with(f, |p, f| *p = (f - largest).exp());
                out /= out.sum();
                let mut left = rng.random::<f64>();
                let class = out.iter().position(|p| {
                    left -= p;
                    left < 0.0
                });
                out[class.unwrap_or(f.len() - 1)] -= 1.0;
            }
            Self::Custom(_) => {
                let reason = "needs targets drawn with covariance Λ, but a custom loss defines no distribution \
                              and its Λ may have no square root; use the GGN";
                return Err(Error::invalid("the Monte Carlo Fisher", reason));
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Squared => "Squared",
            Self::Logistic => "Logistic",
            Self::Softmax => "Softmax",
            Self::Custom(_) => "Custom",
        })
    }
}

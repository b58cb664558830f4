//! The distribution of the linearised model's outputs, and the predictions that follow from it.

use std::f64::consts::FRAC_PI_8;

use ad_core::linalg::{matmul, symmetric_eigen};
use ad_core::ndarray::{Array1, Array2, Array3, Axis};
use ad_core::random::{Rng, normal};
use ad_core::validate;

use super::hyperparameters::require_noise;
use crate::estimate::Estimate;
use crate::loss::Family;
use crate::{Error, Loss, Result};

/// A Gaussian over each row's outputs f, from [`Laplace::predict`](super::Laplace::predict). For a classifier
/// they are the logits.
#[derive(Clone, Debug)]
pub struct Predictive {
    pub(super) marginals: Marginals,
    pub(super) covariance: Array3<f64>,
}

/// A Gaussian over each output alone, from [`Laplace::marginals`](super::Laplace::marginals).
#[derive(Clone, Debug)]
pub struct Marginals {
    pub(super) mean: Array2<f64>,
    pub(super) variance: Array2<f64>,
    /// Of one row's outputs.
    pub(super) shape: Vec<usize>,
    pub(super) loss: Loss,
    pub(super) noise_variance: f64,
}

impl Predictive {
    /// μ = f(θ, x), as rows × outputs.
    pub fn mean(&self) -> &Array2<f64> {
        self.marginals.mean()
    }

    /// J P⁻¹ Jᵀ, as rows × outputs × outputs.
    pub fn covariance(&self) -> &Array3<f64> {
        &self.covariance
    }

    /// See [`Marginals::variance`].
    pub fn variance(&self) -> Array2<f64> {
        self.marginals.variance.clone()
    }

    /// See [`Marginals::observation_variance`].
    pub fn observation_variance(&self) -> Result<Array2<f64>> {
        self.marginals.observation_variance()
    }

    /// See [`Marginals::probit`].
    pub fn probit(&self) -> Result<Array2<f64>> {
        self.marginals.probit()
    }

    /// For classification, the mean of the probabilities over draws of each row's outputs, with its standard error.
    pub fn sampled_probabilities(&self, samples: usize, rng: &mut impl Rng) -> Result<Estimate<Array2<f64>>> {
        if samples < 2 {
            return Err(Error::invalid("samples", format!("must be at least 2, found {samples}")));
        }
        let shape = [samples, self.mean().ncols()];
        validate::fits("one row's draws", &shape, "use fewer samples")?;
        let (mut value, mut error) =
            (Array2::zeros(self.mean().raw_dim()), Array2::zeros(self.mean().raw_dim()));
        for (row, covariance) in self.covariance.outer_iter().enumerate() {
            // The covariance is a Gram matrix, often singular, so a negative eigenvalue is the rounding of zero.
            let eigen = symmetric_eigen(&covariance)?;
            let root = eigen.vectors * eigen.values.mapv(|variance| variance.max(0.0).sqrt());
            let draws = self
                .marginals
                .probabilities(matmul(&normal(shape, rng), &root.t())? + self.mean().row(row))?;
            value.row_mut(row).assign(&(draws.sum_axis(Axis(0)) / samples as f64));
            error.row_mut(row).assign(&(draws.std_axis(Axis(0), 1.0) / (samples as f64).sqrt()));
        }
        Ok(Estimate::new(value, error, 0, None))
    }
}

impl Marginals {
    /// μ = f(θ, x), as rows × outputs.
    pub fn mean(&self) -> &Array2<f64> {
        &self.mean
    }

    /// The variance v of each output, without noise, as rows × outputs.
    pub fn variance(&self) -> &Array2<f64> {
        &self.variance
    }

    /// For regression, the variance of a new target: v + σ².
    pub fn observation_variance(&self) -> Result<Array2<f64>> {
        require_noise("the variance of an observation", &self.loss)?;
        Ok(&self.variance + self.noise_variance)
    }

    /// For classification, the probabilities by the probit approximation: the sigmoid, or the softmax at each
    /// position, of μ / √(1 + π v / 8). It ignores the covariance between outputs.
    pub fn probit(&self) -> Result<Array2<f64>> {
        let mut logits = self.mean.clone();
        logits.outer_iter_mut().enumerate().for_each(|(row, mut own)| own.assign(&self.probit_logits(row)));
        self.probabilities(logits)
    }

    pub(super) fn probit_logits(&self, row: usize) -> Array1<f64> {
        &self.mean.row(row) / (1.0 + FRAC_PI_8 * &self.variance.row(row)).sqrt()
    }

    /// The probabilities for each row of logits.
    fn probabilities(&self, logits: Array2<f64>) -> Result<Array2<f64>> {
        let mut logits = logits.as_standard_layout().into_owned();
        match self.loss.family(&self.shape) {
            Family::Binary(_) => logits.mapv_inplace(|f| (1.0 + (-f).exp()).recip()),
            Family::Classes(own) => {
                let ([first, second], rows) = (own.shape(own.classes, own.positions), logits.nrows());
                let mut all =
                    logits.view_mut().into_shape_with_order((rows, first, second)).expect("as many entries");
                for mut position in all.lanes_mut(Axis(1 + own.axis)) {
                    let largest = position.fold(f64::NEG_INFINITY, |largest, &f| largest.max(f));
                    position.mapv_inplace(|f| (f - largest).exp());
                    position /= position.sum();
                }
            }
            _ => {
                let reason =
                    format!("need the logistic or the softmax loss, and this loss is {:?}", self.loss);
                return Err(Error::invalid("probabilities", reason));
            }
        }
        Ok(logits)
    }
}

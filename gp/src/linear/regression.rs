//! Linear regression with Gaussian noise, in one batch or many.

use ad_core::linalg::{gram, matvec};
use ad_core::ndarray::{Array1, Array2, ArrayD, ArrayRef1, ArrayRef2};
use ad_core::operator::from_fn;
use ad_core::random::{Rng, normal};
use ad_core::{Error, LinearOperator, Result, Var, evaluate, validate};

use super::{DiagonalNatural, FullNatural, blr_diag_update, blr_full_update};
use crate::data::{check_covariance_fits, check_inputs, check_targets, typed};
use crate::normal::{Normal, Prediction};
use crate::{Likelihood, Metrics, Output};

/// Up to this many features, forming ΦᵀΦ once is cheaper than passing over Φ for each product.
const GRAM_FEATURES: usize = 1024;

/// y = Φw + ε, with a normal distribution over the weights w and noise of a known variance.
///
/// The features Φ may be given ones, [`FourierFeatures`](super::FourierFeatures), or a network's last hidden layer.
///
/// ```
/// use gp::ndarray::array;
/// use gp::{FullNatural, LinearRegression};
///
/// let mut model = LinearRegression::full(FullNatural::isotropic(2, 100.0)?, 0.01)?;
/// model.update(&array![[1.0, 0.0], [1.0, 1.0]], &array![1.0, 3.0])?;
/// model.update(&array![[1.0, 2.0]], &array![5.0])?;
/// assert!((model.predict(&array![[1.0, 3.0]])?.mean[0] - 7.0).abs() < 1e-3);
/// # Ok::<(), gp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LinearRegression {
    pub(super) weights: Weights,
    likelihood: Likelihood,
}

#[derive(Clone, Debug)]
pub(super) enum Weights {
    Full(FullNatural),
    Diagonal(DiagonalNatural),
}

impl LinearRegression {
    /// A model with a full covariance. Batches in any order give the posterior of all their rows.
    pub fn full(prior: FullNatural, noise: f64) -> Result<Self> {
        Ok(Self { weights: Weights::Full(prior), likelihood: Likelihood::gaussian().with("noise", noise)? })
    }

    /// A model with a diagonal covariance. One batch gives the mean-field optimum, whose mean is exact. Between
    /// batches it drops the correlations, so a stream has the same variances but only approximately the same mean.
    pub fn diagonal(prior: DiagonalNatural, noise: f64) -> Result<Self> {
        Ok(Self {
            weights: Weights::Diagonal(prior),
            likelihood: Likelihood::gaussian().with("noise", noise)?,
        })
    }

    /// Conditions on more rows, with the present distribution as the prior. On an error nothing has changed.
    pub fn update(&mut self, features: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<()> {
        check_inputs("features", features, self.mean().len())?;
        check_targets(y, features.nrows())?;
        let noise = self.likelihood.group.scalar("noise");
        let gradient = matvec(&features.t(), &(y - matvec(features, self.mean())?))? / noise;
        let dense_hessian = || Ok::<_, Error>(gram(features)? / -noise);
        match &mut self.weights {
            Weights::Full(prior) => {
                *prior = blr_full_update(prior, prior, &gradient, &dense_hessian()?, 1.0)?
            }
            Weights::Diagonal(prior) if features.ncols() <= GRAM_FEATURES.min(features.nrows()) => {
                let hessian = dense_hessian()?;
                *prior = mean_field(prior, &gradient, &hessian.diag(), &hessian)?;
            }
            Weights::Diagonal(prior) => {
                let mut diagonal = Array1::zeros(features.ncols());
                for row in features.rows() {
                    diagonal.zip_mut_with(&row, |sum: &mut f64, x| *sum -= x * x / noise);
                }
                let product = |v: &ArrayRef1<f64>| Ok(matvec(&features.t(), &matvec(features, v)?)? / -noise);
                *prior = mean_field(prior, &gradient, &diagonal, &from_fn(features.ncols(), product))?;
            }
        }
        Ok(())
    }

    /// The mean of the weights.
    pub fn mean(&self) -> &Array1<f64> {
        match &self.weights {
            Weights::Full(weights) => weights.mean(),
            Weights::Diagonal(weights) => weights.mean(),
        }
    }

    /// The distribution of the weights, for their covariance and samples.
    pub fn weights(&self) -> Result<Normal> {
        match &self.weights {
            Weights::Full(weights) => weights.to_normal(),
            Weights::Diagonal(DiagonalNatural { mean, precision }) => {
                validate::fits("a dense covariance", &[mean.len(), mean.len()], "use `mean` and `predict`")?;
                Normal::new(mean.clone(), Array2::from_diag(&precision.sqrt().recip()))
            }
        }
    }

    /// The Gaussian likelihood, with its noise.
    pub fn likelihood(&self) -> &Likelihood {
        &self.likelihood
    }

    /// A formula in Φμ and ΦR, where the weights are N(μ, R Rᵀ).
    fn project<const N: usize>(
        &self,
        features: &ArrayRef2<f64>,
        formula: impl FnOnce(Var, Var) -> [Var; N],
    ) -> Result<[ArrayD<f64>; N]> {
        check_inputs("features", features, self.mean().len())?;
        let with = |root: &dyn Fn(Var) -> Var| {
            evaluate(|| {
                let features = Var::constant(features);
                formula(features.matmul(Var::constant(self.mean())), root(features))
            })
        };
        match &self.weights {
            Weights::Full(weights) => {
                let normal = weights.to_normal()?;
                with(&|features| features.matmul(Var::constant(normal.factor())))
            }
            Weights::Diagonal(weights) => {
                with(&|features| features * Var::constant(weights.precision()).sqrt().recip())
            }
        }
    }

    /// The mean φᵀμ and the variance φᵀΣφ of the noiseless function at each row.
    pub fn predict_latent(&self, features: &ArrayRef2<f64>) -> Result<Prediction> {
        let [mean, variance] = self.project(features, |mean, root| [mean, root.square().sum_axis(1)])?;
        Ok(Prediction { mean: typed(mean)?, variance: typed(variance)? })
    }

    /// The mean and the variance of an observation at each row.
    pub fn predict(&self, features: &ArrayRef2<f64>) -> Result<Prediction> {
        self.likelihood.observe(&self.predict_latent(features)?)
    }

    /// The covariance ΦΣΦᵀ between the rows, to which observations add the noise.
    pub fn covariance(&self, features: &ArrayRef2<f64>, output: Output) -> Result<Array2<f64>> {
        check_covariance_fits(features.nrows())?;
        let [mean, root] = self.project(features, |mean, root| [mean, root])?;
        self.likelihood.covariance_of(output, &typed(mean)?, gram(&typed(root)?.t())?)
    }

    /// Joint draws at the rows of `features`, one draw in each row of the result. It forms no covariance.
    pub fn sample(
        &self,
        features: &ArrayRef2<f64>,
        output: Output,
        count: usize,
        rng: &mut impl Rng,
    ) -> Result<Array2<f64>> {
        validate::fits(
            "the samples",
            &[count, features.nrows().max(features.ncols())],
            "draw fewer at a time",
        )?;
        let draws = normal((count, features.ncols()), rng);
        let [latent] =
            self.project(features, |mean, root| [mean + Var::constant(&draws).matmul(root.t())])?;
        self.likelihood.samples_of(output, typed(latent)?, rng)
    }

    /// The log density of each value under the prediction at its own row.
    pub fn log_density(
        &self,
        features: &ArrayRef2<f64>,
        output: Output,
        values: &ArrayRef1<f64>,
    ) -> Result<Array1<f64>> {
        self.likelihood.log_density_of(output, &self.predict_latent(features)?, values)
    }

    /// Scores the predictions at `features` against the targets.
    pub fn metrics(&self, features: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Metrics> {
        self.likelihood.metrics(&self.predict_latent(features)?, y)
    }
}

fn mean_field(
    prior: &DiagonalNatural,
    gradient: &ArrayRef1<f64>,
    diagonal: &ArrayRef1<f64>,
    hessian: &dyn LinearOperator,
) -> Result<DiagonalNatural> {
    let update = blr_diag_update(prior, prior, gradient, diagonal, hessian, 1.0)?;
    // Rounding keeps a badly conditioned solve from its tolerance long after the mean is usable.
    if update.relative_residual > 1e-6 {
        let (residual, products) = (update.relative_residual, update.products);
        let detail = format!("its residual is {residual:e} after {products} products; use a full covariance");
        return Err(Error::NotConverged { what: "the solve for the mean", detail });
    }
    Ok(update.posterior)
}

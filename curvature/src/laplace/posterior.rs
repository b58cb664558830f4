//! The posterior, its evidence and its samples.

use std::f64::consts::TAU;
use std::fmt;
use std::sync::Arc;

use ad_core::ndarray::{Array1, Array2, ArrayRef, ArrayRef1, ArrayViewD, RemoveAxis};
use ad_core::random::{Rng, normal};
use ad_core::{Cache, LinearOperator, Plan, validate};

use super::hyperparameters::{Fit, objective_scale, require_noise};
use super::linearised::Spread;
use super::precision::{Precision, Root};
use super::structure::LossCurvature;
use super::{Hyperparameters, Marginals, Predictive, Structure, Tune, linearised};
use crate::{Curvature, Loss, Point, Result};

/// The plans of predictions hold the posterior's arrays, so few are kept: for a full batch, and the last of a call.
const KEPT_PLANS: usize = 2;

/// The posterior N(θ, P⁻¹), with P = A / σ² + τ I. The empirical Fisher is divided by σ⁴, being a product of
/// two gradients.
///
/// The likelihood is exp(−Σ wₙ ℓₙ / σ²) whatever the problem's reduction, and the prior takes the place of its
/// weight decay. [`Loss::SquaredError`] is halved, so that σ² is the variance of the noise. θ is taken as the mode: nothing here moves it.
pub struct Laplace {
    pub(super) point: Point,
    pub(super) precision: Precision,
    pub(super) plans: Cache<(Spread, Vec<Vec<usize>>), Plan>,
    fit: Fit,
}

impl Laplace {
    /// The approximation from one of a [`Point`]'s matrices, kept in this structure.
    ///
    /// A precision that is not positive definite, as with the Hessian at a saddle, is
    /// [`Error::Indefinite`](crate::Error::Indefinite) with its least eigenvalue. Nothing is clamped.
    pub fn new(
        curvature: &Curvature,
        structure: Structure,
        hyperparameters: impl Into<Hyperparameters>,
    ) -> Result<Self> {
        let hyperparameters = hyperparameters.into().validate(curvature.problem().loss())?;
        Self::at(curvature.point(), LossCurvature::new(curvature, structure)?, hyperparameters)
    }

    /// The approximation from your own estimate of [`Point::hessian`], which is made dense. Like the Hessian, it
    /// must include the problem's weight decay and its reduction's factor.
    pub fn from_operator(
        point: &Point,
        curvature: &dyn LinearOperator,
        hyperparameters: impl Into<Hyperparameters>,
    ) -> Result<Self> {
        let hyperparameters = hyperparameters.into().validate(point.problem().loss())?;
        Self::at(point, LossCurvature::from_operator(point.problem(), curvature)?, hyperparameters)
    }

    fn at(point: &Point, curvature: LossCurvature, hyperparameters: Hyperparameters) -> Result<Self> {
        let (problem, params, curvature) = (point.problem(), point.params(), Arc::new(curvature));
        let fit = Fit {
            loss: problem.clone().weight_decay(0.0)?.at(params)?.loss()? / objective_scale(problem, 1),
            square: params.dot(params),
            observations: problem.census().terms,
        };
        Ok(Self {
            point: point.clone(),
            precision: Precision::new(curvature, hyperparameters, None)?,
            plans: Cache::new(KEPT_PLANS),
            fit,
        })
    }

    /// The same curvature with other hyperparameters. Only a dense block has to be factorised again.
    pub fn with(&self, hyperparameters: impl Into<Hyperparameters>) -> Result<Self> {
        self.with_priors(hyperparameters.into().validate(self.point.problem().loss())?, None)
    }

    pub(super) fn with_priors(
        &self,
        hyperparameters: Hyperparameters,
        priors: Option<Array1<f64>>,
    ) -> Result<Self> {
        let precision = Precision::new(self.precision.curvature.clone(), hyperparameters, priors)?;
        Ok(Self { point: self.point.clone(), precision, plans: Cache::new(KEPT_PLANS), fit: self.fit })
    }

    /// The same curvature with the hyperparameters that maximise [`log_evidence`](Self::log_evidence) at this θ.
    ///
    /// With negative curvature the evidence grows without bound as the precision nears singularity. Then this
    /// gives the local maximum with the strongest prior, and fails if there is none.
    pub fn tuned(&self, tune: Tune) -> Result<Self> {
        if tune == Tune::PriorAndNoise {
            require_noise("tuning the noise", self.point.problem().loss())?;
        }
        self.with(self.fit.tune(&self.precision.curvature, self.hyperparameters().noise_variance, tune)?)
    }

    /// τ and σ². Any [priors by layer](Self::layer_priors) take the place of τ.
    pub fn hyperparameters(&self) -> Hyperparameters {
        self.precision.hyperparameters
    }

    /// Whether its Kronecker factors are [sampled](crate::structure::Kfac::is_sampled).
    pub fn is_sampled(&self) -> bool {
        self.precision.curvature.sampled
    }

    /// θ.
    pub fn mean(&self) -> &ArrayRef1<f64> {
        self.point.params()
    }

    /// P⁻¹, as an operator with the curvature's structure. Its diagonal is the parameters' variances.
    pub fn covariance(&self) -> Result<impl LinearOperator + Send + use<>> {
        self.precision.inverse()
    }

    /// log p(data) ≈ log p(data | θ) − ½ τ ‖θ‖² − ½ log det(P / τ).
    ///
    /// A custom loss counts as a negative log-likelihood as it stands, with any constant that it has or lacks.
    pub fn log_evidence(&self) -> f64 {
        let (Hyperparameters { prior_precision, noise_variance }, fit) = (self.hyperparameters(), self.fit);
        let normaliser = match self.point.problem().loss() {
            Loss::Squared | Loss::SquaredError => 0.5 * fit.observations * (TAU * noise_variance).ln(),
            _ => 0.0,
        };
        let prior = match &self.precision.priors {
            Some(priors) => priors.dot(&self.mean().pow2()) - priors.ln().sum(),
            None => prior_precision * fit.square - self.mean().len() as f64 * prior_precision.ln(),
        };
        -fit.loss / noise_variance - normaliser - 0.5 * (prior + self.precision.log_determinant)
    }

    /// Independent draws of the parameters, one in each row.
    pub fn sample(&self, count: usize, rng: &mut impl Rng) -> Result<Array2<f64>> {
        let shape = [count, self.mean().len()];
        validate::fits("the parameter samples", &shape, "draw fewer at a time")?;
        let (root, _) = self.precision.root(Root::Plain)?;
        Ok(root(&normal(shape, rng))? + self.point.params())
    }

    /// The outputs of the model linearised at θ, for each row of `inputs`: N(f(θ, x), J P⁻¹ Jᵀ).
    ///
    /// Rows go through in batches, so the working memory does not grow with their number. A diagonal,
    /// Kronecker or low-rank structure works from each layer's two factors, in place of the Jacobian.
    pub fn predict<D: RemoveAxis>(&self, inputs: &ArrayRef<f64, D>) -> Result<Predictive> {
        self.predict_on(&[inputs.view().into_dyn()])
    }

    /// [`predict`](Self::predict) for samples of several arrays.
    pub fn predict_on(&self, inputs: &[ArrayViewD<f64>]) -> Result<Predictive> {
        let (marginals, covariance) = linearised::predict(self, inputs, Spread::Covariance)?;
        Ok(Predictive { marginals, covariance })
    }

    /// [`predict`](Self::predict) without the covariances between a row's outputs, so that it holds only two numbers
    /// for each output.
    pub fn marginals<D: RemoveAxis>(&self, inputs: &ArrayRef<f64, D>) -> Result<Marginals> {
        self.marginals_on(&[inputs.view().into_dyn()])
    }

    /// [`marginals`](Self::marginals) for samples of several arrays.
    pub fn marginals_on(&self, inputs: &[ArrayViewD<f64>]) -> Result<Marginals> {
        Ok(linearised::predict(self, inputs, Spread::Variances)?.0)
    }
}

impl fmt::Debug for Laplace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("Laplace");
        fields.field("dim", &self.mean().len()).field("hyperparameters", &self.hyperparameters());
        fields.field("log_evidence", &self.log_evidence()).finish_non_exhaustive()
    }
}

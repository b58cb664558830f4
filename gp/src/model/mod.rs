//! A fitted model, and its predictions.

mod posterior;
mod save;

use std::collections::BTreeMap;

use ad_core::linalg::{Cholesky, symmetrize};
use ad_core::ndarray::{ArcArray2, Array1, Array2, ArrayRef1, ArrayRef2, ArrayView2};
use ad_core::random::Rng;
use ad_core::{Error, Plan, Result, Var, evaluate};
use posterior::{Change, Posterior, Weights};

use crate::data::{Data, check_covariance_fits, check_inputs, compute, outputs, ranges, transposed, typed};
use crate::parameter::Group;
use crate::plans::Plans;
use crate::state::{Formulas, State, gaussian_optimum};
use crate::{
    Calibration, FitReport, Form, Kernel, Likelihood, Mean, Method, Metrics, Normal, Output, Prediction, tape,
};

/// A fitted GP of any [`Method`]. Everything that it takes and gives is in the data's own units.
///
/// All methods predict alike: with A = L⁻¹K_z∗, the mean is m(x∗) + Aᵀw and the covariance is K∗∗ − AᵀA + AᵀSA. In a
/// sparse model K_zz = L Lᵀ and q(v) = N(w, S). In an exact one Z is the training inputs, K + σ²I = L Lᵀ,
/// w = L⁻¹(y − m) and S = 0.
#[derive(Clone, Debug)]
pub struct Model {
    /// Text that is saved with the model, such as the names of its columns.
    pub metadata: BTreeMap<String, String>,
    state: State,
    /// Z, D × M.
    points: ArcArray2<f64>,
    weights: Weights,
    posterior: Posterior,
    report: FitReport,
    /// By the number of rows, and what is predicted.
    plans: Plans<(usize, Output)>,
}

impl Model {
    /// The posterior at the state's parameters.
    pub(crate) fn condition(state: State, data: &Data, report: FitReport) -> Result<Self> {
        let sparse = match state.method {
            Method::Exact => None,
            Method::Sgpr(_) => Some(gaussian_optimum(&state, data)?),
            Method::Svgp(_) => Some(state.whitened_q()?),
        };
        let points = state.inducing_points().map_or(data.inputs.clone(), |z| z.t().to_shared());
        Self::assemble(state, points, report, |state, lower| {
            let exact = || {
                let (x, y) = data.on_tape();
                Var::shared(lower.clone()).solve_lower(y - state.bind(&state.constants()).mean(x))
            };
            sparse.map_or_else(|| compute(exact).map(Weights::Exact), |q| Ok(Weights::Sparse(q)))
        })
    }

    /// Factorises the kernel matrix. Fitting and loading share this, so they give the same bits.
    fn assemble(
        mut state: State,
        points: ArcArray2<f64>,
        report: FitReport,
        weights: impl FnOnce(&State, &ArcArray2<f64>) -> Result<Weights>,
    ) -> Result<Self> {
        state.q.parameters.clear();
        state.ranges = ranges(&points);
        for (_, parameter) in state.parameters_mut() {
            (parameter.given, parameter.coordinates) = (true, parameter.domain.into());
        }
        let lower = compute(|| match (state.method, state.bind(&state.constants())) {
            (Method::Exact, model) => model.noisy_covariance(Var::shared(points.clone())).cholesky(),
            (_, model) => model.inducing_factor(),
        })?
        .into_shared();
        let weights = weights(&state, &lower)?;
        let posterior = Posterior::new(lower, &weights)?;
        Ok(Self { metadata: BTreeMap::new(), state, points, weights, posterior, report, plans: Plans::new() })
    }

    /// The mean and the variance of an observation at each row. For labels the mean is p(y = 1).
    pub fn predict(&self, x: &ArrayRef2<f64>) -> Result<Prediction> {
        self.likelihood().check_variance_exists()?;
        self.marginals(x, Output::Observed)
    }

    /// The mean and the variance of the latent function at each row.
    pub fn predict_latent(&self, x: &ArrayRef2<f64>) -> Result<Prediction> {
        self.marginals(x, Output::Latent)
    }

    /// The covariance between the rows. That of labels, or under a custom likelihood, is a series that is summed to
    /// 10⁻⁸ of the variances.
    pub fn covariance(&self, x: &ArrayRef2<f64>, output: Output) -> Result<Array2<f64>> {
        let Joint { mean, covariance, .. } = self.joint(x)?;
        self.likelihood().covariance_of(output, &mean, covariance)
    }

    /// Joint draws at the rows of `x`, one draw in each row of the result.
    ///
    /// The covariance of near rows is singular, so 10⁻¹⁰ of each row's prior variance is added to its diagonal.
    pub fn sample(
        &self,
        x: &ArrayRef2<f64>,
        output: Output,
        count: usize,
        rng: &mut impl Rng,
    ) -> Result<Array2<f64>> {
        let Joint { mean, mut covariance, prior_variance } = self.joint(x)?;
        let jitter = |variance: &mut f64, prior: &f64| *variance += (1e-10 * prior).max(f64::MIN_POSITIVE);
        covariance.diag_mut().zip_mut_with(&prior_variance, jitter);
        let latent = Normal::new(mean, Cholesky::new(&covariance)?.factor().clone())?.sample(count, rng)?;
        self.likelihood().samples_of(output, latent, rng)
    }

    /// The log density of each value under the prediction at its own row.
    pub fn log_density(
        &self,
        x: &ArrayRef2<f64>,
        output: Output,
        values: &ArrayRef1<f64>,
    ) -> Result<Array1<f64>> {
        self.likelihood().log_density_of(output, &self.predict_latent(x)?, values)
    }

    /// Scores the predictions at `x` against the targets.
    pub fn metrics(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Metrics> {
        self.likelihood().metrics(&self.predict_latent(x)?, y)
    }

    /// The calibration of the predictions at `x` against the targets.
    pub fn calibration(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Calibration> {
        self.likelihood().calibration(&self.predict_latent(x)?, y)
    }

    /// How the fit went.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// How the posterior was found.
    pub fn method(&self) -> Method {
        self.state.method
    }

    /// The kernel, with its fitted parameters.
    pub fn kernel(&self) -> &Kernel {
        &self.state.kernel
    }

    /// The prior mean, with its fitted parameters.
    pub fn mean(&self) -> &Mean {
        &self.state.mean
    }

    /// The likelihood, with its fitted parameters.
    pub fn likelihood(&self) -> &Likelihood {
        &self.state.likelihood
    }

    /// The number of input columns.
    pub fn input_dim(&self) -> usize {
        self.points.nrows()
    }

    /// The full name and the values of each parameter of the kernel, the mean and the likelihood.
    pub fn hyperparameters(&self) -> Vec<(String, Vec<f64>)> {
        let named = self.state.hyperparameters().flat_map(Group::named);
        named.map(|(name, parameter)| (name, parameter.value.iter().copied().collect())).collect()
    }

    /// Z, M × D, unless the model is exact.
    pub fn inducing_points(&self) -> Option<ArrayView2<'_, f64>> {
        self.state.inducing_points()
    }

    /// A sparse model's q in either form, whichever it was trained in. [`Gp::q`](crate::Gp::q) starts from one.
    pub fn q(&self, form: Form) -> Result<Normal> {
        match (&self.weights, form) {
            (Weights::Exact(_), _) => Err(Error::invalid("method", "an exact GP has no inducing values")),
            (Weights::Sparse(q), Form::Whitened) => Ok(q.clone()),
            (Weights::Sparse(q), Form::Unwhitened) => q.transformed(&self.posterior.lower),
        }
    }

    /// The marginals of f at the columns of `x`, and what the data changed there.
    fn latent(&self, model: Formulas, x: Var) -> (tape::Prediction, Change) {
        let change = self.posterior.at(model.kernel.cross(Var::shared(self.points.clone()), x));
        // Only rounding could make the variance negative.
        let variance = (model.kernel.diagonal(x) - change.explained_variance()).maximum(0.0);
        (tape::Prediction { mean: model.mean(x) + change.mean, variance }, change)
    }

    fn marginals(&self, x: &ArrayRef2<f64>, output: Output) -> Result<Prediction> {
        check_inputs("inputs", x, self.input_dim())?;
        let formula = |inputs: &[Var]| {
            let values = self.state.constants();
            let model = self.state.bind(&values);
            let (f, _) = self.latent(model, inputs[0]);
            let prediction = if output == Output::Latent { f } else { model.likelihood.observe(f) };
            vec![prediction.mean, prediction.variance]
        };
        let plan = self.plans.get((x.nrows(), output), || Plan::trace(&[x.t().shape()], formula))?;
        let [mean, variance] = outputs(plan.run(&[x.t().into_dyn()])?)?;
        Ok(Prediction { mean: typed(mean)?, variance: typed(variance)? })
    }

    fn joint(&self, x: &ArrayRef2<f64>) -> Result<Joint> {
        check_covariance_fits(x.nrows())?;
        let x = transposed("inputs", x, self.input_dim())?;
        let [mean, variance, covariance, prior_variance] = evaluate(|| {
            let (ranges, values, x) = (ranges(&x), self.state.constants(), Var::shared(x));
            let model = self.state.bind(&values);
            let (f, change) = self.latent(model, x);
            let covariance =
                self.kernel().bind(&values, &ranges).covariance(x) - change.explained_covariance();
            [f.mean, f.variance, covariance, model.kernel.diagonal(x)]
        })?;
        let mut covariance = symmetrize(typed(covariance)?)?;
        covariance.diag_mut().assign(&variance);
        Ok(Joint { mean: typed(mean)?, covariance, prior_variance: typed(prior_variance)? })
    }
}

/// The latent function at several rows.
struct Joint {
    mean: Array1<f64>,
    covariance: Array2<f64>,
    prior_variance: Array1<f64>,
}

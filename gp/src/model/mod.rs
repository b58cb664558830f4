//! A fitted model, and its predictions.

mod average;
mod condition;
mod leave_one_out;
mod posterior;
mod predict;
pub(crate) mod save;

use std::collections::BTreeMap;

use ad_core::ndarray::{ArcArray2, ArrayView2, Axis};
use ad_core::{Cache, Error, Plan, Result, Var};
use average::Draws;
use posterior::{Posterior, Weights};
use predict::Stage;

use crate::data::{Data, compute, ranges};
use crate::parameter::Group;
use crate::state::State;
use crate::{FitReport, Form, Jitter, Kernel, Likelihood, Mean, Method, Normal};

/// Each plan keeps its working memory, so there are few of them.
const PLANS: usize = 4;

/// A fitted GP of any [`Method`]. Everything that it takes and gives is in the data's own units.
///
/// All methods predict alike: with A = L⁻¹K_z∗, the mean is m(x∗) + Aᵀw and the covariance is K∗∗ − AᵀA + AᵀSA. In a
/// sparse model K_zz = L Lᵀ and q(v) = N(w, S). In an exact one Z is the training inputs, K + σ²I = L Lᵀ,
/// w = L⁻¹(y − m) and S = 0.
///
/// A model that is [averaged](crate::Estimate::Average) predicts the normal distribution with the mean and the
/// covariance of the mixture over its draws of the hyperparameters. Its parts hold their most probable values.
#[derive(Clone, Debug)]
pub struct Model {
    /// Text that is saved with the model, such as the names of its columns.
    pub metadata: BTreeMap<String, String>,
    /// The one that was asked for. With a point on every row, the state's is exact.
    method: Method,
    state: State,
    /// Z, D × M.
    points: ArcArray2<f64>,
    weights: Weights,
    posterior: Posterior,
    draws: Option<Draws>,
    report: FitReport,
    /// By the number of rows, and what is predicted.
    plans: Cache<(usize, Stage), Plan>,
}

impl Model {
    /// The posterior at the state's parameters.
    pub(crate) fn new(state: State, data: &Data, report: FitReport) -> Result<Self> {
        let sparse = if state.method == Method::Exact { None } else { state.posterior_q(data)?.pop() };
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
        state.q.clear();
        state.ranges = ranges(&points.slice_axis(Axis(0), (..state.width).into()));
        state.settle();
        let lower = compute(|| match (state.method, state.bind(&state.constants())) {
            (Method::Exact, model) => model.noisy_covariance(Var::shared(points.clone())).cholesky(),
            (_, model) => model.inducing_factor(),
        })?
        .into_shared();
        let weights = weights(&state, &lower)?;
        let posterior = Posterior::new(lower, &weights)?;
        let (metadata, method, plans) = (BTreeMap::new(), state.method, Cache::new(PLANS));
        Ok(Self { metadata, method, state, points, weights, posterior, draws: None, report, plans })
    }

    /// The same model, under the method that was asked for.
    pub(crate) fn named(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// How the fit went.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// How the posterior was found.
    pub fn method(&self) -> Method {
        self.method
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

    /// The number of input columns, with any that is the likelihood's own.
    pub fn input_dim(&self) -> usize {
        self.state.width + self.likelihood().own_columns()
    }

    /// The full name and the values of each parameter of the kernel, the mean and the likelihood.
    pub fn hyperparameters(&self) -> Vec<(String, Vec<f64>)> {
        let named = self.state.hyperparameters().flat_map(Group::named);
        named.map(|(name, parameter)| (name, parameter.value.iter().copied().collect())).collect()
    }

    /// Z, M × D, unless the model is exact.
    pub fn inducing_points(&self) -> Option<ArrayView2<'_, f64>> {
        let features = self.points.slice_axis(Axis(0), (..self.state.width).into());
        (self.method != Method::Exact).then(|| features.reversed_axes())
    }

    /// A sparse model's q in either form, whichever it was trained in. [`Gp::q`](crate::Gp::q) starts from one.
    pub fn q(&self, form: Form) -> Result<Normal> {
        match (&self.weights, form) {
            (Weights::Exact(_), _) if self.method != Method::Exact => self.as_sparse()?.q(form),
            (Weights::Exact(_), _) => Err(Error::invalid("method", "an exact GP has no inducing values")),
            (Weights::Sparse(q), Form::Whitened) => Ok(q.clone()),
            (Weights::Sparse(q), Form::Unwhitened) => q.transformed(&self.posterior.lower),
        }
    }

    /// An exact GP's rows.
    fn data(&self) -> Result<Data> {
        let residuals = self.posterior.residuals()?;
        let mean = || self.state.bind(&self.state.constants()).mean(Var::shared(self.points.clone()));
        Ok(Data {
            inputs: self.points.clone(),
            targets: compute(|| mean() + Var::constant(&residuals))?.into_shared(),
        })
    }

    /// An exact GP as a sparse one, with a point on every row.
    fn as_sparse(&self) -> Result<Self> {
        let (data, mut state) =
            (self.data()?, State { method: self.method, jitter: Jitter::SPARSE, ..self.state.clone() });
        state.set_inducing_points(data.narrowed(state.width).inputs.t().to_owned());
        Self::new(state, &data, self.report.clone())
    }
}

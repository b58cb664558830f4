//! Saving and loading a GP.

use std::collections::BTreeMap;
use std::path::Path;

use ad_core::ndarray::Array1;
use ad_core::{Error, Result, Var, validate};
use serde::{Deserialize, Serialize};

use super::{Model, Weights};
use crate::data::{compute_scalar, transposed};
use crate::file::{self, Format, from_rows, to_rows};
use crate::state::State;
use crate::{FitReport, Jitter, Likelihood, Method, Normal, kernel, likelihood};

const FORMAT: Format = Format { name: "curvlab-gp", version: 2 };

#[derive(Serialize, Deserialize)]
pub(crate) struct Saved {
    method: String,
    kernel: String,
    mean: String,
    likelihood: String,
    quadrature: usize,
    parameters: BTreeMap<String, Vec<f64>>,
    fixed: Vec<String>,
    /// The inducing points, or an exact GP's training inputs.
    points: Vec<Vec<f64>>,
    weights: Vec<f64>,
    /// The rows of a sparse model's whitened factor, each up to its diagonal.
    factor: Vec<Vec<f64>>,
    /// Whether a sparse model has a point on every row, and is stored as an exact one.
    #[serde(default)]
    on_every_row: bool,
    /// An averaged model's draws of the parameters that are not fixed, with the positive ones as logarithms.
    #[serde(default)]
    draws: Vec<Vec<f64>>,
    report: FitReport,
    metadata: BTreeMap<String, String>,
}

impl Model {
    /// The model as JSON, with a format version. A sparse model's text holds no training data but its inducing
    /// points. A model with a user's own kernel or likelihood cannot be saved.
    pub fn to_json(&self) -> Result<String> {
        file::encode(FORMAT, self.saved()?)
    }

    pub(crate) fn saved(&self) -> Result<Saved> {
        let state = &self.state;
        let is_code =
            |family: &_| matches!(family, kernel::Family::Custom(_) | kernel::Family::Stationary(_));
        if state.kernel.terms().any(|term| is_code(&term.family))
            || matches!(state.likelihood.family, likelihood::Family::Custom { .. })
        {
            return Err(Error::invalid(
                "model",
                "has a kernel or likelihood written as code, which cannot be saved",
            ));
        }
        let kernel = state.kernel.to_string();
        kernel.parse::<kernel::Kernel>()?;
        let (weights, factor) = match &self.weights {
            Weights::Exact(weights) => (weights, Vec::new()),
            Weights::Sparse(q) => (q.mean(), to_rows(q.factor(), |row| row + 1)),
        };
        let parameters = state.hyperparameters().flat_map(|group| group.named());
        Ok(Saved {
            method: self.method.to_string(),
            kernel,
            mean: state.mean.to_string(),
            likelihood: state.likelihood.to_string(),
            quadrature: state.likelihood.nodes,
            parameters: self.hyperparameters().into_iter().collect(),
            fixed: parameters.filter(|(_, parameter)| parameter.fixed).map(|(name, _)| name).collect(),
            points: to_rows(&self.points.t(), |_| self.points.nrows()),
            weights: weights.to_vec(),
            factor,
            on_every_row: self.method != state.method,
            draws: self.draws.as_ref().map_or(Vec::new(), |draws| to_rows(&draws.flat, |_| usize::MAX)),
            report: self.report.clone(),
            metadata: self.metadata.clone(),
        })
    }

    /// Reads the text of [`to_json`](Self::to_json). Truncated text, parts that do not match and a newer format
    /// version are each an error that says so.
    pub fn from_json(text: &str) -> Result<Self> {
        file::decode(text, FORMAT, Saved::into_model)
    }

    /// Writes [`to_json`](Self::to_json) to a file. A failure leaves any earlier file as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::write(path.as_ref(), &self.to_json()?)
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        file::read(path.as_ref(), Self::from_json)
    }
}

/// One or more models that were saved inside another file.
pub(crate) fn into_models(saved: Vec<Saved>) -> Result<Vec<Model>> {
    if saved.is_empty() {
        return Err(Error::invalid("the list of models", "is empty"));
    }
    saved.into_iter().map(|one| one.into_model(FORMAT.version)).collect()
}

impl Saved {
    fn into_model(mut self, version: u64) -> Result<Model> {
        let named: Method = self.method.parse()?;
        let method = if self.on_every_row { Method::Exact } else { named };
        let likelihood = Likelihood::saved_as(&self.likelihood)?.quadrature(self.quadrature)?;
        let mut state =
            State::new(method, self.kernel.parse()?, self.mean.parse()?, likelihood, self.report.jitter);
        for (name, parameter) in state.parameters_mut() {
            let values = self.parameters.remove(&name).ok_or_else(|| Error::invalid(&name, "is missing"))?;
            parameter.set(&values)?;
            parameter.fixed = self.fixed.contains(&name);
        }
        if let Some(name) = self.parameters.keys().next() {
            return Err(Error::invalid(name, "is not a parameter of this kernel, mean or likelihood"));
        }
        let (count, columns) = (self.points.len(), self.points.first().map_or(0, Vec::len));
        method.check_size(count)?;
        state.accept(columns + if method == Method::Exact { 0 } else { state.likelihood.own_columns() })?;
        let z = from_rows("points", &self.points, [count, columns], |_| columns)?;
        let points = transposed("points", &z, columns)?;
        if let (1, Jitter::Relative(size)) = (version, state.jitter) {
            // In version 1 it was relative to the mean of the diagonal.
            let diagonal = || state.bind(&state.constants()).diagonal(Var::shared(points.clone()));
            state.jitter = Jitter::Absolute(compute_scalar(|| size * diagonal().mean())?);
            self.report.jitter = state.jitter;
        }
        validate::shape("weights", &[self.weights.len()], &[count])?;
        let weights = Array1::from(self.weights);
        let weights = if method == Method::Exact {
            validate::shape("an exact GP's factor", &[self.factor.len()], &[0])?;
            Weights::Exact(weights)
        } else {
            state.set_inducing_points(z);
            Weights::Sparse(Normal::new(
                weights,
                from_rows("factor", &self.factor, [count, count], |row| row + 1)?,
            )?)
        };
        let learned = state.layout().len();
        let mut model = Model::assemble(state, points, self.report, |_, _| Ok(weights))?.named(named);
        model.metadata = self.metadata;
        match self.draws.len() {
            0 => Ok(model),
            count => model.averaged_over(from_rows("draws", &self.draws, [count, learned], |_| learned)?),
        }
    }
}

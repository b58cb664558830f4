//! Saving and loading a GP.

use std::collections::BTreeMap;
use std::path::Path;

use ad_core::ndarray::Array1;
use ad_core::{Error, Result, validate};
use serde::{Deserialize, Serialize};

use super::{Model, Weights};
use crate::data::transposed;
use crate::file::{self, from_rows, to_rows};
use crate::parameter::{Domain, Parameter};
use crate::state::State;
use crate::{FitReport, Likelihood, Method, Normal, kernel, likelihood};

const FORMAT: &str = "curvlab-gp";

#[derive(Serialize, Deserialize)]
struct Saved {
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
    report: FitReport,
    metadata: BTreeMap<String, String>,
}

impl Model {
    /// The model as JSON, with a format version. A sparse model's text holds no training data but its inducing
    /// points. A model with a user's own kernel or likelihood cannot be saved.
    pub fn to_json(&self) -> Result<String> {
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
        let saved = Saved {
            method: state.method.to_string(),
            kernel,
            mean: state.mean.to_string(),
            likelihood: state.likelihood.to_string(),
            quadrature: state.likelihood.nodes,
            parameters: self.hyperparameters().into_iter().collect(),
            fixed: parameters.filter(|(_, parameter)| parameter.fixed).map(|(name, _)| name).collect(),
            points: to_rows(&self.points.t(), |_| self.input_dim()),
            weights: weights.to_vec(),
            factor,
            report: self.report.clone(),
            metadata: self.metadata.clone(),
        };
        file::encode(FORMAT, &saved)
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

impl Saved {
    fn into_model(mut self) -> Result<Model> {
        let method: Method = self.method.parse()?;
        let likelihood = self.likelihood.parse::<Likelihood>()?.quadrature(self.quadrature)?;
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
        state.check(columns)?;
        let z = from_rows("points", &self.points, [count, columns], |_| columns)?;
        let points = transposed("points", &z, columns)?;
        validate::shape("weights", &[self.weights.len()], &[count])?;
        let weights = Array1::from(self.weights);
        let weights = if method == Method::Exact {
            validate::shape("an exact GP's factor", &[self.factor.len()], &[0])?;
            Weights::Exact(weights)
        } else {
            state.inducing.parameters.push(Parameter::given("points", Domain::Real, z.into_dyn()));
            Weights::Sparse(Normal::new(
                weights,
                from_rows("factor", &self.factor, [count, count], |row| row + 1)?,
            )?)
        };
        Ok(Model {
            metadata: self.metadata,
            ..Model::assemble(state, points, self.report, |_, _| Ok(weights))?
        })
    }
}

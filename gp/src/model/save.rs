//! Models as JSON. Numbers keep every bit, so a loaded model predicts exactly as the saved one did.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, process};

use ad_core::ndarray::{Array1, Array2, ArrayRef2};
use ad_core::{Error, Result, validate};
use serde::{Deserialize, Serialize};

use super::{Model, Weights};
use crate::data::transposed;
use crate::objective::State;
use crate::parameter::{Domain, Parameter};
use crate::{FitReport, Likelihood, Method, Normal, kernel, likelihood};

const FORMAT: &str = "curvlab-gp";
const VERSION: u64 = 1;

/// What every version has, read first so that a newer file is named as such.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    format: String,
    version: u64,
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
            format: FORMAT.into(),
            version: VERSION,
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
        serde_json::to_string(&saved).map_err(|error| Error::invalid("model", error.to_string()))
    }

    /// Reads the text of [`to_json`](Self::to_json). Truncated text, parts that do not match and a newer format
    /// version are each an error that says so.
    pub fn from_json(text: &str) -> Result<Self> {
        let refuse = |reason: String| Error::invalid("saved model", reason);
        // An editor on Windows may have added a byte-order mark.
        let text = text.trim_start_matches('\u{feff}').trim_end();
        // A cut inside a number is a syntax error to the parser.
        let is_open = text.starts_with('{') && !text.ends_with('}');
        let unreadable = |error: serde_json::Error| match error.is_eof() || is_open {
            true => refuse(format!("is truncated, or damaged at its end: {error}")),
            false => refuse(format!("is not a {FORMAT} model: {error}")),
        };
        let Header { format, version } = serde_json::from_str(text).map_err(unreadable)?;
        if format != FORMAT {
            return Err(refuse(format!("has the format {format:?}, expected {FORMAT:?}")));
        }
        if version != VERSION {
            let advice = if version > VERSION { "; it was saved by a newer curvlab" } else { "" };
            return Err(refuse(format!(
                "has format version {version}, and this reads version {VERSION}{advice}"
            )));
        }
        let saved: Saved = serde_json::from_str(text).map_err(unreadable)?;
        saved.into_model().map_err(|error| refuse(error.to_string()))
    }

    /// Writes [`to_json`](Self::to_json) to a file. A failure leaves any earlier file as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        static SAVES: AtomicUsize = AtomicUsize::new(0);
        let (path, text) = (path.as_ref(), self.to_json()?);
        let mut partial = path.as_os_str().to_owned();
        partial.push(format!(".{}-{}.partial", process::id(), SAVES.fetch_add(1, Ordering::Relaxed)));
        fs::write(&partial, text).and_then(|()| fs::rename(&partial, path)).map_err(|error| {
            // There may be nothing to remove, and the first error is the one to report.
            let _ = fs::remove_file(&partial);
            Error::invalid(path.display().to_string(), format!("cannot be written: {error}"))
        })
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let refuse = |reason: String| Error::invalid(path.as_ref().display().to_string(), reason);
        let text = fs::read_to_string(&path).map_err(|error| refuse(format!("cannot be read: {error}")))?;
        Self::from_json(&text).map_err(|error| refuse(error.to_string()))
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

/// The first `length(i)` entries of each row i.
fn to_rows(matrix: &ArrayRef2<f64>, length: impl Fn(usize) -> usize) -> Vec<Vec<f64>> {
    (0..matrix.nrows()).map(|i| matrix.row(i).iter().take(length(i)).copied().collect()).collect()
}

/// The inverse of [`to_rows`], with zeros elsewhere. Every length is checked before the matrix is allocated.
fn from_rows(
    name: &str,
    rows: &[Vec<f64>],
    shape: [usize; 2],
    length: impl Fn(usize) -> usize,
) -> Result<Array2<f64>> {
    if rows.len() != shape[0] {
        return Err(Error::invalid(name, format!("has {} rows, expected {}", rows.len(), shape[0])));
    }
    if let Some((i, row)) = rows.iter().enumerate().find(|(i, row)| row.len() != length(*i)) {
        return Err(Error::invalid(
            name,
            format!("row {i} has {} entries, expected {}", row.len(), length(i)),
        ));
    }
    let mut matrix = Array2::zeros(shape);
    for (mut target, row) in matrix.rows_mut().into_iter().zip(rows) {
        target.iter_mut().zip(row).for_each(|(entry, value)| *entry = *value);
    }
    Ok(matrix)
}

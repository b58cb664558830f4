//! Several outputs.
//!
//! Coregionalised outputs are one GP with a row for each known value. One-hot columns after the inputs say which
//! output a row is of, so missing values need no treatment, and every method works as it does for one output.

mod fit;

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use ad_core::ndarray::{Array2, Array3, ArrayRef1, ArrayRef2, Axis, CowArray, Ix2, concatenate};
use ad_core::random::Rng;
use ad_core::{Error, Result, validate};
use serde::{Deserialize, Serialize};

use crate::data::{Scale, check_inputs, choose};
use crate::file::{self, Format};
use crate::model::save;
use crate::{Metrics, Model, Output, Prediction};

pub(crate) const FORMAT: Format = Format { name: "curvlab-gp-outputs", version: 1 };

/// How several outputs are related.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outputs {
    /// Each has a GP of its own.
    Independent,
    /// Outputs i and j have the covariance B_ij k(x, x′), with B learned, and each has its own Gaussian noise. One
    /// that is missing in a row is then predicted from the others too.
    Coregionalised,
}

impl FromStr for Outputs {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let choices = [Self::Independent, Self::Coregionalised, Self::Coregionalised];
        choose("outputs", text, &["independent", "coregionalised", "coregionalized"], &choices)
    }
}

/// A GP with several outputs, from [`Gp::fit_outputs`](crate::Gp::fit_outputs). Results are in each output's own units.
///
/// ```
/// use gp::ndarray::{Array1, Axis, array, s, stack};
/// use gp::{Gp, Outputs};
///
/// let x = Array1::<f64>::linspace(0.0, 6.0, 30);
/// let mut y = stack![Axis(1), x.sin(), -100.0 * x.sin()];
/// y.slice_mut(s![15.., 1]).fill(f64::NAN);
/// let model = Gp::default().fit_outputs(&x.insert_axis(Axis(1)), &y, Outputs::Coregionalised)?;
/// assert!((model.predict(&array![[5.0]])?[1].mean[0] + 100.0 * 5f64.sin()).abs() < 5.0);
/// # Ok::<(), gp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MultiOutput {
    /// Text that is saved with the model, such as the names of its columns.
    pub metadata: BTreeMap<String, String>,
    parts: Vec<Model>,
    /// What was taken out of each coregionalised output. Independent ones have none.
    scales: Vec<Scale>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    parts: Vec<save::Saved>,
    scales: Vec<Scale>,
    metadata: BTreeMap<String, String>,
}

impl MultiOutput {
    /// The model of each independent output. Coregionalised outputs have one, of their standardised values, whose
    /// last input columns are one-hot for the output.
    pub fn parts(&self) -> &[Model] {
        &self.parts
    }

    /// The number of outputs.
    pub fn output_dim(&self) -> usize {
        self.parts.len().max(self.scales.len())
    }

    /// The number of input columns.
    pub fn input_dim(&self) -> usize {
        self.parts[0].input_dim() - self.scales.len()
    }

    /// For each output, the mean and the variance of an observation at each row.
    pub fn predict(&self, x: &ArrayRef2<f64>) -> Result<Vec<Prediction>> {
        self.each(x, Model::predict)
    }

    /// For each output, the mean and the variance of its latent function at each row.
    pub fn predict_latent(&self, x: &ArrayRef2<f64>) -> Result<Vec<Prediction>> {
        self.each(x, Model::predict_latent)
    }

    /// Scores each output against the values that are known in its column of `y`.
    pub fn metrics(&self, x: &ArrayRef2<f64>, y: &ArrayRef2<f64>) -> Result<Vec<Metrics>> {
        validate::shape("targets", y.shape(), &[x.nrows(), self.output_dim()])?;
        let score = |output| {
            let ((model, x, Scale { centre, spread }), y) = (self.part(x, output)?, y.column(output));
            let rows = known_rows(&y, output)?;
            let metrics =
                model.metrics(&x.select(Axis(0), &rows), &((y.select(Axis(0), &rows) - centre) / spread))?;
            let (rmse, mean_log_density) = (metrics.rmse * spread, metrics.mean_log_density - spread.ln());
            Ok(Metrics { rmse, mean_log_density, ..metrics })
        };
        (0..self.output_dim()).map(score).collect()
    }

    /// Joint draws of all outputs at the rows of `x`, as draws × rows × outputs.
    pub fn sample(
        &self,
        x: &ArrayRef2<f64>,
        output: Output,
        count: usize,
        rng: &mut impl Rng,
    ) -> Result<Array3<f64>> {
        let (rows, outputs) = (x.nrows(), self.output_dim());
        validate::fits("the samples", &[count, rows, outputs], "draw fewer at a time")?;
        let (mut all, together) = (Array3::zeros((count, rows, outputs)), outputs / self.parts.len());
        for first in (0..outputs).step_by(together) {
            let parts =
                (first..first + together).map(|index| self.part(x, index)).collect::<Result<Vec<_>>>()?;
            let stacked =
                parts[1..].iter().fold(parts[0].1.to_owned(), |x, part| concatenate![Axis(0), x, part.1]);
            let draws = parts[0].0.sample(&stacked, output, count, rng)?;
            for (index, (draws, (.., scale))) in draws.axis_chunks_iter(Axis(1), rows).zip(&parts).enumerate()
            {
                all.index_axis_mut(Axis(2), first + index).assign(&(&draws * scale.spread + scale.centre));
            }
        }
        Ok(all)
    }

    /// The correlation between the outputs' latent functions at any one input, before the data: P × P.
    pub fn correlations(&self) -> Result<Array2<f64>> {
        let count = self.output_dim();
        if self.scales.is_empty() {
            return Ok(Array2::eye(count));
        }
        let kernel = self.parts[0].kernel();
        let one_hot = concatenate![Axis(1), Array2::zeros((count, self.input_dim())), Array2::eye(count)];
        let covariance = kernel.only(kernel.terms().count() - 1).covariance(&one_hot)?;
        let deviations = covariance.diag().sqrt();
        Ok(covariance / &deviations / deviations.insert_axis(Axis(1)))
    }

    fn each(
        &self,
        x: &ArrayRef2<f64>,
        predict: fn(&Model, &ArrayRef2<f64>) -> Result<Prediction>,
    ) -> Result<Vec<Prediction>> {
        let one = |output| {
            let (model, x, Scale { centre, spread }) = self.part(x, output)?;
            let Prediction { mean, variance } = predict(model, &x)?;
            Ok(Prediction { mean: mean * spread + centre, variance: variance * spread * spread })
        };
        (0..self.output_dim()).map(one).collect()
    }

    /// The model of one output, the inputs as it takes them, and the scale of what it gives.
    fn part<'x>(
        &self,
        x: &'x ArrayRef2<f64>,
        output: usize,
    ) -> Result<(&Model, CowArray<'x, f64, Ix2>, Scale)> {
        check_inputs("inputs", x, self.input_dim())?;
        Ok(match self.scales.get(output) {
            Some(&scale) => (&self.parts[0], marked(x, output, self.scales.len()).into(), scale),
            None => (&self.parts[output], x.view().into(), Scale { centre: 0.0, spread: 1.0 }),
        })
    }

    /// The model as JSON, as [`Model::to_json`] gives it.
    pub fn to_json(&self) -> Result<String> {
        let parts = self.parts.iter().map(Model::saved).collect::<Result<_>>()?;
        file::encode(FORMAT, Saved { parts, scales: self.scales.clone(), metadata: self.metadata.clone() })
    }

    /// Reads the text of [`to_json`](Self::to_json).
    pub fn from_json(text: &str) -> Result<Self> {
        file::decode(text, FORMAT, |Saved { parts, scales, metadata }, _| {
            let parts = save::into_models(parts)?;
            if !scales.is_empty() && (parts.len() > 1 || scales.len() >= parts[0].input_dim()) {
                return Err(Error::invalid("scales", "do not match the model"));
            }
            scales.iter().try_for_each(|scale| validate::positive("scales", scale.spread * scale.spread))?;
            Ok(Self { metadata, parts, scales })
        })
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

/// The rows of `x`, followed by one-hot columns for this output among `count`.
fn marked(x: &ArrayRef2<f64>, output: usize, count: usize) -> Array2<f64> {
    let one_hot = Array2::from_shape_fn((x.nrows(), count), |(_, column)| f64::from(column == output));
    concatenate![Axis(1), x.view(), one_hot]
}

/// The rows in which an output is not missing. There must be one.
fn known_rows(y: &ArrayRef1<f64>, output: usize) -> Result<Vec<usize>> {
    let rows = Vec::from_iter((0..y.len()).filter(|&row| !y[row].is_nan()));
    if rows.is_empty() {
        Err(Error::invalid("targets", format!("have no value in column {output}")))
    } else {
        Ok(rows)
    }
}

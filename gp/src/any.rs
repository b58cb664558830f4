//! A fitted model of whichever kind, for programs that learn the kind from a file or an option.

use std::collections::BTreeMap;

use ad_core::ndarray::ArrayRef2;
use ad_core::{Result, validate};

use crate::{Classifier, Metrics, Model, MultiOutput, Prediction, classifier, file, outputs};

/// Any fitted GP. Its results are lists, with an entry for each output or class.
#[derive(Clone, Debug)]
pub enum AnyModel {
    /// From [`Gp::fit`](crate::Gp::fit).
    One(Box<Model>),
    /// From [`Gp::fit_classes`](crate::Gp::fit_classes).
    Classes(Classifier),
    /// From [`Gp::fit_outputs`](crate::Gp::fit_outputs).
    Outputs(MultiOutput),
}

impl AnyModel {
    /// Reads the JSON of any kind.
    pub fn from_json(text: &str) -> Result<Self> {
        Ok(match file::format_of(text).as_deref() {
            Some(name) if name == classifier::FORMAT.name => Self::Classes(Classifier::from_json(text)?),
            Some(name) if name == outputs::FORMAT.name => Self::Outputs(MultiOutput::from_json(text)?),
            _ => Self::One(Model::from_json(text)?.into()),
        })
    }

    /// The JSON of its own kind.
    pub fn to_json(&self) -> Result<String> {
        match self {
            Self::One(model) => model.to_json(),
            Self::Classes(model) => model.to_json(),
            Self::Outputs(model) => model.to_json(),
        }
    }

    /// The text that is saved with it.
    pub fn metadata(&mut self) -> &mut BTreeMap<String, String> {
        match self {
            Self::One(model) => &mut model.metadata,
            Self::Classes(model) => &mut model.metadata,
            Self::Outputs(model) => &mut model.metadata,
        }
    }

    /// The model of each fit that made it, with its hyperparameters and report. Only independent outputs have several.
    pub fn fits(&self) -> &[Model] {
        match self {
            Self::One(model) => std::slice::from_ref(model),
            Self::Classes(model) => &model.latents()[..1],
            Self::Outputs(model) => model.parts(),
        }
    }

    /// The number of input columns.
    pub fn input_dim(&self) -> usize {
        if let Self::Outputs(model) = self { model.input_dim() } else { self.fits()[0].input_dim() }
    }

    /// The number of target columns.
    pub fn target_dim(&self) -> usize {
        if let Self::Outputs(model) = self { model.output_dim() } else { 1 }
    }

    /// The mean and the variance of each output, or of the indicator of each class, whose mean is its probability.
    pub fn predict(&self, x: &ArrayRef2<f64>) -> Result<Vec<Prediction>> {
        match self {
            Self::One(model) => Ok(vec![model.predict(x)?]),
            Self::Classes(model) => {
                let all = model.probabilities(x)?;
                Ok(all
                    .columns()
                    .into_iter()
                    .map(|p| Prediction { mean: p.to_owned(), variance: &p * (1.0 - &p) })
                    .collect())
            }
            Self::Outputs(model) => model.predict(x),
        }
    }

    /// The mean and the variance of each latent function.
    pub fn predict_latent(&self, x: &ArrayRef2<f64>) -> Result<Vec<Prediction>> {
        match self {
            Self::One(model) => Ok(vec![model.predict_latent(x)?]),
            Self::Classes(model) => model.latents().iter().map(|latent| latent.predict_latent(x)).collect(),
            Self::Outputs(model) => model.predict_latent(x),
        }
    }

    /// The scores against each column of the targets.
    pub fn metrics(&self, x: &ArrayRef2<f64>, y: &ArrayRef2<f64>) -> Result<Vec<Metrics>> {
        validate::shape("targets", y.shape(), &[x.nrows(), self.target_dim()])?;
        match self {
            Self::One(model) => Ok(vec![model.metrics(x, &y.column(0))?]),
            Self::Classes(model) => Ok(vec![model.metrics(x, &y.column(0))?]),
            Self::Outputs(model) => model.metrics(x, y),
        }
    }
}

//! What a study reports.

use std::collections::BTreeMap;
use std::ops::Range;

use ad_core::ndarray::Array1;
use serde::{Serialize, Serializer};

use super::{Approximation, Cost, Details, Inverses, LayerSummary, ResidualSplit, Study};
use crate::compare::{Comparison, Measurement, NegativeCurvature};
use crate::{Error, Result};

/// Everything that a study found.
#[derive(Clone, Debug, Serialize)]
pub struct StudyResults {
    /// The number of rows N in the data.
    pub rows: usize,
    /// The number of parameters P.
    pub parameters: usize,
    /// The number of outputs C for each row.
    pub outputs: usize,
    /// Whether the figures are estimates from products, because dense matrices are past the limit or the budget.
    pub matrix_free: bool,
    /// Each layer's name and its indices among the parameters.
    #[serde(serialize_with = "as_map")]
    pub blocks: Vec<(String, Range<usize>)>,
    /// The settings that it ran with.
    pub study: Study,
    /// How it spent its budget, and what that left out.
    pub cost: Cost,
    /// The measurements, in the order of training. There is at least one.
    pub checkpoints: Vec<Checkpoint>,
    /// The parameters at the last checkpoint.
    #[serde(skip)]
    pub params: Array1<f64>,
    /// The loss before training and after each epoch. It is empty unless the study trained.
    #[serde(skip)]
    pub losses: Vec<f64>,
    /// The arrays behind the figures of the last checkpoint.
    #[serde(skip)]
    pub details: Details,
}

impl StudyResults {
    /// Adds the checkpoints of a later run on the same model, such as one from inside a training loop.
    pub fn append(&mut self, later: Self) -> Result<()> {
        if later.blocks != self.blocks {
            return Err(Error::invalid("results", "belong to a model with other layers"));
        }
        if self
            .checkpoints
            .last()
            .zip(later.checkpoints.first())
            .is_some_and(|(last, next)| next.epoch <= last.epoch)
        {
            return Err(Error::invalid(
                "results",
                "must start at a later step than the last checkpoint so far",
            ));
        }
        let mut earlier = std::mem::replace(self, later);
        earlier.checkpoints.append(&mut self.checkpoints);
        (self.checkpoints, self.losses) = (earlier.checkpoints, earlier.losses);
        Ok(())
    }
}

/// The measurements at one point of training.
#[derive(Clone, Debug, Serialize)]
pub struct Checkpoint {
    /// The steps taken so far.
    pub epoch: usize,
    /// The loss.
    pub loss: f64,
    /// The Euclidean norm of its gradient.
    pub gradient_norm: f64,
    /// The exact Hessian.
    pub hessian: Summary,
    /// Each approximation against the exact Hessian. For a random one, it is the first draw.
    pub errors: BTreeMap<Approximation, Comparison>,
    /// The same for (tr H / P) I, the closest multiple of the identity, if a cheap approximation was measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
    /// Each measured rung of the [ladder](Approximation::LADDER) against the one above it.
    pub ladder: Vec<Rung>,
    /// The error of each random approximation over its draws.
    pub draws: BTreeMap<Approximation, Draws>,
    /// Each approximation's trace.
    pub traces: BTreeMap<Approximation, Measurement>,
    /// The errors of the damped inverses, at the last checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inverses: Option<Inverses>,
    /// How many numbers hold each approximation without the data: its factors or one triangle, whichever is less.
    pub numbers_stored: BTreeMap<Approximation, usize>,
    /// The approximations that this problem does not have or that are past the budget, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unavailable: BTreeMap<Approximation, String>,
    /// Each layer's name and figures.
    #[serde(serialize_with = "as_map")]
    pub layers: Vec<(String, LayerSummary)>,
    /// H − GGN, part by part.
    #[serde(flatten)]
    pub residual: ResidualSplit,
}

impl Checkpoint {
    /// An approximation's relative Frobenius error, as the mean over its draws if it has several.
    pub fn error(&self, approximation: Approximation) -> Option<Measurement> {
        let mean = self.draws.get(&approximation).map(|draws| draws.mean);
        mean.or_else(|| Some(self.errors.get(&approximation)?.relative_frobenius))
    }
}

/// One step down the ladder.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rung {
    /// The approximation A.
    pub approximation: Approximation,
    /// The nearest measured rung B above it, or `None` for the Hessian.
    pub above: Option<Approximation>,
    /// ‖A − B‖_F / ‖B‖_F.
    pub relative_frobenius: Measurement,
}

/// A random approximation's relative Frobenius error over several draws.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Draws {
    /// The number of draws.
    pub count: usize,
    /// Their mean, whose standard error covers the draws and any probes.
    pub mean: Measurement,
    /// Their standard deviation. With one draw it is unknown, and the standard error covers only the probes.
    pub spread: Option<f64>,
}

/// The size and the spectrum of a matrix.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The Frobenius norm.
    pub frobenius: Measurement,
    /// The trace.
    pub trace: Measurement,
    /// The least eigenvalue, if the search for it converged.
    pub least_eigenvalue: Option<Measurement>,
    /// Otherwise, the least curvature that the search met. A positive one does not rule out negative eigenvalues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub least_eigenvalue_at_most: Option<f64>,
    /// The greatest eigenvalue.
    pub greatest_eigenvalue: Measurement,
    /// The five greatest eigenvalues in descending order, if they were affordable and were found.
    pub top_eigenvalues: Vec<Measurement>,
    /// The negative part, in a dense study.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub negative_curvature: Option<NegativeCurvature>,
}

/// What a study's callback sees. All training comes first, so a run that diverges fails early.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// Training has reached an epoch.
    Trained {
        /// The steps taken, from zero.
        epoch: usize,
        /// The steps in all.
        epochs: usize,
        /// The loss now.
        loss: f64,
    },
    /// A measurement is starting.
    Measuring {
        /// The checkpoint's index, from zero.
        checkpoint: usize,
        /// The number of checkpoints.
        checkpoints: usize,
        /// What is being measured.
        what: &'a str,
    },
    /// A checkpoint is complete.
    Measured(&'a Checkpoint),
}

/// Named items as a map that keeps their order.
pub(super) fn as_map<T: Serialize, S: Serializer>(
    items: &[(String, T)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(items.iter().map(|(name, item)| (name, item)))
}

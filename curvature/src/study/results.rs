//! What a study reports.

use std::collections::BTreeMap;
use std::ops::Range;

use ad_core::ndarray::Array1;
use serde::{Serialize, Serializer};

use super::{Approximation, Details, ResidualSplit, Study};
use crate::compare::{Comparison, Measurement, NegativeCurvature};

/// Everything that a study found.
#[derive(Clone, Debug, Serialize)]
pub struct StudyResults {
    /// The number of rows N in the data.
    pub rows: usize,
    /// The number of parameters P.
    pub parameters: usize,
    /// The number of outputs C for each row.
    pub outputs: usize,
    /// Whether the figures are estimates from products, because P is past the dense limit.
    pub matrix_free: bool,
    /// Each layer's name and its indices among the parameters.
    #[serde(serialize_with = "as_map")]
    pub blocks: Vec<(String, Range<usize>)>,
    /// The settings that it ran with.
    pub study: Study,
    /// The measurements, in the order of training. There is at least one.
    pub checkpoints: Vec<Checkpoint>,
    /// The parameters at the last checkpoint.
    #[serde(skip)]
    pub params: Array1<f64>,
    /// The loss before training and after each epoch.
    #[serde(skip)]
    pub losses: Vec<f64>,
    /// The arrays behind the figures of the last checkpoint.
    #[serde(skip)]
    pub details: Details,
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
    /// Each approximation against the exact Hessian.
    pub errors: BTreeMap<Approximation, Comparison>,
    /// How many numbers hold each approximation without the data: its factors or one triangle, whichever is less.
    pub numbers_stored: BTreeMap<Approximation, usize>,
    /// The approximations that this problem does not have, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unavailable: BTreeMap<Approximation, String>,
    /// H − GGN, part by part.
    #[serde(flatten)]
    pub residual: ResidualSplit,
}

/// The size and the spectrum of a matrix.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The Frobenius norm.
    pub frobenius: Measurement,
    /// The least eigenvalue, if the search for it converged.
    pub least_eigenvalue: Option<Measurement>,
    /// Otherwise, the least curvature that the search met. A positive one does not rule out negative eigenvalues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub least_eigenvalue_at_most: Option<f64>,
    /// The greatest eigenvalue.
    pub greatest_eigenvalue: Measurement,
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

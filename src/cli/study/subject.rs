//! What a study measures, wherever the network came from.

use ad_core::ndarray::{Array1, ArrayD};
use ad_core::validate;
use curvature::Problem;
use serde_json::Value;

use super::data::LossName;
use crate::cli::Result;
use crate::io::Weights;

/// Turns the trained parameters into the network to save.
pub(super) type Save = Box<dyn FnOnce(&Array1<f64>) -> Result<Weights>>;

pub(super) struct Subject {
    pub problem: Problem,
    /// Where the study starts.
    pub params: Array1<f64>,
    pub loss: LossName,
    pub data: Source,
    /// The network in a few words, and its part of the report.
    pub network: (String, Value),
    /// The problem's inputs and targets, where they came from a table and are to be saved.
    pub arrays: Option<[ArrayD<f64>; 2]>,
    /// For a network that is trained here.
    pub save: Option<Save>,
}

/// Where the rows came from.
pub(super) struct Source {
    pub file: String,
    pub targets: Vec<String>,
    /// Its part of the report.
    pub description: Value,
}

/// Refuses a network unless this many vectors of its parameters fit in memory.
pub(super) fn check_size(parameters: usize, vectors: usize, remedy: &'static str) -> Result<()> {
    Ok(validate::fits(&format!("a study of {parameters} parameters"), &[parameters, vectors], remedy)?)
}

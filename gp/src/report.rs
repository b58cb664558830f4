//! What a fit says when it ends.

use serde::{Deserialize, Serialize};

use crate::Jitter;

/// How a fit went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FitReport {
    /// The log evidence or its lower bound at the end, on all rows.
    pub objective: f64,
    /// The objective at the start and after each iteration. Those from a minibatch or a subsample are estimates.
    pub trace: Vec<f64>,
    /// The iterations done.
    pub iterations: usize,
    /// Whether the objective stopped rising.
    pub converged: bool,
    /// Why the fit stopped, in words.
    pub stop: String,
    /// The jitter in use at the end.
    pub jitter: Jitter,
    /// How many times a failed factorisation made the fit raise the jitter a hundredfold.
    pub jitter_increases: usize,
}

impl FitReport {
    pub(crate) fn untrained(objective: f64, jitter: Jitter) -> Self {
        let stop = "no optimiser was run".into();
        Self {
            objective,
            trace: vec![objective],
            iterations: 0,
            converged: false,
            stop,
            jitter,
            jitter_increases: 0,
        }
    }
}

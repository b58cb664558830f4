//! What a fit says when it ends.

use serde::{Deserialize, Serialize};

use crate::Jitter;

/// How a fit went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FitReport {
    /// The log evidence or its lower bound at the end, on all rows, without the priors.
    pub objective: f64,
    /// What was maximised, at the start and after each iteration: the objective less the priors' penalty. Values
    /// from a minibatch or a subsample are estimates.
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
    /// Why a fit that chose the number of inducing points added no more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth: Option<Growth>,
}

/// Why a fit stopped adding inducing points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Growth {
    /// More would not help.
    Enough,
    /// More would help, but the budget for them ended. [`Gp::max_inducing`](crate::Gp::max_inducing) sets it.
    Budget,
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
            growth: None,
        }
    }
}

//! What a fit says while it runs, and when it ends.

use std::ops::ControlFlow;

use ad_core::optim::Stop;
use serde::{Deserialize, Serialize};

use crate::Jitter;

/// What a progress callback sees at the start and after each iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// The iterations done so far.
    pub iteration: usize,
    /// The most that will be done.
    pub max_iterations: usize,
    /// The objective, or its estimate from a minibatch.
    pub objective: f64,
}

/// How a fit went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FitReport {
    /// The log evidence or its lower bound at the end, on all rows.
    pub objective: f64,
    /// The objective at the start and after each iteration. With minibatches these are estimates.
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

    pub(super) fn new(objective: f64, monitor: Monitor, stop: Stop, jitter: Jitter) -> Self {
        let converged = matches!(stop, Stop::GradientTolerance | Stop::ValueTolerance);
        let stop = match stop {
            Stop::ValueTolerance => "the objective stopped rising".into(),
            Stop::LineSearchFailed => "no step raised the objective".into(),
            other => other.to_string(),
        };
        let (iterations, Monitor { trace, jitter_increases, .. }) = (monitor.iterations(), monitor);
        Self { objective, trace, iterations, converged, stop, jitter, jitter_increases }
    }
}

/// The record of a fit in progress, across its stages.
pub(super) struct Monitor<'a> {
    pub callback: &'a mut dyn FnMut(Progress) -> ControlFlow<()>,
    pub max_iterations: usize,
    pub trace: Vec<f64>,
    pub jitter_increases: usize,
}

impl Monitor<'_> {
    pub fn iterations(&self) -> usize {
        self.trace.len().saturating_sub(1)
    }

    /// Records the objective at the start or after an iteration, and gives any reason to end the whole fit.
    pub fn record(&mut self, objective: f64) -> Option<Stop> {
        self.trace.push(objective);
        let (iteration, max_iterations) = (self.iterations(), self.max_iterations);
        if (self.callback)(Progress { iteration, max_iterations, objective }).is_break() {
            return Some(Stop::Interrupted);
        }
        (iteration >= max_iterations).then_some(Stop::MaxIterations)
    }
}

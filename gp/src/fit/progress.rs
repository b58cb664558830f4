//! What a fit says while it runs.

use ad_core::Task;
use ad_core::optim::Stop;

use super::Callback;
use crate::{FitReport, Growth, Jitter};

/// What a progress callback sees at the start and after each iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// The iterations done so far.
    pub iteration: usize,
    /// The most that will be done with the present number of inducing points.
    pub max_iterations: usize,
    /// The objective, or its estimate from a minibatch or a subsample.
    pub objective: f64,
}

/// The record of a fit in progress, across its stages.
pub(super) struct Monitor<'a> {
    callback: Callback<'a>,
    max_iterations: usize,
    trace: Vec<f64>,
    task: Task,
    /// The reason to end the whole fit, once there is one.
    pub halt: Option<Stop>,
    pub jitter_increases: usize,
}

impl<'a> Monitor<'a> {
    pub fn new(callback: Callback<'a>, max_iterations: usize) -> Self {
        let task = Task::start("iterations allowed", max_iterations);
        Self { callback, max_iterations, task, trace: Vec::new(), halt: None, jitter_increases: 0 }
    }

    pub fn iterations(&self) -> usize {
        self.trace.len().saturating_sub(1)
    }

    /// Allows this many more iterations, unless the fit has been halted.
    pub fn allow(&mut self, iterations: usize) {
        self.max_iterations = self.iterations().saturating_add(iterations);
    }

    /// Records the objective after this many of a stage's iterations.
    pub fn record(&mut self, stage_iterations: usize, objective: f64) {
        // A later stage starts where the last one ended, which is no iteration.
        if stage_iterations == 0 && !self.trace.is_empty() {
            return;
        }
        self.trace.push(objective);
        let (iteration, max_iterations) = (self.iterations(), self.max_iterations);
        if (self.callback)(Progress { iteration, max_iterations, objective }).is_break()
            || self.task.next(1).is_err()
        {
            self.halt = Some(Stop::Interrupted);
        } else if iteration >= max_iterations {
            self.halt = Some(Stop::MaxIterations);
        }
    }

    pub fn report(&self, objective: f64, stop: Stop, jitter: Jitter, growth: Option<Growth>) -> FitReport {
        let reason = match stop {
            Stop::ValueTolerance => "the objective stopped rising".into(),
            Stop::LineSearchFailed => "no step raised the objective".into(),
            other => other.to_string(),
        };
        let points = match growth {
            Some(Growth::Enough) => ", and more inducing points would not help",
            Some(Growth::Budget) => ", but the budget for inducing points ended while more would help",
            None => "",
        };
        FitReport {
            objective,
            trace: self.trace.clone(),
            iterations: self.iterations(),
            converged: matches!(stop, Stop::GradientTolerance | Stop::ValueTolerance),
            stop: reason + points,
            jitter,
            jitter_increases: self.jitter_increases,
            growth,
        }
    }
}

//! Training, with the parameters kept at each checkpoint.

use std::f64::consts::PI;

use ad_core::ndarray::{Array1, ArrayRef1};
use ad_core::optim::Adam;
use ad_core::{Task, validate};

use super::{Progress, Training};
use crate::{Error, Problem, Result};

/// The steps over which the learning rate rises. Adam's first steps move every parameter by the whole rate.
const WARM_UP: f64 = 20.0;
/// Training that multiplies the loss by more than this has diverged, even if every number is still finite.
const DIVERGED: f64 = 1e3;

/// The course of training.
pub(super) struct Trajectory {
    /// Each checkpoint's epoch and parameters.
    pub stops: Vec<(usize, Array1<f64>)>,
    pub losses: Vec<f64>,
}

impl Training {
    pub(super) fn run(
        &self,
        problem: &Problem,
        start: &ArrayRef1<f64>,
        default_checkpoints: usize,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Trajectory> {
        let epochs = self.epochs;
        let schedule = schedule(epochs, self.checkpoints.unwrap_or(default_checkpoints))?;
        let scale = self.step_scale.clone().unwrap_or_else(|| Array1::ones(start.len()));
        validate::shape("step_scale", scale.shape(), start.shape())?;
        scale.iter().try_for_each(|&factor| validate::positive("step_scale", factor))?;
        let mut adam = Adam { learning_rate: self.learning_rate, ..Adam::default() }.start(start.len())?;

        let mut params = start.to_owned();
        let (mut loss, mut gradient) = problem.at(&params)?.value_and_grad()?;
        // Adam sees gradients in units of the first one's largest entry, so that its ε suits a loss of any size.
        let largest = (&gradient * &scale).fold(0.0, |largest, entry| entry.abs().max(largest));
        let unit = if largest.is_normal() { largest } else { 1.0 };
        let mut trajectory = Trajectory { stops: Vec::new(), losses: Vec::new() };
        let task = Task::start("training", epochs + 1);
        for epoch in 0..=epochs {
            task.next(1)?;
            if epoch > 0 {
                let decay = 0.5 + 0.5 * (PI * (epoch - 1) as f64 / epochs as f64).cos();
                adam.set_learning_rate(self.learning_rate * decay * (epoch as f64 / WARM_UP).min(1.0))?;
                let mut step = Array1::zeros(params.len());
                let moved = adam.step(&mut step, &(gradient * &scale / unit)).and_then(|()| {
                    params += &(step * &scale);
                    problem.at(&params)?.value_and_grad()
                });
                (loss, gradient) = moved.map_err(|error| match error {
                    Error::Interrupted => error,
                    _ => self.diverged(format!("at epoch {epoch}, {error}")),
                })?;
            }
            trajectory.losses.push(loss);
            if schedule.binary_search(&epoch).is_ok() {
                trajectory.stops.push((epoch, params.clone()));
            }
            progress(Progress::Trained { epoch, epochs, loss });
        }
        let first = trajectory.losses[0];
        if loss - first > DIVERGED * first.abs() {
            return Err(self.diverged(format!("the loss rose from {first:.3e} to {loss:.3e}")));
        }
        Ok(trajectory)
    }

    fn diverged(&self, symptom: String) -> Error {
        let detail = format!("it diverged ({symptom}); try a learning rate below {:?}", self.learning_rate);
        Error::NotConverged { what: "training", detail }
    }
}

/// The ascending epochs of up to `count` checkpoints: 0, then a geometric sequence that ends at `epochs`.
fn schedule(epochs: usize, count: usize) -> Result<Vec<usize>> {
    if count == 0 {
        return Err(Error::invalid("checkpoints", "must be at least 1"));
    }
    let intervals = (count - 1).min(epochs);
    validate::fits("the loss at each epoch", &[epochs], "train for fewer epochs")?;
    // Little happens during the warm-up, so the sequence starts from its middle, or earlier in a short run.
    let first = (WARM_UP / 2.0).min(epochs as f64 / (intervals as f64).powf(1.5));
    let mut stops = vec![0];
    for index in 1..intervals {
        let along = if intervals == 2 { 0.5 } else { (index - 1) as f64 / (intervals - 1) as f64 };
        let epoch = (first * (epochs as f64 / first).powf(along)).round() as usize;
        stops.push(epoch.clamp(stops[index - 1] + 1, epochs - (intervals - index)));
    }
    stops.truncate(intervals);
    stops.push(epochs);
    Ok(stops)
}

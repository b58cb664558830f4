//! The optimisers' loops.

use std::ops::ControlFlow;

use ad_core::ndarray::{Array1, ArrayRef1, Axis, Slice, aview1};
use ad_core::optim::{Adam, Lbfgs, Stop};
use ad_core::random::Rng;
use ad_core::random::rand::seq::SliceRandom;
use ad_core::{Error, Result};

use super::laplace::is_at_mode;
use super::progress::Monitor;
use crate::Training;
use crate::data::Data;
use crate::linear::check_step;
use crate::objective::{Natural, Objective};
use crate::state::State;

/// L-BFGS has converged when this many iterations together gain less than the tolerance.
const LBFGS_WINDOW: usize = 20;
/// Or, where its steps are good ones, when two together gain less than this share of it.
const RESOLUTION: f64 = 1e-2;
/// Adam compares the mean objective of windows of this many iterations.
const ADAM_WINDOW: usize = 50;
/// Adam has converged when the objective has stopped rising at this many rates, each a third of the last.
const ADAM_RATES: i32 = 3;

/// One run of an optimiser over the parameters that are not fixed.
#[derive(Clone, Copy)]
pub(super) struct Stage<'a> {
    pub data: &'a Data,
    pub training: Training,
    /// The least gain over a window that counts as progress, in nats for each row.
    pub tolerance: f64,
    /// The spread of targets that have units, and otherwise 1. It takes its logarithm off each row's density.
    pub unit: f64,
    /// How many of the fit's rows each of these stands for.
    pub weight: f64,
}

impl Stage<'_> {
    /// Moves the state to where the optimiser stops, and gives the objective there.
    pub fn run(self, state: &mut State, monitor: &mut Monitor, rng: &mut impl Rng) -> Result<(f64, Stop)> {
        let mut routes = state.kernel.bound_length_scales(&state.ranges);
        loop {
            let outcome = self.optimise(state, monitor, rng)?;
            // Length scales that have become too short for the traced distances go on under a new trace.
            let traced = std::mem::replace(&mut routes, state.kernel.bound_length_scales(&state.ranges));
            if traced.iter().zip(&routes).all(|(traced, suits)| traced <= suits) {
                return Ok(outcome);
            }
        }
    }

    fn optimise(self, state: &mut State, monitor: &mut Monitor, rng: &mut impl Rng) -> Result<(f64, Stop)> {
        let objective = Objective::new(state.clone(), self.data.clone())?;
        let flat = &mut objective.start().clone();
        if let Some(stop) = monitor.halt {
            return Ok((objective.value(flat)?, stop));
        }
        let stop = match self.training {
            Training::Lbfgs => {
                // Among many inducing points or entries of q, a few steps can be idle long before the end.
                let is_small = state.q.is_empty() && state.inducing.parameters.iter().all(|p| p.fixed);
                let resolution = if is_small { RESOLUTION } else { 0.0 };
                match self.lbfgs(flat, monitor, resolution, |flat| objective.value_and_grad(flat))? {
                    Stop::LineSearchFailed if is_at_mode(state, self.data, flat)? => Stop::ValueTolerance,
                    stop => stop,
                }
            }
            Training::NaturalLbfgs => self.natural_lbfgs(&objective, flat, monitor)?,
            Training::Adam { learning_rate, batch_size } => {
                let batches = Batches::new(self.data.rows(), batch_size, rng)?;
                self.adam(&objective, flat, monitor, learning_rate, batches, None)?
            }
            Training::NaturalAdam { step, learning_rate, batch_size } => {
                check_step(step)?;
                let batches = Batches::new(self.data.rows(), batch_size, rng)?;
                let weight = self.data.rows() as f64 / batches.size as f64;
                let natural =
                    Natural::new(state, &self.data.select(&batches.order[..batches.size]), weight, None)?;
                let stop =
                    self.adam(&objective, flat, monitor, learning_rate, batches, Some((&natural, step)))?;
                if stop != Stop::Interrupted {
                    // Steps on all rows remove the minibatches' noise from q.
                    objective.natural()?.optimise(flat, self.data, self.least_gain())?;
                }
                stop
            }
        };
        state.set_flat(flat)?;
        Ok((objective.value(flat)?, stop))
    }

    fn least_gain(self) -> f64 {
        self.tolerance * self.data.rows() as f64
    }

    /// It also stops when two iterations gain less than `resolution` times the tolerance.
    fn lbfgs(
        self,
        flat: &mut Array1<f64>,
        monitor: &mut Monitor,
        resolution: f64,
        mut objective: impl FnMut(&ArrayRef1<f64>) -> Result<(f64, Array1<f64>)>,
    ) -> Result<Stop> {
        // The minimiser's own tolerances then mean the same for any units and any number of rows.
        let (rows, offset) = (self.data.rows() as f64, self.unit.ln());
        let loss = |flat: &ArrayRef1<f64>| {
            objective(flat).map(|(value, slope)| (-value / rows - offset, slope / -rows))
        };
        let mut values = Vec::new();
        let gain = |values: &[f64], window| {
            values.iter().nth_back(window).map_or(f64::INFINITY, |old| values[values.len() - 1] - old)
        };
        let least_gain = self.least_gain();
        let is_level = |values: &[f64]| {
            gain(values, LBFGS_WINDOW) <= least_gain || gain(values, 2) < resolution * least_gain
        };
        let settings = Lbfgs { max_iterations: usize::MAX, gradient_tolerance: 1e-6, ..Lbfgs::default() };
        let minimum = settings.minimize_with(loss, flat, |progress| {
            let value = -rows * (progress.value + offset);
            values.push(value);
            monitor.record(progress.iteration, self.weight * value);
            if monitor.halt.is_some() || is_level(&values) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        // Where the objective is curved as it is in the noise, a slope s leaves about s² to gain.
        let is_flat = minimum.gradient.iter().all(|slope| slope * slope <= self.tolerance);
        *flat = minimum.x;
        Ok(match minimum.stop {
            Stop::Interrupted => monitor.halt.unwrap_or(Stop::ValueTolerance),
            // Rounding hides gains that were already too small to matter.
            Stop::LineSearchFailed if is_flat || gain(&values, 1) <= self.least_gain() => {
                Stop::ValueTolerance
            }
            other => other,
        })
    }

    /// At the best q the objective is level in q, so its partial gradient in the rest is the total one.
    fn natural_lbfgs(
        self,
        objective: &Objective,
        flat: &mut Array1<f64>,
        monitor: &mut Monitor,
    ) -> Result<Stop> {
        let natural = objective.natural()?;
        let others = Slice::from(..flat.len() - natural.q_len());
        let mut outer = flat.slice_axis(Axis(0), others).to_owned();
        // Each search for q starts from the best point so far, not from a trial point that was refused.
        // It need only be accurate beside what the last step gained.
        let (mut best, mut gain) = (f64::NEG_INFINITY, f64::INFINITY);
        let stop = self.lbfgs(&mut outer, monitor, RESOLUTION, |outer| {
            let mut trial = flat.clone();
            trial.slice_axis_mut(Axis(0), others).assign(outer);
            natural.optimise(
                &mut trial,
                self.data,
                1e-3 * gain.min(0.1 * self.data.rows() as f64).max(self.least_gain()),
            )?;
            let (value, gradient) = objective.value_and_grad(&trial)?;
            if value > best {
                (gain, best, *flat) = (value - best, value, trial);
            }
            Ok((value, gradient.slice_axis(Axis(0), others).to_owned()))
        })?;
        natural.optimise(flat, self.data, 1e-3 * self.least_gain()).map(|_| stop)
    }

    fn adam(
        self,
        objective: &Objective,
        flat: &mut Array1<f64>,
        monitor: &mut Monitor,
        learning_rate: f64,
        mut batches: Batches<impl Rng>,
        natural: Option<(&Natural, f64)>,
    ) -> Result<Stop> {
        let count = flat.len() - natural.map_or(0, |(natural, _)| natural.q_len());
        let others = Slice::from(..count);
        let mut adam = Adam { learning_rate, ..Adam::default() }.start(count)?;
        let (mut schedule, mut iteration) = (Schedule::default(), 0);
        loop {
            let rows = batches.next();
            let is_whole = rows.len() == self.data.rows();
            let estimate =
                if is_whole { objective.value_and_grad(flat) } else { objective.minibatch(flat, rows) };
            let (value, gradient) = estimate.map_err(|error| diverged(error, iteration))?;
            monitor.record(iteration, value);
            let (None, Some(decay)) = (monitor.halt, schedule.decay(value, self.least_gain())) else {
                return Ok(monitor.halt.unwrap_or(Stop::ValueTolerance));
            };
            if let Some((natural, step)) = natural {
                let batch = self.data.select(rows);
                let measure = |moved: &ArrayRef1<f64>| Ok((natural.expand(moved, &batch)?.objective, ()));
                let here = natural.expand(flat, &batch)?;
                natural.step(flat, &here, step * decay, measure)?;
            }
            adam.set_learning_rate(learning_rate * decay)?;
            adam.step(&mut flat.slice_axis_mut(Axis(0), others), &-&gradient.slice_axis(Axis(0), others))?;
            iteration += 1;
        }
    }
}

/// Divides Adam's rate by three whenever a window's mean objective is no clear gain on that of the one before.
#[derive(Default)]
struct Schedule {
    values: Vec<f64>,
    slowdowns: i32,
}

impl Schedule {
    /// The factor on the first rate after this value, or `None` once the last rate has stopped gaining.
    fn decay(&mut self, value: f64, least_gain: f64) -> Option<f64> {
        self.values.push(value);
        if self.values.len() == 2 * ADAM_WINDOW {
            let (before, after) = self.values.split_at(ADAM_WINDOW);
            let (before, after) = (aview1(before), aview1(after));
            let gain = (after.sum() - before.sum()) / ADAM_WINDOW as f64;
            // Half of the gain's standard error: an early slowdown costs more than a late one.
            let noise = 0.5 * after.std(1.0) * (2.0 / ADAM_WINDOW as f64).sqrt();
            let is_level = gain <= least_gain.max(noise);
            self.slowdowns += i32::from(is_level);
            self.values.drain(..if is_level { 2 * ADAM_WINDOW } else { ADAM_WINDOW });
        }
        (self.slowdowns < ADAM_RATES).then(|| 3f64.powi(-self.slowdowns))
    }
}

/// A numerical failure after the first step is Adam's doing.
fn diverged(error: Error, iterations: usize) -> Error {
    if iterations == 0 || !error.is_numerical() {
        return error;
    }
    let detail = format!("it diverged at iteration {iterations}, so lower the learning rate ({error})");
    Error::NotConverged { what: "Adam", detail }
}

/// Minibatches of one size, without replacement until too few rows are left.
struct Batches<R> {
    order: Vec<usize>,
    size: usize,
    used: usize,
    rng: R,
}

impl<R: Rng> Batches<R> {
    fn new(rows: usize, size: Option<usize>, rng: R) -> Result<Self> {
        if size == Some(0) {
            return Err(Error::invalid("batch_size", "must be at least 1"));
        }
        Ok(Self { order: (0..rows).collect(), size: size.unwrap_or(rows).min(rows), used: rows, rng })
    }

    fn next(&mut self) -> &[usize] {
        if self.used + self.size > self.order.len() {
            self.order.shuffle(&mut self.rng);
            self.used = 0;
        }
        self.used += self.size;
        &self.order[self.used - self.size..self.used]
    }
}

//! The optimisers' loops.

use std::ops::ControlFlow;

use ad_core::ndarray::{Array1, ArrayRef1, Axis, Slice};
use ad_core::optim::{Adam, Lbfgs, Stop};
use ad_core::random::Rng;
use ad_core::random::rand::seq::SliceRandom;
use ad_core::{Error, Result};

use super::report::Monitor;
use crate::Training;
use crate::data::{Data, Scale};
use crate::objective::{Natural, Objective, State};

/// L-BFGS has converged when this many iterations together gain less than the tolerance.
const LBFGS_WINDOW: usize = 10;
/// Adam compares the mean objective of windows of this many iterations.
const ADAM_WINDOW: usize = 50;
/// Adam has converged when the objective has stopped rising at this many rates, each a third of the last.
const ADAM_RATES: i32 = 3;

/// One run of an optimiser over the parameters that are not fixed.
pub(super) struct Stage<'a, 'm> {
    pub data: &'a Data,
    pub monitor: &'a mut Monitor<'m>,
    /// The least gain over a window that counts as progress, in nats.
    pub tolerance: f64,
    /// What the targets' units add to the objective.
    pub offset: f64,
}

impl Stage<'_, '_> {
    /// Moves the state to where the optimiser stops, and gives the objective there.
    pub fn run(&mut self, state: &mut State, training: Training, rng: &mut impl Rng) -> Result<(f64, Stop)> {
        let objective = Objective::new(state.clone(), self.data.clone())?;
        let mut flat = objective.start().clone();
        let stop = match training {
            Training::Lbfgs => self.lbfgs(&mut flat, |flat| objective.value_and_grad(flat))?,
            Training::NaturalLbfgs => self.natural_lbfgs(&objective, &mut flat)?,
            Training::Adam { learning_rate, batch_size } => {
                let batches = Batches::new(self.data.rows(), batch_size, rng)?;
                self.adam(&objective, &mut flat, learning_rate, batches, None)?
            }
            Training::NaturalAdam { step, learning_rate, batch_size } => {
                let batches = Batches::new(self.data.rows(), batch_size, rng)?;
                let weight = self.data.rows() as f64 / batches.size as f64;
                let natural = Natural::new(state, &self.data.select(&batches.order[..batches.size]), weight)?;
                let stop =
                    self.adam(&objective, &mut flat, learning_rate, batches, Some((&natural, step)))?;
                if stop != Stop::Interrupted {
                    // Steps on all rows remove the minibatches' noise from q.
                    objective.natural()?.optimise(&mut flat, self.data, self.tolerance)?;
                }
                stop
            }
        };
        state.set_flat(&flat)?;
        Ok((objective.value(&flat)?, stop))
    }

    fn lbfgs(
        &mut self,
        flat: &mut Array1<f64>,
        mut objective: impl FnMut(&ArrayRef1<f64>) -> Result<(f64, Array1<f64>)>,
    ) -> Result<Stop> {
        // The minimiser's own tolerances then mean the same for any units and any number of rows.
        let (rows, offset) = (self.data.rows() as f64, self.offset);
        let loss = |flat: &ArrayRef1<f64>| {
            objective(flat).map(|(value, slope)| ((offset - value) / rows, slope / -rows))
        };
        let (mut values, mut stop) = (Vec::new(), None);
        let settings = Lbfgs { max_iterations: usize::MAX, ..Lbfgs::default() };
        let minimum = settings.minimize_with(loss, flat, |progress| {
            let value = offset - rows * progress.value;
            values.push(value);
            // A later stage starts where the last one ended, which is not an iteration.
            if progress.iteration > 0 || self.monitor.trace.is_empty() {
                stop = self.monitor.record(value);
            }
            if self.is_level(&values, LBFGS_WINDOW) && stop != Some(Stop::Interrupted) {
                stop = Some(Stop::ValueTolerance);
            }
            if stop.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        *flat = minimum.x;
        Ok(match minimum.stop {
            Stop::Interrupted => stop.unwrap_or(Stop::Interrupted),
            // Rounding hides gains that were already too small to matter.
            Stop::LineSearchFailed if self.is_level(&values, 1) => Stop::ValueTolerance,
            other => other,
        })
    }

    /// Whether the last `window` iterations gained no more than the tolerance.
    fn is_level(&self, values: &[f64], window: usize) -> bool {
        values.len() > window
            && values[values.len() - 1] - values[values.len() - 1 - window] <= self.tolerance
    }

    /// At the best q the objective is level in q, so its partial gradient in the rest is the total one.
    fn natural_lbfgs(&mut self, objective: &Objective, flat: &mut Array1<f64>) -> Result<Stop> {
        let (natural, data, tolerance) = (objective.natural()?, self.data, 1e-3 * self.tolerance);
        let others = Slice::from(..flat.len() - natural.q_len());
        let mut outer = flat.slice_axis(Axis(0), others).to_owned();
        // Each search for q starts from the best point so far, not from a trial point that was refused.
        let mut best = f64::NEG_INFINITY;
        let mut settle = |outer: &ArrayRef1<f64>| {
            let mut trial = flat.clone();
            trial.slice_axis_mut(Axis(0), others).assign(outer);
            natural.optimise(&mut trial, data, tolerance)?;
            let (value, gradient) = objective.value_and_grad(&trial)?;
            if value > best {
                (best, *flat) = (value, trial);
            }
            Ok((value, gradient.slice_axis(Axis(0), others).to_owned()))
        };
        self.lbfgs(&mut outer, &mut settle)
    }

    fn adam(
        &mut self,
        objective: &Objective,
        flat: &mut Array1<f64>,
        learning_rate: f64,
        mut batches: Batches<impl Rng>,
        natural: Option<(&Natural, f64)>,
    ) -> Result<Stop> {
        let others = Slice::from(..flat.len() - natural.map_or(0, |(natural, _)| natural.q_len()));
        let mut adam =
            Adam { learning_rate, ..Adam::default() }.start(flat.slice_axis(Axis(0), others).len())?;
        let (mut values, mut slowdowns) = (Vec::new(), 0);
        loop {
            let rows = batches.next();
            let estimate = |flat: &ArrayRef1<f64>| match rows.len() == self.data.rows() {
                true => objective.value_and_grad(flat),
                false => objective.minibatch(flat, rows),
            };
            let (value, gradient) =
                estimate(flat).map_err(|error| diverged(error, self.monitor.iterations()))?;
            if let Some(stop) = self.monitor.record(value) {
                return Ok(stop);
            }
            values.push(value);
            if values.len() == 2 * ADAM_WINDOW {
                let [before, after] =
                    [0, ADAM_WINDOW].map(|start| Array1::from(values[start..][..ADAM_WINDOW].to_vec()));
                let standard_error = after.std(1.0) * (2.0 / ADAM_WINDOW as f64).sqrt();
                let gain = Scale::of(&after).centre - Scale::of(&before).centre;
                let level = gain <= self.tolerance.max(0.5 * standard_error);
                slowdowns += i32::from(level);
                values.drain(..if level { 2 * ADAM_WINDOW } else { ADAM_WINDOW });
                if slowdowns == ADAM_RATES {
                    return Ok(Stop::ValueTolerance);
                }
            }
            let decay = 3f64.powi(-slowdowns);
            if let Some((natural, step)) = natural {
                let batch = self.data.select(rows);
                let here = natural.expand(flat, &batch)?;
                natural.step(flat, &here, step * decay, |moved| {
                    Ok((natural.expand(moved, &batch)?.objective, ()))
                })?;
            }
            adam.set_learning_rate(learning_rate * decay)?;
            adam.step(&mut flat.slice_axis_mut(Axis(0), others), &-&gradient.slice_axis(Axis(0), others))?;
        }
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

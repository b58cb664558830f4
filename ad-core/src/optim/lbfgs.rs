//! Limited-memory BFGS.

use std::ops::ControlFlow;

use ndarray::{Array1, ArrayRef1};

use super::line_search::{Search, line_search};
use super::memory::Memory;
use super::run::{Iterate, Run, UNRESOLVED_STEP};
use super::{Minimum, Progress, Stop};
use crate::{Error, Result, validate};

/// This many idle steps running start a trial, and this many more that gain less than an earlier one of it end it.
const STALL: usize = 2;
const TRIAL: usize = 3;

/// The settings of L-BFGS, with a strong Wolfe line search.
///
/// Steps also stall where some parameters' units are much longer than others'. So a stall only starts a trial, in
/// which each parameter is rescaled by the curvature seen along it. The run has converged, at the point of the
/// stall, if those steps are idle too and their gains have stopped growing. Otherwise it goes on, rescaled.
///
/// When the objective fails at a trial point with an error that [is numerical](Error::is_numerical), or is not
/// finite there, the search tries a shorter step. Any other error ends the run, as does a failure at the start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lbfgs {
    /// The most steps. The default is 1,000.
    pub max_iterations: usize,
    /// How many past steps shape the next one. The default is 20.
    pub history: usize,
    /// Converged when no entry of the gradient is larger. That depends on the units, so the default is 0.
    pub gradient_tolerance: f64,
    /// A step is idle if it lowers the value by at most this fraction of it, or moves no parameter by more than this
    /// fraction of the greatest size that it has had. The default is 10⁻¹⁰.
    pub value_tolerance: f64,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self { max_iterations: 1000, history: 20, gradient_tolerance: 0.0, value_tolerance: 1e-10 }
    }
}

impl Lbfgs {
    /// Minimises an objective from `start`.
    pub fn minimize(
        &self,
        objective: impl FnMut(&ArrayRef1<f64>) -> Result<(f64, Array1<f64>)>,
        start: &ArrayRef1<f64>,
    ) -> Result<Minimum> {
        self.minimize_with(objective, start, |_| ControlFlow::Continue(()))
    }

    /// [`minimize`](Self::minimize), with a callback that sees each iterate and may stop the run.
    pub fn minimize_with(
        &self,
        mut objective: impl FnMut(&ArrayRef1<f64>) -> Result<(f64, Array1<f64>)>,
        start: &ArrayRef1<f64>,
        mut progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Minimum> {
        self.descend(Run::new(&mut objective, &mut progress), start)
    }

    fn descend(&self, mut run: Run, start: &ArrayRef1<f64>) -> Result<Minimum> {
        validate::non_negative("gradient_tolerance", self.gradient_tolerance)?;
        validate::non_negative("value_tolerance", self.value_tolerance)?;
        if self.history == 0 {
            return Err(Error::invalid("history", "must be at least 1"));
        }
        let mut here = run.start(start)?;
        let mut memory = Memory::default();
        let mut units = Array1::ones(start.len());
        let mut stall = Stall::default();
        let mut stop = run.check(&here, self.gradient_tolerance, self.max_iterations);
        loop {
            if let Some(stop) = stop {
                return Ok(run.finish(here, stop));
            }
            if stall.is_confirmed() {
                return Ok(run.finish(stall.point.unwrap_or(here), Stop::ValueTolerance));
            }
            if stall.has_happened {
                units = memory.units(&here).unwrap_or(units);
            }
            let negligible = self.value_tolerance * here.value.abs();
            let direction = memory.direction(&here.gradient, &units);
            let search = line_search(&mut run, &here, &direction)?;
            let (Search::Wolfe(next) | Search::Lower(next)) = &search else {
                let promised = -0.5 * direction.dot(&here.gradient);
                let is_unresolved = promised <= negligible || run.is_short(&direction, UNRESOLVED_STEP);
                // Each remedy in turn: rescale, accept that rounding hides the rest, or forget the model.
                match (memory.is_empty(), stall.has_happened) {
                    (true, _) => return Ok(run.finish(here, Stop::LineSearchFailed)),
                    (false, false) => stall.has_happened = true,
                    _ if is_unresolved => {
                        return Ok(run.finish(stall.point.unwrap_or(here), Stop::ValueTolerance));
                    }
                    _ => memory.clear(),
                }
                continue;
            };
            let is_idle = here.value - next.value <= negligible
                || run.is_short(&(&next.x - &here.x), self.value_tolerance);
            match search {
                _ if !is_idle => stall = Stall { has_happened: stall.has_happened, ..Stall::default() },
                Search::Wolfe(_) => stall.count(&here, next),
                // A step cut short by a failure says nothing of convergence.
                _ => {}
            }
            memory.remember(&here, next, self.history);
            here = next.clone();
            run.iterations += 1;
            stop = run.check(&here, self.gradient_tolerance, self.max_iterations);
        }
    }
}

/// The latest run of idle steps.
#[derive(Default)]
struct Stall {
    /// Whether the run has ever stalled, and so rescales its parameters.
    has_happened: bool,
    /// Where the trial began. Its steps can go far along a direction in which the objective is level.
    point: Option<Iterate>,
    /// The idle steps so far, or in a trial those since its best gain.
    steps: usize,
    best_gain: f64,
}

impl Stall {
    fn count(&mut self, from: &Iterate, to: &Iterate) {
        let gain = from.decrease_by_slopes(to);
        self.steps += 1;
        if self.point.is_none() && self.steps == STALL {
            *self = Self { has_happened: true, point: Some(to.clone()), steps: 0, best_gain: 0.0 };
        } else if self.point.is_some() && gain > self.best_gain {
            // Growing gains are the way off a plateau.
            (self.steps, self.best_gain) = (0, gain);
        }
    }

    fn is_confirmed(&self) -> bool {
        self.point.is_some() && self.steps >= TRIAL
    }
}

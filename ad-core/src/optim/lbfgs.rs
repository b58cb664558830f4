//! Limited-memory BFGS.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use ndarray::{Array1, ArrayRef1};

use super::line_search::{Search, line_search};
use super::run::{Iterate, Run};
use super::{Minimum, Progress, Stop};
use crate::{Error, Result, validate};

/// The settings of L-BFGS, with a strong Wolfe line search.
///
/// When the objective fails at a trial point with an error that [is numerical](Error::is_numerical), or is not
/// finite there, the search tries a shorter step. Any other error ends the run, as does a failure at the start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lbfgs {
    /// The most steps. The default is 1,000.
    pub max_iterations: usize,
    /// How many past steps shape the next one. The default is 20.
    pub history: usize,
    /// Converged when no entry of the gradient is larger. The default is 10⁻⁸.
    pub gradient_tolerance: f64,
    /// Converged when two steps running each lower the value by at most this fraction of it. The default is 10⁻¹⁰.
    pub value_tolerance: f64,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self { max_iterations: 1000, history: 20, gradient_tolerance: 1e-8, value_tolerance: 1e-10 }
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
        let mut stalls = 0;
        loop {
            let stop = run.check(&here, self.gradient_tolerance, self.max_iterations);
            if let Some(stop) = stop.or((stalls >= 2).then_some(Stop::ValueTolerance)) {
                return Ok(run.finish(here, stop));
            }
            let negligible = self.value_tolerance * here.value.abs();
            let direction = memory.direction(&here.gradient);
            // What the quadratic model promises. Without a model, nothing is known.
            let promised =
                if memory.is_empty() { f64::INFINITY } else { -0.5 * direction.dot(&here.gradient) };
            let mut search = line_search(&mut run, &here, &direction)?;
            if matches!(search, Search::Failed) && promised > negligible && !memory.is_empty() {
                memory.clear();
                search = line_search(&mut run, &here, &memory.direction(&here.gradient))?;
            }
            let next = match search {
                Search::Wolfe(next) => {
                    stalls = if here.value - next.value <= negligible { stalls + 1 } else { 0 };
                    next
                }
                // A step cut short by a failure says nothing of convergence.
                Search::Lower(next) => next,
                Search::Failed if promised <= negligible => return Ok(run.finish(here, Stop::ValueTolerance)),
                Search::Failed => return Ok(run.finish(here, Stop::LineSearchFailed)),
            };
            memory.remember(&here, &next, self.history);
            here = next;
            run.iterations += 1;
        }
    }
}

/// A step s, the change y of the gradient along it, and sᵀy.
struct Pair {
    s: Array1<f64>,
    y: Array1<f64>,
    sy: f64,
}

/// The inverse Hessian's approximation, as its latest pairs, oldest first.
#[derive(Default)]
struct Memory(VecDeque<Pair>);

impl Memory {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn clear(&mut self) {
        self.0.clear();
    }

    /// Keeps a pair only if its curvature is positive, so that the approximation stays positive definite.
    fn remember(&mut self, from: &Iterate, to: &Iterate, history: usize) {
        let (s, y) = (&to.x - &from.x, &to.gradient - &from.gradient);
        let sy = s.dot(&y);
        if sy > f64::EPSILON * s.dot(&from.gradient).abs() {
            if self.0.len() == history {
                self.0.pop_front();
            }
            self.0.push_back(Pair { s, y, sy });
        }
    }

    /// −H⁻¹g by the two-loop recursion; with no pairs, the steepest descent at unit length.
    fn direction(&self, gradient: &Array1<f64>) -> Array1<f64> {
        let Some(last) = self.0.back() else {
            let scaled = gradient / gradient.fold(0.0, |largest, g| g.abs().max(largest));
            return &scaled / -scaled.dot(&scaled).sqrt();
        };
        let mut direction = -gradient;
        let mut weights = Vec::with_capacity(self.0.len());
        for Pair { s, y, sy } in self.0.iter().rev() {
            let weight = s.dot(&direction) / sy;
            direction.scaled_add(-weight, y);
            weights.push(weight);
        }
        direction *= last.sy / last.y.dot(&last.y);
        for (Pair { s, y, sy }, weight) in self.0.iter().zip(weights.iter().rev()) {
            let correction = weight - y.dot(&direction) / sy;
            direction.scaled_add(correction, s);
        }
        direction
    }
}

//! What the minimisers share: evaluating the objective, reporting progress, and the result.

use std::fmt;
use std::ops::ControlFlow;

use ndarray::{Array1, ArrayRef1, aview0};

use crate::linalg::product::require_finite_result;
use crate::{Result, Watch, validate};

/// A step below this fraction of each parameter's size changes a quadratic by little more than its rounding.
pub(super) const UNRESOLVED_STEP: f64 = 1e-7;

/// The unit of a parameter with this root of its curvature. One that has no effect stays where it is.
pub(super) fn inverse_or_zero(root: f64) -> f64 {
    if root.is_normal() { root.recip() } else { 0.0 }
}

/// Why a minimiser stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// Converged: the gradient met its tolerance.
    GradientTolerance,
    /// Converged: the value stopped falling.
    ValueTolerance,
    /// The iterations ran out.
    MaxIterations,
    /// No step along the steepest descent lowers the value: the objective fails there, or its gradient is wrong.
    LineSearchFailed,
    /// The progress callback asked to stop.
    Interrupted,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::GradientTolerance => "the gradient met its tolerance",
            Self::ValueTolerance => "the value stopped falling",
            Self::MaxIterations => "the iterations ran out",
            Self::LineSearchFailed => "no step lowered the value",
            Self::Interrupted => "it was interrupted",
        })
    }
}

/// Where a minimiser ended.
#[derive(Clone, Debug)]
pub struct Minimum {
    /// The last point.
    pub x: Array1<f64>,
    /// The objective there.
    pub value: f64,
    /// Its gradient there.
    pub gradient: Array1<f64>,
    /// The steps taken.
    pub iterations: usize,
    /// The calls of the objective, with those that failed.
    pub evaluations: usize,
    /// Why it stopped.
    pub stop: Stop,
}

impl Minimum {
    /// Whether it stopped by meeting a tolerance.
    pub fn converged(&self) -> bool {
        matches!(self.stop, Stop::GradientTolerance | Stop::ValueTolerance)
    }
}

/// What a progress callback sees, at the start and after each step.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    /// The steps taken so far.
    pub iteration: usize,
    /// The current point.
    pub x: &'a ArrayRef1<f64>,
    /// The objective there.
    pub value: f64,
    /// The largest magnitude among the gradient's entries.
    pub gradient_norm: f64,
}

/// A point, with a finite value and gradient.
#[derive(Clone)]
pub(super) struct Iterate {
    pub x: Array1<f64>,
    pub value: f64,
    pub gradient: Array1<f64>,
}

impl Iterate {
    /// The fall in the value by the trapezoid rule, which keeps its digits on a step too short to show in the values.
    pub fn decrease_by_slopes(&self, to: &Self) -> f64 {
        0.5 * (&self.gradient + &to.gradient).dot(&(&self.x - &to.x))
    }
}

type Objective<'a> = dyn FnMut(&ArrayRef1<f64>) -> Result<(f64, Array1<f64>)> + 'a;

/// The caller's two closures, and the counts.
pub(super) struct Run<'a> {
    objective: &'a mut Objective<'a>,
    progress: &'a mut dyn FnMut(&Progress) -> ControlFlow<()>,
    evaluations: usize,
    pub iterations: usize,
    /// The greatest magnitude that each parameter has had.
    sizes: Array1<f64>,
}

impl<'a> Run<'a> {
    pub fn new(
        objective: &'a mut Objective<'a>,
        progress: &'a mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> Self {
        Self { objective, progress, evaluations: 0, iterations: 0, sizes: Array1::zeros(0) }
    }

    pub fn start(&mut self, x: &ArrayRef1<f64>) -> Result<Iterate> {
        validate::finite("starting point", x)?;
        self.sizes = x.abs();
        self.evaluate(x.as_standard_layout().into_owned())
    }

    pub fn evaluate(&mut self, x: Array1<f64>) -> Result<Iterate> {
        Watch::current().check()?;
        require_finite_result("the minimiser's step", &x, &[])?;
        self.evaluations += 1;
        let (value, gradient) = (self.objective)(&x)?;
        validate::shape("the objective's gradient", gradient.shape(), x.shape())?;
        require_finite_result("the objective", &aview0(&value), &[])?;
        require_finite_result("the objective's gradient", &gradient, &[])?;
        Ok(Iterate { x, value, gradient })
    }

    /// Reports progress, and gives the reason to stop here if there is one.
    pub fn check(&mut self, here: &Iterate, gradient_tolerance: f64, max_iterations: usize) -> Option<Stop> {
        self.sizes.zip_mut_with(&here.x, |size, x| *size = x.abs().max(*size));
        let gradient_norm = here.gradient.fold(0.0, |largest, g| g.abs().max(largest));
        let progress = Progress { iteration: self.iterations, x: &here.x, value: here.value, gradient_norm };
        let interrupted = (self.progress)(&progress).is_break();
        if gradient_norm <= gradient_tolerance {
            Some(Stop::GradientTolerance)
        } else if interrupted {
            Some(Stop::Interrupted)
        } else {
            (self.iterations >= max_iterations).then_some(Stop::MaxIterations)
        }
    }

    /// Whether a step moves no parameter by more than this fraction of its size.
    pub fn is_short(&self, step: &Array1<f64>, fraction: f64) -> bool {
        step.iter().zip(&self.sizes).all(|(step, size)| step.abs() <= fraction * size)
    }

    pub fn finish(self, Iterate { x, value, gradient }: Iterate, stop: Stop) -> Minimum {
        Minimum { x, value, gradient, iterations: self.iterations, evaluations: self.evaluations, stop }
    }
}

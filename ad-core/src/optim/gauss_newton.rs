//! Damped Gauss-Newton steps: the method of Levenberg and Marquardt.

use std::ops::ControlFlow;

use ndarray::{Array1, Array2, ArrayRef1, Axis, Zip};

use super::run::{Iterate, Run, UNRESOLVED_STEP, inverse_or_zero};
use super::{Minimum, Progress, Stop};
use crate::linalg::{Cholesky, norm};
use crate::operator::{SolveOptions, checked_product, conjugate_gradient, from_fn};
use crate::{Error, LinearOperator, Result, validate};

/// Dampings are fractions of the matrix's diagonal. Below the least, a singular matrix's rounding would set the step.
const LEAST_DAMPING: f64 = 1e-14;
const FIRST_DAMPING: f64 = 1e-3;
const MOST_DAMPING: f64 = 1e30;
/// A step is taken if it achieves this fraction of the decrease that the quadratic model promises.
const ENOUGH: f64 = 1e-4;
/// A change in the value below this fraction of it is mostly rounding, and is taken from the slopes instead.
const ROUNDING: f64 = 1e-12;
/// Where rounding stops all progress, a promise below this fraction of the value still counts as converged.
const UNRESOLVED_GAIN: f64 = 1e-10;

/// An objective with a matrix G that stands for its Hessian. A `Problem` is one, with its GGN.
pub trait SecondOrder {
    /// The value and the gradient at x.
    fn value_and_grad(&self, x: &ArrayRef1<f64>) -> Result<(f64, Array1<f64>)>;

    /// G at x. It should be positive semi-definite near the minimum, and have a quick diagonal.
    fn curvature(&self, x: &ArrayRef1<f64>) -> Result<impl LinearOperator>;
}

/// The settings of the damped Gauss-Newton method, whose step is −(G + μD)⁻¹ g.
///
/// D holds the greatest value that each entry of G's diagonal has had, so the steps do not depend on the units of
/// the parameters or of the objective. μ falls when a step achieves what the quadratic model promised, and rises
/// when it does not, or when the objective fails there with an error that [is numerical](Error::is_numerical).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GaussNewton {
    /// The most steps. The default is 1,000.
    pub max_iterations: usize,
    /// Converged when the undamped step promises at most the square of this, as a fraction of the value, or moves
    /// no parameter by more than a thousandth of it, as a fraction of the parameter's size. In least squares that
    /// first bounds the cosine between the residuals and the model's tangent space. The default is 10⁻⁹.
    pub tolerance: f64,
    /// The most parameters for which G is made dense. Past it, steps come from conjugate gradients. The default is 512.
    pub dense_limit: usize,
    /// The most products for each step of that kind. The default is 200.
    pub max_products: usize,
}

impl Default for GaussNewton {
    fn default() -> Self {
        Self { max_iterations: 1000, tolerance: 1e-9, dense_limit: 512, max_products: 200 }
    }
}

impl GaussNewton {
    /// Minimises an objective from `start`.
    pub fn minimize(&self, objective: &impl SecondOrder, start: &ArrayRef1<f64>) -> Result<Minimum> {
        self.minimize_with(objective, start, |_| ControlFlow::Continue(()))
    }

    /// [`minimize`](Self::minimize), with a callback that sees each iterate and may stop the run.
    pub fn minimize_with(
        &self,
        objective: &impl SecondOrder,
        start: &ArrayRef1<f64>,
        mut progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Minimum> {
        validate::non_negative("tolerance", self.tolerance)?;
        if self.max_products < 2 {
            return Err(Error::invalid("max_products", "must be at least 2"));
        }
        let mut evaluate = |x: &ArrayRef1<f64>| objective.value_and_grad(x);
        let mut run = Run::new(&mut evaluate, &mut progress);
        let mut here = run.start(start)?;
        let mut damping = Damping { factor: FIRST_DAMPING, roots: Array1::zeros(start.len()) };
        loop {
            if let Some(stop) = run.check(&here, 0.0, self.max_iterations) {
                return Ok(run.finish(here, stop));
            }
            let outcome = self.advance(&mut run, &here, &objective.curvature(&here.x)?, &mut damping)?;
            match outcome {
                ControlFlow::Break(stop) => return Ok(run.finish(here, stop)),
                ControlFlow::Continue(next) => here = next,
            }
            run.iterations += 1;
        }
    }

    /// The next iterate, or the reason why there is none.
    fn advance(
        &self,
        run: &mut Run,
        here: &Iterate,
        curvature: &dyn LinearOperator,
        damping: &mut Damping,
    ) -> Result<ControlFlow<Stop, Iterate>> {
        let (model, floor) = (Quadratic::new(self, here, curvature)?, curvature.least_tolerance());
        let least_damping = LEAST_DAMPING.max(floor);
        let decrease = |to: &Iterate| {
            let decrease = here.value - to.value;
            if decrease.abs() > ROUNDING.max(floor) * here.value.abs() {
                decrease
            } else {
                here.decrease_by_slopes(to)
            }
        };
        damping.roots.zip_mut_with(&model.roots, |most, &root| *most = root.max(*most));
        // A damped step is short wherever the damping is large, so only the undamped one can show convergence.
        let is_within = |run: &Run, gain: f64, fraction: f64| -> Result<bool> {
            Ok(model.step(&model.roots, least_damping)?.is_some_and(|step| {
                step.gain + step.unfound <= gain * here.value.abs()
                    || (step.unfound <= step.gain && run.is_short(&step.change, fraction))
            }))
        };
        let (gain, fraction) = (self.tolerance.max(floor).powi(2), (1e-3 * self.tolerance).max(0.1 * floor));
        let mut growth = 2.0;
        while damping.factor <= MOST_DAMPING {
            if let Some(step) = model.step(&damping.roots, damping.factor)? {
                let is_slight = step.gain <= gain * here.value.abs() || run.is_short(&step.change, fraction);
                if is_slight && is_within(run, gain, fraction)? {
                    return Ok(ControlFlow::Break(Stop::ValueTolerance));
                }
                let x = &here.x + &step.change;
                if x == here.x {
                    break;
                }
                match run.evaluate(x) {
                    Ok(next) if decrease(&next) > ENOUGH * step.gain => {
                        // Nielsen's rule, which is smooth in the ratio of the decrease to the promise.
                        let factor = 1.0 - (2.0 * decrease(&next) / step.gain - 1.0).powi(3);
                        damping.factor = (damping.factor * factor.max(1.0 / 3.0)).max(least_damping);
                        return Ok(ControlFlow::Continue(next));
                    }
                    Err(error) if !error.is_numerical() => return Err(error),
                    _ => {}
                }
            }
            damping.factor *= growth;
            growth *= 2.0;
        }
        let converged = is_within(run, UNRESOLVED_GAIN.max(floor), UNRESOLVED_STEP.max(floor))?;
        Ok(ControlFlow::Break(if converged { Stop::ValueTolerance } else { Stop::LineSearchFailed }))
    }
}

/// μ and √D.
struct Damping {
    factor: f64,
    roots: Array1<f64>,
}

/// The model gᵀs + ½ sᵀG s of the change in the value.
struct Quadratic<'a> {
    gradient: &'a Array1<f64>,
    curvature: &'a dyn LinearOperator,
    dense: Option<Array2<f64>>,
    /// √|diag G|.
    roots: Array1<f64>,
    max_products: usize,
}

struct Step {
    change: Array1<f64>,
    /// The decrease that the model promises.
    gain: f64,
    /// A bound on what an exact solve would have added to it.
    unfound: f64,
}

impl<'a> Quadratic<'a> {
    fn new(settings: &GaussNewton, here: &'a Iterate, curvature: &'a dyn LinearOperator) -> Result<Self> {
        let dim = here.x.len();
        validate::shape("the objective's curvature", &[curvature.dim(); 2], &[dim; 2])?;
        let dense = (dim <= settings.dense_limit).then(|| curvature.to_dense()).transpose()?;
        let diagonal = dense.as_ref().map_or_else(|| curvature.diagonal(), LinearOperator::diagonal)?;
        validate::shape("the curvature's diagonal", diagonal.shape(), &[dim])?;
        // A parameter with a slope and no curvature is scaled by the step that would use up the value.
        let height = if here.value == 0.0 { 1.0 } else { here.value.abs().sqrt() };
        let roots = Zip::from(&diagonal)
            .and(&here.gradient)
            .map_collect(|&d, g| if d == 0.0 { g.abs() / height } else { d.abs().sqrt() });
        Ok(Self { gradient: &here.gradient, curvature, dense, roots, max_products: settings.max_products })
    }

    /// The step with D = `roots`², solved in the parameters √D x. `None` if the damped matrix is not definite.
    fn step(&self, roots: &Array1<f64>, damping: f64) -> Result<Option<Step>> {
        let scale = roots.mapv(inverse_or_zero);
        let slope = self.gradient * &scale;
        let (solution, residual) = match self.solve(&scale, &slope, damping) {
            Err(error) if error.is_numerical() => return Ok(None),
            outcome => outcome?,
        };
        // With (G + μ) p = g, the model falls by ½ (gᵀp + μ pᵀp). Conjugate gradients' iterates keep that identity.
        let gain = 0.5 * (slope.dot(&solution) + damping * solution.dot(&solution));
        let unfound = 0.5 * (residual * norm(&slope)).powi(2) / damping;
        Ok(Some(Step { change: -(solution * scale), gain, unfound }))
    }

    /// p and its relative residual.
    fn solve(&self, scale: &Array1<f64>, slope: &Array1<f64>, damping: f64) -> Result<(Array1<f64>, f64)> {
        if let Some(dense) = &self.dense {
            let mut scaled = dense * scale * scale.view().insert_axis(Axis(1));
            scaled.diag_mut().mapv_inplace(|x| x + damping);
            return Ok((Cholesky::new(&scaled)?.solve(slope)?, 0.0));
        }
        let scaled =
            from_fn(scale.len(), |v| Ok(checked_product(self.curvature, &(scale * &v.view()))? * scale));
        let options = SolveOptions {
            damping,
            tolerance: damping.clamp(1e-8, 1e-2).max(self.curvature.least_tolerance()),
            max_products: self.max_products,
            preconditioner: None,
        };
        let solution = conjugate_gradient(&scaled, slope, &options)?;
        Ok((solution.x, solution.relative_residual))
    }
}

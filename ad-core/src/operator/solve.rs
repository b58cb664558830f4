//! What the iterative solvers share: options, results, and the check of the true residual.

use ndarray::{Array1, ArrayRef1};

use super::{LinearOperator, checked_product};
use crate::linalg::norm;
use crate::{Error, Result, Task, validate};

/// Settings for solving (A + damping · I) x = b.
#[derive(Clone, Copy)]
pub struct SolveOptions<'a> {
    /// The multiple of the identity that is added to A. The default is zero.
    pub damping: f64,
    /// Stop when ‖b − (A + damping · I) x‖ ≤ tolerance · ‖b‖. The default is 10⁻¹⁰. It is raised to the
    /// operator's [least](LinearOperator::least_tolerance).
    pub tolerance: f64,
    /// The most products with A. The default is 1,000.
    pub max_products: usize,
    /// A positive-definite approximation of the *inverse* of A + damping · I.
    pub preconditioner: Option<&'a dyn LinearOperator>,
}

impl Default for SolveOptions<'_> {
    fn default() -> Self {
        Self { damping: 0.0, tolerance: 1e-10, max_products: 1000, preconditioner: None }
    }
}

/// The result of an iterative solve.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The last iterate.
    pub x: Array1<f64>,
    /// ‖b − (A + damping · I) x‖ / ‖b‖, from a product with x itself and not from the solver's recurrence.
    pub relative_residual: f64,
    /// Whether the residual met the tolerance.
    pub converged: bool,
    /// The products with A that were used.
    pub products: usize,
}

/// The damped operator and its preconditioner, with a count of the products.
pub(super) struct System<'a> {
    operator: &'a dyn LinearOperator,
    options: &'a SolveOptions<'a>,
    products: usize,
    task: Task,
}

impl System<'_> {
    pub(super) fn apply(&mut self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        self.task.next(1)?;
        self.products += 1;
        let mut product = checked_product(self.operator, v)?;
        product.scaled_add(self.options.damping, v);
        Ok(product)
    }

    /// z = M⁻¹ r, and √(rᵀz).
    pub(super) fn precondition(&self, r: &ArrayRef1<f64>) -> Result<(Array1<f64>, f64)> {
        let length = norm(r);
        let Some(preconditioner) = self.options.preconditioner.filter(|_| length > 0.0) else {
            return Ok((r.to_owned(), length));
        };
        let direction = r / length;
        let z = checked_product(preconditioner, &direction)?;
        let form = direction.dot(&z);
        if form <= 0.0 {
            let reason =
                format!("must be positive definite, but gives rᵀM⁻¹r = {form:e} for a unit vector r");
            return Err(Error::invalid("preconditioner", reason));
        }
        Ok((z * length, form.sqrt() * length))
    }

    /// Whether a residual that began as 1 has met the tolerance.
    pub(super) fn has_met(&self, residual: f64, tolerance: f64) -> bool {
        self.task.converging(1.0, residual, tolerance);
        residual <= tolerance
    }

    /// Whether another iteration would leave a product for the final residual.
    pub(super) fn can_iterate(&self) -> bool {
        self.products + 2 <= self.options.max_products
    }
}

/// One run of a solver from zero, on a right-hand side of unit length, to a relative tolerance.
pub(super) type Iteration = fn(&mut System, Array1<f64>, f64) -> Result<Array1<f64>>;

/// Runs a solver. A recurrence's residual drifts from the true one, so it restarts on the true residual for
/// as long as that keeps falling.
pub(super) fn solve(
    operator: &dyn LinearOperator,
    b: &ArrayRef1<f64>,
    options: &SolveOptions,
    iterate: Iteration,
) -> Result<Solution> {
    validate::shape("right-hand side", b.shape(), &[operator.dim()])?;
    validate::finite("right-hand side", b)?;
    validate::non_negative("damping", options.damping)?;
    validate::non_negative("tolerance", options.tolerance)?;
    if let Some(preconditioner) = options.preconditioner {
        validate::shape("preconditioner", &[preconditioner.dim(); 2], &[operator.dim(); 2])?;
    }
    let mut x = Array1::zeros(b.len());
    let length = norm(b);
    if length == 0.0 {
        return Ok(Solution { x, relative_residual: 0.0, converged: true, products: 0 });
    }
    let b = b / length;

    let goal = options.tolerance.max(operator.least_tolerance());
    let mut system =
        System { operator, options, products: 0, task: Task::start("solving", options.max_products) };
    let (mut residual, mut left) = (b.clone(), 1.0);
    while left > goal && system.can_iterate() {
        let tolerance = (goal / left).max(f64::EPSILON);
        x.scaled_add(left, &iterate(&mut system, residual / left, tolerance)?);
        residual = &b - &system.apply(&x)?;
        let before = std::mem::replace(&mut left, norm(&residual));
        if left > 0.5 * before {
            break;
        }
    }
    let x = x * length;
    crate::linalg::product::require_finite_result("solve", &x, &[])?;
    Ok(Solution { x, relative_residual: left, converged: left <= goal, products: system.products })
}

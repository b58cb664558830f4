//! What the iterative solvers share: options, results, and the check of the true residual.

use ndarray::{Array1, ArrayRef1};

use super::{LinearOperator, checked_product};
use crate::{Error, Result, validate};

/// Settings for solving (A + damping · I) x = b.
#[derive(Clone, Copy)]
pub struct SolveOptions<'a> {
    /// The multiple of the identity that is added to A. The default is zero.
    pub damping: f64,
    /// Stop when ‖b − (A + damping · I) x‖ ≤ tolerance · ‖b‖. The default is 10⁻¹⁰.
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
}

impl System<'_> {
    pub(super) fn apply(&mut self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        self.products += 1;
        let mut product = checked_product(self.operator, v)?;
        product.scaled_add(self.options.damping, v);
        Ok(product)
    }

    /// z = M⁻¹ r, and rᵀz.
    pub(super) fn precondition(&self, r: &ArrayRef1<f64>) -> Result<(Array1<f64>, f64)> {
        let Some(preconditioner) = self.options.preconditioner else { return Ok((r.to_owned(), r.dot(r))) };
        let z = checked_product(preconditioner, r)?;
        let rz = r.dot(&z);
        if rz <= 0.0 && r.dot(r) > 0.0 {
            let reason = format!("must be positive definite, but gives rᵀM⁻¹r = {rz:e}");
            return Err(Error::invalid("preconditioner", reason));
        }
        Ok((z, rz))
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
    let largest = b.fold(0.0, |largest, x| x.abs().max(largest));
    if largest == 0.0 {
        return Ok(Solution { x, relative_residual: 0.0, converged: true, products: 0 });
    }
    // Dividing by the largest entry first keeps the squares in range.
    let b = b / largest;
    let length = b.dot(&b).sqrt();
    let b = b / length;

    let mut system = System { operator, options, products: 0 };
    let (mut residual, mut norm) = (b.clone(), 1.0);
    while norm > options.tolerance && system.can_iterate() {
        let tolerance = (options.tolerance / norm).max(f64::EPSILON);
        x.scaled_add(norm, &iterate(&mut system, residual / norm, tolerance)?);
        residual = &b - &system.apply(&x)?;
        let before = std::mem::replace(&mut norm, residual.dot(&residual).sqrt());
        if norm > 0.5 * before {
            break;
        }
    }
    let x = x * length * largest;
    crate::linalg::product::require_finite_result("solve", &x, &[])?;
    Ok(Solution {
        x,
        relative_residual: norm,
        converged: norm <= options.tolerance,
        products: system.products,
    })
}

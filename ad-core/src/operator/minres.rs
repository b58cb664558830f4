//! MINRES, for symmetric systems that may be indefinite.

use ndarray::{Array1, ArrayRef1, Zip};

use super::solve::{System, solve};
use super::{LinearOperator, Solution, SolveOptions};
use crate::Result;

/// Solves (A + damping · I) x = b for any symmetric matrix, by minimising the residual over a Krylov space.
///
/// Running out of products is not an error, and neither is a singular system with no solution: see
/// [`Solution::converged`].
pub fn minres(operator: &dyn LinearOperator, b: &ArrayRef1<f64>, options: &SolveOptions) -> Result<Solution> {
    solve(operator, b, options, iterate)
}

/// The Lanczos recurrence gives a tridiagonal T one column (β, α, β′) at a time. Givens rotations turn that
/// into the column (ε, δ, γ) of a triangular R, and x moves along the columns w of V R⁻¹.
fn iterate(system: &mut System, b: Array1<f64>, tolerance: f64) -> Result<Array1<f64>> {
    let zeros = || Array1::<f64>::zeros(b.len());
    let (mut x, mut w, mut w_before, mut u_before) = (zeros(), zeros(), zeros(), zeros());
    // u is the Lanczos vector and v = M⁻¹u, scaled so that uᵀv = 1.
    let (v, start) = system.precondition(&b)?;
    let (mut u, mut v) = (b / start, v / start);
    let (mut beta, mut residual, mut matrix_norm) = (0.0, start, 0.0_f64);
    let ((mut cos, mut sin), (mut cos_before, mut sin_before)) = ((1.0, 0.0), (1.0, 0.0));

    while system.can_iterate() {
        let mut u_next = system.apply(&v)?;
        u_next.scaled_add(-beta, &u_before);
        let alpha = v.dot(&u_next);
        u_next.scaled_add(-alpha, &u);
        let (v_next, beta_next) = system.precondition(&u_next)?;
        matrix_norm = matrix_norm.max(alpha.hypot(beta_next));

        let (epsilon, rotated) = (sin_before * beta, cos_before * beta);
        let (delta, pivot) = (cos * rotated + sin * alpha, cos * alpha - sin * rotated);
        let gamma = pivot.hypot(beta_next);
        // ‖A r‖ / ‖r‖ at rounding level: what is left of b lies in the null space.
        if pivot.hypot(cos * beta_next) <= 1e-14 * matrix_norm {
            break;
        }
        (cos_before, sin_before, cos, sin) = (cos, sin, pivot / gamma, beta_next / gamma);

        Zip::from(&mut w_before).and(&w).and(&v).for_each(|new, w, v| {
            *new = (v - delta * w - epsilon * *new) / gamma;
        });
        std::mem::swap(&mut w, &mut w_before);
        x.scaled_add(cos * residual, &w);
        residual *= -sin;
        if system.has_met(residual.abs() / start, tolerance) {
            break;
        }
        u_before = std::mem::replace(&mut u, u_next / beta_next);
        (v, beta) = (v_next / beta_next, beta_next);
    }
    Ok(x)
}

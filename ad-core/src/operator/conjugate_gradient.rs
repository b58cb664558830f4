//! Conjugate gradients, for positive-definite systems.

use ndarray::{Array1, ArrayRef1};

use super::solve::{System, solve};
use super::{LinearOperator, Solution, SolveOptions};
use crate::linalg::norm;
use crate::{Error, Result};

/// Solves (A + damping · I) x = b for a positive-definite matrix, by preconditioned conjugate gradients.
///
/// Running out of products is not an error: see [`Solution::converged`]. A direction whose curvature is not
/// positive is [`Error::Indefinite`], with that curvature as an upper bound on the least eigenvalue; use
/// [`minres`](super::minres) for such a matrix.
pub fn conjugate_gradient(
    operator: &dyn LinearOperator,
    b: &ArrayRef1<f64>,
    options: &SolveOptions,
) -> Result<Solution> {
    solve(operator, b, options, iterate)
}

fn iterate(system: &mut System, mut residual: Array1<f64>, tolerance: f64) -> Result<Array1<f64>> {
    let mut x = Array1::zeros(residual.len());
    let (mut direction, mut length) = system.precondition(&residual)?;
    while system.can_iterate() {
        let product = system.apply(&direction)?;
        let curvature = direction.dot(&product);
        if curvature <= 0.0 {
            return Err(Error::Indefinite {
                what: "the matrix, on the directions that conjugate gradients tried (MINRES allows this),"
                    .into(),
                least_eigenvalue: curvature / norm(&direction) / norm(&direction),
            });
        }
        let step = length * (length / curvature);
        x.scaled_add(step, &direction);
        residual.scaled_add(-step, &product);
        if system.has_met(norm(&residual), tolerance) {
            break;
        }
        let (z, next) = system.precondition(&residual)?;
        let beta = (next / length).powi(2);
        direction.zip_mut_with(&z, |d, z| *d = z + beta * *d);
        length = next;
    }
    Ok(x)
}

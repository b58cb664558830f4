//! The damped Newton step, and the error in it.

use ad_core::linalg::{Cholesky, matvec, norm, symmetric_eigen};
use ad_core::ndarray::Array1;
use ad_core::operator::{SolveOptions, minres};

use super::matrix::Matrix;
use super::spectrum::EIGENVALUE_CUBES;
use super::{CompareOptions, Extremes, Measurement, NewtonStep};
use crate::Result;
use crate::estimate::statistics::quotient;

/// (A + λI)⁻¹ g.
pub(super) struct Step {
    x: Array1<f64>,
    pub damping: Measurement,
    /// How it was found; the value is unused.
    accuracy: Measurement,
}

/// A damping that makes a matrix with this spectrum positive definite, with a condition number near 100.
pub(super) fn default_damping(Extremes { least, greatest }: Extremes) -> Measurement {
    let spectral_norm = greatest.value.max(-least.value);
    let value = if spectral_norm == 0.0 { 1.0 } else { 0.01 * spectral_norm + 2.0 * (-least.value).max(0.0) };
    Measurement::from_both(value, least, greatest)
}

impl Step {
    pub fn of(matrix: &Matrix, damping: Measurement, options: &CompareOptions) -> Result<Self> {
        let gradient = options.gradient()?;
        let exact = |x| Ok(Self { x, damping, accuracy: Measurement::exact(0.0) });
        if let Some(dense) = matrix.dense_for(1.0 / 3.0, options) {
            let mut damped = dense.clone();
            damped.diag_mut().mapv_inplace(|x| x + damping.value);
            if let Ok(cholesky) = Cholesky::new(&damped)
                && is_regular(&cholesky.factor().diag().pow2())
            {
                return exact(cholesky.solve(gradient)?);
            }
        }
        if let Some(dense) = matrix.dense_for(3.0 * EIGENVALUE_CUBES, options) {
            let eigen = symmetric_eigen(dense)?;
            let values = eigen.values + damping.value;
            if is_regular(&values) {
                return exact(matvec(&eigen.vectors, &(matvec(&eigen.vectors.t(), gradient)? / values))?);
            }
        }
        // This also takes a singular matrix, and reports that it did not converge.
        let limits = SolveOptions {
            damping: damping.value,
            tolerance: 1e-6,
            max_products: options.solve_products,
            preconditioner: None,
        };
        let solution = minres(matrix, gradient, &limits)?;
        let (residual, converged) = (Some(solution.relative_residual), solution.converged);
        Ok(Self {
            x: solution.x,
            damping,
            accuracy: Measurement { residual, converged, ..Measurement::exact(0.0) },
        })
    }

    pub fn against(&self, approximation: &Self) -> NewtonStep {
        let [u, v] = [&self.x, &approximation.x].map(|x| x / norm(x).max(f64::MIN_POSITIVE));
        // Unlike the arc cosine of uᵀv, this keeps its digits at small angles.
        let angle = 2.0 * norm(&(&u - &v)).atan2(norm(&(&u + &v)));
        let error = quotient(norm(&(&approximation.x - &self.x)), norm(&self.x));
        let measured = |value| {
            Measurement::from_both(value, self.accuracy, approximation.accuracy).resting_on(self.damping)
        };
        NewtonStep {
            relative_error: measured(error),
            angle_degrees: measured(angle.to_degrees()),
            damping: self.damping,
        }
    }
}

/// Whether the least of these eigenvalues, or pivots, stands clear of the rounding of the greatest.
fn is_regular(values: &Array1<f64>) -> bool {
    let largest = values.fold(0.0, |largest, x| x.abs().max(largest));
    values.iter().all(|x| x.abs() > 1e-14 * largest)
}

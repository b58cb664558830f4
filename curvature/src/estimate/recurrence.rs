//! The ends of a spectrum from Lanczos's three-term recurrence, which holds three vectors and no basis.
//!
//! Without reorthogonalisation a converged Ritz value gains copies, but the extreme ones and their residuals stay right.

use ad_core::linalg::{norm, symmetric_eigen};
use ad_core::ndarray::{Array1, Array2, Axis, s};
use ad_core::operator::checked_product;
use ad_core::random::Rng;
use ad_core::{LinearOperator, Task, validate};

use super::iteration::is_settled;
use super::{Eigenpairs, LanczosOptions, Probes};
use crate::Result;

/// The most rows for which the least Lanczos basis, of 24 vectors, fits in 1 GiB.
pub(crate) const MOST_ROWS_FOR_A_BASIS: usize = (1 << 27) / 24;

/// As [`extreme_eigenvalues`](super::extreme_eigenvalues), with no eigenvectors.
pub(crate) fn extreme_values(
    operator: &dyn LinearOperator,
    options: LanczosOptions,
    rng: &mut dyn Rng,
) -> Result<Eigenpairs> {
    validate::non_negative("tolerance", options.tolerance)?;
    validate::positive("max_steps", options.max_steps as f64)?;
    let (dim, task) = (operator.dim(), Task::start("Lanczos steps", options.max_steps));
    let mut vector = Probes::Gaussian.draw(1, dim, rng)?.remove_axis(Axis(0));
    vector /= norm(&vector);
    let (mut before, mut beta, mut tridiagonal) = (None::<Array1<f64>>, 0.0, Array2::zeros((0, 0)));
    loop {
        task.next(1)?;
        let mut next = checked_product(operator, &vector)?;
        let (last, mut grown) = (tridiagonal.nrows(), Array2::zeros([tridiagonal.nrows() + 1; 2]));
        grown.slice_mut(s![..last, ..last]).assign(&tridiagonal);
        if let Some(before) = before.take() {
            next.scaled_add(-beta, &before);
            (grown[[last, last - 1]], grown[[last - 1, last]]) = (beta, beta);
        }
        grown[[last, last]] = vector.dot(&next);
        next.scaled_add(-grown[[last, last]], &vector);
        (beta, tridiagonal) = (norm(&next), grown);

        let ritz = symmetric_eigen(&tridiagonal)?;
        let values = ritz.values.select(Axis(0), &[0, last]);
        let residuals = beta * ritz.vectors.row(last).select(Axis(0), &[0, last]).abs();
        let size = values[1].max(-values[0]);
        let is_found = |end: usize, sign: f64| {
            residuals[end] <= options.tolerance.max(operator.least_tolerance()) * size
                && is_settled(sign * values[end], residuals[end], size, dim)
        };
        let converged = beta <= 1e-13 * size || (last > 1 && is_found(0, -1.0) && is_found(1, 1.0));
        if converged || last + 1 == options.max_steps {
            return Ok(Eigenpairs {
                values,
                vectors: Array2::zeros((dim, 0)),
                residuals,
                converged,
                products: last + 1,
            });
        }
        before = Some(std::mem::replace(&mut vector, next / beta));
    }
}

#[cfg(test)]
mod tests {
    use ad_core::operator::Diagonal;
    use ad_core::random::seeded;

    use super::*;

    #[test]
    fn the_small_end_is_right_after_the_large_one_has_gained_copies() {
        let mut values = Array1::linspace(0.0, 1.0, 2000);
        (values[0], values[1]) = (-0.2, 1e3);
        let a = Diagonal::new(values).unwrap();
        let found = extreme_values(&a, LanczosOptions::default(), &mut seeded(0)).unwrap();
        assert!(found.converged && found.products > 15, "{found:?}");
        assert!((found.values[0] + 0.2).abs() < 1e-8 && (found.values[1] - 1e3).abs() < 1e-8, "{found:?}");
    }
}

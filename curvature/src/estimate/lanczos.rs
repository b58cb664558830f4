//! Eigenpairs at the ends of the spectrum.

use ad_core::LinearOperator;
use ad_core::ndarray::{Array1, Array2, ArrayRef2};
use ad_core::operator::LowRank;
use ad_core::random::Rng;

use super::iteration::{Start, Wanted, iterate};
use crate::Result;

/// The width of the block in a first attempt: the least that shows whether an eigenvalue is repeated.
const NARROW: usize = 2;

/// Which eigenvalues to find.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum End {
    /// The greatest, in descending order.
    #[default]
    Largest,
    /// The least, in ascending order.
    Smallest,
    /// The farthest from zero, in descending order of magnitude.
    Magnitude,
}

/// When a Lanczos iteration stops.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LanczosOptions {
    /// Converged when each ‖A v − λ v‖ is at most this fraction of ‖A‖₂. The default is 10⁻⁸. It is raised
    /// to the operator's [least](LinearOperator::least_tolerance).
    pub tolerance: f64,
    /// The most products for each eigenpair that is wanted from an end. Tied eigenvalues start a second run with
    /// the same limit. The default is 300.
    pub max_steps: usize,
}

impl Default for LanczosOptions {
    fn default() -> Self {
        Self { tolerance: 1e-8, max_steps: 300 }
    }
}

/// A few eigenpairs, each with its residual.
#[derive(Clone, Debug)]
pub struct Eigenpairs {
    /// The eigenvalues λ, the most extreme first.
    pub values: Array1<f64>,
    /// The orthonormal eigenvectors v, one in each column.
    pub vectors: Array2<f64>,
    /// ‖A v − λ v‖ for each pair. An eigenvalue of A lies within that distance of λ.
    pub residuals: Array1<f64>,
    /// Whether every residual met the tolerance.
    pub converged: bool,
    /// The products with the operator that were used.
    pub products: usize,
}

impl Eigenpairs {
    /// The operator Σ λ v vᵀ.
    pub fn low_rank(self) -> Result<LowRank> {
        LowRank::new(self.values, self.vectors)
    }
}

/// The `count` eigenpairs at one end of the spectrum.
///
/// The basis is fully reorthogonalised. It grows by blocks of vectors, so a repeated eigenvalue is found as often
/// as it occurs. Running out of steps is not an error: see [`Eigenpairs::converged`].
///
/// ```
/// use curvature::ad_core::{operator::Diagonal, random::seeded};
/// use curvature::estimate::{End, LanczosOptions, lanczos};
/// use curvature::ndarray::Array1;
///
/// let a = Diagonal::new(Array1::range(1.0, 501.0, 1.0).recip())?;
/// let top = lanczos(&a, 2, End::Largest, LanczosOptions::default(), &mut seeded(0))?;
/// assert!(top.converged && (top.values[1] - 0.5).abs() < 1e-12);
/// # Ok::<(), curvature::Error>(())
/// ```
pub fn lanczos(
    operator: &dyn LinearOperator,
    count: usize,
    end: End,
    options: LanczosOptions,
    rng: &mut impl Rng,
) -> Result<Eigenpairs> {
    let wanted = Wanted::End(count, end);
    if count <= NARROW || options.tolerance > 1e-6 || options.max_steps < 16 {
        return iterate(operator, wanted, Start::Random(count), options, rng);
    }
    // A narrow block takes fewer products, but finds no more copies of an eigenvalue than its width. A further
    // copy would push the last value out, so a tie before that one calls for the full width.
    let max_steps = options.max_steps.saturating_mul(count) / NARROW;
    let narrow =
        iterate(operator, wanted, Start::Random(NARROW), LanczosOptions { max_steps, ..options }, rng)?;
    let tie = (1e3 * options.tolerance).max(1e-10).max(operator.least_tolerance())
        * narrow.values.fold(0.0, |largest, x| x.abs().max(largest))
        + 1e3 * narrow.residuals.fold(0.0, |largest, x| x.max(largest));
    let key = |i: usize| if end == End::Magnitude { narrow.values[i].abs() } else { narrow.values[i] };
    let tied = (1..count - 1).any(|i| (key(i) - key(i - 1)).abs() <= tie);
    if !tied || !narrow.converged {
        return Ok(narrow);
    }
    let full = iterate(operator, wanted, Start::Random(count), options, rng)?;
    Ok(Eigenpairs { products: narrow.products + full.products, ..full })
}

/// [`lanczos`] from a guess at each eigenvector, one in each column, such as the [vectors](Eigenpairs::vectors) of
/// the last checkpoint of training. A good guess saves most of the products.
pub fn lanczos_from(
    operator: &dyn LinearOperator,
    guesses: &ArrayRef2<f64>,
    end: End,
    options: LanczosOptions,
    rng: &mut impl Rng,
) -> Result<Eigenpairs> {
    iterate(operator, Wanted::End(guesses.ncols(), end), Start::Near(guesses), options, rng)
}

/// The least and the greatest eigenpair, in that order, from one Lanczos iteration.
///
/// The tolerance is relative to the larger end, so it has converged only when each end's sign is settled too.
pub fn extreme_eigenvalues(
    operator: &dyn LinearOperator,
    options: LanczosOptions,
    rng: &mut impl Rng,
) -> Result<Eigenpairs> {
    iterate(operator, Wanted::BothEnds, Start::Random(1), options, rng)
}

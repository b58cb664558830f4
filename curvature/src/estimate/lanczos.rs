//! Eigenpairs at the ends of the spectrum, by block Lanczos iteration with thick restarts.

use ad_core::linalg::{matmul, symmetric_eigen, symmetrize};
use ad_core::ndarray::{Array1, Array2, ArrayRef1, Axis};
use ad_core::operator::LowRank;
use ad_core::random::Rng;
use ad_core::{LinearOperator, validate};

use super::Probes;
use super::krylov::Krylov;
use super::probes::products;
use super::statistics::norm;
use crate::{Error, Result};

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
    /// Converged when each ‖A v − λ v‖ is at most this fraction of ‖A‖₂. The default is 10⁻⁸.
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
        return iterate(operator, wanted, count, options, rng);
    }
    // A narrow block takes fewer products, but finds no more copies of an eigenvalue than its width. A further
    // copy would push the last value out, so a tie before that one calls for the full width.
    let max_steps = options.max_steps.saturating_mul(count) / NARROW;
    let narrow = iterate(operator, wanted, NARROW, LanczosOptions { max_steps, ..options }, rng)?;
    let tie = (1e3 * options.tolerance).max(1e-10)
        * narrow.values.fold(0.0, |largest, x| x.abs().max(largest))
        + 1e3 * narrow.residuals.fold(0.0, |largest, x| x.max(largest));
    let key = |i: usize| if end == End::Magnitude { narrow.values[i].abs() } else { narrow.values[i] };
    let tied = (1..count - 1).any(|i| (key(i) - key(i - 1)).abs() <= tie);
    if !tied || !narrow.converged {
        return Ok(narrow);
    }
    let full = iterate(operator, wanted, count, options, rng)?;
    Ok(Eigenpairs { products: narrow.products + full.products, ..full })
}

/// The least and the greatest eigenpair, in that order, from one Lanczos iteration.
pub fn extreme_eigenvalues(
    operator: &dyn LinearOperator,
    options: LanczosOptions,
    rng: &mut impl Rng,
) -> Result<Eigenpairs> {
    iterate(operator, Wanted::BothEnds, 1, options, rng)
}

#[derive(Clone, Copy)]
enum Wanted {
    End(usize, End),
    BothEnds,
}

impl Wanted {
    /// The number of pairs from one end, and in all.
    fn sizes(self) -> (usize, usize) {
        match self {
            Self::End(count, _) => (count, count),
            Self::BothEnds => (1, 2),
        }
    }

    /// The indices of ascending values, the most wanted first.
    fn rank(self, values: &ArrayRef1<f64>) -> Vec<usize> {
        let len = values.len();
        let mut order: Vec<_> = (0..len).collect();
        match self {
            Self::End(_, End::Smallest) => {}
            Self::End(_, End::Largest) => order.reverse(),
            Self::End(_, End::Magnitude) => {
                order.sort_by(|&i, &j| values[j].abs().total_cmp(&values[i].abs()))
            }
            Self::BothEnds if len == 1 => order.push(0),
            Self::BothEnds => order.sort_by_key(|&i| i.min(len - 1 - i)),
        }
        order
    }

    /// When magnitude decides, the best of the rest at each end, which may yet overtake the chosen ones.
    fn rivals(self, rest: &[usize]) -> Vec<usize> {
        let (Self::End(_, End::Magnitude), Some(&low), Some(&high)) =
            (self, rest.iter().min(), rest.iter().max())
        else {
            return Vec::new();
        };
        if low == high { vec![low] } else { vec![low, high] }
    }
}

fn iterate(
    operator: &dyn LinearOperator,
    wanted: Wanted,
    block: usize,
    options: LanczosOptions,
    rng: &mut dyn Rng,
) -> Result<Eigenpairs> {
    let (dim, (side, count)) = (operator.dim(), wanted.sizes());
    validate::non_negative("tolerance", options.tolerance)?;
    if side == 0 || side > dim {
        return Err(Error::invalid(
            "count",
            format!("asks for {count} eigenpairs of a matrix with {dim} rows"),
        ));
    }
    if options.max_steps == 0 {
        return Err(Error::invalid("max_steps", "must be at least 1"));
    }
    // Restarting slows convergence, so the basis takes up to 128 MiB before it does.
    let capacity = ((1 << 24) / dim).clamp((4 * side).max(24), (10 * side).max(64));
    let capacity = capacity.min(block.saturating_mul(options.max_steps));
    if dim <= capacity {
        return from_dense(operator, wanted);
    }

    let mut krylov = Krylov::new(Probes::Gaussian.draw(block, dim, rng)?, capacity)?;
    let (mut steps, mut spectral_norm) = (0, 0.0);
    loop {
        let image = products(operator, &krylov.extend(rng)?)?;
        krylov.absorb(image)?;
        steps += 1;
        if krylov.len() < side {
            continue;
        }

        let ritz = krylov.ritz(krylov.len())?;
        spectral_norm = ritz.values.fold(spectral_norm, |largest, x| x.abs().max(largest));
        let order = wanted.rank(&ritz.values);
        let (chosen, rest) = order.split_at(count);
        let rivals = wanted.rivals(rest);
        let watched = [chosen, &rivals].concat();
        let residuals = krylov.residuals(&ritz.vectors.select(Axis(1), &watched))?;
        let (bound, last) = (options.tolerance * spectral_norm, ritz.values[chosen[count - 1]].abs());
        let converged = residuals.iter().zip(&watched).enumerate().all(|(position, (&residual, &index))| {
            residual <= bound || (position >= count && ritz.values[index].abs() + residual <= last)
        });
        // One block says nothing of an eigenvalue that stands apart from a nearly flat spectrum.
        let converged = converged && (steps > 2 || krylov.is_invariant());
        if converged || steps == options.max_steps {
            return Ok(Eigenpairs {
                values: ritz.values.select(Axis(0), chosen),
                vectors: krylov.vectors(&ritz.vectors.select(Axis(1), chosen))?.reversed_axes(),
                residuals: residuals.iter().take(count).copied().collect(),
                converged,
                products: steps * block,
            });
        }
        if krylov.len() + block > capacity {
            let others = rest.iter().filter(|index| !rivals.contains(index));
            let kept: Vec<_> = watched.iter().chain(others).take(capacity / 2).copied().collect();
            krylov.restart(&ritz, &kept)?;
        }
    }
}

/// For a matrix no larger than the basis would be.
fn from_dense(operator: &dyn LinearOperator, wanted: Wanted) -> Result<Eigenpairs> {
    let dense = symmetrize(operator.to_dense()?)?;
    let eigen = symmetric_eigen(&dense)?;
    let chosen = &wanted.rank(&eigen.values)[..wanted.sizes().1];
    let (values, vectors) = (eigen.values.select(Axis(0), chosen), eigen.vectors.select(Axis(1), chosen));
    let residuals =
        (matmul(&dense, &vectors)? - &vectors * &values).map_axis(Axis(0), |column| norm(&column));
    Ok(Eigenpairs { values, vectors, residuals, converged: true, products: operator.dim() })
}

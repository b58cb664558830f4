//! Block Lanczos iteration with thick restarts.

use ad_core::linalg::{matmul, norm, symmetric_eigen, symmetrize};
use ad_core::ndarray::{Array2, ArrayRef1, ArrayRef2, Axis, s};
use ad_core::random::Rng;
use ad_core::{LinearOperator, Task, validate};

use super::krylov::Krylov;
use super::probes::products;
use super::statistics::unit;
use super::{Eigenpairs, End, LanczosOptions, Probes};
use crate::{Error, Result};

/// The length of the random vector that is added to a unit guess, so that no eigenvector is missing from the start.
const STIR: f64 = 0.01;
/// A residual below this fraction of ‖A‖₂ is rounding.
const ROUNDING: f64 = 1e-10;

/// Whether a Ritz value at one end of the spectrum, with this residual, has that end's sign and its first digit.
/// `outward` is the value, negated at the lower end, and `size` is ‖A‖₂.
///
/// Ritz values lie inside the spectrum, so one on its own end's side of zero proves its sign. Any other may hide an
/// eigenvalue across zero. That one's vector has a part of about 1 / √dim in a random start, and so adds at least
/// that fraction of its distance to the residual.
pub(crate) fn is_settled(outward: f64, residual: f64, size: f64, dim: usize) -> bool {
    let fraction = if outward > 0.0 { 0.1 } else { 0.1 * STIR / (dim as f64).sqrt() };
    residual <= (fraction * outward.abs()).max(ROUNDING * size)
}

/// The first block of an iteration.
#[derive(Clone, Copy)]
pub(crate) enum Start<'a> {
    /// This many random vectors.
    Random(usize),
    /// These columns, stirred a little.
    Near(&'a ArrayRef2<f64>),
}

impl Start<'_> {
    fn rows(self, dim: usize, rng: &mut dyn Rng) -> Result<Array2<f64>> {
        let guesses = match self {
            Self::Random(count) => return Probes::Gaussian.draw(count, dim, rng),
            Self::Near(guesses) => guesses,
        };
        validate::shape("guesses", guesses.shape(), &[dim, guesses.ncols()])?;
        validate::finite("guesses", guesses)?;
        let mut rows = Probes::Gaussian.draw(guesses.ncols(), dim, rng)? * (STIR / (dim as f64).sqrt());
        for (index, guess) in guesses.columns().into_iter().enumerate() {
            rows.slice_mut(s![index, ..]).scaled_add(unit(&guess).recip(), &guess);
        }
        Ok(rows)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Wanted {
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

pub(crate) fn iterate(
    operator: &dyn LinearOperator,
    wanted: Wanted,
    start: Start,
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
    let start = start.rows(dim, rng)?;
    let block = start.nrows();
    // Restarting slows convergence, so the basis takes up to 128 MiB before it does.
    let capacity = ((1 << 24) / dim).clamp((4 * side).max(24), (10 * side).max(64));
    let capacity = capacity.min(block.saturating_mul(options.max_steps));
    if dim <= capacity {
        return from_dense(operator, wanted);
    }

    let mut krylov = Krylov::new(start, capacity)?;
    let (mut steps, mut spectral_norm) = (0, 0.0);
    let task = Task::start("Lanczos steps", options.max_steps);
    loop {
        task.next(1)?;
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
        let (bound, last) = (
            options.tolerance.max(operator.least_tolerance()) * spectral_norm,
            ritz.values[chosen[count - 1]].abs(),
        );
        task.converging(spectral_norm, norm(&residuals), bound);
        let converged = residuals.iter().zip(&watched).enumerate().all(|(position, (&residual, &index))| {
            residual <= bound || (position >= count && ritz.values[index].abs() + residual <= last)
        });
        // One block says nothing of an eigenvalue that stands apart from a nearly flat spectrum.
        let converged = converged && (steps > 2 || krylov.is_invariant());
        let settled = |end: usize, sign: f64| {
            is_settled(sign * ritz.values[chosen[end]], residuals[end], spectral_norm, dim)
        };
        let converged =
            converged && (matches!(wanted, Wanted::End(..)) || (settled(0, -1.0) && settled(1, 1.0)));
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

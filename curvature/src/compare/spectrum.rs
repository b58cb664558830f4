//! Figures that need eigenvalues.
//!
//! On a dense matrix a few of them come from Lanczos iteration run to rounding, which is far cheaper than a full
//! decomposition and falls back on one if it is slow.

use std::ops::Range;
use std::sync::OnceLock;

use ad_core::LinearOperator;
use ad_core::linalg::{Cholesky, gram, matmul, matvec, norm, symmetric_eigen, symmetric_eigenvalues};
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, ArrayView2, Axis, s};
use ad_core::operator::{checked_product, from_fn};
use ad_core::random::seeded;

use super::matrix::Matrix;
use super::{CompareOptions, Extremes, Measurement, NegativeCurvature, Pair, TopEigenpairs};
use crate::Result;
use crate::estimate::iteration::{Start, Wanted, is_settled, iterate};
use crate::estimate::recurrence::{MOST_ROWS_FOR_A_BASIS, extreme_values};
use crate::estimate::statistics::{Mean, quotient, unit};
use crate::estimate::{Eigenpairs, End, LanczosOptions, QuadratureOptions, lanczos, spectral_density};

/// The operations for all the eigenvalues of a dense matrix, over dim³, counted at the rate of a product.
pub(super) const EIGENVALUE_CUBES: f64 = 3.0;

/// An eigenvalue no lower than this fraction of −‖A‖_F may be the rounding of zero.
fn rounding(matrix: &Matrix) -> f64 {
    (matrix.least_tolerance() / 64.0).max(1e-12)
}

/// Steps that cost less in all than a full decomposition, and a residual whose square is rounding.
fn to_rounding(dim: usize) -> LanczosOptions {
    LanczosOptions { tolerance: 1e-10, max_steps: (dim / 8).max(64) }
}

fn iterated(pairs: &Eigenpairs, index: usize) -> Measurement {
    let (residual, converged) = (Some(pairs.residuals[index]), pairs.converged);
    Measurement { residual, converged, ..Measurement::exact(pairs.values[index]) }
}

/// Each end is judged by its own residual, since one often converges long before the other.
fn iterated_ends(pairs: &Eigenpairs, limits: LanczosOptions) -> Extremes {
    let size = pairs.values[1].max(-pairs.values[0]);
    let [least, greatest] = [(0, -1.0), (1, 1.0)].map(|(end, sign)| {
        let residual = pairs.residuals[end];
        let is_small = pairs.converged || (pairs.products > 2 && residual <= limits.tolerance * size);
        let is_resolved = is_settled(sign * pairs.values[end], residual, size, pairs.vectors.nrows());
        Measurement { converged: is_small && is_resolved, ..iterated(pairs, end) }
    });
    Extremes { least, greatest }
}

pub(super) fn extremes(matrix: &Matrix, options: &CompareOptions) -> Result<Extremes> {
    if matrix.dim() > MOST_ROWS_FOR_A_BASIS && matrix.descent.is_none() {
        let values = extreme_values(matrix, options.lanczos, &mut seeded(options.seed))?;
        return Ok(iterated_ends(&values, options.lanczos));
    }
    let guess = matrix.descent.as_ref().map(|guess| guess.view().insert_axis(Axis(1)));
    let start = guess.as_ref().map_or(Start::Random(1), |guess| Start::Near(guess));
    let search = |limits| iterate(matrix, Wanted::BothEnds, start, limits, &mut seeded(options.seed));
    if matrix.dense.is_none() {
        return Ok(iterated_ends(&search(options.lanczos)?, options.lanczos));
    }
    let pairs = search(to_rounding(matrix.dim()))?;
    match matrix.dense_for(EIGENVALUE_CUBES, options) {
        _ if pairs.converged => Ok(ends(&pairs.values)),
        Some(dense) => Ok(ends(&symmetric_eigenvalues(dense)?)),
        None => Ok(iterated_ends(&pairs, options.lanczos)),
    }
}

/// The first and the last of these ascending eigenvalues.
pub(super) fn ends(values: &ArrayRef1<f64>) -> Extremes {
    Extremes { least: Measurement::exact(values[0]), greatest: Measurement::exact(values[values.len() - 1]) }
}

/// The spectral norm of a block of a dense matrix.
pub(super) fn dense_norm(
    a: &ArrayRef2<f64>,
    rows: &Range<usize>,
    columns: &Range<usize>,
    options: &CompareOptions,
) -> Result<Measurement> {
    let block: ArrayView2<f64> = a.slice(s![rows.clone(), columns.clone()]);
    let (limits, rng) = (to_rounding(columns.len()), &mut seeded(options.seed));
    let largest = |values: Array1<f64>| values.fold(0.0, |largest, x| x.abs().max(largest));
    let value = if rows == columns {
        let pairs = lanczos(&block, 1, End::Magnitude, limits, rng)?;
        largest(if pairs.converged { pairs.values } else { symmetric_eigenvalues(&block)? })
    } else {
        let unit = unit(&block);
        let tall = if rows.len() >= columns.len() { &block / unit } else { &block.t() / unit };
        let squared = from_fn(tall.ncols(), |v| matvec(&tall.t(), &matvec(&tall, v)?));
        let pairs = lanczos(&squared, 1, End::Largest, limits, rng)?;
        unit * largest(if pairs.converged { pairs.values } else { symmetric_eigenvalues(&gram(&tall)?)? })
            .sqrt()
    };
    Ok(Measurement::exact(value))
}

/// The spectral norm of a block of an operator. Off the diagonal it is √‖BᵀB‖₂, at two products a step.
pub(super) fn iterated_norm(
    a: &dyn LinearOperator,
    rows: &Range<usize>,
    columns: &Range<usize>,
    options: &CompareOptions,
) -> Result<Measurement> {
    let through = |v: &ArrayRef1<f64>, from: &Range<usize>, to: &Range<usize>| {
        let mut whole = Array1::zeros(a.dim());
        whole.slice_mut(s![from.clone()]).assign(v);
        Ok(checked_product(a, &whole)?.slice(s![to.clone()]).to_owned())
    };
    // The first image's length, which B is divided by so that BᵀB stays in range.
    let scale = OnceLock::new();
    let block = from_fn(columns.len(), |v| {
        let image = through(v, columns, rows)?;
        if rows == columns {
            return Ok(image);
        }
        let scale = *scale.get_or_init(|| unit(&image));
        Ok(through(&(image / scale), rows, columns)? / scale)
    });
    let found = iterated(&lanczos(&block, 1, End::Magnitude, options.lanczos, &mut seeded(options.seed))?, 0);
    let value = found.value.abs();
    if rows == columns {
        return Ok(Measurement { value, ..found });
    }
    let scale = scale.get().unwrap_or(&1.0);
    let residual = found.residual.map(|residual| scale * ((value + residual).sqrt() - value.sqrt()));
    Ok(Measurement { value: scale * value.sqrt(), residual, ..found })
}

/// The greatest eigenvalues, with their eigenvectors in columns.
pub(super) struct Top {
    pub values: Vec<Measurement>,
    vectors: Array2<f64>,
}

impl Top {
    pub fn of(matrix: &Matrix, options: &CompareOptions) -> Result<Self> {
        let (dim, k) = (matrix.dim(), options.top_k.min(matrix.dim()));
        let exact = |values: &ArrayRef1<f64>| values.iter().map(|&x| Measurement::exact(x)).collect();
        let limits = if matrix.dense.is_some() { to_rounding(dim / 2) } else { options.lanczos };
        let pairs = lanczos(matrix, k, End::Largest, limits, &mut seeded(options.seed))?;
        match matrix.dense_for(3.0 * EIGENVALUE_CUBES, options) {
            _ if pairs.converged && matrix.dense.is_some() => {
                Ok(Self { values: exact(&pairs.values), vectors: pairs.vectors })
            }
            Some(dense) => {
                let eigen = symmetric_eigen(dense)?;
                let vectors = eigen.vectors.slice(s![.., dim - k..;-1]).to_owned();
                Ok(Self { values: exact(&eigen.values.slice(s![dim - k..;-1])), vectors })
            }
            None => {
                Ok(Self { values: (0..k).map(|i| iterated(&pairs, i)).collect(), vectors: pairs.vectors })
            }
        }
    }

    pub fn against(&self, approximation: Self) -> Result<TopEigenpairs> {
        let overlap =
            matmul(&self.vectors.t(), &approximation.vectors)?.pow2().sum() / self.values.len() as f64;
        let overlap = Measurement::from_both(overlap, self.worst(), approximation.worst());
        let eigenvalues = Pair { reference: self.values.clone(), approximation: approximation.values };
        Ok(TopEigenpairs { eigenvalues, overlap })
    }

    /// The worst residual, relative to the largest eigenvalue.
    fn worst(&self) -> Measurement {
        let scale = self.values.iter().fold(0.0, |largest, x| x.value.abs().max(largest));
        let worst =
            self.values.iter().fold(self.values[0], |worst, &x| Measurement::from_both(0.0, worst, x));
        Measurement { residual: worst.residual.map(|residual| quotient(residual, scale)), ..worst }
    }
}

/// The negative part, from all the eigenvalues.
pub(super) fn negative_part(matrix: &Matrix, values: &ArrayRef1<f64>) -> NegativeCurvature {
    let total = norm(values);
    let negative: Array1<f64> = values.iter().copied().filter(|&x| x < -rounding(matrix) * total).collect();
    NegativeCurvature {
        most_negative: Measurement::exact(negative.first().copied().unwrap_or(0.0)),
        frobenius_share: Measurement::exact(quotient(norm(&negative), total)),
        count: Some(negative.len()),
    }
}

/// `extremes` gives the ends of the spectrum, if the matrix is too large for all of it.
pub(super) fn negative_curvature(
    matrix: &Matrix,
    extremes: impl FnOnce() -> Result<Extremes>,
    options: &CompareOptions,
) -> Result<NegativeCurvature> {
    if let Some(dense) = matrix.dense_for(1.0 / 3.0, options) {
        // Most approximations are positive semi-definite, and a factorisation proves that at a tenth of the cost.
        let mut lifted = dense.clone();
        lifted.diag_mut().scaled_add(rounding(matrix) * norm(dense), &Array1::ones(dense.nrows()));
        if Cholesky::new(&lifted).is_ok() {
            return Ok(negative_part(matrix, &Array1::zeros(0)));
        }
    }
    if let Some(dense) = matrix.dense_for(EIGENVALUE_CUBES, options) {
        return Ok(negative_part(matrix, &symmetric_eigenvalues(dense)?));
    }
    let least = extremes()?.least;
    let size = QuadratureOptions {
        probes: (options.probes / 4).max(2),
        steps: options.lanczos.max_steps.clamp(4, 64),
        ..Default::default()
    };
    let density = spectral_density(matrix, size, &mut seeded(options.seed))?;
    let (low, high) = density.range();
    let unit = high.max(-low).max(f64::MIN_POSITIVE);
    let negative = |x: f64| if x < -rounding(matrix) * unit { x } else { 0.0 };
    let part = density.samples(&|x| (negative(x) / unit).powi(2));
    let share = Mean::ratio(&part, &density.samples(&|x| (x / unit).powi(2))).sqrt();
    let most_negative = Measurement { value: negative(least.value.min(low)), ..least };
    // A quadrature whose nodes fall far short of the least eigenvalue has not resolved the negative part.
    let reach =
        Measurement { converged: least.converged && negative(low) <= 0.5 * most_negative.value, ..least };
    Ok(NegativeCurvature {
        most_negative,
        frobenius_share: Measurement::sampled(share).resting_on(reach),
        count: None,
    })
}

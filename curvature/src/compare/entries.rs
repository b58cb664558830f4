//! Figures that are sums over entries: Frobenius norms, inner products and diagonals.
//!
//! Each is exact on dense matrices. Otherwise it comes from products with probes z that every matrix shares,
//! since E ⟨A z, B z⟩ = ⟨A, B⟩. Sharing makes the errors of a ratio's two sides cancel in part.

use std::ops::Range;

use ad_core::LinearOperator;
use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis, Zip, s};
use ad_core::random::seeded;

use super::{CompareOptions, Measurement};
use crate::Result;
use crate::estimate::Probes;
use crate::estimate::probes::products;
use crate::estimate::statistics::{Mean, quotient, unit};

/// The shared probes. Drawing them again costs less than keeping them.
pub(super) fn probes(dim: usize, options: &CompareOptions) -> Result<Array2<f64>> {
    Probes::Rademacher.draw(options.probes, dim, &mut seeded(options.seed))
}

/// The products with the shared probes, after zeroing their entries outside these columns.
pub(super) fn probe(
    operator: &dyn LinearOperator,
    columns: &Range<usize>,
    options: &CompareOptions,
) -> Result<Array2<f64>> {
    let mut probes = probes(operator.dim(), options)?;
    probes.slice_mut(s![.., ..columns.start]).fill(0.0);
    probes.slice_mut(s![.., columns.end..]).fill(0.0);
    products(operator, &probes)
}

/// What the rows of an array are.
#[derive(Clone, Copy)]
pub(crate) enum Rows {
    /// Those of the matrix.
    Dense,
    /// Its products with the shared probes.
    Probed,
}

impl Rows {
    /// A statistic over the rows, which is exact if they are all the matrix's.
    pub fn measured(self, mean: Mean) -> Measurement {
        match self {
            Self::Dense => Measurement::exact(mean.value),
            Self::Probed => Measurement::sampled(mean),
        }
    }

    /// ‖A‖_F.
    pub fn norm(self, a: &ArrayRef2<f64>) -> Measurement {
        match self {
            Self::Dense => Measurement::exact(norm(a)),
            Self::Probed => {
                Measurement::sampled(Mean::root_mean_square(&a.map_axis(Axis(1), |row| norm(&row))))
            }
        }
    }

    /// ‖E‖_F / ‖A‖_F.
    pub fn relative_norm(self, e: &ArrayRef2<f64>, a: &ArrayRef2<f64>) -> Measurement {
        match self {
            Self::Dense => Measurement::exact(quotient(norm(e), norm(a))),
            Self::Probed => {
                let [(top, over), (bottom, under)] = [e, a].map(|x| (row_dots(x, x, unit(x)), unit(x)));
                Measurement::sampled(Mean::ratio(&top, &bottom).sqrt().times(over / under))
            }
        }
    }

    /// ⟨T, A⟩ / ‖A‖²_F.
    pub fn share(self, t: &ArrayRef2<f64>, a: &ArrayRef2<f64>) -> Measurement {
        let unit = unit(a);
        self.measured(Mean::ratio(&row_dots(t, a, unit), &row_dots(a, a, unit)))
    }
}

fn row_dots(a: &ArrayRef2<f64>, b: &ArrayRef2<f64>, unit: f64) -> Array1<f64> {
    let scale = unit.recip();
    Zip::from(a.rows())
        .and(b.rows())
        .map_collect(|a, b| Zip::from(a).and(b).fold(0.0, |sum, a, b| sum + (a * scale) * (b * scale)))
}

/// What is known of a diagonal.
pub(super) enum DiagonalSamples<'a> {
    Exact(&'a Array1<f64>),
    /// The products with the shared probes.
    Probed(ArrayView2<'a, f64>),
}

/// ‖diag A − diag B‖ / ‖diag A‖.
pub(super) fn relative_diagonal<'a>(
    a: DiagonalSamples<'a>,
    b: DiagonalSamples<'a>,
    options: &CompareOptions,
) -> Result<Measurement> {
    let probes = match (&a, &b) {
        (DiagonalSamples::Exact(a), DiagonalSamples::Exact(b)) => {
            return Ok(Measurement::exact(quotient(norm(&(*a - *b)), norm(a))));
        }
        (DiagonalSamples::Probed(products), _) | (_, DiagonalSamples::Probed(products)) => {
            probes(products.ncols(), options)?
        }
    };
    // One unbiased estimate of the diagonal in each row.
    let [a, b] = [a, b].map(|side| match side {
        DiagonalSamples::Exact(diagonal) => Array2::zeros(probes.raw_dim()) + diagonal,
        DiagonalSamples::Probed(products) => &probes * &products,
    });
    let [(top, over), (bottom, under)] = [b - &a, a].map(|x| (squared_mean(&(&x / unit(&x))), unit(&x)));
    Ok(Measurement::sampled(Mean::ratio(&top, &bottom).sqrt().times(over / under)))
}

/// Jackknife pseudo-values for ‖E x‖², from independent rows x. The square of their mean would include its
/// variance; the mean of ⟨xₐ, x_b⟩ over distinct rows does not.
fn squared_mean(rows: &Array2<f64>) -> Array1<f64> {
    let (m, sum) = (rows.nrows() as f64, rows.sum_axis(Axis(0)));
    let with_others = rows.map_axis(Axis(1), |x| x.dot(&sum) - x.dot(&x));
    let all = with_others.sum();
    with_others.mapv(|own| all / (m - 1.0) - (all - 2.0 * own) / (m - 2.0))
}

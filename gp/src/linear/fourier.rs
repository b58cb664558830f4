//! Random Fourier features.

use ad_core::ndarray::{Array2, ArrayRef2};
use ad_core::random::rand_distr::Gamma;
use ad_core::random::{Rng, RngExt, normal};
use ad_core::{Error, Result, Var, concatenate, validate};

use crate::data::{check_inputs, compute};
use crate::kernel::{Family, Kernel, Term};

/// φ(x) = √(σ²/F) (cos Ωx, sin Ωx), with F frequencies drawn from a kernel's spectrum, so that E φ(x)ᵀφ(x′) = k(x, x′).
///
/// [`LinearRegression`](super::LinearRegression) on them with the prior N(0, I) approximates that kernel's GP.
#[derive(Clone, Debug)]
pub struct FourierFeatures {
    /// Ωᵀ, D × F.
    frequencies: Array2<f64>,
    amplitude: f64,
}

impl FourierFeatures {
    /// Draws frequencies for inputs with this many columns, from one RBF, Matérn or rational quadratic kernel.
    pub fn new(kernel: &Kernel, columns: usize, frequencies: usize, rng: &mut impl Rng) -> Result<Self> {
        let unsupported = || Error::invalid("kernel", "must be one RBF, Matérn or rational quadratic term");
        let [term @ Term { family, group, .. }] = kernel.terms().collect::<Vec<_>>()[..] else {
            return Err(unsupported());
        };
        if columns == 0 || frequencies == 0 {
            return Err(Error::invalid("Fourier features", "need at least one column and one frequency"));
        }
        kernel.check_columns(columns)?;
        validate::fits("the frequencies", &[columns, frequencies], "use fewer")?;
        // Each spectrum is that of the RBF kernel, scaled by a power of a gamma variable with mean 1.
        let (shape, power) = match family {
            Family::Rbf => (1.0, 0.0),
            Family::Matern12 => (0.5, -0.5),
            Family::Matern32 => (1.5, -0.5),
            Family::Matern52 => (2.5, -0.5),
            Family::RationalQuadratic => (group.scalar("alpha"), 0.5),
            _ => return Err(unsupported()),
        };
        let gamma = Gamma::new(shape, shape.recip()).map_err(|e| Error::invalid("alpha", e.to_string()))?;
        let length = &group.find("length_scale").ok_or_else(unsupported)?.value;
        let chosen = term.chosen(columns);
        let mut draws = normal((chosen.len(), frequencies), rng);
        for mut frequency in draws.columns_mut() {
            frequency *= rng.sample::<f64, _>(gamma).powf(power);
            frequency /= length;
        }
        validate::finite("frequencies", &draws)?;
        let mut all = Array2::zeros((columns, frequencies));
        chosen.iter().zip(draws.rows()).for_each(|(&column, draws)| all.row_mut(column).assign(&draws));
        Ok(Self { frequencies: all, amplitude: (group.scalar("variance") / frequencies as f64).sqrt() })
    }

    /// The number of features, 2F.
    pub fn dim(&self) -> usize {
        2 * self.frequencies.ncols()
    }

    /// φ(x) for each row.
    pub fn features(&self, x: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        check_inputs("inputs", x, self.frequencies.nrows())?;
        validate::fits("the features", &[x.nrows(), self.dim()], "stream the rows in batches")?;
        compute(|| {
            let angles = Var::constant(x).matmul(Var::constant(&self.frequencies));
            concatenate(&[self.amplitude * angles.cos(), self.amplitude * angles.sin()], 1)
        })
    }
}

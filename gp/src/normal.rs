//! Normal distributions on plain arrays.

use ad_core::linalg::{Cholesky, gram, matmul, matvec, qr};
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, concatenate};
use ad_core::random::{Rng, normal, seeded};
use ad_core::{Error, Result, Var, evaluate, validate};

use crate::data::typed;
use crate::tape;

/// The mean and the variance at each of some inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// One mean for each row.
    pub mean: Array1<f64>,
    /// One variance for each row, never negative.
    pub variance: Array1<f64>,
}

impl Prediction {
    pub(crate) fn compute(formula: impl FnOnce() -> tape::Prediction) -> Result<Self> {
        let [mean, variance] = evaluate(|| {
            let prediction = formula();
            [prediction.mean, prediction.variance]
        })?;
        Ok(Self { mean: typed(mean)?, variance: typed(variance)? })
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_vector("mean", &self.mean)?;
        validate::shape("variance", self.variance.shape(), self.mean.shape())?;
        self.variance.iter().try_for_each(|&variance| validate::non_negative("variance", variance))
    }

    pub(crate) fn on_tape(&self) -> tape::Prediction {
        tape::Prediction { mean: Var::constant(&self.mean), variance: Var::constant(&self.variance) }
    }
}

/// N(m, R Rᵀ), with a lower-triangular factor R.
#[derive(Clone, Debug, PartialEq)]
pub struct Normal {
    mean: Array1<f64>,
    factor: Array2<f64>,
}

impl Normal {
    /// Fails unless the factor is lower triangular, with no zero on its diagonal.
    pub fn new(mean: Array1<f64>, factor: Array2<f64>) -> Result<Self> {
        check_vector("mean", &mean)?;
        validate::shape("factor", factor.shape(), &[mean.len(), mean.len()])?;
        validate::finite("factor", &factor)?;
        let misplaced = |&((i, j), &x): &((usize, usize), &f64)| (j > i && x != 0.0) || (j == i && x == 0.0);
        if let Some(((i, j), x)) = factor.indexed_iter().find(misplaced) {
            let reason = format!("must be lower triangular and invertible, but entry ({i}, {j}) is {x}");
            return Err(Error::invalid("factor", reason));
        }
        Ok(Self { mean, factor })
    }

    pub(crate) fn compute(formula: impl FnOnce() -> tape::Normal) -> Result<Self> {
        let [mean, factor] = evaluate(|| {
            let normal = formula();
            [normal.mean, normal.factor]
        })?;
        Self::new(typed(mean)?, typed(factor)?)
    }

    /// Fails unless the covariance is symmetric and positive definite.
    pub fn from_covariance(mean: Array1<f64>, covariance: &ArrayRef2<f64>) -> Result<Self> {
        Self::new(mean, Cholesky::new(covariance)?.factor().clone())
    }

    /// N(0, I).
    pub fn standard(dim: usize) -> Result<Self> {
        validate::fits("the covariance", &[dim, dim], "use fewer dimensions")?;
        Self::new(Array1::zeros(dim), Array2::eye(dim))
    }

    /// The mean m.
    pub fn mean(&self) -> &Array1<f64> {
        &self.mean
    }

    /// The factor R.
    pub fn factor(&self) -> &Array2<f64> {
        &self.factor
    }

    /// R Rᵀ.
    pub fn covariance(&self) -> Result<Array2<f64>> {
        gram(&self.factor.t())
    }

    /// Independent draws, one in each row.
    pub fn sample(&self, count: usize, rng: &mut impl Rng) -> Result<Array2<f64>> {
        validate::fits("the samples", &[count, self.mean.len()], "draw fewer at a time")?;
        Ok(matmul(&normal((count, self.mean.len()), rng), &self.factor.t())? + &self.mean)
    }

    /// The distribution of v = L⁻¹u, where this is that of u and K_zz = L Lᵀ.
    pub fn whiten(&self, k_zz: &ArrayRef2<f64>) -> Result<Self> {
        let cholesky = self.cholesky_of(k_zz)?;
        Self::new(cholesky.solve_lower(&self.mean)?, cholesky.solve_lower(&self.factor)?)
    }

    /// The distribution of u = L v, where this is that of v and K_zz = L Lᵀ.
    pub fn unwhiten(&self, k_zz: &ArrayRef2<f64>) -> Result<Self> {
        self.transformed(self.cholesky_of(k_zz)?.factor())
    }

    fn cholesky_of(&self, k_zz: &ArrayRef2<f64>) -> Result<Cholesky> {
        validate::shape("k_zz", k_zz.shape(), self.factor.shape())?;
        Cholesky::new(k_zz)
    }

    /// The distribution of L v, for a lower-triangular L.
    pub(crate) fn transformed(&self, lower: &ArrayRef2<f64>) -> Result<Self> {
        Self::new(matvec(lower, &self.mean)?, matmul(lower, &self.factor)?)
    }

    /// The same distribution inside a trace, as constants.
    pub fn on_tape(&self) -> tape::Normal {
        tape::Normal::new(Var::constant(&self.mean), Var::constant(&self.factor))
    }
}

/// Requires a finite vector with at least one entry.
pub(crate) fn check_vector(name: &str, vector: &ArrayRef1<f64>) -> Result<()> {
    if vector.is_empty() {
        return Err(Error::invalid(name, "is empty"));
    }
    validate::finite(name, vector)
}

/// Fixed draws from N(0, I), one in each row, in opposite pairs. With a pair for each dimension, their covariance is
/// exactly I.
pub(crate) fn balanced_draws(pairs: usize, dim: usize) -> Result<Array2<f64>> {
    let mut half = normal((pairs, dim), &mut seeded(0));
    if dim <= pairs {
        half = qr(&half)?.q * (pairs as f64).sqrt();
    }
    Ok(concatenate![Axis(0), half, -&half].as_standard_layout().into_owned())
}

//! Normal distributions in natural parameters.

use ad_core::linalg::{Cholesky, gram, matvec, require_symmetric};
use ad_core::ndarray::{Array1, Array2, ArrayRef, ArrayRef1, ArrayView, Dimension, Slice};
use ad_core::{Error, Result, Var, validate};

use crate::data::compute;
use crate::normal::{Normal, check_vector};

/// N(μ, Λ⁻¹), whose natural parameters are η = (Λμ, −½Λ).
///
/// It stores μ in place of Λμ, so that a small step from a good mean loses no digits.
#[derive(Clone, Debug)]
pub struct FullNatural {
    pub(super) mean: Array1<f64>,
    pub(super) precision: Array2<f64>,
    /// The factor of Λ with both axes reversed. That makes Λ = U Uᵀ with U upper triangular, so that the
    /// covariance's lower factor is U⁻ᵀ and needs no second factorisation.
    reversed: Cholesky,
}

impl FullNatural {
    /// Fails unless the precision Λ is symmetric and positive definite.
    pub fn new(mean: Array1<f64>, precision: Array2<f64>) -> Result<Self> {
        check_vector("mean", &mean)?;
        validate::shape("precision", precision.shape(), &[mean.len(), mean.len()])?;
        require_symmetric("precision", &precision)?;
        let reversed = Cholesky::new(&flipped(&precision)).map_err(|error| match error {
            Error::NotPositiveDefinite { pivot } => {
                Error::NotPositiveDefinite { pivot: mean.len() - 1 - pivot }
            }
            other => other,
        })?;
        Ok(Self { mean, precision, reversed })
    }

    /// N(0, variance · I).
    pub fn isotropic(dim: usize, variance: f64) -> Result<Self> {
        validate::positive("variance", variance)?;
        validate::fits("a full precision matrix", &[dim, dim], "use a diagonal one")?;
        Self::new(Array1::zeros(dim), Array2::from_diag_elem(dim, variance.recip()))
    }

    pub(crate) fn from_normal(normal: &Normal) -> Result<Self> {
        let dim = normal.mean().len();
        let root: Array2<f64> = compute(|| normal.on_tape().factor.solve_lower(Var::eye(dim)))?;
        Self::new(normal.mean().clone(), gram(&root)?)
    }

    /// The mean μ.
    pub fn mean(&self) -> &Array1<f64> {
        &self.mean
    }

    /// The precision Λ = −2η₂.
    pub fn precision(&self) -> &Array2<f64> {
        &self.precision
    }

    /// η₁ = Λμ.
    pub fn precision_mean(&self) -> Result<Array1<f64>> {
        matvec(&self.precision, &self.mean)
    }

    /// The same distribution, with a factor of its covariance.
    pub fn to_normal(&self) -> Result<Normal> {
        let upper = self.reversed.solve_lower_transposed(&Array2::eye(self.mean.len()))?;
        Normal::new(self.mean.clone(), flipped(&upper).as_standard_layout().into_owned())
    }

    /// The distribution with this precision and the mean `from` + Λ⁻¹ `pull`.
    pub(crate) fn pulled(
        from: &ArrayRef1<f64>,
        precision: Array2<f64>,
        pull: &ArrayRef1<f64>,
    ) -> Result<Self> {
        let mut normal = Self::new(from.to_owned(), precision)?;
        normal.mean += &flipped(&normal.reversed.solve(&flipped(pull))?);
        validate::finite("the updated mean", &normal.mean)?;
        Ok(normal)
    }
}

/// The array with every axis reversed.
fn flipped<D: Dimension>(array: &ArrayRef<f64, D>) -> ArrayView<'_, f64, D> {
    array.slice_each_axis(|_| Slice::new(0, None, -1))
}

/// N(μ, diag(λ)⁻¹), whose natural parameters are η = (λμ, −½λ).
#[derive(Clone, Debug, PartialEq)]
pub struct DiagonalNatural {
    pub(super) mean: Array1<f64>,
    pub(super) precision: Array1<f64>,
}

impl DiagonalNatural {
    /// Fails unless each precision is above zero.
    pub fn new(mean: Array1<f64>, precision: Array1<f64>) -> Result<Self> {
        check_vector("mean", &mean)?;
        validate::shape("precision", precision.shape(), mean.shape())?;
        validate::finite("precision", &precision)?;
        match precision.iter().position(|&x| x < f64::MIN_POSITIVE) {
            Some(pivot) => Err(Error::NotPositiveDefinite { pivot }),
            None => Ok(Self { mean, precision }),
        }
    }

    /// N(0, variance · I).
    pub fn isotropic(dim: usize, variance: f64) -> Result<Self> {
        validate::positive("variance", variance)?;
        validate::fits("the weights", &[dim], "use fewer features")?;
        Self::new(Array1::zeros(dim), Array1::from_elem(dim, variance.recip()))
    }

    /// The mean μ.
    pub fn mean(&self) -> &Array1<f64> {
        &self.mean
    }

    /// The precisions λ = −2η₂, which are the reciprocals of the variances.
    pub fn precision(&self) -> &Array1<f64> {
        &self.precision
    }

    /// η₁ = λμ.
    pub fn precision_mean(&self) -> Array1<f64> {
        &self.precision * &self.mean
    }
}

//! A diagonal matrix.

use ndarray::{Array1, Array2, ArrayRef1};

use super::{LinearOperator, dense_zeros};
use crate::linalg::product::require_finite_result;
use crate::{Result, validate};

/// The matrix diag(d).
#[derive(Clone, Debug, PartialEq)]
pub struct Diagonal {
    entries: Array1<f64>,
}

impl Diagonal {
    /// The matrix with these entries, which must be finite, on its diagonal.
    pub fn new(entries: Array1<f64>) -> Result<Self> {
        validate::finite("diagonal", &entries)?;
        Ok(Self { entries })
    }

    /// The entries d.
    pub fn entries(&self) -> &Array1<f64> {
        &self.entries
    }
}

impl LinearOperator for Diagonal {
    fn dim(&self) -> usize {
        self.entries.len()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        validate::shape("vector", v.shape(), self.entries.shape())?;
        let product = &self.entries * &v.view();
        require_finite_result("a diagonal product", &product, &[&v.view().insert_axis(ndarray::Axis(0))])?;
        Ok(product)
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        let mut dense = dense_zeros(self.dim())?;
        dense.diag_mut().assign(&self.entries);
        Ok(dense)
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        Ok(self.entries.clone())
    }

    fn product_flops(&self) -> f64 {
        self.dim() as f64
    }

    fn diagonal_flops(&self) -> f64 {
        self.product_flops()
    }
}

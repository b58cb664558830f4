//! A matrix given by a few of its eigenpairs.

use ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis};

use super::{LinearOperator, dense_zeros};
use crate::linalg::{add_product, gram, matmul, matvec};
use crate::{Error, Result, validate};

/// The matrix V diag(λ) Vᵀ, where V has k orthonormal columns.
#[derive(Clone, Debug)]
pub struct LowRank {
    values: Array1<f64>,
    vectors: Array2<f64>,
}

impl LowRank {
    /// The matrix with these eigenvalues, and with one eigenvector in each column of `vectors`.
    /// Fails unless the columns are orthonormal to 10⁻⁶.
    pub fn new(values: Array1<f64>, vectors: Array2<f64>) -> Result<Self> {
        validate::shape("eigenvectors", vectors.shape(), &[vectors.nrows(), values.len()])?;
        validate::finite("eigenvalues", &values)?;
        validate::finite("eigenvectors", &vectors)?;
        let inner = gram(&vectors)?;
        match inner.indexed_iter().find(|&((i, j), x)| (x - f64::from(i == j)).abs() > 1e-6) {
            Some(((i, j), x)) => {
                let reason = format!("must be orthonormal, but columns {i} and {j} have inner product {x}");
                Err(Error::invalid("eigenvectors", reason))
            }
            None => Ok(Self { values, vectors }),
        }
    }

    /// The eigenvalues λ.
    pub fn values(&self) -> &Array1<f64> {
        &self.values
    }

    /// The eigenvectors V, one in each column.
    pub fn vectors(&self) -> &Array2<f64> {
        &self.vectors
    }
}

impl LinearOperator for LowRank {
    fn dim(&self) -> usize {
        self.vectors.nrows()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        matvec(&self.vectors, &(matvec(&self.vectors.t(), v)? * &self.values))
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        matmul(&(matmul(vectors, &self.vectors)? * &self.values), &self.vectors.t())
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        let mut dense = dense_zeros(self.dim())?;
        add_product(&mut dense, 1.0, &(&self.vectors * &self.values), &self.vectors.t())?;
        Ok(dense)
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        let mut diagonal = Array1::zeros(self.dim());
        for (value, vector) in self.values.iter().zip(self.vectors.axis_iter(Axis(1))) {
            diagonal.zip_mut_with(&vector, |sum, x| *sum += value * x * x);
        }
        Ok(diagonal)
    }

    fn product_flops(&self) -> f64 {
        4.0 * self.vectors.len() as f64
    }

    fn diagonal_flops(&self) -> f64 {
        self.product_flops()
    }
}

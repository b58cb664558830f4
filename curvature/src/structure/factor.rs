//! One side of a Kronecker product.

use ad_core::Result;
use ad_core::linalg::{matmul, symmetric_eigen};
use ad_core::ndarray::{Array1, Array2, ArrayD, Axis};
use ad_core::operator::dense_zeros;

use crate::model::with_rank;

/// A symmetric matrix on the rows or the columns of a layer.
#[derive(Clone, Debug, PartialEq)]
pub enum Factor {
    /// All of it.
    Dense(Array2<f64>),
    /// Its diagonal: all there is for an embedding's tokens, and all that is kept of a very wide factor.
    Diagonal(Array1<f64>),
}

impl Factor {
    /// From a matrix, or a vector for a diagonal.
    pub(super) fn of(array: ArrayD<f64>) -> Self {
        if array.ndim() == 2 { Self::Dense(with_rank(array)) } else { Self::Diagonal(with_rank(array)) }
    }

    /// The matrix.
    pub fn to_dense(&self) -> Result<Array2<f64>> {
        match self {
            Self::Dense(matrix) => Ok(matrix.clone()),
            Self::Diagonal(entries) => {
                let mut matrix = dense_zeros(entries.len())?;
                matrix.diag_mut().assign(entries);
                Ok(matrix)
            }
        }
    }

    /// Its diagonal.
    pub fn diagonal(&self) -> Array1<f64> {
        match self {
            Self::Dense(matrix) => matrix.diag().to_owned(),
            Self::Diagonal(entries) => entries.clone(),
        }
    }

    pub(super) fn stored(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.len(),
            Self::Diagonal(entries) => entries.len(),
        }
    }

    /// The product with a matrix, along this axis of it.
    pub(super) fn times(&self, x: Array2<f64>, Axis(axis): Axis) -> Result<Array2<f64>> {
        match self {
            Self::Dense(matrix) if axis == 0 => matmul(matrix, &x),
            Self::Dense(matrix) => matmul(&x, matrix),
            Self::Diagonal(entries) => Ok(x * entries.view().insert_axis(Axis(1 - axis))),
        }
    }

    /// The eigenvalues, and the eigenvectors unless they are the unit vectors.
    pub(super) fn eigen(&self) -> Result<(Array1<f64>, Option<Array2<f64>>)> {
        match self {
            Self::Dense(matrix) => symmetric_eigen(matrix).map(|eigen| (eigen.values, Some(eigen.vectors))),
            Self::Diagonal(entries) => Ok((entries.clone(), None)),
        }
    }
}

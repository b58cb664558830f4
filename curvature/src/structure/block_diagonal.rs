//! The exact block of each layer, and zeros between layers.

use ad_core::linalg::{Cholesky, matmul, symmetric_eigenvalues};
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, s};
use ad_core::operator::dense_zeros;
use ad_core::{Error, LinearOperator, Precision, Result, Task, validate};

use super::{rounding, singular};
use crate::{Block, Curvature};

/// A matrix's diagonal blocks, one for each of the problem's [blocks](crate::Problem::blocks).
#[derive(Clone, Debug)]
pub struct BlockDiagonal {
    pub(crate) blocks: Vec<(Block, Array2<f64>)>,
    pub(crate) precision: Precision,
}

impl Curvature {
    /// The exact block of each layer, weight decay included.
    pub fn block_diagonal(&self) -> Result<BlockDiagonal> {
        let blocks = self.problem().blocks();
        let entries =
            blocks.iter().map(|block| block.indices.len().saturating_pow(2)).fold(0, usize::saturating_add);
        validate::fits("a block-diagonal matrix", &[entries], "use KFAC, EKFAC or the diagonal")?;
        let task = Task::start("blocks", self.dim());
        let dense = |block: Block| {
            task.next(block.indices.len())?;
            self.dense(block.indices.clone()).map(|matrix| (block, matrix))
        };
        Ok(BlockDiagonal {
            blocks: blocks.into_iter().map(dense).collect::<Result<_>>()?,
            precision: self.problem().computes_in(),
        })
    }
}

impl BlockDiagonal {
    /// Each layer with its block, in the order of the parameter vector.
    pub fn blocks(&self) -> &[(Block, Array2<f64>)] {
        &self.blocks
    }

    /// (B + damping · I)⁻¹, where B is this matrix. A sum that is not positive definite, up to rounding, is an error.
    pub fn inverse(&self, damping: f64) -> Result<Self> {
        validate::non_negative("damping", damping)?;
        let inverse = |(block, matrix): &(Block, Array2<f64>)| {
            let mut damped = matrix.clone();
            damped.diag_mut().map_inplace(|entry| *entry += damping);
            let inverse = match Cholesky::new(&damped) {
                Err(Error::NotPositiveDefinite { .. }) => None,
                factor => Some(factor?.inverse()?),
            };
            // An entry of the inverse's diagonal, times the matrix's, is how much that row magnifies rounding.
            let limit = rounding(self.precision, damping, damped.nrows()).recip();
            match inverse.filter(|inverse| (&inverse.diag() * &damped.diag()).iter().all(|&x| x < limit)) {
                Some(inverse) => Ok((block.clone(), inverse)),
                None => Err(singular(block, symmetric_eigenvalues(&damped)?[0])),
            }
        };
        Ok(Self { blocks: self.blocks.iter().map(inverse).collect::<Result<_>>()?, ..*self })
    }

    /// How many numbers it holds.
    pub fn stored(&self) -> usize {
        self.blocks.iter().map(|(_, matrix)| matrix.len()).sum()
    }
}

impl LinearOperator for BlockDiagonal {
    fn dim(&self) -> usize {
        self.blocks.iter().map(|(block, _)| block.indices.len()).sum()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        Ok(self.apply_rows(&v.view().insert_axis(Axis(0)))?.remove_axis(Axis(0)))
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        validate::shape("vectors", vectors.shape(), &[vectors.nrows(), self.dim()])?;
        let mut products = Array2::zeros(vectors.raw_dim());
        for (block, matrix) in &self.blocks {
            let own = s![.., block.indices.clone()];
            products.slice_mut(own).assign(&matmul(&vectors.slice(own), matrix)?);
        }
        Ok(products)
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        let mut dense = dense_zeros(self.dim())?;
        for (Block { indices, .. }, matrix) in &self.blocks {
            dense.slice_mut(s![indices.clone(), indices.clone()]).assign(matrix);
        }
        Ok(dense)
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        Ok(self.blocks.iter().flat_map(|(_, matrix)| matrix.diag()).copied().collect())
    }

    fn product_flops(&self) -> f64 {
        2.0 * self.stored() as f64
    }

    fn dense_flops(&self) -> f64 {
        (self.dim() as f64).powi(2)
    }

    fn diagonal_flops(&self) -> f64 {
        self.dim() as f64
    }
}

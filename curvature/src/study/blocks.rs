//! The diagonal blocks of an operator, without storing them.

use std::ops::Range;

use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, s};
use ad_core::{LinearOperator, validate};

use crate::Result;

/// One layer's block may be too large to hold, so a product takes one of the source's for each block.
pub(super) struct LazyBlocks<'a> {
    pub source: &'a dyn LinearOperator,
    pub blocks: &'a [Range<usize>],
}

impl LinearOperator for LazyBlocks<'_> {
    fn dim(&self) -> usize {
        self.source.dim()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        Ok(self.apply_rows(&v.view().insert_axis(Axis(0)))?.remove_axis(Axis(0)))
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        validate::shape("vectors", vectors.shape(), &[vectors.nrows(), self.dim()])?;
        let mut products = Array2::zeros(vectors.raw_dim());
        for block in self.blocks {
            let columns = s![.., block.clone()];
            let mut masked = Array2::zeros(vectors.raw_dim());
            masked.slice_mut(columns).assign(&vectors.slice(columns));
            products.slice_mut(columns).assign(&self.source.apply_rows(&masked)?.slice(columns));
        }
        Ok(products)
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        let mut dense = self.source.to_dense()?;
        for block in self.blocks {
            dense.slice_mut(s![block.clone(), ..block.start]).fill(0.0);
            dense.slice_mut(s![block.clone(), block.end..]).fill(0.0);
        }
        Ok(dense)
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        self.source.diagonal()
    }

    fn least_tolerance(&self) -> f64 {
        self.source.least_tolerance()
    }

    fn product_flops(&self) -> f64 {
        self.blocks.len() as f64 * self.source.product_flops()
    }

    fn diagonal_flops(&self) -> f64 {
        self.source.diagonal_flops()
    }
}

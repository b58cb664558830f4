//! Dense matrices. A layer with one product gets its rows from a few [pieces](super::piece); any other layer from
//! per-sample Jacobians or from products. Symmetry gives the rest.

use std::ops::Range;

use ad_core::linalg::{gram, mirror};
use ad_core::ndarray::{Array2, s};
use ad_core::operator::{dense_zeros, require_dense_fits};
use ad_core::{LinearOperator, Result, Task, einsum};

use super::Curvature;
use super::piece::Piece;
use super::sample::chunks;
use crate::jacobian;
use crate::layer::Role;
use crate::model::with_rank;
use crate::problem::Trace;

/// One plan gives about this many entries of the matrix, which bounds its working memory.
const PIECE_ENTRIES: usize = 1 << 20;
/// A piece of fewer multiply-adds than this is not worth splitting off.
const PIECE_WORK: f64 = 5e7;

impl Curvature {
    /// The rows and columns of the parameters in `span`, which holds whole layers.
    pub(crate) fn dense(&self, span: Range<usize>) -> Result<Array2<f64>> {
        let problem = self.problem();
        require_dense_fits(span.len())?;
        // With one row of V for each sample, VᵀV takes no more operations than the pieces do, and no tangents.
        let narrow = self.has_root() && self.kind.rank(problem.outputs()) == 1;
        let mut dense =
            if narrow && problem.census().typical.rows().saturating_mul(span.len()) <= 8 * PIECE_ENTRIES {
                let record = |trace: &Trace| {
                    let factors = trace.factors(|head| self.kind.columns(head, None));
                    vec![jacobian::rows(&factors, 0).slice(2, span.clone()).remove_axis(1)]
                };
                let mut sums = self.sum(("root", [span.start, span.end, 0, 0]), record, |_, run| {
                    Ok(vec![gram(&with_rank(run(&[])?.swap_remove(0)))?.into_dyn()])
                })?;
                with_rank(sums.swap_remove(0))
            } else {
                self.dense_by_layers(&span)?
            };
        dense.diag_mut().map_inplace(|entry| *entry += self.decay());
        Ok(dense)
    }

    fn dense_by_layers(&self, span: &Range<usize>) -> Result<Array2<f64>> {
        let mut dense = dense_zeros(span.len())?;
        let layers =
            self.problem().layers().iter().enumerate().filter(|(_, layer)| span.contains(&layer.weight));
        let (simple, general): (Vec<_>, Vec<_>) = layers.partition(|(_, layer)| layer.role == Role::Single);
        let task = Task::start("rows of the matrix", span.len());
        for (_, layer) in &general {
            task.next(layer.block.indices.len())?;
            self.general_rows(&mut dense, layer.block.indices.clone(), span)?;
        }
        // An entry is computed in the row of whichever of its two parameters has the lower rank.
        let (mut ranks, mut rank) = (vec![0; span.len()], 0);
        for (position, &(index, layer)) in simple.iter().enumerate() {
            let layers = &simple[position..];
            let width: usize = layers.iter().map(|(_, layer)| layer.block.indices.len()).sum();
            // More pieces use more of the symmetry of the layer's own block, but each must be planned and run.
            let work = self.problem().rows() as f64 * (layer.block.indices.len() as f64).powi(2);
            let pieces = (work / PIECE_WORK).clamp(1.0, 4.0) as usize;
            let count = (PIECE_ENTRIES / (layer.columns() * width)).clamp(1, layer.rows.div_ceil(pieces));
            for coordinates in chunks(0..layer.rows, count) {
                task.next(coordinates.len() * layer.columns())?;
                let name = ("dense", [index, coordinates.start, coordinates.end, layers.len()]);
                let piece = Piece { layers, coordinates, matrix: self };
                let terms = self.run(name, &[], |trace| piece.record(trace))?;
                piece.write(&mut dense, span.start, &terms);
            }
            for i in 0..layer.rows {
                rank += 1;
                (0..layer.columns()).for_each(|j| ranks[layer.index(i, j) - span.start] = rank);
            }
        }
        mirror(&mut dense, &ranks)?;
        Ok(dense)
    }

    /// The cost of one row of a factored matrix, by the cheaper of a product and the per-sample Jacobians.
    pub(super) fn row_flops(&self) -> f64 {
        let problem = self.problem();
        let by_jacobians =
            2.0 * (problem.rows() * self.kind.rank(problem.outputs())) as f64 * self.dim() as f64;
        by_jacobians.min(self.product_flops())
    }

    fn general_rows(&self, dense: &mut Array2<f64>, rows: Range<usize>, span: &Range<usize>) -> Result<()> {
        if !self.kind.is_factored() || self.row_flops() == self.product_flops() {
            return self.by_products(rows, |rows, products| {
                let own = s![rows.start - span.start..rows.end - span.start, ..];
                dense.slice_mut(own).assign(&products.slice(s![.., span.clone()]));
            });
        }
        for rows in chunks(rows, (4 * PIECE_ENTRIES).div_ceil(span.len())) {
            let name = ("rows", [rows.start, rows.end, span.start, span.end]);
            let mut sums = self.run_on_factors(name, &[], |_, factors| {
                let side = |side, parameters: &Range<usize>| {
                    jacobian::rows(&factors, side).slice(2, parameters.clone())
                };
                vec![einsum("nkp,nkq->pq", side(0, &rows), side(1, span))]
            })?;
            dense
                .slice_mut(s![rows.start - span.start..rows.end - span.start, ..])
                .assign(&sums.swap_remove(0));
        }
        Ok(())
    }
}

//! Dense matrices. A layer with one product gets its rows from a few [pieces](super::piece); any other layer from
//! per-sample Jacobians or from products. Symmetry gives the rest.

use std::ops::Range;

use ad_core::linalg::{gram, mirror};
use ad_core::ndarray::{Array2, s};
use ad_core::operator::{dense_zeros, require_dense_fits};
use ad_core::{LinearOperator, Result, Var, einsum};

use super::piece::Piece;
use super::sample::chunks;
use super::{Curvature, Recording};
use crate::jacobian;
use crate::model::with_rank;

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
        let mut dense = if narrow && problem.rows().saturating_mul(span.len()) <= 8 * PIECE_ENTRIES {
            let record = |recording: &Recording| {
                vec![self.rows_of(recording, |both| both.0, &span).reshape([problem.rows(), span.len()])]
            };
            gram(&with_rank(self.run(("root", [span.start, span.end, 0]), &[], record)?.swap_remove(0)))?
        } else {
            self.dense_by_layers(&span)?
        };
        dense.diag_mut().map_inplace(|entry| *entry += self.decay());
        Ok(dense)
    }

    /// Rows × K × parameters: Uᵀ Jₙ or Vᵀ Jₙ, whichever `pick` takes of W = U Vᵀ.
    fn rows_of(
        &self,
        recording: &Recording,
        pick: fn((Var, Option<Var>)) -> Var,
        parameters: &Range<usize>,
    ) -> Var {
        let columns = |output, sample: &[Var]| pick(self.kind.columns(recording.head(output, sample)));
        jacobian::weighted(self.problem().model(), &recording.params, &recording.batches, columns)
            .slice(2, parameters.clone())
    }

    fn dense_by_layers(&self, span: &Range<usize>) -> Result<Array2<f64>> {
        let mut dense = dense_zeros(span.len())?;
        let layers =
            self.problem().layers().iter().enumerate().filter(|(_, layer)| span.contains(&layer.weight));
        let (simple, general): (Vec<_>, Vec<_>) = layers.partition(|(_, layer)| layer.positions == 1);
        for (_, layer) in &general {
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
                let piece = Piece { layers, coordinates, kind: &self.kind };
                let job = ("dense", [index, piece.coordinates.start, layers.len()]);
                let terms = self.run(job, &[], |recording| piece.record(recording))?;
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
            for index in rows {
                dense.row_mut(index - span.start).assign(&self.column(index)?.slice(s![span.clone()]));
            }
            return Ok(());
        }
        for rows in chunks(rows, (4 * PIECE_ENTRIES).div_ceil(span.len())) {
            let record = |recording: &Recording| {
                let side = |pick, parameters| self.rows_of(recording, pick, parameters);
                vec![einsum(
                    "nkp,nkq->pq",
                    side(|both| both.0, &rows),
                    side(|both| both.1.unwrap_or(both.0), span),
                )]
            };
            let block: Array2<f64> = with_rank(
                self.run(("rows", [rows.start, span.start, span.end]), &[], record)?.swap_remove(0),
            );
            dense.slice_mut(s![rows.start - span.start..rows.end - span.start, ..]).assign(&block);
        }
        Ok(())
    }
}

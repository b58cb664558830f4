//! Dense matrices, from one tangent for each coordinate of z and not for each parameter.
//!
//! Take layers l and k with one product each, k not before l, and let a dot be the derivative along z_l\[d\].
//! The entry for W_l\[d, p\] and W_k\[i, j\] is Σₙ a_l\[p\] (δ̇_k\[i\] a_k\[j\] + δ_k\[i\] ȧ_k\[j\]): two matrix
//! products over the samples. The rest follows by symmetry. Other layers' rows come from Jacobians or products.

use std::ops::Range;

use ad_core::ndarray::{Array1, Array2, ArrayD, ArrayViewMut1, s};
use ad_core::operator::dense_zeros;
use ad_core::{LinearOperator, Result, Var, einsum};

use super::mirror::mirror;
use super::sample::chunks;
use super::{Curvature, Recording};
use crate::jacobian;
use crate::layer::Layer;
use crate::model::with_rank;

/// One plan gives about this many entries of the matrix, which bounds its working memory.
const PIECE_ENTRIES: usize = 1 << 20;

/// The rows of some coordinates of one layer's z, against that layer and those after it.
struct Piece<'a> {
    /// The layer, and then those after it, each with its position among all layers.
    layers: &'a [(usize, &'a Layer)],
    coordinates: Range<usize>,
}

/// Where (p, j) is among the pairs with j ≤ p, which is all that a symmetric a aᵀ needs.
fn packed(p: usize, j: usize) -> usize {
    let (high, low) = (p.max(j), p.min(j));
    high * (high + 1) / 2 + low
}

impl Piece<'_> {
    /// For each layer k: the δ̇ term as \[i, d, p, j\] or packed; then, if `curved`, the ȧ term as \[p, i, j, d\].
    fn record(&self, recording: &Recording, curved: bool) -> Vec<Var> {
        let batched = recording.samples(|sample| {
            let deltas = sample.deltas();
            let both = |&(k, _): &(usize, &Layer)| [deltas[k], sample.layers[k].augmented_input().flatten()];
            let values: Vec<Var> = self.layers.iter().flat_map(both).collect();
            let moved = sample.derivatives(self.layers[0].0, self.coordinates.clone(), &values);
            values.chunks(2).zip(moved.chunks(2)).flat_map(|(own, moved)| [own, moved].concat()).collect()
        });
        let source = batched[1];
        let mut terms = Vec::new();
        for (later, own) in batched.chunks(4).enumerate() {
            let [delta, input, delta_dot, input_dot] = [own[0], own[1], own[2], own[3]];
            let delta_dot = delta_dot.slice(0, if later == 0 { self.coordinates.start } else { 0 }..);
            let (pairs, columns) = (delta_dot.dim(0) * self.coordinates.len(), input.dim(0));
            // Of the three factors, multiply out first whichever two give the smaller array.
            terms.push(if pairs * 4 < columns {
                einsum("idpn,jn->idpj", einsum("idn,pn->idpn", delta_dot, source), input)
            } else if later == 0 {
                let each = |pick: fn(usize, usize) -> usize| {
                    let picked = (0..columns).flat_map(|p| (0..=p).map(move |j| pick(p, j) as f64));
                    input.gather(Var::constant(&picked.collect::<Array1<f64>>()))
                };
                einsum("idn,qn->idq", delta_dot, each(|p, _| p) * each(|_, j| j))
            } else {
                einsum("idn,pjn->idpj", delta_dot, einsum("pn,jn->pjn", source, input))
            });
            if curved && later > 0 {
                terms.push(einsum("pin,jdn->pijd", einsum("pn,in->pin", source, delta), input_dot));
            }
        }
        terms
    }

    fn write(&self, dense: &mut Array2<f64>, start: usize, terms: &[ArrayD<f64>], curved: bool) {
        let own = self.layers[0].1;
        let mut terms = terms.iter().map(|term| (term.ndim(), term.as_slice().unwrap_or_default()));
        for (later, &(_, layer)) in self.layers.iter().enumerate() {
            let Some((rank, first)) = terms.next() else { return };
            let second = if curved && later > 0 { terms.next() } else { None };
            let skipped = if later == 0 { self.coordinates.start } else { 0 };
            let (count, columns) = (self.coordinates.len(), layer.columns());
            let stride = first.len() / (count * (layer.rows - skipped));
            let mut values = vec![0.0; columns];
            for (d, coordinate) in self.coordinates.clone().enumerate() {
                for p in 0..own.columns() {
                    let mut row = dense.row_mut(own.index(coordinate, p) - start);
                    for i in skipped..layer.rows {
                        let first = &first[((i - skipped) * count + d) * stride..][..stride];
                        if rank == 3 {
                            values.iter_mut().enumerate().for_each(|(j, value)| *value = first[packed(p, j)]);
                        } else {
                            values.copy_from_slice(&first[p * columns..][..columns]);
                        }
                        if let Some((_, second)) = second {
                            let second =
                                second[(p * layer.rows + i) * columns * count + d..].iter().step_by(count);
                            values.iter_mut().zip(second).for_each(|(value, more)| *value += more);
                        }
                        store(&mut row, start, layer, i, &values);
                    }
                }
            }
        }
    }
}

/// Writes row `i` of a layer's matrix into a vector that starts at parameter `start`.
fn store(row: &mut ArrayViewMut1<f64>, start: usize, layer: &Layer, i: usize, values: &[f64]) {
    let Some(row) = row.as_slice_mut() else { return };
    let weights = &mut row[layer.index(i, 0) - start..];
    match layer.strides[1] {
        1 => weights[..layer.inputs].copy_from_slice(&values[..layer.inputs]),
        step => {
            weights.iter_mut().step_by(step).zip(&values[..layer.inputs]).for_each(|(to, from)| *to = *from)
        }
    }
    if let Some(bias) = layer.bias {
        row[bias + i - start] = values[layer.inputs];
    }
}

impl Curvature {
    /// The rows and columns of the parameters in `span`, which holds whole layers.
    pub(crate) fn dense(&self, span: Range<usize>) -> Result<Array2<f64>> {
        let mut dense = dense_zeros(span.len())?;
        let layers =
            self.problem().layers().iter().enumerate().filter(|(_, layer)| span.contains(&layer.weight));
        let (simple, general): (Vec<_>, Vec<_>) = layers.partition(|(_, layer)| layer.positions == 1);
        for (_, layer) in &general {
            self.general_rows(&mut dense, layer.block.indices.clone(), &span)?;
        }
        // An entry is computed in the row of whichever of its two parameters has the lower rank.
        let (mut ranks, mut rank) = (vec![0; span.len()], 0);
        let curved = !self.kind.is_factored();
        for (position, &(index, layer)) in simple.iter().enumerate() {
            let layers = &simple[position..];
            let width: usize = layers.iter().map(|(_, layer)| layer.block.indices.len()).sum();
            let count = (PIECE_ENTRIES / (layer.columns() * width)).clamp(1, layer.rows.div_ceil(4).max(8));
            for coordinates in chunks(0..layer.rows, count) {
                let piece = Piece { layers, coordinates };
                let job = ("dense", [index, piece.coordinates.start, layers.len()]);
                let terms = self.run(job, &[], |recording| piece.record(recording, curved))?;
                piece.write(&mut dense, span.start, &terms, curved);
            }
            for i in 0..layer.rows {
                rank += 1;
                (0..layer.columns()).for_each(|j| ranks[layer.index(i, j) - span.start] = rank);
            }
        }
        mirror(&mut dense, &ranks);
        dense.diag_mut().map_inplace(|entry| *entry += self.decay());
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
                let side = |pick: fn((Var, Option<Var>)) -> Var, range: &Range<usize>| {
                    let columns =
                        |output, sample: &[Var]| pick(self.kind.columns(recording.head(output, sample)));
                    let model = self.problem().model();
                    jacobian::weighted(model, &recording.params, &recording.batches, columns)
                        .slice(2, range.clone())
                };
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

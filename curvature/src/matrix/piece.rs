//! Rows of a dense matrix from one tangent for each coordinate of z, and not for each parameter.
//!
//! Take layers l and k with one product each, k not before l, and let a dot be the derivative along z_l\[d\].
//! The entry for W_l\[d, p\] and W_k\[i, j\] is Σₙ a_l\[p\] (δ̇_k\[i\] a_k\[j\] + δ_k\[i\] ȧ_k\[j\]): matrix products
//! over the samples. The second term is there only between two layers, and only if k's product counts as curved.

use std::ops::Range;

use ad_core::ndarray::{Array2, ArrayD};
use ad_core::{Var, einsum};
use rayon::prelude::*;

use super::Curvature;
use super::term::{self, Term};
use crate::layer::Layer;
use crate::problem::Trace;

/// Writing fewer entries than this is not worth another thread.
const THREADED_ENTRIES: usize = 1 << 16;

/// Which two of a term's three factors are multiplied out, before one matrix product takes in the third.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// The bracket, both terms together. The term is over p and (i, d, j).
    Bracket,
    /// a_l with a_k, over (i, d) and (p, j); and for the second term a_l with δ_k, over (j, d) and (p, i).
    Inputs,
    /// a_l with itself, whose symmetry halves the work. The term is over (i, d) and the [`packed`] pairs.
    Packed,
}

/// Where (p, j) or (j, p) is among the pairs (p, p + shift) modulo `len`, whose shifts go up to `len` / 2.
fn packed(p: usize, j: usize, len: usize) -> usize {
    let shift = if j >= p { j - p } else { j + len - p };
    if 2 * shift <= len { shift * len + p } else { (len - shift) * len + j }
}

/// The rows of some coordinates of one layer's z, against that layer and those after it.
pub(super) struct Piece<'a> {
    /// The layer, and then those after it, each with its position among all layers.
    pub layers: &'a [(usize, &'a Layer)],
    pub coordinates: Range<usize>,
    pub matrix: &'a Curvature,
}

impl Piece<'_> {
    /// The coordinates i of the layer that is `later` after this one. In its own block, the earlier pieces have
    /// done the rest.
    fn targets(&self, later: usize) -> Range<usize> {
        (if later == 0 { self.coordinates.start } else { 0 })..self.layers[later].1.rows
    }

    fn has_two_terms(&self, later: usize) -> bool {
        later > 0 && self.matrix.kind.is_curved(&self.layers[later].1.scope)
    }

    fn form(&self, later: usize) -> Form {
        let (sources, pairs) =
            (self.layers[0].1.columns(), self.targets(later).len() * self.coordinates.len());
        match later {
            _ if 4 * pairs < sources => Form::Bracket,
            0 => Form::Packed,
            // The bracket saves a matrix product, which outweighs writing it out unless a_l is short.
            _ if self.has_two_terms(later) && sources > 16 => Form::Bracket,
            _ => Form::Inputs,
        }
    }

    pub fn record(&self, trace: &Trace) -> Vec<Var> {
        let batched = self.matrix.samples(trace, |sample| {
            let deltas = sample.deltas();
            let both = |&(k, layer): &(usize, &Layer)| {
                [deltas[k], layer.augmented(sample.layers[k].input()).flatten()]
            };
            let values: Vec<Var> = self.layers.iter().flat_map(both).collect();
            let moved = sample.derivatives(self.layers[0].0, self.coordinates.clone(), &values);
            values.chunks(2).zip(moved.chunks(2)).flat_map(|(own, moved)| [own, moved].concat()).collect()
        });
        let source = batched[1];
        let terms = |(later, own): (usize, &[Var])| {
            let (delta, input, input_dot) = (own[0], own[1], own[3]);
            let (delta_dot, two_terms) = (own[2].slice(0, self.targets(later)), self.has_two_terms(later));
            let with_source = |given: Var, other: Var| {
                term::record(given, [source.dim(0), other.dim(0)], |p| {
                    einsum("pn,jn->pjn", source.slice(0, p), other)
                })
            };
            match self.form(later) {
                Form::Bracket => {
                    let bracket = |i: Range<usize>| {
                        let first = einsum("idn,jn->idjn", delta_dot.slice(0, i.clone()), input);
                        if two_terms {
                            first + einsum("in,jdn->idjn", delta.slice(0, i), input_dot)
                        } else {
                            first
                        }
                    };
                    [
                        Some(term::record(
                            source,
                            [delta_dot.dim(0), delta_dot.dim(1) * input.dim(0)],
                            bracket,
                        )),
                        None,
                    ]
                }
                Form::Inputs => {
                    [Some(with_source(delta_dot, input)), two_terms.then(|| with_source(input_dot, delta))]
                }
                Form::Packed => {
                    let len = input.dim(0);
                    let pairs = |shifts: Range<usize>| {
                        let position = |(shift, p)| ((p + shifts.start + shift) % len) as f64;
                        input.gather(Var::constant(&Array2::from_shape_fn((shifts.len(), len), position)))
                            * input
                    };
                    [Some(term::record(delta_dot, [len / 2 + 1, len], pairs)), None]
                }
            }
        };
        batched.chunks(4).enumerate().flat_map(terms).flatten().collect()
    }

    /// Writes the plan's results into a matrix whose first row and column are those of parameter `start`.
    pub fn write(&self, dense: &mut Array2<f64>, start: usize, terms: &[ArrayD<f64>]) {
        let (own, side) = (self.layers[0].1, dense.ncols());
        let mut all: Vec<&mut [f64]> = dense.as_slice_mut().unwrap_or_default().chunks_mut(side).collect();
        let positions = (0..self.coordinates.len()).flat_map(|d| (0..own.columns()).map(move |p| (d, p)));
        let take =
            |(d, p)| (d, p, std::mem::take(&mut all[own.index(self.coordinates.start + d, p) - start]));
        let rows: Vec<_> = positions.map(take).collect();
        let rows = rows.into_par_iter().with_min_len(THREADED_ENTRIES.div_ceil(side));
        rows.for_each(|(d, p, row)| self.write_row(row, start, terms, d, p));
    }

    fn write_row(&self, row: &mut [f64], start: usize, mut terms: &[ArrayD<f64>], d: usize, p: usize) {
        let (count, sources) = (self.coordinates.len(), self.layers[0].1.columns());
        for (later, &(_, layer)) in self.layers.iter().enumerate() {
            let (form, targets, columns) = (self.form(later), self.targets(later), layer.columns());
            let own;
            (own, terms) = terms.split_at(1 + usize::from(form == Form::Inputs && self.has_two_terms(later)));
            let first =
                Term::new(&own[0], if form == Form::Bracket { sources } else { targets.len() * count });
            let second = own.get(1).map(|second| Term::new(second, columns * count));
            for (i, target) in targets.enumerate() {
                let pair = i * count + d;
                match (form, second) {
                    (Form::Bracket, _) => {
                        store(row, start, layer, target, |j| first.at(p, pair * columns + j))
                    }
                    (Form::Packed, _) => {
                        store(row, start, layer, target, |j| first.at(pair, packed(p, j, columns)))
                    }
                    (Form::Inputs, None) => {
                        store(row, start, layer, target, |j| first.at(pair, p * columns + j))
                    }
                    (Form::Inputs, Some(second)) => store(row, start, layer, target, |j| {
                        first.at(pair, p * columns + j) + second.at(j * count + d, p * layer.rows + i)
                    }),
                }
            }
        }
    }
}

/// Writes row `i` of a layer's matrix into a vector that begins at parameter `start`.
fn store(vector: &mut [f64], start: usize, layer: &Layer, i: usize, entry: impl Fn(usize) -> f64) {
    let first = layer.index(i, 0) - start;
    (0..layer.inputs).for_each(|j| vector[first + j * layer.strides[1]] = entry(j));
    if let Some(bias) = layer.bias {
        vector[bias + i - start] = entry(layer.inputs);
    }
}

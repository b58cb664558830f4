//! One sample's recording, from which a matrix's per-layer quantities are taken before they are batched.

use std::ops::Range;

use ad_core::Var;
use ad_core::transform::{pushforward, vmap_last};

use crate::kind::{Head, Kind};
use crate::layer::{Traced, adjoints};

pub(crate) struct Sample<'a> {
    pub kind: &'a Kind,
    pub head: Head<'a>,
    pub layers: Vec<Traced>,
}

impl Sample<'_> {
    /// For a factored matrix, each layer's `[Bᵀ U, Bᵀ V]` as rows × positions × K, where B = ∂f/∂z and W = U Vᵀ.
    pub fn factors(&self) -> Vec<[Var; 2]> {
        let (left, right) = self.kind.columns(self.head);
        let left = adjoints(&self.layers, self.head.output, left);
        let right = right.map_or(left.clone(), |right| adjoints(&self.layers, self.head.output, right));
        left.into_iter().zip(right).map(Into::into).collect()
    }

    /// δ, as a vector, for each layer that has one product.
    pub fn deltas(&self) -> Vec<Var> {
        let simple = || self.layers.iter().filter(|traced| traced.layer.positions == 1);
        let products: Vec<Var> = simple().flat_map(Traced::products).collect();
        let adjoints = self.kind.adjoints(self.head.output, self.kind.cotangent(self.head), &products);
        simple().zip(adjoints).map(|(traced, adjoint)| traced.to_matrix(&[adjoint]).flatten()).collect()
    }

    /// The derivatives of `values` along some coordinates of one layer's z, which become their last axis.
    pub fn derivatives(&self, layer: usize, coordinates: Range<usize>, values: &[Var]) -> Vec<Var> {
        let traced = &self.layers[layer];
        let chosen = Var::arange(coordinates.len()) + coordinates.start as f64;
        let basis = Var::arange(traced.layer.rows).insert_axis(1).equal(chosen);
        vmap_last(&[basis], |direction| pushforward(&[traced.seed(direction[0])], values))
    }
}

/// Consecutive ranges of at most `step` that cover `all`.
pub(super) fn chunks(all: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let end = all.end;
    all.step_by(step).map(move |start| start..end.min(start + step))
}

//! One sample's recording, from which a matrix's per-layer quantities are taken before they are batched.

use std::ops::Range;

use ad_core::Var;
use ad_core::transform::{pushforward, vmap_last};

use super::Curvature;
use crate::kind::{Head, Kind};
use crate::layer::{Role, Traced};
use crate::problem::Trace;

pub(super) struct Sample<'a> {
    kind: &'a Kind,
    head: Head<'a>,
    /// Those that have one product.
    pub layers: Vec<Traced<'a>>,
}

impl Curvature {
    /// Records `each` for one sample, and batches its results along a last axis.
    pub(super) fn samples(&self, trace: &Trace, each: impl FnOnce(&Sample) -> Vec<Var>) -> Vec<Var> {
        let layers = self.problem().layers();
        let simple = &layers[..layers.partition_point(|layer| layer.role == Role::Single)];
        trace.samples(|head| {
            each(&Sample { kind: &self.kind, head, layers: Traced::all(simple, &trace.params, head.output) })
        })
    }
}

impl Sample<'_> {
    /// δ, as a vector, for each layer.
    pub fn deltas(&self) -> Vec<Var> {
        let products: Vec<Var> = self.layers.iter().flat_map(Traced::products).collect();
        let adjoints = self.kind.adjoints(self.head.output, self.kind.cotangent(self.head), &products);
        self.layers
            .iter()
            .zip(adjoints)
            .map(|(traced, adjoint)| traced.to_matrix(&[adjoint]).flatten())
            .collect()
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

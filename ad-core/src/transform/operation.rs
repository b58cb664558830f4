//! Which of a model's nodes are curved, and what kind of operation each belongs to.
//!
//! The kinds are read off the graph, so a GELU or an RMS norm that is written out in arithmetic is still known.

use rustc_hash::FxHashMap;

use crate::ops::{Binary, Op, Reduce, Unary, View};
use crate::tape::{Graph, Id, Node};

/// A kind of operation that is not linear in the parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// A product of two arrays that both depend on the parameters: a weight or a gain with its input, queries with
    /// keys, or a gate with its values.
    Product,
    /// A function of one array, entry by entry.
    Activation,
    /// Scaling an array by a statistic of itself.
    Normalisation,
    /// The softmax, its logarithm and its normaliser.
    Softmax,
    /// Anything else, such as a matrix factorisation.
    Other,
}

impl Operation {
    /// Every kind, in the order of their values as integers.
    pub const ALL: [Self; 5] =
        [Self::Product, Self::Activation, Self::Normalisation, Self::Softmax, Self::Other];

    /// Its name in a report.
    pub fn name(self) -> &'static str {
        ["product", "activation", "normalisation", "softmax", "other"][self as usize]
    }
}

/// Whether a node is plainly linear in those of its arguments that move.
pub(super) fn is_linear(node: &Node, moves: impl Fn(&Id) -> bool) -> bool {
    match &node.op {
        Op::View(_) | Op::Embed(_) | Op::Gather(_) | Op::Scatter(_) | Op::Select(_) => true,
        Op::Reduce(Reduce::Sum) | Op::Unary(Unary::Neg) | Op::Binary(Binary::Add | Binary::Sub) => true,
        Op::Binary(Binary::Mul) | Op::Contract(_) => !node.args.iter().all(moves),
        Op::Binary(Binary::Div) => !moves(&node.args[1]),
        _ => false,
    }
}

/// The one array that a node is a function of, through element-wise operations and reductions.
#[derive(Clone, Copy)]
struct Lineage {
    array: Id,
    /// Whether it is a statistic of that array, and no longer has an entry for each of the array's.
    is_pooled: bool,
}

/// The kind of each curved node between `params` and `outputs`.
pub(super) fn curved_nodes(graph: &Graph, params: &[Id], outputs: &[Id]) -> FxHashMap<Id, Operation> {
    let fresh = |array| Lineage { array, is_pooled: false };
    let mut lineages: FxHashMap<Id, Lineage> = params.iter().map(|&id| (id, fresh(id))).collect();
    let mut kinds = FxHashMap::default();
    let nodes = graph.reachable(0, outputs, Node::tangent_args);
    for &id in &nodes {
        let node = &graph[id];
        let moving: Vec<Lineage> =
            node.tangent_args().iter().filter_map(|arg| lineages.get(arg)).copied().collect();
        let Some(&Lineage { array, .. }) = moving.first() else { continue };
        let is_of_one = moving.iter().all(|arg| arg.array == array);
        let pooled = moving.iter().filter(|arg| arg.is_pooled).count();
        let kind = match &node.op {
            _ if is_linear(node, |arg| lineages.contains_key(arg)) => None,
            _ if matches!(graph.origin(id).operation, "softmax" | "log_softmax" | "logsumexp") => {
                Some(Operation::Softmax)
            }
            Op::Unary(_) | Op::Binary(_) | Op::Custom(_) | Op::Reduce(_) if is_of_one => {
                let is_mixed = (1..moving.len()).contains(&pooled);
                Some(if is_mixed { Operation::Normalisation } else { Operation::Activation })
            }
            Op::Binary(Binary::Mul) | Op::Contract(_) => Some(Operation::Product),
            _ => Some(Operation::Other),
        };
        let lineage = match &node.op {
            _ if !is_of_one || kind.is_some_and(|kind| kind != Operation::Activation) => fresh(id),
            Op::View(View::Slice(_)) => fresh(id),
            Op::Reduce(_) => Lineage { array, is_pooled: true },
            Op::Unary(_) | Op::Binary(_) | Op::Select(_) | Op::Custom(_) | Op::View(_) => {
                Lineage { array, is_pooled: pooled == moving.len() }
            }
            _ => fresh(id),
        };
        lineages.insert(id, lineage);
        kinds.extend(kind.map(|kind| (id, kind)));
    }

    // A square or a root looks like an activation, until all its uses turn out to make a normalisation's statistic.
    let mut only_for_statistics: FxHashMap<Id, bool> = outputs.iter().map(|&id| (id, false)).collect();
    for &id in nodes.iter().rev() {
        let Some(own) = lineages.get(&id) else { continue };
        let (is_statistic, normalises) =
            (only_for_statistics.get(&id) == Some(&true), kinds.get(&id) == Some(&Operation::Normalisation));
        for &arg in graph[id].tangent_args() {
            let serves = lineages
                .get(&arg)
                .is_some_and(|arg| (is_statistic && arg.array == own.array) || (normalises && arg.is_pooled));
            *only_for_statistics.entry(arg).or_insert(true) &= serves;
        }
        if let Some(kind @ Operation::Activation) = kinds.get_mut(&id).filter(|_| is_statistic) {
            *kind = Operation::Normalisation;
        }
    }
    kinds
}

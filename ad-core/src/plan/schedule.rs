//! Orders a tiled graph into stages, each a run of whole nodes or one loop over tiles.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::tiling::Tiling;
use crate::ops::{Leaf, Op};
use crate::tape::{Graph, Id};

/// An axis that is swept more often than this is never recomputed, since each sweep would redo all earlier ones.
const MOST_RECOMPUTED_SWEEPS: usize = 8;

/// What happens to a tile that a later sweep, or a later run at the same point, needs again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reuse {
    Keep,
    Recompute,
}

pub(super) struct Stage {
    /// The cut that this stage loops over, if any.
    pub cut: Option<usize>,
    pub nodes: Vec<Id>,
}

pub(super) struct Schedule {
    pub stages: Vec<Stage>,
    /// Whether a node's whole value is needed, and not only its tiles.
    pub whole: Vec<bool>,
    /// Whether a node depends on held inputs alone, so that later runs skip it.
    pub settled: Vec<bool>,
}

impl Schedule {
    /// `held` is the number of leading inputs that stay the same between runs, if any do.
    pub fn new(graph: &Graph, tiling: &Tiling, held: Option<usize>, reuse: Reuse) -> Self {
        let count = graph.nodes.len();
        let (mut level, mut whole, mut settled) = (vec![0u32; count], vec![false; count], vec![false; count]);
        graph.outputs.iter().for_each(|&output| whole[output as usize] = true);
        for id in graph.ids() {
            let (node, at) = (&graph[id], id as usize);
            for (index, &arg) in node.args.iter().enumerate() {
                let passes = tiling.passes_tile(graph, id, index);
                whole[arg as usize] |= !passes;
                // The whole of a tiled node is ready only after its loop has ended.
                let waits = !passes && tiling.member(arg).is_some();
                level[at] = level[at].max(level[arg as usize] + u32::from(waits));
            }
            settled[at] = held.is_some_and(|held| match node.op {
                Op::Leaf(Leaf::Input(index)) => (index as usize) < held,
                _ if reuse == Reuse::Recompute && tiling.member(id).is_some() => false,
                _ => node.args.iter().all(|&arg| settled[arg as usize]),
            });
        }

        let mut roots: BTreeMap<(u32, Option<usize>), Vec<Id>> = BTreeMap::new();
        for id in graph.ids().filter(|&id| whole[id as usize]) {
            roots.entry((level[id as usize], tiling.member(id).map(|(cut, _)| cut))).or_default().push(id);
        }
        let mut sweeps = vec![0; tiling.cuts.len()];
        roots.keys().filter_map(|key| key.1).for_each(|cut| sweeps[cut] += 1);

        // A loop holds its roots and the tiles that they need, so each tile is computed as late as it can be.
        let mut computed = FxHashSet::default();
        let mut stage = |((_, cut), mut nodes): ((u32, Option<usize>), Vec<Id>)| {
            let Some(index) = cut else { return Stage { cut, nodes } };
            let mut next = 0;
            while let Some(&id) = nodes.get(next) {
                let needed =
                    graph[id].args.iter().filter(|&&arg| !whole[arg as usize] && computed.insert(arg));
                nodes.extend(needed);
                next += 1;
            }
            if reuse == Reuse::Recompute && sweeps[index] <= MOST_RECOMPUTED_SWEEPS {
                nodes.iter().for_each(|id| _ = computed.remove(id));
            }
            nodes.sort_unstable();
            Stage { cut, nodes }
        };
        Self { stages: roots.into_iter().map(&mut stage).collect(), whole, settled }
    }
}

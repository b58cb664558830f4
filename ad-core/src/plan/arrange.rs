//! The last steps of simplifying, which depend on how often and where each value is used.

use rustc_hash::FxHashMap;

use super::tiling::cost;
use crate::ops::{Binary, Leaf, Op, Unary};
use crate::tape::{Graph, Id, Node};

/// Products of less cost are left to run as steps on single numbers.
const LEAST_MERGED_COST: f64 = 1e3;
/// A sum of products keeps all their arguments until it runs, so it takes at most this many.
const MOST_MERGED_ARGS: usize = 8;

/// Makes one node of each sum of like products that nothing else uses, such as a product's tangent Ȧ B + A Ḃ.
pub(super) fn merge_products(graph: &mut Graph) {
    let (live, mut uses) =
        (graph.reachable(0, &graph.outputs, Node::value_args), vec![0u32; graph.nodes.len()]);
    live.iter().flat_map(|&id| &graph[id].args).chain(&graph.outputs).for_each(|&id| uses[id as usize] += 1);
    for id in live {
        let (Op::Binary(Binary::Add), &[a, b]) = (&graph[id].op, graph[id].args.as_slice()) else { continue };
        // A product of an array with itself may be symmetric, and then costs half by itself.
        let is_free = |id: Id| uses[id as usize] == 1 && graph[id].args[0] != graph[id].args[1];
        let shapes = |id: Id| [0, 1].map(|side| graph[graph[id].args[side]].shape);
        if matches!(graph[a].op, Op::Contract(_))
            && graph[a].op == graph[b].op
            && is_free(a)
            && is_free(b)
            && shapes(a) == shapes(b)
            && graph[a].args.len() + graph[b].args.len() <= MOST_MERGED_ARGS
            && cost(graph, a) >= LEAST_MERGED_COST
        {
            let args = graph[a].args.iter().chain(&graph[b].args).copied().collect();
            graph.nodes[id as usize] = Node { args, ..graph[a].clone() };
        }
    }
}

/// Drops the nodes that rewriting stranded, and moves each function of a single array down to its first use.
///
/// A derivative's factors, such as x > 0, are recorded before the backward pass starts. Moved down, they fuse
/// with the product that uses them and are never stored. The slope of tanh follows tanh, which gives it for free.
pub(super) fn in_running_order(mut graph: Graph) -> Graph {
    const UNPLACED: Id = Id::MAX;
    let waits = |id: Id| {
        let arrays =
            graph[id].args.iter().filter(|&&arg| !matches!(graph[arg].op, Op::Leaf(Leaf::Scalar(_))));
        (graph[id].op.is_elementwise() || matches!(graph[id].op, Op::View(_))) && arrays.count() == 1
    };
    let live = graph.reachable(0, &graph.outputs, Node::value_args);
    let (mut nodes, mut renamed) = (Vec::with_capacity(live.len()), vec![UNPLACED; graph.nodes.len()]);
    let slopes = live.iter().filter(|&&id| graph[id].op == Op::Unary(Unary::TanhSlope));
    let slopes: FxHashMap<Id, Id> = slopes.map(|&id| (graph[id].args[0], id)).collect();
    let mut open = Vec::new();
    for root in live.into_iter().filter(|&id| !waits(id)).chain(graph.outputs.iter().copied()) {
        open.push(root);
        while let Some(&id) = open.last() {
            let waiting = open.len();
            open.extend(graph[id].args.iter().rev().filter(|&&arg| renamed[arg as usize] == UNPLACED));
            if open.len() == waiting && open.pop().is_some() && renamed[id as usize] == UNPLACED {
                renamed[id as usize] = nodes.len() as Id;
                let args = graph[id].args.iter().map(|&arg| renamed[arg as usize]).collect();
                nodes.push(Node { args, ..graph[id].clone() });
                if graph[id].op == Op::Unary(Unary::Tanh) {
                    open.extend(slopes.get(&graph[id].args[0]));
                }
            }
        }
    }
    graph.outputs.iter_mut().for_each(|output| *output = renamed[*output as usize]);
    Graph { nodes, ..graph }
}

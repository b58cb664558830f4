//! Rewrites a recorded graph into the one that runs: no dead, repeated or trivial nodes.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ops::{Binary, Contract, Labels, Leaf, Op, View, broadcast_shapes};
use crate::tape::{Graph, Id, Node, Shape};
use crate::{Error, Result};

type Args = SmallVec<[Id; 4]>;

struct Rewriter {
    graph: Graph,
    known: FxHashMap<(Op, Args, u32), Id>,
    origin: u32,
}

impl Rewriter {
    fn add(&mut self, op: Op, args: Args, shape: &Shape) -> Id {
        let (shape, origin) = (self.graph.shapes.intern(shape.clone()), self.origin);
        *self.known.entry((op, args, shape)).or_insert_with_key(|(op, args, _)| {
            self.graph.push(Node { op: op.clone(), args: args.clone(), shape, origin })
        })
    }

    /// The argument of `id` if it is this view, and otherwise `id`.
    fn beneath(&self, id: Id, view: &View) -> Id {
        let node = &self.graph[id];
        if matches!(&node.op, Op::View(own) if own == view) { node.args[0] } else { id }
    }

    /// A reshape or a broadcast. Two in a row are one.
    fn resize(&mut self, view: View, arg: Id, shape: &Shape) -> Id {
        let arg = self.beneath(arg, &view);
        if self.graph.shape(arg) == shape {
            arg
        } else {
            self.add(view.into(), [arg].into_iter().collect(), shape)
        }
    }

    fn is_scalar(&self, id: Id, value: f64) -> bool {
        self.graph[id].op == Op::Leaf(Leaf::Scalar(value.to_bits()))
    }

    /// Computes on the arrays beneath any broadcasts, and broadcasts the result.
    fn elementwise(&mut self, op: Op, mut args: Args, shape: &Shape) -> Id {
        args.iter_mut().for_each(|arg| *arg = self.beneath(*arg, &View::Broadcast));
        if matches!(op, Op::Binary(Binary::Add | Binary::Mul)) {
            args.sort_unstable();
        }
        let result = match (&op, args.as_slice()) {
            (Op::Binary(Binary::Mul | Binary::Div), &[x, one]) if self.is_scalar(one, 1.0) => x,
            (Op::Binary(Binary::Mul), &[one, x]) if self.is_scalar(one, 1.0) => x,
            (Op::Binary(Binary::Add | Binary::Sub), &[x, zero]) if self.is_scalar(zero, 0.0) => x,
            (Op::Binary(Binary::Add), &[zero, x]) if self.is_scalar(zero, 0.0) => x,
            _ => {
                let grow =
                    |all: Shape, &arg: &Id| broadcast_shapes(&all, self.graph.shape(arg)).unwrap_or(all);
                let least = args.iter().fold(Shape::new(), grow);
                self.add(op, args, &least)
            }
        };
        self.resize(View::Broadcast, result, shape)
    }

    /// Folds permutations of the arguments into the labels.
    fn contract(&mut self, labels: &Labels, mut args: Args, shape: &Shape) -> Id {
        let mut own = labels.args.clone();
        for (arg, own) in args.iter_mut().zip(&mut own) {
            while let Op::View(View::Permute(order)) = &self.graph[*arg].op {
                let permuted = own.clone();
                order.iter().zip(permuted).for_each(|(&axis, label)| own[axis] = label);
                *arg = self.graph[*arg].args[0];
            }
        }
        self.add(Contract(Arc::new(Labels::new(&own[0], &own[1], &labels.output))).into(), args, shape)
    }

    fn rewrite(&mut self, op: &Op, args: Args, shape: &Shape) -> Id {
        match op {
            Op::View(view @ (View::Reshape | View::Broadcast)) => self.resize(view.clone(), args[0], shape),
            Op::Contract(contract) => self.contract(&contract.0, args, shape),
            _ if op.is_elementwise() => self.elementwise(op.clone(), args, shape),
            _ => self.add(op.clone(), args, shape),
        }
    }
}

/// Whether [`simplify`] merges and rewrites nodes, or only drops those that do not run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    Full,
    /// Each operation runs as it was recorded, by itself and untiled: the reference for the derivative checker.
    None,
}

/// The graph that computes the same outputs, in which every node is used.
pub(super) fn simplify(mut graph: Graph, effort: Effort) -> Result<Graph> {
    let live = graph.reachable(0, &graph.outputs, Node::value_args);
    let nodes = std::mem::take(&mut graph.nodes);
    let mut rewriter = Rewriter { graph, known: FxHashMap::default(), origin: 0 };
    let mut renamed = vec![0; nodes.len()];
    for id in live {
        let node = &nodes[id as usize];
        let args: Args = node.value_args().iter().map(|&arg| renamed[arg as usize]).collect();
        rewriter.origin = node.origin;
        renamed[id as usize] = match node.op {
            Op::Leaf(Leaf::Placeholder) => {
                return Err(Error::ForeignVar { location: rewriter.graph.origins[node.origin].location });
            }
            Op::Custom(_) | Op::StopGradient(_) => args[0],
            _ if effort == Effort::None => rewriter.graph.push(Node { args, ..node.clone() }),
            _ => rewriter.rewrite(&node.op, args, &rewriter.graph.shapes[node.shape].clone()),
        };
    }

    // Rewriting strands the views that it looked through.
    let mut graph = rewriter.graph;
    graph.outputs.iter_mut().for_each(|output| *output = renamed[*output as usize]);
    let live = graph.reachable(0, &graph.outputs, Node::value_args);
    let nodes = std::mem::take(&mut graph.nodes);
    renamed.resize(nodes.len(), 0);
    for id in live {
        let mut node = nodes[id as usize].clone();
        node.args.iter_mut().for_each(|arg| *arg = renamed[*arg as usize]);
        renamed[id as usize] = graph.push(node);
    }
    graph.outputs.iter_mut().for_each(|output| *output = renamed[*output as usize]);
    Ok(graph)
}

//! Rewrites a recorded graph into the one that runs: no dead, repeated or trivial nodes.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arrange::{in_running_order, merge_products};
use crate::ops::{Binary, Contract, Labels, Leaf, Op, Reduce, Unary, View, broadcast_shapes};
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

    /// The argument of `id` if it is a negation.
    fn negated(&self, id: Id) -> Option<Id> {
        let node = &self.graph[id];
        (node.op == Op::Unary(Unary::Neg)).then(|| node.args[0])
    }

    /// An element-wise node, in the least shape that its arguments broadcast to.
    fn apply(&mut self, op: impl Into<Op>, args: &[Id]) -> Id {
        let (op, mut args) = (op.into(), Args::from_slice(args));
        if matches!(op, Op::Binary(Binary::Add | Binary::Mul)) {
            args.sort_unstable();
        }
        let grow = |all: Shape, &arg: &Id| broadcast_shapes(&all, self.graph.shape(arg)).unwrap_or(all);
        let shape = args.iter().fold(Shape::new(), grow);
        self.add(op, args, &shape)
    }

    /// Drops factors of one and terms of zero, and carries signs outwards until a sum absorbs them.
    fn arithmetic(&mut self, op: Binary, a: Id, b: Id) -> Id {
        let outermost = |this: &Self, x: Id| {
            this.negated(x).filter(|_| this.graph.size(x) >= this.graph.size(a).max(this.graph.size(b)))
        };
        match (op, outermost(self, a), outermost(self, b)) {
            (Binary::Mul | Binary::Div, ..) if self.is_scalar(b, 1.0) => a,
            (Binary::Mul, ..) if self.is_scalar(a, 1.0) => b,
            (Binary::Add | Binary::Sub, ..) if self.is_scalar(b, 0.0) => a,
            (Binary::Add, ..) if self.is_scalar(a, 0.0) => b,
            (Binary::Add, _, Some(b)) => self.apply(Binary::Sub, &[a, b]),
            (Binary::Add, Some(a), _) => self.apply(Binary::Sub, &[b, a]),
            (Binary::Sub, _, Some(b)) => self.apply(Binary::Add, &[a, b]),
            (Binary::Mul, Some(a), Some(b)) => self.apply(op, &[a, b]),
            (Binary::Mul, Some(inner), None) | (Binary::Mul, None, Some(inner)) => {
                let other = if self.negated(a) == Some(inner) { b } else { a };
                let product = self.apply(op, &[inner, other]);
                self.apply(Unary::Neg, &[product])
            }
            _ => self.apply(op, &[a, b]),
        }
    }

    /// Computes on the arrays beneath any broadcasts, and broadcasts the result.
    fn elementwise(&mut self, op: Op, mut args: Args, shape: &Shape) -> Id {
        args.iter_mut().for_each(|arg| *arg = self.beneath(*arg, &View::Broadcast));
        let result = match op {
            Op::Binary(op) => self.arithmetic(op, args[0], args[1]),
            Op::Unary(Unary::Neg) => self.negated(args[0]).unwrap_or_else(|| self.apply(op, &args)),
            _ => self.apply(op, &args),
        };
        self.resize(View::Broadcast, result, shape)
    }

    /// Folds permutations of the arguments into the labels, and does no work along an axis that one only repeats.
    fn contract(&mut self, labels: &Labels, mut args: Args, shape: &Shape) -> Id {
        let Labels { args: mut own, mut output } = labels.clone();
        for side in [0, 1] {
            while let Op::View(View::Permute(order)) = &self.graph[args[side]].op {
                let permuted = own[side].clone();
                order.iter().zip(permuted).for_each(|(&axis, label)| own[side][axis] = label);
                args[side] = self.graph[args[side]].args[0];
            }
        }
        let mut least = shape.clone();
        for (side, other) in [(0, 1), (1, 0)] {
            let (source, full) =
                (self.beneath(args[side], &View::Broadcast), self.graph.shape(args[side]).clone());
            let source_shape = self.graph.shape(source).clone();
            let repeats = |axis: usize| {
                full[axis] > 1
                    && (axis + source_shape.len())
                        .checked_sub(full.len())
                        .is_none_or(|at| source_shape[at] == 1)
            };
            let mut kept = full.clone();
            for axis in (0..full.len()).rev().filter(|&axis| repeats(axis)) {
                kept.remove(axis);
                let label = own[side].remove(axis);
                let find = |labels: &Shape| labels.iter().position(|&other| other == label);
                match (find(&own[other]), find(&output)) {
                    (Some(at), None) => {
                        args[other] = self.sum_out(args[other], at);
                        own[other].remove(at);
                    }
                    (None, Some(at)) => {
                        output.remove(at);
                        least[labels.axes(label).output.unwrap_or(at)] = 1;
                    }
                    _ => {}
                }
            }
            if kept != full {
                args[side] = self.resize(View::Reshape, source, &kept);
            }
        }
        let computed = labels.output.iter().zip(shape).filter(|(label, _)| output.contains(label));
        let computed: Shape = computed.map(|(_, &length)| length).collect();
        let product =
            self.add(Contract(Arc::new(Labels::new(&own[0], &own[1], &output))).into(), args, &computed);
        let product = self.resize(View::Reshape, product, &least);
        self.resize(View::Broadcast, product, shape)
    }

    /// The sum along one axis, without that axis.
    fn sum_out(&mut self, arg: Id, axis: usize) -> Id {
        let mut shape = self.graph.shape(arg).clone();
        shape[axis] = 1;
        let sum = self.add(Reduce::Sum.into(), Args::from_slice(&[arg]), &shape);
        shape.remove(axis);
        self.resize(View::Reshape, sum, &shape)
    }

    fn rewrite(&mut self, op: &Op, args: Args, shape: &Shape) -> Id {
        match op {
            Op::View(view @ (View::Reshape | View::Broadcast)) => self.resize(view.clone(), args[0], shape),
            Op::Contract(contract) if args.len() == 2 => self.contract(&contract.0, args, shape),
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

    let mut graph = rewriter.graph;
    graph.outputs.iter_mut().for_each(|output| *output = renamed[*output as usize]);
    if effort == Effort::Full {
        merge_products(&mut graph);
    }
    Ok(in_running_order(graph))
}

//! Follows an array through the views of it, by their strides. An axis of length 1 has stride 0.

use rustc_hash::FxHashMap;

use crate::ops::{Binary, Op, View};
use crate::tape::{Graph, Id, Node, Shape};

/// The uses, as (node, argument's index), of each node that carries a derivative to the output.
pub(super) struct Uses<'a> {
    pub graph: &'a Graph,
    output: Id,
    uses: FxHashMap<Id, Vec<(Id, usize)>>,
}

/// A use of a view of an array, with the view's strides into that array's row-major order.
pub(super) struct Use {
    pub node: Id,
    pub index: usize,
    pub strides: Shape,
}

pub(super) fn row_major(shape: &[usize]) -> Shape {
    let stride = |axis: usize| if shape[axis] == 1 { 0 } else { shape[axis + 1..].iter().product() };
    (0..shape.len()).map(stride).collect()
}

fn broadcast(strides: &[usize], rank: usize) -> Shape {
    std::iter::repeat_n(0, rank - strides.len()).chain(strides.iter().copied()).collect()
}

/// `None` if the reshape joins axes that do not lie one within the other.
fn reshaped(from: &[usize], strides: &[usize], to: &[usize]) -> Option<Shape> {
    let mut axes = from.iter().zip(strides).rev().filter(|(length, _)| **length != 1);
    // What is left of a run of evenly spaced entries, and their spacing.
    let (mut left, mut stride) = (1usize, 0);
    let mut result = Shape::from_elem(0, to.len());
    for axis in (0..to.len()).rev().filter(|&axis| to[axis] != 1) {
        while !left.is_multiple_of(to[axis]) {
            let (&length, &next) = axes.next()?;
            stride = if left == 1 { next } else { (next == stride * left).then_some(stride)? };
            left *= length;
        }
        (result[axis], stride, left) = (stride, stride * to[axis], left.checked_div(to[axis])?);
    }
    Some(result)
}

impl<'a> Uses<'a> {
    pub fn new(graph: &'a Graph, output: Id) -> Self {
        let mut uses: FxHashMap<Id, Vec<_>> = FxHashMap::default();
        for id in graph.reachable(0, &[output], Node::tangent_args) {
            for (index, &arg) in graph[id].tangent_args().iter().enumerate() {
                uses.entry(arg).or_default().push((id, index));
            }
        }
        Self { graph, output, uses }
    }

    /// The strides of `node`, if it is a view of all of an array with these strides.
    fn viewed(&self, node: Id, strides: &[usize]) -> Option<Shape> {
        let to = self.graph.shape(node);
        match &self.graph[node].op {
            Op::View(View::Permute(order)) => Some(order.iter().map(|&axis| strides[axis]).collect()),
            Op::View(View::Broadcast) => Some(broadcast(strides, to.len())),
            Op::View(View::Reshape) => reshaped(self.graph.shape(self.graph[node].args[0]), strides, to),
            _ => None,
        }
    }

    /// Every use of `array`, seen through its views. `None` if it is empty, or a view of it is the output.
    pub fn through_views(&self, array: Id) -> Option<Vec<Use>> {
        let mut found = Vec::new();
        let mut open = vec![(array, row_major(self.graph.shape(array)))];
        while let Some((id, strides)) = open.pop() {
            (id != self.output && self.graph.size(id) > 0).then_some(())?;
            for &(node, index) in self.uses.get(&id).into_iter().flatten() {
                match self.viewed(node, &strides) {
                    Some(strides) => open.push((node, strides)),
                    None => found.push(Use { node, index, strides: strides.clone() }),
                }
            }
        }
        found.sort_by_key(|found| found.node);
        Some(found)
    }

    /// The sum that `value` enters, through views that repeat nothing, if that is its only use.
    pub fn sole_sum(&self, mut value: Id, mut strides: Shape) -> Option<Use> {
        loop {
            let &[(node, index)] = self.uses.get(&value)?.as_slice() else { return None };
            (self.graph.size(node) == self.graph.size(value)).then_some(())?;
            if self.graph[node].op == Op::Binary(Binary::Add) {
                let found = Use { node, index, strides };
                return Some(Use { strides: self.broadcast(&found), ..found });
            }
            (value, strides) = (node, self.viewed(node, &strides)?);
        }
    }

    /// The strides of an element-wise node's argument, along the axes of that node.
    pub fn broadcast(&self, found: &Use) -> Shape {
        broadcast(&found.strides, self.graph.shape(found.node).len())
    }
}

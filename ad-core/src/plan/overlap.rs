//! Merges each product into the overlap-add that follows it, so that a convolution's transpose makes no windows.

use std::sync::Arc;

use crate::Result;
use crate::kernels::Strides;
use crate::ops::{Binary, Leaf, Op, Overlap, Span, View};
use crate::tape::{self, Graph, Id, Var, record};

/// Enough for three window axes, groups, and the sums of a third derivative.
const DEEPEST: usize = 12;

/// For each axis of an array, the axis of the result that it runs along, and its step there.
type Places = Vec<[usize; 2]>;

pub(super) fn windows_of(op: &Op) -> Option<(Span, usize)> {
    let Op::Embed(embed) = op else { return None };
    let &[span] = embed.0.as_slice() else { return None };
    Some((span, span.dilation?))
}

/// The places of the axes `from`, each of which must lie within one of the axes `to` that they are reshaped to.
fn before_reshape(from: &[usize], to: &[usize], places: &Places) -> Option<Places> {
    let [own, other] = [from, to].map(|shape| Strides::contiguous(shape).strides);
    let place = |(&length, stride): (&usize, usize)| {
        let holds = |&at: &usize| stride.is_multiple_of(other[at]) && stride * length <= other[at] * to[at];
        let at = (0..to.len()).find(holds)?;
        Some([places[at][0], places[at][1] * (stride / other[at])])
    };
    from.iter().zip(own).map(place).collect()
}

struct Merger<'a> {
    graph: &'a Graph,
    uses: Vec<u32>,
    vars: Vec<Var>,
}

impl Merger<'_> {
    /// Node `id` added into zeros of this shape, if it is made of products that nothing else uses.
    fn spread(&self, id: Id, mut places: Places, shape: &[usize], depth: usize) -> Option<Var> {
        let (graph, node) = (self.graph, &self.graph[id]);
        (depth < DEEPEST && graph.size(id) > 0 && (depth == 0 || self.uses[id as usize] == 1))
            .then_some(())?;
        let beneath = |index: usize, places: Places| self.spread(node.args[index], places, shape, depth + 1);
        match &node.op {
            Op::Contract(product) => {
                let overlap = Overlap { product: product.clone(), places: Arc::new(places) };
                Some(record(
                    overlap,
                    &Vec::from_iter(node.args.iter().map(|&arg| self.vars[arg as usize])),
                    shape,
                ))
            }
            Op::Binary(op @ (Binary::Add | Binary::Sub))
                if node.args.iter().all(|&arg| graph[arg].shape == node.shape) =>
            {
                Some(record(*op, &[beneath(0, places.clone())?, beneath(1, places)?], shape))
            }
            Op::View(View::Permute(order)) => {
                order.iter().zip(places.clone()).for_each(|(&axis, place)| places[axis] = place);
                beneath(0, places)
            }
            Op::View(View::Reshape) => {
                beneath(0, before_reshape(graph.shape(node.args[0]), graph.shape(id), &places)?)
            }
            op => {
                let (span, dilation) = windows_of(op)?;
                let [axis, step] = places[span.axis];
                places.splice(span.axis..=span.axis, [[axis, step * dilation], [axis, step * span.step]]);
                beneath(0, places)
            }
        }
    }
}

/// The same outputs, for a simplified graph. What the merged nodes replace is left in it, unused.
pub(crate) fn with_overlaps(graph: &Graph) -> Result<Graph> {
    let mut merger = Merger { graph, uses: vec![0; graph.nodes.len()], vars: Vec::new() };
    let used = graph.nodes.iter().flat_map(|node| &node.args).chain(&graph.outputs);
    used.for_each(|&id| merger.uses[id as usize] += 1);
    tape::rewrite(graph, |inputs, id| {
        let (node, shape) = (&graph[id], graph.shape(id));
        let own = || (0..shape.len()).map(|axis| [axis, 1]).collect();
        let merged = windows_of(&node.op).and_then(|_| merger.spread(id, own(), shape, 0));
        let var = merged.unwrap_or_else(|| match node.op {
            Op::Leaf(Leaf::Input(index)) => inputs[index as usize],
            _ => record(
                node.op.clone(),
                &Vec::from_iter(node.args.iter().map(|&arg| merger.vars[arg as usize])),
                shape,
            ),
        });
        merger.vars.push(var);
        var
    })
}

//! One use of a weight, as a matrix product.

use super::uses::{Use, row_major};
use crate::ops::{Labels, Op};
use crate::tape::{Graph, Shape, Tape, Var};

/// One use of a weight matrix W, in a product z = W a.
///
/// Whatever their shapes on the tape, z is an [outputs, positions] matrix and a an [inputs, positions] one. A
/// dense layer has one position; a convolution has one for each pixel.
#[derive(Clone, Debug)]
pub struct Site {
    /// z, as it stands on the tape.
    pub product: Var,
    /// How many columns z has.
    pub positions: usize,
    /// W's rows fall into this many equal runs, each with an input of its own, as in a grouped convolution.
    pub groups: usize,
    /// Whether this is a gather from a table, so that each column of a is one-hot.
    pub lookup: bool,
    /// Whether this product is with the transpose of its layer's W.
    pub transposed: bool,
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    pub(super) strides: [usize; 2],
    input: Var,
    input_order: Shape,
    product_order: Shape,
}

/// A gather as a product, whose other argument lacks the label that is summed over.
fn gather_labels(rank: usize) -> Labels {
    let output: Shape = std::iter::once(rank).chain(1..rank).collect();
    Labels { args: [(0..rank).collect(), output.clone()], output }
}

/// The axes with these labels, in that order, and then the others.
fn order(wanted: &[usize], labels: &[usize]) -> Shape {
    let first = wanted.iter().filter_map(|label| labels.iter().position(|other| other == label));
    first.chain((0..labels.len()).filter(|&axis| !wanted.contains(&labels[axis]))).collect()
}

impl Site {
    /// The site at a use of a weight, if that use is a product with all of it as a matrix.
    pub(super) fn at(tape: &Tape, found: &Use) -> Option<Self> {
        let (graph, node) = (&tape.graph, &tape.graph[found.node]);
        let (Labels { args, output }, lookup) = match &node.op {
            Op::Contract(contract) => (Labels::clone(&contract.0), false),
            Op::Gather(_) if found.index == 0 => (gather_labels(found.strides.len()), true),
            _ => return None,
        };
        let (own, other, input) = (&args[found.index], &args[1 - found.index], node.args[1 - found.index]);
        let shape = graph.shape(node.args[found.index]);
        let size = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product::<usize>();
        let labels = |axes: &[usize]| axes.iter().map(|&axis| own[axis]).collect::<Shape>();
        let in_input =
            |&axis: &usize| other.iter().zip(graph.shape(input)).any(|(&l, &n)| l == own[axis] && n > 1);

        let mut axes: Vec<usize> = (0..own.len()).filter(|&axis| found.strides[axis] > 0).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(found.strides[axis]));
        let (rows, columns): (Vec<usize>, Vec<usize>) =
            axes.iter().partition(|&&axis| output.contains(&own[axis]));
        let groups = &rows[..rows.iter().take_while(|axis| in_input(axis)).count()];
        let (outputs, inputs) = (size(&rows), size(&columns));
        // The array is a matrix only if all its row axes lie on one side of all its column axes.
        let strides = if axes.starts_with(&rows) {
            [inputs, 1]
        } else {
            axes.ends_with(&rows).then_some([1, outputs])?
        };
        let positions = graph.size(found.node) / outputs;
        let repeats = |axis: usize| found.strides[axis] == 0 && shape[axis] > 1;
        let is_product = positions > 0
            && !rows[groups.len()..].iter().any(in_input)
            && (0..own.len()).all(|axis| !repeats(axis) || (output.contains(&own[axis]) && in_input(&axis)))
            && (!lookup || groups.is_empty());

        let along: Shape = output.iter().copied().filter(|label| !labels(&rows).contains(label)).collect();
        is_product.then(|| Self {
            product: tape.var(found.node),
            positions,
            groups: size(groups),
            lookup,
            transposed: false,
            inputs,
            outputs,
            strides,
            input: tape.var(input),
            input_order: order(&[labels(&columns), along, labels(groups)].concat(), other),
            product_order: order(&labels(&rows), &output),
        })
    }

    /// How far the row of z moves along each axis of [`product`](Self::product).
    pub(super) fn row_strides(&self, graph: &Graph) -> Shape {
        let shape = graph.shape(self.product.id());
        let ordered: Shape = self.product_order.iter().map(|&axis| shape[axis]).collect();
        let mut strides = shape.clone();
        for (&axis, stride) in self.product_order.iter().zip(row_major(&ordered)) {
            strides[axis] = stride / self.positions;
        }
        strides
    }

    /// a, as an [inputs, positions × groups] matrix.
    pub fn input(&self) -> Var {
        let (input, columns) = (self.input.permute(&self.input_order), self.positions * self.groups);
        if self.lookup {
            Var::arange(self.inputs).insert_axis(1).equal(input.reshape([columns]))
        } else {
            input.reshape([self.inputs, columns])
        }
    }

    /// An array with the shape of [`product`](Self::product), such as its adjoint, as [outputs, positions].
    pub fn to_matrix(&self, like_product: Var) -> Var {
        like_product.permute(&self.product_order).reshape([self.outputs, self.positions])
    }

    /// The inverse of [`to_matrix`](Self::to_matrix).
    pub fn from_matrix(&self, matrix: Var) -> Var {
        matrix.reshape(self.product.permute(&self.product_order).dims()).unpermute(&self.product_order)
    }
}

//! The product of two arrays with labelled axes. Every matrix product is one of these.

use std::sync::Arc;

use super::{Batch, Call, Op, Primitive, Tie, View, sum_of};
use crate::tape::{Shape, Var, operation, record, shape_error};

/// A label for each axis of the two arguments and of the output.
///
/// No label repeats within an array, and each appears in at least two. A transpose then only swaps roles, and a
/// batch is one more label.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Labels {
    pub args: [Shape; 2],
    pub output: Shape,
}

impl Labels {
    /// Numbers the labels by their first appearance, so that equal products compare equal.
    pub fn new(a: &[usize], b: &[usize], output: &[usize]) -> Self {
        let mut seen = Shape::new();
        let mut number = |labels: &[usize]| -> Shape {
            let position = |&label: &usize| {
                seen.iter().position(|&other| other == label).unwrap_or_else(|| {
                    seen.push(label);
                    seen.len() - 1
                })
            };
            labels.iter().map(position).collect()
        };
        Self { args: [number(a), number(b)], output: number(output) }
    }

    pub fn count(&self) -> usize {
        self.args.iter().flatten().max().map_or(0, |label| label + 1)
    }

    /// The axis that carries `label` in each array.
    pub fn axes(&self, label: usize) -> Tie {
        let find = |labels: &Shape| labels.iter().position(|&other| other == label);
        Tie { output: find(&self.output), args: self.args.iter().map(find).collect() }
    }

    /// The length of each label, or `None` if the arguments disagree about one.
    pub fn lengths(&self, shapes: [&[usize]; 2]) -> Option<Shape> {
        let mut lengths = Shape::new();
        for (labels, shape) in self.args.iter().zip(shapes) {
            (labels.len() == shape.len()).then_some(())?;
            for (&label, &length) in labels.iter().zip(shape) {
                match lengths.get(label) {
                    Some(&known) => (known == length).then_some(())?,
                    None => lengths.push(length),
                }
            }
        }
        Some(lengths)
    }
}

/// In a simplified graph it may have several pairs of arguments, of the same shapes, and adds up their products.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Contract(pub Arc<Labels>);

/// Records the product of `a` and `b`, summed over the labels that `output` lacks.
#[track_caller]
pub(crate) fn contract(a: Var, a_labels: &[usize], b: Var, b_labels: &[usize], output: &[usize]) -> Var {
    let labels = Labels::new(a_labels, b_labels, output);
    let (a_shape, b_shape) = (a.dims(), b.dims());
    let Some(lengths) = labels.lengths([&a_shape, &b_shape]) else {
        return shape_error("einsum", format!("shapes {a_shape:?} and {b_shape:?} do not match"));
    };
    if labels.output.len() < lengths.len() {
        let shape: Shape = labels.output.iter().map(|&label| lengths[label]).collect();
        return record(Contract(Arc::new(labels)), &[a, b], &shape);
    }
    // With nothing to sum it is an element-wise product, which fuses with its neighbours.
    let align = |x: Var, own: &Shape| {
        let order: Shape =
            labels.output.iter().filter_map(|label| own.iter().position(|l| l == label)).collect();
        let length = |label: &usize| if own.contains(label) { lengths[*label] } else { 1 };
        x.permute(order).reshape(labels.output.iter().map(length).collect::<Shape>())
    };
    align(a, &labels.args[0]) * align(b, &labels.args[1])
}

/// Whether `b` is recorded as the transpose of the matrix `a`.
fn is_transpose(a: Var, b: Var) -> bool {
    let of = |x: Var, y: Var| {
        y.node().is_some_and(|node| matches!(node.op, Op::View(View::Permute(_))) && node.args[0] == x.id())
    };
    a.ndim() == 2 && (of(a, b) || of(b, a))
}

impl Primitive for Contract {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        let Labels { args: [left, right], output } = &*self.0;
        let (a, b) = (call.args[0], call.args[1]);
        let first = tangents[0].map(|t| contract(t, left, b, right, output));
        // d(A Aᵀ) = T + Tᵀ with T = Ȧ Aᵀ, which is one product in both modes.
        if let (Some(first), Some(ta), Some(tb)) = (first, tangents[0], tangents[1])
            && *self.0 == Labels::new(&[0, 1], &[1, 2], &[0, 2])
            && is_transpose(a, b)
            && is_transpose(ta, tb)
        {
            return Some(first + first.t());
        }
        sum_of([first, tangents[1].map(|t| contract(a, left, t, right, output))])
    }

    fn transpose(&self, call: &Call, index: usize, cotangent: Var) -> Option<Var> {
        let Labels { args, output } = &*self.0;
        Some(contract(cotangent, output, call.args[1 - index], &args[1 - index], &args[index]))
    }

    fn batch(&self, batch: &Batch) -> Var {
        let extended = |labels: &Shape, batched: bool| -> Shape {
            labels.iter().copied().chain(batched.then_some(self.0.count())).collect()
        };
        let [left, right] = [0, 1].map(|index| extended(&self.0.args[index], batch.batched[index]));
        contract(batch.args[0], &left, batch.args[1], &right, &extended(&self.0.output, true))
    }

    fn ties(&self, args: &[&Shape], _: &Shape) -> Vec<Tie> {
        let each_pair =
            |tie: Tie| Tie { args: tie.args.iter().copied().cycle().take(args.len()).collect(), ..tie };
        (0..self.0.count()).map(|label| each_pair(self.0.axes(label))).collect()
    }

    fn cost(&self, args: &[&Shape], output: &Shape) -> f64 {
        let lengths = self.0.lengths([args[0], args[1]]).unwrap_or_default();
        let traffic = super::size(args[0]) + super::size(args[1]) + super::size(output);
        args.len() as f64 * (lengths.iter().map(|&length| length as f64).product::<f64>() + traffic)
    }
}

/// The product of two arrays in Einstein's notation: labels that the output lacks are summed over.
///
/// Each character is a label, and none may repeat within one array.
///
/// ```
/// use ad_core::{Var, einsum, evaluate, ndarray::array};
///
/// let a = array![[1.0, 2.0], [3.0, 4.0]];
/// let [rows] = evaluate(|| [einsum("ij,ij->i", Var::constant(&a), Var::constant(&a))])?;
/// assert_eq!(rows, array![5.0, 25.0].into_dyn());
/// # Ok::<(), ad_core::Error>(())
/// ```
#[track_caller]
pub fn einsum(subscripts: &str, a: Var, b: Var) -> Var {
    operation("einsum", || {
        let labels = |text: &str| text.chars().filter(|c| *c != ' ').map(|c| c as usize).collect::<Shape>();
        let distinct = |labels: &Shape| (0..labels.len()).all(|i| !labels[..i].contains(&labels[i]));
        let parsed = subscripts.split_once("->").and_then(|(inputs, output)| {
            let (left, right) = inputs.split_once(',')?;
            let all = [left, right, output].map(labels);
            let known = all[2].iter().all(|label| all[0].contains(label) || all[1].contains(label));
            (known && all.iter().all(distinct) && all[0].len() == a.ndim() && all[1].len() == b.ndim())
                .then_some(all)
        });
        let Some([left, right, output]) = parsed else {
            let shapes = format!("shapes {:?} and {:?}", a.dims(), b.dims());
            return shape_error("einsum", format!("{subscripts:?} does not describe a product of {shapes}"));
        };
        let sum_lone_axes = |mut x: Var, own: &Shape, other: &Shape| {
            let mut kept = own.clone();
            for axis in
                (0..own.len()).rev().filter(|&at| !other.contains(&own[at]) && !output.contains(&own[at]))
            {
                x = x.sum_axis(axis);
                kept.remove(axis);
            }
            (x, kept)
        };
        let ((a, left), (b, right)) = (sum_lone_axes(a, &left, &right), sum_lone_axes(b, &right, &left));
        contract(a, &left, b, &right, &output)
    })
}

/// Products.
impl Var {
    /// The matrix product, by NumPy's rules: a vector is a row on the left and a column on the right, and axes
    /// before the last two are a batch that broadcasts.
    #[track_caller]
    pub fn matmul(self, other: Var) -> Self {
        const ROW: usize = usize::MAX;
        const INNER: usize = ROW - 1;
        const COLUMN: usize = ROW - 2;
        operation("matmul", || {
            let (a, b) = (self.dims(), other.dims());
            let split = |shape: &Shape| shape.len().saturating_sub(2);
            let batch = super::broadcast_shapes(&a[..split(&a)], &b[..split(&b)]);
            let Some(batch) = batch.filter(|_| !a.is_empty() && a.last() == b.get(split(&b))) else {
                return shape_error("matmul", format!("shapes {a:?} and {b:?} do not match"));
            };
            // A batch axis that would be broadcast is dropped, so that the other side's becomes a free axis.
            let operand = |x: Var, shape: &Shape, matrix: [usize; 2]| {
                let skipped = batch.len() - split(shape);
                let mut labels: Shape =
                    (skipped..batch.len()).filter(|&label| shape[label - skipped] == batch[label]).collect();
                let kept =
                    labels.iter().map(|&label| batch[label]).chain(shape[split(shape)..].iter().copied());
                let x = x.reshape(kept.collect::<Shape>());
                labels.extend_from_slice(if shape.len() == 1 { &[INNER] } else { &matrix });
                (x, labels)
            };
            let ((x, left), (y, right)) =
                (operand(self, &a, [ROW, INNER]), operand(other, &b, [INNER, COLUMN]));
            let free = [(a.len() > 1).then_some(ROW), (b.len() > 1).then_some(COLUMN)];
            let output: Shape = (0..batch.len()).chain(free.into_iter().flatten()).collect();
            contract(x, &left, y, &right, &output)
        })
    }

    /// Σ xᵢ yᵢ over all entries of two arrays of one shape.
    #[track_caller]
    pub fn dot(self, other: Var) -> Self {
        let labels = |x: Var| (0..x.ndim()).collect::<Shape>();
        operation("dot", || contract(self, &labels(self), other, &labels(self), &[]))
    }
}

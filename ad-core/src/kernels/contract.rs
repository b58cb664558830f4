//! A labelled product as loops around one matrix product.

use faer::reborrow::ReborrowMut;
use faer::{Accum, MatMut, MatRef};

use super::lanes::Lanes;
use super::strides::{Loop, Loops};
use super::{Kernel, Operands, Strides};
use crate::Result;
use crate::linalg::mirror::mirror_lower;
use crate::linalg::product::{gemm, gemm_lower};
use crate::ops::Labels;
use crate::tape::Shape;

/// c[m, n] = Σₖ a[m, k] b[k, n], inside outer loops. Strides are in the order a, b, c.
pub(super) struct Product {
    /// Loops that move through the output.
    pub outer: Loops<3>,
    /// Further loops that are summed over.
    pub summed: Loops<3>,
    pub m: Loop<3>,
    pub n: Loop<3>,
    pub k: Loop<3>,
}

/// Up to this many multiply-adds for each sample, vectors across samples beat a matrix product for each.
const SMALL_PRODUCT: usize = 1 << 17;

/// So few multiply-adds take less time than a call to the matrix library.
const FEW_TERMS: usize = 32;

/// The two arguments and the output of a product, each as an array over all of the labels.
pub(crate) fn over_labels(labels: &Labels, arrays: [&Strides; 3]) -> [Strides; 3] {
    let shape = labels.lengths([&arrays[0].shape, &arrays[1].shape]).expect("tracing checked the shapes");
    let mut spread = [(); 3].map(|()| Strides { shape: shape.clone(), strides: Shape::new() });
    for tie in (0..shape.len()).map(|label| labels.axes(label)) {
        for (index, axis) in [tie.args[0], tie.args[1], tie.output].into_iter().enumerate() {
            spread[index].strides.push(axis.map_or(0, |axis| arrays[index].strides[axis]));
        }
    }
    spread
}

pub(super) fn kernel(
    labels: &Labels,
    args: &[Strides],
    output: &Strides,
    operands: Operands,
) -> Box<dyn Kernel> {
    if args.iter().any(|arg| arg.size() == 0) {
        return Box::new(Zeros(output.size()));
    }
    let [mut batch, mut rows, mut columns, mut summed] = std::array::from_fn(|_| Loops::<3>::default());
    let arrays = over_labels(labels, [&args[0], &args[1], output]);
    for (label, along) in Loops::of(arrays.each_ref()).0.into_iter().enumerate() {
        let tie = labels.axes(label);
        let class = match [tie.args[0], tie.args[1], tie.output].map(|axis| axis.is_some()) {
            [true, true, true] => &mut batch,
            [true, false, _] => &mut rows,
            [false, _, _] => &mut columns,
            [true, true, false] => &mut summed,
        };
        class.0.push(along);
    }
    let [mut outer, mut rows, mut columns] = [batch, rows, columns].map(|loops| loops.in_order_of(2));
    let mut summed = summed.in_order_of(0);
    let (m, n, k) = (rows.pop_longest(), columns.pop_longest(), summed.pop_longest());
    let small = m.length * n.length * k.length <= SMALL_PRODUCT || m.length.min(n.length) < 8;
    let samples = outer.0.last().copied().filter(|along| small && along.strides == [1; 3]);
    outer.0.truncate(outer.0.len() - usize::from(samples.is_some()));
    outer.0.extend(rows.0.into_iter().chain(columns.0));
    let product = Product { outer, summed, m, n, k };
    let few = m.length * n.length * k.length <= FEW_TERMS;
    match samples.or(few.then_some(Loop::ONCE)) {
        Some(samples) => Box::new(Lanes { product, samples: samples.length }),
        None => {
            Box::new(Matrices { symmetric: operands == Operands::Same && product.is_symmetric(), product })
        }
    }
}

/// An order in memory for the axes of one argument that makes the product one large matrix product, where its
/// strides would break it into many thin ones and the product does enough work to repay a copy.
pub(crate) fn better_order(labels: &Labels, args: [&Strides; 2], side: usize) -> Option<Shape> {
    let (own, other, array) = (&labels.args[side], &labels.args[1 - side], args[side]);
    let position = |labels: &Shape, axis: usize| labels.iter().position(|label| *label == own[axis]);
    let class = |labels: &Shape| {
        let mut axes: Shape = (0..own.len()).filter(|&axis| position(labels, axis).is_some()).collect();
        axes.sort_by_key(|&axis| position(labels, axis));
        axes
    };
    let (free, summed) = (class(&labels.output), class(other));
    let is_thin = |axes: &Shape| {
        let along = |&axis: &usize| Loop { length: array.shape[axis], strides: [array.strides[axis]] };
        let mut loops = Loops(axes.iter().map(along).collect()).merged();
        loops.0.len() > 1 && loops.pop_longest().length < 64
    };
    let reuse =
        args[1 - side].size() / summed.iter().map(|&axis| array.shape[axis]).product::<usize>().max(1);
    (free.len() + summed.len() == own.len() && reuse >= 32 && (is_thin(&free) || is_thin(&summed))).then(
        || {
            let innermost_is_free =
                free.iter().any(|&axis| array.strides[axis] == 1 && array.shape[axis] > 1);
            if innermost_is_free { [summed, free] } else { [free, summed] }.into_iter().flatten().collect()
        },
    )
}

impl Product {
    /// Whether b is aᵀ when both start at one address, and large enough for half of the product to pay.
    fn is_symmetric(&self) -> bool {
        let shared = |along: &Loop<3>| along.strides[0] == along.strides[1];
        (self.m.length, self.m.strides[0]) == (self.n.length, self.n.strides[1])
            && self.m.length >= 32
            && self.outer.0.iter().chain(&self.summed.0).chain([&self.k]).all(shared)
    }
}

struct Matrices {
    product: Product,
    symmetric: bool,
}

impl Kernel for Matrices {
    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()> {
        let Product { outer, summed, m, n, k } = &self.product;
        let multiply = if self.symmetric { gemm_lower } else { gemm };
        // SAFETY: the loops and strides are those of the three arrays.
        unsafe {
            let factor = |index: usize, offset: usize, rows: &Loop<3>, columns: &Loop<3>| {
                let [down, across] = [rows, columns].map(|along| along.strides[index] as isize);
                MatRef::from_raw_parts(operands[index].add(offset), rows.length, columns.length, down, across)
            };
            for [a, b, c] in outer.iter() {
                let [down, across] = [m, n].map(|along| along.strides[2] as isize);
                let output = MatMut::from_raw_parts_mut(operands[2].add(c), m.length, n.length, down, across);
                // The kernels are fastest when the output's columns are contiguous.
                let transposed = across == 1;
                let mut output = if transposed { output.transpose_mut() } else { output };
                for (term, [more_a, more_b, _]) in summed.iter().enumerate() {
                    let (left, right) = (factor(0, a + more_a, m, k), factor(1, b + more_b, k, n));
                    let (left, right) =
                        if transposed { (right.transpose(), left.transpose()) } else { (left, right) };
                    multiply(
                        output.rb_mut(),
                        if term == 0 { Accum::Replace } else { Accum::Add },
                        left,
                        right,
                        1.0,
                    );
                }
                if self.symmetric {
                    mirror_lower(output);
                }
            }
        }
        Ok(())
    }
}

/// A sum of no terms.
struct Zeros(usize);

impl Kernel for Zeros {
    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()> {
        // SAFETY: the output is contiguous, with this many entries.
        unsafe { std::slice::from_raw_parts_mut(operands[2], self.0) }.fill(0.0);
        Ok(())
    }
}

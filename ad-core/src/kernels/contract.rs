//! Picks the kernel of a labelled product, from how its arrays lie in memory.

use super::combine::Mode;
use super::lanes::Lanes;
use super::matrices::Matrices;
use super::panels::Panels;
use super::runs::fill;
use super::strides::{Loop, Loops};
use super::{Kernel, Operands, Strides};
use crate::Result;
use crate::hardware::Real;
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

/// Where strides break a product into matrices with a side shorter than this, it runs in panels.
const THIN: usize = 512;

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

/// The loops of a product, by the arrays that they move through.
#[derive(Clone)]
pub(super) struct Classes {
    pub batch: Loops<3>,
    pub rows: Loops<3>,
    pub columns: Loops<3>,
    pub summed: Loops<3>,
}

impl Classes {
    fn of(labels: &Labels, arrays: [&Strides; 3]) -> Self {
        let [mut batch, mut rows, mut columns, mut summed] = std::array::from_fn(|_| Loops::<3>::default());
        for (label, along) in Loops::of(over_labels(labels, arrays).each_ref()).0.into_iter().enumerate() {
            let tie = labels.axes(label);
            let class = match [tie.args[0], tie.args[1], tie.output].map(|axis| axis.is_some()) {
                [true, true, true] => &mut batch,
                [true, false, _] => &mut rows,
                [false, _, _] => &mut columns,
                [true, true, false] => &mut summed,
            };
            class.0.push(along);
        }
        let [batch, rows, columns] = [batch, rows, columns].map(|loops| loops.in_order_of(2));
        Self { batch, rows, columns, summed: summed.in_order_of(0) }
    }
}

/// With [`Mode::Add`], entries of the output may coincide.
fn term<T: Real>(
    labels: &Labels,
    [a, b, c]: [&Strides; 3],
    operands: Operands,
    mode: Mode,
) -> Box<dyn Kernel<T>> {
    if a.size() == 0 || b.size() == 0 {
        return Box::new(Zeros(if mode == Mode::Add { 0 } else { c.size() }));
    }
    let classes = Classes::of(labels, [a, b, c]);
    let Classes { batch: mut outer, mut rows, mut columns, mut summed } = classes.clone();
    let (m, n, k) = (rows.pop_longest(), columns.pop_longest(), summed.pop_longest());
    let small = m.length * n.length * k.length <= SMALL_PRODUCT || m.length.min(n.length) < 8;
    let samples = outer.0.last().copied().filter(|along| small && along.strides == [1; 3]);
    let is_thin = |(longest, others): (Loop<3>, &Loops<3>)| others.count() > 1 && longest.length < THIN;
    let broken = [(m, &rows), (n, &columns), (k, &summed)].into_iter().any(is_thin);
    if samples.is_none() && (broken || c.may_overlap()) {
        return Box::new(Panels::new::<T>(classes, mode));
    }
    outer.0.truncate(outer.0.len() - usize::from(samples.is_some()));
    outer.0.extend(rows.0.into_iter().chain(columns.0));
    let product = Product { outer, summed, m, n, k };
    let few = m.length * n.length * k.length <= FEW_TERMS;
    match samples.or(few.then_some(Loop::ONCE)) {
        Some(samples) => Box::new(Lanes { product, samples: samples.length, mode }),
        None => {
            let symmetric = operands == Operands::Same && product.is_symmetric();
            Box::new(Matrices { product, symmetric, mode })
        }
    }
}

/// The sum of the products of each pair of `args`, after clearing `cleared` entries of the output.
pub(super) fn kernel<T: Real>(
    labels: &Labels,
    (args, operands): (&[Strides], Operands),
    (output, cleared): (&Strides, usize),
    mode: Mode,
) -> Box<dyn Kernel<T>> {
    let modes = std::iter::once(mode).chain(std::iter::repeat(Mode::Add));
    let each = |(pair, mode): (&[Strides], Mode)| term(labels, [&pair[0], &pair[1], output], operands, mode);
    let mut terms: Vec<_> = args.chunks(2).zip(modes).map(each).collect();
    if terms.len() == 1 && cleared == 0 { terms.remove(0) } else { Box::new(Terms { cleared, terms }) }
}

struct Terms<T> {
    cleared: usize,
    terms: Vec<Box<dyn Kernel<T>>>,
}

impl<T: Real> Kernel<T> for Terms<T> {
    fn workspace(&self) -> usize {
        self.terms.iter().map(|term| term.workspace()).max().unwrap_or(0)
    }

    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        let (args, rest) = operands.split_at(2 * self.terms.len());
        let mut pairs = self.terms.iter().zip(args.chunks(2));
        // SAFETY: the output has no gaps, and the caller's promise is passed on.
        unsafe {
            fill(rest[0], self.cleared, T::of(0.0));
            pairs.try_for_each(|(term, pair)| term.run(&[pair[0], pair[1], rest[0], rest[1]]))
        }
    }
}

/// A sum of no terms.
struct Zeros(usize);

impl<T: Real> Kernel<T> for Zeros {
    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        // SAFETY: the output has no gaps, and this many entries.
        unsafe { fill(operands[2], self.0, T::of(0.0)) };
        Ok(())
    }
}

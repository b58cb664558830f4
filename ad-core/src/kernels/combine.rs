//! Copying or accumulating one strided array into another, and the primitives that are only that.

use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::math::maximum;
use super::strides::{Loop, Loops};
use super::{Kernel, Strides, inlined, vectorised};
use crate::Result;
use crate::hardware::Real;
use crate::ops::{Reduce, Span, View};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    Assign,
    Add,
    Max,
}

impl From<Reduce> for Mode {
    fn from(kind: Reduce) -> Self {
        match kind {
            Reduce::Sum => Self::Add,
            Reduce::Max => Self::Max,
        }
    }
}

/// target ← target ∘ source, for arrays of one shape. Where the target repeats an entry, that is a reduction.
pub(crate) struct Combine {
    mode: Mode,
    outer: Loops<2>,
    rows: Loop<2>,
    run: Loop<2>,
}

/// A loop shorter than this costs more to start than to run.
const SHORT_RUN: usize = 8;

impl Combine {
    pub fn new(mode: Mode, source: &Strides, target: &Strides) -> Self {
        let mut outer = Loops::of([source, target]);
        // Follow the array that has each entry once; it is the larger.
        let repeats = Loops::of([source]).0.iter().any(|along| along.length > 1 && along.strides == [0]);
        outer = outer.in_order_of(usize::from(mode == Mode::Assign || repeats));
        let (mut run, mut rows) = (outer.pop(), outer.pop());
        // In a transposition, pair the two arrays' contiguous loops, so that both stay in cache.
        if let Some(unit) = outer.0.iter_mut().find(|along| along.strides.contains(&1)) {
            std::mem::swap(unit, &mut rows);
        }
        if run.length < SHORT_RUN && rows.length > run.length {
            std::mem::swap(&mut run, &mut rows);
        }
        Self { mode, outer, rows, run }
    }

    /// # Safety
    /// The pointers are to arrays with the given strides, which do not overlap.
    pub unsafe fn apply<T: Real>(&self, source: *const T, target: *mut T) {
        vectorised(
            #[inline(always)]
            // SAFETY: the caller's promise is passed on.
            || unsafe {
                match self.mode {
                    Mode::Assign => self.sweep(
                        source,
                        target,
                        inlined(
                            #[inline(always)]
                            |a, b, run| copy_run(a, b, run),
                        ),
                    ),
                    Mode::Add => self.sweep(
                        source,
                        target,
                        inlined(
                            #[inline(always)]
                            |a, b, run| combine_run(a, b, run, T::add),
                        ),
                    ),
                    Mode::Max => self.sweep(
                        source,
                        target,
                        inlined(
                            #[inline(always)]
                            |a, b, run| combine_run(a, b, run, maximum),
                        ),
                    ),
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn sweep<T>(&self, source: *const T, target: *mut T, each: impl Fn(*const T, *mut T, Loop<2>)) {
        let Loop { length, strides } = self.run;
        // Strided runs go in pieces, whose cache lines the next rows use again.
        let piece = if strides[0] > 1 || strides[1] > 1 { 64 } else { length.max(1) };
        for [from, to] in self.outer.iter() {
            for start in (0..length).step_by(piece) {
                for row in 0..self.rows.length {
                    let at = |index: usize| row * self.rows.strides[index] + start * strides[index];
                    let run = Loop { length: piece.min(length - start), strides };
                    // SAFETY: these are offsets of entries of the two arrays.
                    unsafe { each(source.add(from + at(0)), target.add(to + at(1)), run) };
                }
            }
        }
    }
}

/// Writes `value` to `len` entries, which need not have been written before.
///
/// # Safety
/// They are in bounds.
#[inline(always)]
pub(super) unsafe fn fill<T: Copy>(target: *mut T, len: usize, value: T) {
    // SAFETY: the caller's promise.
    unsafe { from_raw_parts_mut(target.cast(), len) }.fill(MaybeUninit::new(value));
}

/// One loop of target ← source, with strides `[source, target]`. The target is not read.
///
/// # Safety
/// Both runs are in bounds, and do not overlap.
#[inline(always)]
pub(super) unsafe fn copy_run<T: Copy>(source: *const T, target: *mut T, Loop { length, strides }: Loop<2>) {
    // SAFETY: each access is to one of the `length` entries of its run.
    unsafe {
        match strides {
            [1, 1] => target.copy_from_nonoverlapping(source, length),
            [0, 1] => fill(target, length, *source),
            [from, to] => (0..length).for_each(|i| target.add(i * to).write(*source.add(i * from))),
        }
    }
}

/// One loop of target ← op(target, source), with strides `[source, target]`.
///
/// # Safety
/// Both runs are in bounds, and do not overlap.
#[inline(always)]
pub(super) unsafe fn combine_run<T: Copy>(
    source: *const T,
    target: *mut T,
    run: Loop<2>,
    op: impl Fn(T, T) -> T,
) {
    const LANES: usize = 16;
    let length = run.length;
    // SAFETY: each access is to one of the `length` entries of its run.
    unsafe {
        match run.strides {
            [1, 1] => {
                for (old, &new) in
                    from_raw_parts_mut(target, length).iter_mut().zip(from_raw_parts(source, length))
                {
                    *old = op(*old, new);
                }
            }
            [0, 1] => {
                let new = *source;
                for old in from_raw_parts_mut(target, length) {
                    *old = op(*old, new);
                }
            }
            [1, 0] if length >= LANES => {
                // Independent running results, in an order that does not depend on the vector width.
                let (blocks, rest) = from_raw_parts(source, length).as_chunks::<LANES>();
                let mut lanes = blocks[0];
                for block in &blocks[1..] {
                    lanes = std::array::from_fn(|lane| op(lanes[lane], block[lane]));
                }
                let four: [T; 4] =
                    std::array::from_fn(|i| op(op(lanes[i], lanes[i + 4]), op(lanes[i + 8], lanes[i + 12])));
                let total =
                    rest.iter().fold(op(op(four[0], four[2]), op(four[1], four[3])), |a, &b| op(a, b));
                *target = op(*target, total);
            }
            [from, 0] => *target = (0..length).fold(*target, |total, i| op(total, *source.add(i * from))),
            [from, to] => {
                for i in 0..length {
                    *target.add(i * to) = op(*target.add(i * to), *source.add(i * from));
                }
            }
        }
    }
}

impl<T: Real> Kernel<T> for Combine {
    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        // SAFETY: the trait's contract is this method's.
        unsafe { self.apply(operands[0], operands[1]) };
        Ok(())
    }
}

pub(super) struct Reduction {
    len: usize,
    start: f64,
    combine: Combine,
}

impl Reduction {
    pub fn new(kind: Reduce, source: &Strides, output: &Strides) -> Self {
        let start = if kind == Reduce::Sum { 0.0 } else { f64::NEG_INFINITY };
        let combine = Combine::new(kind.into(), source, &output.broadcast(&source.shape));
        Self { len: output.size(), start, combine }
    }
}

impl<T: Real> Kernel<T> for Reduction {
    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        // SAFETY: the output has no gaps, and `len` entries.
        unsafe {
            fill(operands[1], self.len, T::of(self.start));
            self.combine.run(operands)
        }
    }
}

pub(super) struct Embedding {
    /// The entries to clear first: none, if the parts tile the output.
    cleared: usize,
    parts: Vec<(usize, Combine)>,
}

impl Embedding {
    pub fn new(spans: &[Span], args: &[Strides], output: &Strides) -> Self {
        let axis = spans[0].axis;
        let mut ranges: Vec<_> =
            spans.iter().zip(args).map(|(span, arg)| (span.start, arg.shape[span.axis])).collect();
        ranges.sort_unstable();
        let end = ranges.iter().try_fold(0, |end, &(start, count)| (start == end).then_some(end + count));
        let tiles = spans.iter().all(|span| *span == Span::new(axis, span.start, 1))
            && end == Some(output.shape[axis]);
        let part = |(span, arg): (&Span, &Strides)| {
            let (offset, target) =
                output.view(&View::Slice((*span).into()), &arg.shape).expect("a slice is a view");
            (offset, Combine::new(if tiles { Mode::Assign } else { Mode::Add }, arg, &target))
        };
        Self {
            cleared: if tiles { 0 } else { output.size() },
            parts: spans.iter().zip(args).map(part).collect(),
        }
    }
}

impl<T: Real> Kernel<T> for Embedding {
    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        let output = operands[self.parts.len()];
        // SAFETY: the output has no gaps, and each part's span lies within it.
        unsafe {
            fill(output, self.cleared, T::of(0.0));
            self.parts
                .iter()
                .zip(operands)
                .for_each(|((offset, part), &arg)| part.apply(arg, output.add(*offset)));
        }
        Ok(())
    }
}

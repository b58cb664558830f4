//! Copying or accumulating one strided array into another, and the primitives that are only that.

use super::math::maximum;
use super::runs::{combine_run, copy_run, fill, fold_rows};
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
pub(super) struct Combine {
    mode: Mode,
    outer: Loops<2>,
    rows: Loop<2>,
    run: Loop<2>,
}

/// A loop shorter than this costs more to start than to run.
const SHORT_RUN: usize = 8;

/// Rows up to this long are reduced down their columns, in registers. Longer ones would defeat the prefetcher.
const LONGEST_HELD_RUN: usize = 1024;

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
                    Mode::Add => self.accumulate(source, target, T::add),
                    Mode::Max => self.accumulate(source, target, maximum),
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn accumulate<T: Real>(&self, source: *const T, target: *mut T, op: impl Fn(T, T) -> T + Copy) {
        let Self { rows, run, .. } = *self;
        // SAFETY: the caller's promise is passed on, with offsets of entries of the two arrays.
        unsafe {
            if rows.strides[1] != 0
                || rows.length == 1
                || run.strides != [1, 1]
                || run.length > LONGEST_HELD_RUN
            {
                return self.sweep(
                    source,
                    target,
                    inlined(
                        #[inline(always)]
                        |a, b, run| combine_run(a, b, run, op),
                    ),
                );
            }
            for [from, to] in self.outer.iter() {
                let (source, target) = (source.add(from), target.add(to));
                let done = fold_rows::<T, 32>(source, target, rows, 0..run.length, op);
                let done = fold_rows::<T, 8>(source, target, rows, done..run.length, op);
                fold_rows::<T, 1>(source, target, rows, done..run.length, op);
            }
        }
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

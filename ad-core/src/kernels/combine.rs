//! Copying or accumulating one strided array into another, and the primitives that are only that.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::math::maximum;
use super::strides::{Loop, Loops};
use super::{Kernel, Strides, vectorised};
use crate::Result;
use crate::ops::{Reduce, Span, View};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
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

impl Combine {
    pub fn new(mode: Mode, source: &Strides, target: &Strides) -> Self {
        let mut outer = Loops::of([source, target]);
        // Follow the array that has each entry once; it is the larger.
        outer = outer.in_order_of(usize::from(mode == Mode::Assign || source.strides.contains(&0)));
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
    pub unsafe fn apply(&self, source: *const f64, target: *mut f64) {
        vectorised(
            #[inline(always)]
            // SAFETY: the caller's promise is passed on.
            || unsafe {
                match self.mode {
                    Mode::Assign => self.sweep(source, target, |_, new| new),
                    Mode::Add => self.sweep(source, target, |old, new| old + new),
                    Mode::Max => self.sweep(source, target, maximum),
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn sweep(&self, source: *const f64, target: *mut f64, op: impl Fn(f64, f64) -> f64 + Copy) {
        let Loop { length, strides } = self.run;
        // Strided runs go in pieces, whose cache lines the next rows use again.
        let piece = if strides[0] > 1 || strides[1] > 1 { 64 } else { length.max(1) };
        for [from, to] in self.outer.iter() {
            for start in (0..length).step_by(piece) {
                for row in 0..self.rows.length {
                    let at = |index: usize| row * self.rows.strides[index] + start * strides[index];
                    let run = Loop { length: piece.min(length - start), strides };
                    // SAFETY: these are offsets of entries of the two arrays.
                    unsafe { combine_run(source.add(from + at(0)), target.add(to + at(1)), run, op) };
                }
            }
        }
    }
}

/// One loop of target ← op(target, source), with strides `[source, target]`.
///
/// # Safety
/// Both runs are in bounds, and do not overlap.
#[inline(always)]
pub(super) unsafe fn combine_run(
    source: *const f64,
    target: *mut f64,
    run: Loop<2>,
    op: impl Fn(f64, f64) -> f64,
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
                let four: [f64; 4] =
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

impl Kernel for Combine {
    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()> {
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

impl Kernel for Reduction {
    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()> {
        // SAFETY: the output is contiguous, with `len` entries.
        unsafe {
            from_raw_parts_mut(operands[1], self.len).fill(self.start);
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

impl Kernel for Embedding {
    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()> {
        let output = operands[self.parts.len()];
        // SAFETY: the output is contiguous, and each part's span lies within it.
        unsafe {
            from_raw_parts_mut(output, self.cleared).fill(0.0);
            self.parts
                .iter()
                .zip(operands)
                .for_each(|((offset, part), &arg)| part.apply(arg, output.add(*offset)));
        }
        Ok(())
    }
}

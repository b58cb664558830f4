//! How a fused chain cuts its arrays into blocks, and finds a block in an operand that is broadcast or strided.

use std::mem::MaybeUninit;

use super::Strides;
use super::runs::copy_run;
use super::strides::{Loop, Loops};
use crate::hardware::Real;

const BLOCK_BYTES: usize = 4096;
/// Below these, a row costs more to start than to copy, and a span more than it saves.
const SHORTEST_ROW: usize = 16;
const SHORTEST_SPAN: usize = 128;

/// `size` entries in spans of `span`, each cut into blocks of at most `len`.
///
/// A block is whole rows of `width` entries, or a part of one row.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub size: usize,
    pub span: usize,
    pub len: usize,
    pub width: usize,
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Blocks {
    /// Blocks that as many of the operands as possible can be read from in place.
    pub fn new<'a, T>(size: usize, readers: impl Iterator<Item = &'a Reader> + Clone) -> Self {
        let block = BLOCK_BYTES / size_of::<T>();
        let (mut width, mut span) = (size.max(1), size.max(1));
        let candidates =
            readers.filter(|reader| reader.run.strides[0] <= 1 && reader.run.length >= SHORTEST_ROW);
        for reader in candidates.clone().filter(|_| size > 0) {
            let narrower = gcd(width, reader.run.length);
            if narrower >= SHORTEST_ROW {
                width = narrower;
            }
        }
        for reader in candidates.filter(|reader| size > 0 && reader.run.length % width == 0) {
            let shorter = gcd(span, reader.span(width));
            if shorter >= SHORTEST_SPAN {
                span = shorter;
            }
        }
        if width > block {
            return Self {
                size,
                span: width,
                len: width.div_ceil(width.div_ceil(block)).next_multiple_of(16),
                width,
            };
        }
        Self { size, span, len: (block / width * width).min(span), width }
    }

    /// Whether, in each block, the operand's rows are evenly spaced and each is contiguous or one number.
    pub fn fit(&self, reader: &Reader) -> bool {
        reader.run.strides[0] <= 1
            && reader.run.length.is_multiple_of(self.width)
            && (self.len <= self.width || reader.span(self.width).is_multiple_of(self.span))
    }
}

/// The rows of one block of an operand.
#[derive(Clone, Copy)]
pub(super) struct Rows<T> {
    pub first: *const T,
    /// From one row to the next.
    pub step: usize,
    /// Whether a row is one number throughout.
    pub repeats: bool,
}

/// Reads an operand that is not contiguous, in row-major order.
pub(super) struct Reader {
    outer: Loops<1>,
    rows: Loop<1>,
    run: Loop<1>,
}

impl Reader {
    /// `None` for a contiguous operand.
    pub fn new(operand: &Strides) -> Option<Self> {
        (!operand.is_contiguous()).then(|| {
            let mut outer = Loops::of([operand]).merged();
            let (run, rows) = (outer.pop(), outer.pop());
            Self { outer, rows, run }
        })
    }

    /// Whether each row is one number throughout.
    pub fn repeats(&self) -> bool {
        self.run.strides == [0]
    }

    pub fn is_number(&self) -> bool {
        self.repeats() && self.rows == Loop::ONCE
    }

    /// How many entries in a row have evenly spaced rows of this width.
    fn span(&self, width: usize) -> usize {
        self.run.length * if self.run.length == width { self.rows.length } else { 1 }
    }

    /// The plane, row and column of entry number `index`.
    #[inline(always)]
    fn position(&self, index: usize) -> [usize; 3] {
        let (row, column) = (index / self.run.length, index % self.run.length);
        if row < self.rows.length {
            [0, row, column]
        } else {
            [row / self.rows.length, row % self.rows.length, column]
        }
    }

    /// The block from entry number `start` on, for blocks that [fit](Blocks::fit).
    #[inline(always)]
    pub fn rows<T>(&self, source: *const T, start: usize, width: usize) -> Rows<T> {
        let ([plane, row, column], [down], [across]) =
            (self.position(start), self.rows.strides, self.run.strides);
        let first = source.wrapping_add(self.outer.offsets(plane)[0] + row * down + column * across);
        Rows {
            first,
            step: if self.run.length == width { down } else { width * across },
            repeats: across == 0,
        }
    }

    /// Fills `output` with the entries from number `start` on.
    ///
    /// # Safety
    /// `source` is the operand, and has that many entries.
    #[inline(always)]
    pub unsafe fn read<T: Real>(&self, source: *const T, start: usize, output: &mut [MaybeUninit<T>]) {
        let ([mut plane, mut row, mut column], mut done) = (self.position(start), 0);
        while done < output.len() {
            let [base] = self.outer.offsets(plane);
            while row < self.rows.length && done < output.len() {
                let length = (self.run.length - column).min(output.len() - done);
                let offset = base + row * self.rows.strides[0] + column * self.run.strides[0];
                let run = Loop { length, strides: [self.run.strides[0], 1] };
                // SAFETY: the run lies within one row of the operand, and within `output`.
                unsafe { copy_run(source.add(offset), output.as_mut_ptr().add(done).cast(), run) };
                (done, row, column) = (done + length, row + 1, 0);
            }
            (plane, row) = (plane + 1, 0);
        }
    }
}

//! Σₙ given\[a, n\] formed\[b, n\], where the second factor is itself a product and too large for the cache.

use std::ops::Range;

use ad_core::ndarray::ArrayD;
use ad_core::{Var, concatenate, einsum};

use super::sample::chunks;

/// The second factor is formed about this many rows at a time, and multiplied while they are in cache.
const FORMED_ROWS: usize = 256;

/// Whether a is the result's last axis. A matrix product copies the factor that gives it, so that should be the
/// shorter one, unless it is too short to fill vectors.
fn given_is_last(given: usize, formed: usize) -> bool {
    (given < formed) == (given.min(formed) >= 16)
}

/// `form` gives a range of the second factor's first axis, whose length is `lead`, with `width` rows for each index.
/// In both factors, all axes but the samples count as one.
pub(super) fn record(given: Var, [lead, width]: [usize; 2], form: impl Fn(Range<usize>) -> Var) -> Var {
    let samples = given.dim(given.ndim() - 1);
    let rows = |factor: Var| factor.reshape([factor.size() / samples, samples]);
    let given = rows(given);
    let (subscripts, axis) =
        if given_is_last(given.dim(0), lead * width) { ("an,bn->ba", 0) } else { ("an,bn->ab", 1) };
    let step = if lead * width > 4 * FORMED_ROWS { FORMED_ROWS.div_ceil(width) } else { lead };
    let parts: Vec<Var> =
        chunks(0..lead, step).map(|part| einsum(subscripts, given, rows(form(part)))).collect();
    if let [whole] = parts[..] { whole } else { concatenate(&parts, axis) }
}

/// The result of [`record`].
#[derive(Clone, Copy)]
pub(super) struct Term<'a> {
    entries: &'a [f64],
    strides: [usize; 2],
}

impl<'a> Term<'a> {
    /// `given` is the number of rows of that factor.
    pub fn new(result: &'a ArrayD<f64>, given: usize) -> Self {
        let formed = result.len() / given;
        let strides = if given_is_last(given, formed) { [1, given] } else { [formed, 1] };
        Self { entries: result.as_slice().expect("a plan's results are contiguous"), strides }
    }

    pub fn at(self, a: usize, b: usize) -> f64 {
        self.entries[a * self.strides[0] + b * self.strides[1]]
    }
}

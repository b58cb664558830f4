//! The innermost loops of copies and reductions.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::strides::Loop;

/// Combines all the rows into one, N columns at a time, and gives the first column that is left over.
///
/// # Safety
/// The rows are contiguous and in bounds, and do not overlap the target.
#[inline(always)]
pub(super) unsafe fn fold_rows<T: Copy, const N: usize>(
    source: *const T,
    target: *mut T,
    rows: Loop<2>,
    mut columns: Range<usize>,
    op: impl Fn(T, T) -> T,
) -> usize {
    while columns.len() >= N {
        // SAFETY: the caller's promise.
        unsafe {
            let target = target.add(columns.start).cast::<[T; N]>();
            let mut totals = *target;
            for row in 0..rows.length {
                let new = &*source.add(row * rows.strides[0] + columns.start).cast::<[T; N]>();
                (0..N).for_each(|lane| totals[lane] = op(totals[lane], new[lane]));
            }
            *target = totals;
        }
        columns.start += N;
    }
    columns.start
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

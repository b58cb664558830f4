//! Visits each pair of mirror-image entries of a square matrix, in cache-sized blocks shared between threads.

use faer::MatMut;
use ndarray::ArrayRef2;

use super::view::as_faer_mut;
use crate::hardware::join;
use crate::{Result, validate};

/// One cache line. Rows that are a power of two apart share a cache set, which holds about this many lines.
const TILE: usize = 8;
/// Visiting fewer pairs than this is not worth another thread.
const THREADED_PAIRS: usize = 1 << 17;

/// Makes a square matrix symmetric where only one entry of each pair was computed: the one in the row of lower
/// rank, or between equal ranks the one above the diagonal.
pub fn mirror(matrix: &mut ArrayRef2<f64>, ranks: &[usize]) -> Result<()> {
    validate::shape("matrix", matrix.shape(), &[ranks.len(); 2])?;
    for_pairs(as_faer_mut(matrix), &|above, below, [i, j]| {
        if ranks[i] <= ranks[j] { *below = *above } else { *above = *below }
    });
    Ok(())
}

/// Copies the lower triangle over the upper one.
pub(crate) fn mirror_lower<T: Copy + Send>(matrix: MatMut<T>) {
    for_pairs(matrix, &|above, below, _| *above = *below);
}

/// Calls `visit` with entries (i, j) and (j, i), and `[i, j]`, for each i < j.
pub(crate) fn for_pairs<T: Send>(matrix: MatMut<T>, visit: &(impl Fn(&mut T, &mut T, [usize; 2]) + Sync)) {
    within(matrix, 0, visit);
}

fn both(pairs: usize, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    if pairs < THREADED_PAIRS {
        first();
        second();
    } else {
        join(first, second);
    }
}

fn half(length: usize) -> usize {
    if length > TILE { (length / 2).next_multiple_of(TILE) } else { length / 2 }
}

fn within<T: Send>(matrix: MatMut<T>, start: usize, visit: &(impl Fn(&mut T, &mut T, [usize; 2]) + Sync)) {
    let (n, half) = (matrix.nrows(), half(matrix.nrows()));
    if n > 1 {
        let (first, above, below, second) = matrix.split_at_mut(half, half);
        let diagonal =
            || both(n * n / 4, || within(first, start, visit), || within(second, start + half, visit));
        both(n * n / 2, || between(above, below.transpose_mut(), [start, start + half], visit), diagonal);
    }
}

/// `below` is transposed, so that it lines up with `above`, whose first entry is at `corner`.
fn between<T: Send>(
    mut above: MatMut<T>,
    mut below: MatMut<T>,
    corner @ [row, column]: [usize; 2],
    visit: &(impl Fn(&mut T, &mut T, [usize; 2]) + Sync),
) {
    let (rows, columns) = above.shape();
    if rows.max(columns) > 8 * TILE {
        let (above, below, other) = if rows >= columns {
            (
                above.split_at_row_mut(half(rows)),
                below.split_at_row_mut(half(rows)),
                [row + half(rows), column],
            )
        } else {
            let half = half(columns);
            (above.split_at_col_mut(half), below.split_at_col_mut(half), [row, column + half])
        };
        return both(
            rows * columns,
            || between(above.0, below.0, corner, visit),
            || between(above.1, below.1, other, visit),
        );
    }
    assert_eq!(below.shape(), (rows, columns));
    for left in (0..columns).step_by(TILE) {
        for i in 0..rows {
            for j in left..columns.min(left + TILE) {
                visit(&mut above[(i, j)], &mut below[(i, j)], [row + i, column + j]);
            }
        }
    }
}

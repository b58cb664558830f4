//! Completes a symmetric matrix from one entry of each pair.

use ad_core::ndarray::{ArrayViewMut2, Axis, Zip};

use super::THREADED_ENTRIES;

/// A block of this side, and its mirror image, stay in the fastest cache.
const TILE: usize = 32;

fn both(entries: usize, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    if entries < 2 * THREADED_ENTRIES {
        first();
        second();
    } else {
        rayon::join(first, second);
    }
}

/// Copies entry (i, j) over (j, i) wherever (rank, index) is lower for i than for j.
pub(super) fn mirror(matrix: ArrayViewMut2<f64>, ranks: &[usize]) {
    if ranks.len() < 2 {
        return;
    }
    let (half, entries) = (ranks.len() / 2, matrix.len() / 2);
    let (top, bottom) = matrix.split_at(Axis(0), half);
    let ((first, above), (below, second)) = (top.split_at(Axis(1), half), bottom.split_at(Axis(1), half));
    let (early, late) = ranks.split_at(half);
    let diagonal = || both(entries / 2, || mirror(first, early), || mirror(second, late));
    both(entries, || exchange(above, below.reversed_axes(), [early, late]), diagonal);
}

/// `below` is transposed, so that it lines up with `above`. `ranks` are those of their rows and columns.
fn exchange(mut above: ArrayViewMut2<f64>, mut below: ArrayViewMut2<f64>, ranks: [&[usize]; 2]) {
    let (axis, entries) = (usize::from(ranks[1].len() > ranks[0].len()), above.len());
    if ranks[axis].len() > TILE {
        let half = ranks[axis].len() / 2;
        let (above, below) = (above.split_at(Axis(axis), half), below.split_at(Axis(axis), half));
        let (mut first, mut second) = (ranks, ranks);
        (first[axis], second[axis]) = ranks[axis].split_at(half);
        both(entries, || exchange(above.0, below.0, first), || exchange(above.1, below.1, second));
    } else if ranks[0].iter().max() <= ranks[1].iter().min() {
        below.assign(&above);
    } else {
        Zip::indexed(&mut above).and(&mut below).for_each(|(i, j), above, below| {
            if ranks[0][i] <= ranks[1][j] { *below = *above } else { *above = *below }
        });
    }
}

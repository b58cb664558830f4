//! Completes a symmetric matrix from one entry of each pair.

use faer::MatMut;
use ndarray::ArrayRef2;

use super::view::as_faer_mut;
use crate::kernels::join;
use crate::{Result, validate};

/// A block of this side, and its mirror image, stay in the fastest cache.
const TILE: usize = 32;
/// Copying fewer entries than this is not worth another thread.
const THREADED_ENTRIES: usize = 1 << 17;

/// Makes a square matrix symmetric where only one entry of each pair was computed: the one in the row of lower
/// rank, or between equal ranks the one above the diagonal.
pub fn mirror(matrix: &mut ArrayRef2<f64>, ranks: &[usize]) -> Result<()> {
    validate::shape("matrix", matrix.shape(), &[ranks.len(); 2])?;
    within(as_faer_mut(matrix), ranks);
    Ok(())
}

/// Copies the lower triangle over the upper one.
pub(crate) fn mirror_lower(matrix: MatMut<f64>) {
    let ranks = vec![0; matrix.nrows()];
    within(matrix.transpose_mut(), &ranks);
}

fn both(entries: usize, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    if entries < THREADED_ENTRIES {
        first();
        second();
    } else {
        join(first, second);
    }
}

fn settle(above: &mut f64, below: &mut f64, row_rank: usize, column_rank: usize) {
    if row_rank <= column_rank { *below = *above } else { *above = *below }
}

fn within(mut matrix: MatMut<f64>, ranks: &[usize]) {
    let (n, half) = (ranks.len(), ranks.len() / 2);
    if n <= 8 {
        for (i, j) in (0..n).flat_map(|j| (0..j).map(move |i| (i, j))) {
            let (mut above, mut below) = (matrix[(i, j)], matrix[(j, i)]);
            settle(&mut above, &mut below, ranks[i], ranks[j]);
            (matrix[(i, j)], matrix[(j, i)]) = (above, below);
        }
        return;
    }
    let ((first, above, below, second), (early, late)) =
        (matrix.split_at_mut(half, half), ranks.split_at(half));
    let diagonal = || both(n * n / 4, || within(first, early), || within(second, late));
    both(n * n / 2, || between(above, below.transpose_mut(), early, late), diagonal);
}

/// `below` is transposed, so that it lines up with `above`. The ranks are those of their rows and columns.
fn between(mut above: MatMut<f64>, mut below: MatMut<f64>, rows: &[usize], columns: &[usize]) {
    let entries = rows.len() * columns.len();
    if rows.len() > TILE.max(columns.len()) {
        let half = rows.len() / 2;
        let (above, below, rows) =
            (above.split_at_row_mut(half), below.split_at_row_mut(half), rows.split_at(half));
        both(
            entries,
            || between(above.0, below.0, rows.0, columns),
            || between(above.1, below.1, rows.1, columns),
        );
    } else if columns.len() > TILE {
        let half = columns.len() / 2;
        let (above, below, own) =
            (above.split_at_col_mut(half), below.split_at_col_mut(half), columns.split_at(half));
        both(entries, || between(above.0, below.0, rows, own.0), || between(above.1, below.1, rows, own.1));
    } else if rows.iter().max() <= columns.iter().min() {
        below.copy_from(above);
    } else {
        for (i, j) in (0..rows.len()).flat_map(|i| (0..columns.len()).map(move |j| (i, j))) {
            settle(&mut above[(i, j)], &mut below[(i, j)], rows[i], columns[j]);
        }
    }
}

//! Completes a symmetric matrix from one entry of each pair.

use ad_core::ndarray::Array2;

use super::sample::chunks;

/// Copies entry (i, j) over (j, i) wherever (rank, index) is lower for i than for j.
pub(super) fn mirror(matrix: &mut Array2<f64>, ranks: &[usize]) {
    const TILE: usize = 16;
    let n = ranks.len();
    let Some(entries) = matrix.as_slice_mut() else { return };
    let tiles: Vec<_> = chunks(0..n, TILE)
        .map(|tile| (ranks[tile.clone()].iter().min(), ranks[tile.clone()].iter().max(), tile))
        .collect();
    for (position, (least, _, lower)) in tiles.iter().enumerate() {
        for (other, (_, greatest, upper)) in tiles[..=position].iter().enumerate() {
            if other < position && greatest <= least {
                let (above, below) = entries.split_at_mut(lower.start * n);
                for (row, j) in below.chunks_mut(n).zip(lower.clone()) {
                    let column = above[upper.start * n + j..].iter().step_by(n);
                    row[upper.clone()].iter_mut().zip(column).for_each(|(to, from)| *to = *from);
                }
                continue;
            }
            for j in lower.clone() {
                for i in upper.start..upper.end.min(j) {
                    let (from, to) =
                        if ranks[i] <= ranks[j] { (i * n + j, j * n + i) } else { (j * n + i, i * n + j) };
                    entries[to] = entries[from];
                }
            }
        }
    }
}

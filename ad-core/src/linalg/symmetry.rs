//! Checking, and restoring, the symmetry of a matrix.

use faer::MatMut;
use ndarray::{Array2, ArrayRef2};

use super::mirror::for_pairs;
use super::view::as_faer_mut;
use crate::{Error, Result, validate};

/// Rounding leaves far less asymmetry than this, relative to the largest entry, and a mistake far more.
const ASYMMETRY: f64 = 1e-6;

/// Requires a square, finite matrix that is symmetric up to rounding: |Aᵢⱼ − Aⱼᵢ| ≤ 10⁻⁶ max |A|.
pub fn require_symmetric(name: &str, a: &ArrayRef2<f64>) -> Result<()> {
    require_square(name, a)?;
    validate::finite(name, a)?;
    let mut worst = (0.0, 0, 0);
    for_lower(a.nrows(), |i, j| {
        let gap = (a[[i, j]] - a[[j, i]]).abs();
        if gap > worst.0 {
            worst = (gap, i, j);
        }
    });
    let (gap, i, j) = worst;
    if gap == 0.0 || gap <= ASYMMETRY * largest_magnitude(a) {
        return Ok(());
    }
    let (below, above) = (a[[i, j]], a[[j, i]]);
    Err(Error::invalid(name, format!("is not symmetric: entry ({i}, {j}) is {below}, ({j}, {i}) is {above}")))
}

/// The symmetric part ½(A + Aᵀ) of a square matrix.
pub fn symmetrize(mut a: Array2<f64>) -> Result<Array2<f64>> {
    require_square("matrix", &a)?;
    validate::finite("matrix", &a)?;
    average_pairs(as_faer_mut(&mut a));
    Ok(a)
}

pub(crate) fn average_pairs(a: MatMut<f64>) {
    for_pairs(a, &|above, below, _| {
        *above = 0.5 * *above + 0.5 * *below;
        *below = *above;
    });
}

pub(crate) fn require_square(name: &str, a: &ArrayRef2<f64>) -> Result<()> {
    if a.is_square() {
        return Ok(());
    }
    Err(Error::invalid(name, format!("must be square, found shape {:?}", a.shape())))
}

pub(super) fn largest_magnitude(a: &ArrayRef2<f64>) -> f64 {
    a.fold(0.0, |largest, x| x.abs().max(largest))
}

/// Visits each (i, j) with j < i, tile by tile, so that both an entry and its mirror image are in cache.
fn for_lower(n: usize, mut visit: impl FnMut(usize, usize)) {
    const TILE: usize = 8;
    for top in (0..n).step_by(TILE) {
        for left in (0..=top).step_by(TILE) {
            for i in top..n.min(top + TILE) {
                (left..i.min(left + TILE)).for_each(|j| visit(i, j));
            }
        }
    }
}

//! Choosing inducing points among the training inputs.

use ad_core::ndarray::{Array1, Array2, Axis, Ix1};
use ad_core::random::Rng;
use ad_core::{Plan, Result, Var};

use crate::Kernel;
use crate::data::{Data, compute, outputs, typed};

/// Up to `count` distinct rows, M × D, from a subsample when the data are large.
///
/// Each is the row whose variance the earlier ones explain least: the pivots of a pivoted Cholesky factorisation.
/// Once they explain it all, each is the row farthest from the earlier ones, so that there are still enough if the
/// fit shortens the length scales.
pub(super) fn greedy(kernel: &Kernel, data: &Data, count: usize, rng: &mut impl Rng) -> Result<Array2<f64>> {
    let pool = data.subsample(count.saturating_mul(4).max(4096), rng);
    let count = count.min(pool.rows());
    let cross = Plan::trace(&[&[pool.columns(), 1]], |point: &[Var]| {
        vec![kernel.bind(&kernel.constants(), &[]).cross(point[0], pool.on_tape().0).flatten()]
    })?;
    let mut variance = compute::<Ix1>(|| kernel.bind(&kernel.constants(), &[]).diagonal(pool.on_tape().0))?;
    let negligible = 1e-8 * variance.fold(0.0, |largest, v| v.max(largest));
    let (_, spreads) = pool.column_scales();
    let mut distance = Array1::from_elem(pool.rows(), f64::MAX);
    let mut factor = Array2::<f64>::zeros((count, pool.rows()));
    let mut chosen = Vec::new();
    while chosen.len() < count {
        let informative = first_largest(&variance, negligible);
        let Some(pivot) = informative.or_else(|| first_largest(&distance, 0.0)) else { break };
        if informative.is_some() {
            let [row] = outputs(cross.run(&[pool.inputs.column(pivot).insert_axis(Axis(1)).into_dyn()])?)?;
            let mut row: Array1<f64> = typed(row)?;
            for earlier in factor.rows().into_iter().take(chosen.len()) {
                row.scaled_add(-earlier[pivot], &earlier);
            }
            row /= variance[pivot].sqrt();
            variance -= &row.pow2();
            factor.row_mut(chosen.len()).assign(&row);
        }
        let mut squares = Array1::zeros(pool.rows());
        for (column, spread) in pool.inputs.rows().into_iter().zip(&spreads) {
            squares.zip_mut_with(&column, |sum: &mut f64, x| *sum += ((x - column[pivot]) / spread).powi(2));
        }
        distance.zip_mut_with(&squares, |nearest, square| *nearest = nearest.min(*square));
        // A white term leaves variance at the chosen row and at its repeats.
        variance.zip_mut_with(&distance, |variance, &distance| *variance *= f64::from(distance > 0.0));
        chosen.push(pivot);
    }
    Ok(pool.inputs.t().select(Axis(0), &chosen).as_standard_layout().into_owned())
}

/// The first entry that ties with the largest, if that is above `floor`. Ties are taken loosely, so that the
/// rounding of other units does not change the choice.
fn first_largest(values: &Array1<f64>, floor: f64) -> Option<usize> {
    let largest = values.fold(floor, |largest, v| v.max(largest));
    values.iter().position(|&v| v > floor && v >= (1.0 - 1e-4) * largest)
}

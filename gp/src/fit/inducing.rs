//! Choosing inducing points among the training inputs.

use ad_core::linalg::matvec;
use ad_core::ndarray::{Array1, Array2, Axis, Ix1};
use ad_core::random::{Rng, RngExt};
use ad_core::{Plan, Result, Var};

use crate::Kernel;
use crate::data::{Data, compute, outputs, typed};

/// The most points that are chosen by their variance, whose cost grows as their square.
const PIVOTS: usize = 512;

/// Up to `count` distinct rows, M × D, from a subsample when the data are large.
///
/// Each is drawn by the variance that the earlier ones leave unexplained: the pivots of a randomly pivoted Cholesky
/// factorisation. Taking the largest would spend the points on outlying rows. Once they explain it all, each is drawn
/// by its squared distance from the earlier ones, so that there are still enough if the fit shortens the length scales.
pub(crate) fn choose(kernel: &Kernel, data: &Data, count: usize, rng: &mut impl Rng) -> Result<Array2<f64>> {
    let pool = data.subsample(count.saturating_mul(4).max(4096), rng);
    let count = count.min(pool.rows());
    let cross = Plan::trace(&[&[pool.columns(), 1]], |point: &[Var]| {
        // The origin moves to that one point, so the fastest route is accurate.
        let ranges = vec![0.0; pool.columns()];
        vec![kernel.bind(&kernel.constants(), &ranges).cross(point[0], pool.on_tape().0).flatten()]
    })?;
    let mut variance = compute::<Ix1>(|| kernel.bind(&kernel.constants(), &[]).diagonal(pool.on_tape().0))?;
    let negligible = 1e-8 * &variance;
    let units = kernel.shortest_lengths(&pool.column_scales().1);
    let mut distance = Array1::from_elem(pool.rows(), 1e100);
    let mut factor = Array2::<f64>::zeros((count.min(PIVOTS), pool.rows()));
    let mut chosen = Vec::new();
    while chosen.len() < count {
        let informative = (chosen.len() < PIVOTS).then(|| draw(&variance, rng)).flatten();
        let Some(pivot) = informative.or_else(|| draw(&distance, rng)) else { break };
        if informative.is_some() {
            let [row] = outputs(cross.run(&[pool.inputs.column(pivot).insert_axis(Axis(1)).into_dyn()])?)?;
            let earlier = factor.slice_axis(Axis(0), (..chosen.len()).into());
            let row =
                (typed::<Ix1>(row)? - matvec(&earlier.t(), &earlier.column(pivot))?) / variance[pivot].sqrt();
            variance -= &row.pow2();
            factor.row_mut(chosen.len()).assign(&row);
        }
        distance.zip_mut_with(&pool.squared_distances(pivot, &units), |nearest, square| {
            *nearest = nearest.min(*square)
        });
        // A white term leaves variance at the chosen row and at its repeats.
        for ((variance, negligible), &distance) in variance.iter_mut().zip(&negligible).zip(&distance) {
            *variance *= f64::from(*variance > *negligible && distance > 0.0);
        }
        chosen.push(pivot);
    }
    Ok(pool.inputs.t().select(Axis(0), &chosen).as_standard_layout().into_owned())
}

/// The weightier of two entries, each drawn in proportion to its weight, unless all weights are zero.
fn draw(weights: &Array1<f64>, rng: &mut impl Rng) -> Option<usize> {
    let total = weights.sum();
    let mut one = || {
        let mut left = total * rng.random::<f64>();
        weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        })
    };
    // Ties are taken loosely, so that the rounding of other units does not change the choice.
    (0..2).filter_map(|_| one()).reduce(|a, b| if weights[b] > 1.0001 * weights[a] { b } else { a })
}

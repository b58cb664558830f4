//! Whether a sparse model needs more inducing points.
//!
//! The bound cannot say. A model with too few points for a fine scale takes it for noise, and is then so smooth that
//! more points add nothing. But true noise does not make the residuals of neighbouring rows alike, and that does.

use ad_core::ndarray::{Array2, ArrayRef2};
use ad_core::random::Rng;
use ad_core::random::rand::seq::{SliceRandom, index};
use ad_core::{Result, Var, evaluate, gradients, stack};

use crate::data::{Data, typed};
use crate::state::State;
use crate::tape::unexplained;

/// The most pairs in each set, and the most distances between rows that are computed to find them.
const PAIRS: usize = 4096;
const DISTANCES: usize = 200_000_000;
/// Neighbours' residuals are alike if their correlation is this high, and this many standard errors above zero.
const CORRELATION: f64 = 0.1;
const STANDARD_ERRORS: f64 = 5.0;
/// What the bound may lose to the variance that the points leave unexplained, in nats for each row.
const UNEXPLAINED_LOSS: f64 = 0.01;
/// A noise variance below this share of the targets' is as small as the jitter allows.
const NO_NOISE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shortfall {
    None,
    /// The points explain too little of the kernel that was fitted.
    Variance,
    /// The residuals are not noise.
    FineScale,
}

/// Sets of pairs of near rows: nearest in all columns together, and next to each other in each column alone.
pub(super) struct Neighbours(Vec<Vec<[usize; 2]>>);

impl Neighbours {
    pub fn new(data: &Data, rng: &mut impl Rng) -> Self {
        let (rows, (_, spreads)) = (data.rows(), data.column_scales());
        let probes = (DISTANCES / data.inputs.len()).clamp(256, PAIRS / 4).min(rows);
        // Copies of a row say nothing of the scale.
        let nearest = index::sample(rng, rows, probes).into_iter().filter_map(|row| {
            let others =
                data.squared_distances(row, &spreads).into_iter().enumerate().filter(|(_, d)| *d > 0.0);
            others.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(other, _)| [row, other])
        });
        let mut sets = vec![nearest.collect()];
        for column in data.inputs.rows() {
            // Shuffled, so that ties do not keep the order of the file.
            let mut order: Vec<usize> = (0..rows).collect();
            order.shuffle(rng);
            order.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
            let pairs = order.windows(2).step_by(rows.div_ceil(PAIRS)).map(|pair| [pair[0], pair[1]]);
            sets.push(pairs.filter(|&[a, b]| data.inputs.column(a) != data.inputs.column(b)).collect());
        }
        Self(sets)
    }

    /// What a trained model lacks. `spread` is that of its latent function.
    pub fn shortfall(&self, state: &State, data: &Data, spread: f64) -> Result<Shortfall> {
        let each = state.posterior_q(data)?;
        let [scores, loss, precision] = evaluate(|| {
            let (values, (x, y)) = (state.constants(), data.on_tape());
            let (model, each) = (state.bind(&values), Vec::from_iter(each.iter().map(|q| q.on_tape())));
            let a = model.whitened_cross(x);
            let f = model.marginals(&each, a, x);
            let expected = model.likelihood.expected_log_density(x, y, &f).sum();
            let slopes = |wrt: Vec<Var>| stack(&gradients(expected, &wrt), 0);
            let (means, variances) = f.iter().map(|f| (f.mean, f.variance)).unzip();
            let cost = -slopes(variances).sum_axis(0);
            [slopes(means) * spread, (cost * unexplained(a, model.diagonal(x))).mean(), 2.0 * cost.mean()]
        })?;
        // The slope in the mean is the residual over the noise, and has its like under any likelihood.
        let scores: Array2<f64> = typed(scores)?;
        Ok(if state.likelihood.has_units() && precision.sum() * spread * spread * NO_NOISE > 1.0 {
            Shortfall::None
        } else if self.0.iter().any(|pairs| are_alike(&scores, pairs)) {
            Shortfall::FineScale
        } else if loss.sum() > UNEXPLAINED_LOSS {
            Shortfall::Variance
        } else {
            Shortfall::None
        })
    }
}

fn are_alike(scores: &ArrayRef2<f64>, pairs: &[[usize; 2]]) -> bool {
    let dot = |a: usize, b: usize| scores.column(a).dot(&scores.column(b));
    let sum = |term: &dyn Fn(usize, usize) -> f64| pairs.iter().map(|&[a, b]| term(a, b)).sum::<f64>();
    let (shared, whole) = (sum(&dot), sum(&|a, b| 0.5 * (dot(a, a) + dot(b, b))));
    shared > CORRELATION * whole && shared > STANDARD_ERRORS * sum(&|a, b| dot(a, b).powi(2)).sqrt()
}

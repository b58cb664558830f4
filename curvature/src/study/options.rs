//! A study's settings.

use ad_core::ndarray::Array1;
use serde::Serialize;

use super::Approximation;
use crate::compare::Metric;

/// What to measure, and whether to train first. The default measures everything once, at the given parameters.
#[derive(Clone, Debug, Serialize)]
pub struct Study {
    /// How to train from the given parameters. With `None` there is one checkpoint, at those parameters.
    pub training: Option<Training>,
    /// The approximations to measure; it is an error if the problem does not have one of them. With `None` all are
    /// tried, and [`Checkpoint::unavailable`](super::Checkpoint::unavailable) explains any that are left out.
    pub approximations: Option<Vec<Approximation>>,
    /// What to measure beside the Frobenius error. With `None`, a dense study measures the spectral, diagonal and
    /// block Frobenius errors, the top eigenpairs and the Newton step, and a matrix-free one nothing more.
    #[serde(skip)]
    pub metrics: Option<Vec<Metric>>,
    /// The most parameters for which matrices are made dense. The default is 4,096.
    pub dense_limit: usize,
    /// The probes for Hutchinson's diagonal and for each matrix-free estimate: at least 4, and 32 by default.
    pub probes: usize,
    /// The rank of [`Approximation::GgnLowRank`]. The default is 10.
    pub rank: usize,
    /// The seed of every probe and of the Monte Carlo Fisher. The default is 0.
    pub seed: u64,
}

impl Default for Study {
    fn default() -> Self {
        Self {
            training: None,
            approximations: None,
            metrics: None,
            dense_limit: 4096,
            probes: 32,
            rank: 10,
            seed: 0,
        }
    }
}

/// Full-batch Adam: an epoch is one step. Its rate rises over the first 20 steps, and falls to zero along a cosine.
#[derive(Clone, Debug, Serialize)]
pub struct Training {
    /// The number of steps. The default is 1,000.
    pub epochs: usize,
    /// The peak learning rate. The default is 0.01.
    pub learning_rate: f64,
    /// The most checkpoints. The first is at the start and the last at the end; the others are evenly spaced in the
    /// logarithm of the epoch. With `None` there are 8 in a dense study of up to 2,048 parameters, and otherwise 3.
    pub checkpoints: Option<usize>,
    /// A positive factor on each parameter's steps, for a model whose parameters differ greatly in size.
    #[serde(skip)]
    pub step_scale: Option<Array1<f64>>,
}

impl Default for Training {
    fn default() -> Self {
        Self { epochs: 1000, learning_rate: 0.01, checkpoints: None, step_scale: None }
    }
}

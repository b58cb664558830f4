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
    /// The approximations to measure, whatever they cost; it is an error if the problem does not have one of them.
    /// With `None` all are tried, and [`Checkpoint::unavailable`](super::Checkpoint::unavailable) explains any that
    /// are left out.
    pub approximations: Option<Vec<Approximation>>,
    /// What to measure beside the Frobenius error. With `None`, a dense study measures the spectral, diagonal and
    /// block Frobenius errors, the top eigenpairs and the Newton step, and any study adds the damped inverses and each
    /// layer's eigenvalues as far as the budget goes.
    #[serde(skip)]
    pub metrics: Option<Vec<Metric>>,
    /// The floating-point operations for each checkpoint. With `None` it is those of 128 Hessian-vector products, but
    /// at least 1.5 × 10¹² and at most 3 × 10¹³. [`StudyResults::cost`](super::StudyResults::cost) has what it left out.
    pub budget: Option<f64>,
    /// The most bytes that an optional figure may hold. The default is 2 GiB.
    pub memory: usize,
    /// The most parameters for which matrices are made dense, if the budget covers that. The default is 4,096, and a
    /// greater limit holds whatever the budget.
    pub dense_limit: usize,
    /// The probes for Hutchinson's diagonal and for each matrix-free estimate: at least 4, and 32 by default. A tight
    /// budget gives the estimates fewer, unless this is above the default.
    pub probes: usize,
    /// The draws of each random approximation. The default is 4.
    pub draws: usize,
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
            budget: None,
            memory: 1 << 31,
            dense_limit: 4096,
            probes: 32,
            draws: 4,
            rank: 10,
            seed: 0,
        }
    }
}

impl Study {
    pub(super) fn wanted(&self) -> Vec<Approximation> {
        let is_wanted =
            |kind: &Approximation| self.approximations.as_ref().is_none_or(|named| named.contains(kind));
        Approximation::ALL.into_iter().filter(is_wanted).collect()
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
    /// logarithm of the epoch. With `None` there are 8, or 3 if each takes over 5 × 10¹¹ operations.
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

//! Several classes: p(y = c) is the softmax of one latent function for each.
//!
//! Expectations are means over fixed draws, whose first three moments are exact. So they are smooth functions of the
//! marginals, and the same for a row wherever it stands.

use ad_core::{Error, Var, stack};

use super::{Family, Likelihood};
use crate::data::column;
use crate::normal::balanced_draws;
use crate::tape::Prediction;

const PAIRS_TO_FIT: usize = 32;
const PAIRS_TO_PREDICT: usize = 2048;

impl Likelihood {
    /// While it is fitted, it also has the parameter `intercepts`, with a value for each class.
    pub(crate) fn softmax() -> Self {
        Self::of(Family::Softmax, Vec::new())
    }

    /// The number of latent functions that it joins.
    pub(crate) fn latents(&self) -> usize {
        self.group
            .find("intercepts")
            .filter(|_| matches!(self.family, Family::Softmax))
            .map_or(1, |p| p.value.len())
    }

    /// Whether E log p(y | f), as it is computed, never rises with the variance of f.
    pub(crate) fn has_concave_expectation(&self) -> bool {
        !matches!(self.family, Family::StudentT | Family::Softmax | Family::Custom { .. })
    }
}

/// E log p(y | f) for each row, where y is the index of its class.
pub(super) fn expected_log_density(intercepts: Var, y: Var, latents: &[Prediction]) -> Var {
    let mean = stacked(latents, |f| f.mean) + column(intercepts);
    let own = (column(Var::arange(latents.len())).equal(y) * mean).sum_axis(0);
    own - draws(mean, latents, PAIRS_TO_FIT).logsumexp_axis(0).mean_axis(0)
}

/// log E softmax(f), as classes × rows.
pub(crate) fn log_probabilities(latents: &[Prediction]) -> Var {
    let each = draws(stacked(latents, |f| f.mean), latents, PAIRS_TO_PREDICT).log_softmax(0);
    each.logsumexp_axis(1) - (each.dim(1) as f64).ln()
}

/// Classes × draws × rows.
fn draws(mean: Var, latents: &[Prediction], pairs: usize) -> Var {
    let standard = balanced_draws(pairs.max(latents.len()), latents.len());
    let standard = standard.map_or_else(Var::fail, |draws| Var::constant(&draws).t());
    let deviation = stacked(latents, |f| f.variance.maximum(1e-300).sqrt());
    mean.insert_axis(1) + standard.insert_axis(2) * deviation.insert_axis(1)
}

fn stacked(latents: &[Prediction], part: impl Fn(&Prediction) -> Var) -> Var {
    stack(&latents.iter().map(part).collect::<Vec<_>>(), 0)
}

pub(super) fn needs_every_class() -> Var {
    Var::fail(Error::invalid(
        "softmax",
        "needs every class; ask the classifier, or predict this one's latent f",
    ))
}

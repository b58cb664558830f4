//! How long a stochastic estimator runs.

use ad_core::validate;

use super::Probes;
use crate::{Error, Result};

/// A tolerance is not tested on fewer products: their standard error is itself too uncertain.
pub(super) const FIRST_CHECK: usize = 32;

/// A bound on the standard error. For a diagonal, it is on the Euclidean norms of the errors and of the entries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// A fraction of the value. The value counts as three standard errors nearer zero than its estimate, so
    /// noise around a true zero cannot meet this tolerance.
    Relative(f64),
    /// In the value's own units.
    Absolute(f64),
}

/// What a stochastic estimator may spend. A plain number converts to a fixed count of products.
///
/// ```
/// use curvature::estimate::{Budget, Probes, Tolerance};
///
/// let fixed = Budget::from(64);
/// let adaptive = Budget::from(1000).until(Tolerance::Relative(0.01)).probes(Probes::Gaussian);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub(super) products: usize,
    pub(super) tolerance: Option<Tolerance>,
    pub(super) probes: Probes,
}

impl From<usize> for Budget {
    fn from(products: usize) -> Self {
        Self { products, tolerance: None, probes: Probes::default() }
    }
}

impl Budget {
    /// Stops before the products run out if the standard error meets this tolerance.
    pub fn until(self, tolerance: Tolerance) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Draws the probes from this distribution.
    pub fn probes(self, probes: Probes) -> Self {
        Self { probes, ..self }
    }

    pub(super) fn require(self, least: usize) -> Result<Self> {
        if let Some(Tolerance::Relative(bound) | Tolerance::Absolute(bound)) = self.tolerance {
            validate::positive("tolerance", bound)?;
        }
        if self.products < least {
            let reason = format!("this estimator needs at least {least} products, found {}", self.products);
            return Err(Error::invalid("budget", reason));
        }
        Ok(self)
    }

    /// The totals of products at which to test the tolerance, each `growth` times the last. The final one is
    /// the whole budget.
    pub(super) fn checkpoints(self, growth: f64) -> impl Iterator<Item = usize> {
        let first = if self.tolerance.is_some() { FIRST_CHECK } else { self.products };
        std::iter::successors(Some(first.min(self.products)), move |&last| {
            (last < self.products).then(|| ((last as f64 * growth) as usize).min(self.products))
        })
    }

    /// Whether an estimate of this size, with this standard error, is good enough.
    pub(super) fn is_met(self, size: f64, standard_error: f64, products: usize) -> bool {
        let bound = match self.tolerance {
            None => return true,
            Some(Tolerance::Relative(fraction)) => fraction * (size - 3.0 * standard_error),
            Some(Tolerance::Absolute(bound)) => bound,
        };
        products >= FIRST_CHECK && standard_error <= bound
    }
}

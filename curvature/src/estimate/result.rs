//! A stochastic estimate, with its error.

use std::fmt;
use std::ops::Mul;

use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, ArrayView1, aview1};
use ad_core::validate;

use super::Budget;
use crate::Result;

/// An estimate of a number, or of each entry of a vector.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Estimate<T = f64> {
    /// The estimate.
    pub value: T,
    /// Its standard deviation over the choice of probes, estimated from the same probes. It is zero when the
    /// value is exact, and infinite for a single probe.
    pub standard_error: T,
    /// For a Lanczos quadrature, how much the value moved in the last quarter of the steps. The standard error
    /// does not include this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub residual: Option<T>,
    /// The products with the operator that were used.
    pub products: usize,
    /// False if a tolerance was asked for and not met, or if the residual is not small beside the standard error.
    pub converged: bool,
    /// The number of independent samples that the value is the mean of, if it is such a mean.
    #[serde(skip)]
    pub(super) samples: Option<usize>,
}

impl<T> Estimate<T> {
    pub(crate) fn new(value: T, standard_error: T, products: usize, samples: Option<usize>) -> Self {
        Self { value, standard_error, residual: None, products, converged: true, samples }
    }
}

impl<T: Clone + Mul<f64, Output = T>> Estimate<T> {
    /// Half of the width of a 95% confidence interval around the value: (1.96 + 10/m) standard errors for m
    /// samples. The second term allows for the skew of a quadratic form.
    ///
    /// It is `None` where such an interval was not found to cover 90% to 99% of the time: for fewer than 16
    /// independent samples, for [`xtrace`](super::xtrace) and [`xdiag`](super::xdiag), and for a quadrature
    /// that has not converged.
    pub fn margin_of_error(&self) -> Option<T> {
        let samples = self.samples.filter(|&samples| samples >= 16)?;
        Some(self.standard_error.clone() * (1.96 + 10.0 / samples as f64))
    }
}

/// "value ± standard error", with a remark if it has not converged. A precision applies to both.
impl<T: fmt::Display> fmt::Display for Estimate<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.value.fmt(f)?;
        f.write_str(" ± ")?;
        self.standard_error.fmt(f)?;
        if self.converged { Ok(()) } else { f.write_str(" (not converged)") }
    }
}

/// A number or a vector.
pub(super) trait Entries {
    fn entries(&self) -> ArrayView1<'_, f64>;
}

impl Entries for f64 {
    fn entries(&self) -> ArrayView1<'_, f64> {
        aview1(std::slice::from_ref(self))
    }
}

impl Entries for Array1<f64> {
    fn entries(&self) -> ArrayView1<'_, f64> {
        self.view()
    }
}

/// Refuses an estimate that is not finite, and records whether it meets the budget's tolerance.
pub(super) fn judge<T: Entries>(mut estimate: Estimate<T>, budget: Budget) -> Result<Estimate<T>> {
    let (value, error) = (estimate.value.entries(), estimate.standard_error.entries());
    validate::finite("the estimate from the operator's products", &value)?;
    if estimate.samples != Some(1) {
        validate::finite("the variance of the operator's products", &error)?;
    }
    estimate.converged = budget.is_met(norm(&value), norm(&error), estimate.products);
    Ok(estimate)
}

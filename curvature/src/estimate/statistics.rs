//! Means, ratios and roots, with their standard errors.

use ad_core::linalg::norm;
use ad_core::ndarray::{ArrayRef, ArrayRef1, Dimension};

/// A value and its standard error.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mean {
    pub value: f64,
    pub error: f64,
}

impl Mean {
    /// The mean of independent samples.
    pub fn of(samples: &ArrayRef1<f64>) -> Self {
        let count = samples.len() as f64;
        let value = samples.sum() / count;
        let error = norm(&(samples - value)) / (count * (count - 1.0)).sqrt();
        Self { value, error: if count > 1.0 { error } else { f64::INFINITY } }
    }

    /// The root of the mean of the samples' squares.
    pub fn root_mean_square(samples: &ArrayRef1<f64>) -> Self {
        let unit = unit(samples);
        let square = Self::of(&(samples / unit).pow2());
        if square.value.is_finite() { square.sqrt().times(unit) } else { square }
    }

    /// The same figure in other units.
    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, error: self.error * factor }
    }

    /// r = Σa / Σb for paired samples. To first order its error is that of the mean of a − r b, over b's mean.
    pub fn ratio(a: &ArrayRef1<f64>, b: &ArrayRef1<f64>) -> Self {
        let (top, bottom) = (Self::of(a), Self::of(b));
        if bottom.value <= 0.0 {
            return Self { value: quotient(top.value, 0.0), error: quotient(top.error, 0.0) };
        }
        let value = top.value / bottom.value;
        Self { value, error: Self::of(&(&a.view() - b * value)).error / bottom.value }
    }

    /// The square root. Its error is half of the image of ± one standard error, which stays finite at zero.
    pub fn sqrt(self) -> Self {
        let square = self.value.max(0.0);
        let (low, high) = ((square - self.error).max(0.0), square + self.error);
        let error = if high.is_finite() { 0.5 * (high.sqrt() - low.sqrt()) } else { self.error };
        Self { value: square.sqrt(), error }
    }
}

/// a / b, with 0 / 0 = 0: a zero matrix approximates a zero matrix exactly.
pub(crate) fn quotient(a: f64, b: f64) -> f64 {
    if a == 0.0 { 0.0 } else { a / b }
}

/// A positive scale to divide entries by, so that their squares stay in range.
pub(crate) fn unit<D: Dimension>(array: &ArrayRef<f64, D>) -> f64 {
    Some(norm(array)).filter(|norm| norm.is_normal()).unwrap_or(1.0)
}

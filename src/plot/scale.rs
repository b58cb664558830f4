//! Axes, and the map from values to pixels.

use ad_core::{Error, Result, validate};

/// The most categories on an axis.
const MAX_CATEGORIES: usize = 64;

/// An axis: its label, and how values are spaced along it. A string converts to a linear axis.
#[derive(Clone, Debug)]
pub struct Scale {
    pub(super) label: String,
    pub(super) spacing: Spacing,
    range: Option<(f64, f64)>,
}

#[derive(Clone, Debug)]
pub(super) enum Spacing {
    Linear,
    Log,
    Symlog { threshold: f64 },
    Categories(Vec<String>),
}

impl Scale {
    fn new(label: impl Into<String>, spacing: Spacing) -> Self {
        Self { label: label.into(), spacing, range: None }
    }

    /// An evenly spaced axis.
    pub fn linear(label: impl Into<String>) -> Self {
        Self::new(label, Spacing::Linear)
    }

    /// A logarithmic axis. Values that are not positive are left out, and the panel says how many.
    pub fn log(label: impl Into<String>) -> Self {
        Self::new(label, Spacing::Log)
    }

    /// sign(v) log(1 + |v| / threshold): linear near zero and logarithmic on both sides of it.
    pub fn symlog(label: impl Into<String>, threshold: f64) -> Self {
        Self::new(label, Spacing::Symlog { threshold })
    }

    /// Up to 64 names at 0, 1, 2, …, from the top down: the vertical axis of [`Series::bars`](super::Series::bars).
    pub fn categories(names: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::new("", Spacing::Categories(names.into_iter().map(|name| name.to_string()).collect()))
    }

    /// Shows this interval, and clips what lies outside it. Otherwise the axis spans the data.
    pub fn range(self, low: f64, high: f64) -> Self {
        Self { range: Some((low, high)), ..self }
    }

    /// The interval that the axis shows for these values, after the scale's transform.
    pub(super) fn span(&self, values: impl Iterator<Item = f64>) -> Result<Span> {
        if let Spacing::Symlog { threshold } = self.spacing {
            validate::positive("the axis's threshold", threshold)?;
        }
        let (low, high) = match (&self.spacing, self.range) {
            (Spacing::Categories(names), _) if names.len() > MAX_CATEGORIES => {
                let reason = format!("has {} categories, over the limit of {MAX_CATEGORIES}", names.len());
                return Err(Error::invalid("axis", reason));
            }
            (Spacing::Categories(names), _) => (-0.5, names.len().max(1) as f64 - 0.5),
            (spacing, Some((low, high))) => match (spacing.forward(low), spacing.forward(high)) {
                (Some(low), Some(high)) if low < high => (low, high),
                _ => {
                    return Err(Error::invalid(
                        "axis",
                        format!("cannot show the range from {low} to {high}"),
                    ));
                }
            },
            (spacing, None) => padded(values.filter_map(|value| spacing.forward(value))),
        };
        Ok(Span { spacing: self.spacing.clone(), low, high, from: 0.0, to: 1.0 })
    }
}

/// The values' extent with a margin, widened where it is empty or lost in rounding.
fn padded(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let Some((low, high)) = values.map(|v| (v, v)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else {
        return (0.0, 1.0);
    };
    let size = low.abs().max(high.abs());
    let margin = match high - low {
        _ if size < 1e-290 => 1.0,
        extent if extent <= 1e-13 * size => 0.1 * size,
        extent => 0.04 * extent,
    };
    (low - margin, high + margin)
}

impl<S: Into<String>> From<S> for Scale {
    fn from(label: S) -> Self {
        Self::linear(label)
    }
}

impl Spacing {
    /// The value on an evenly spaced line, if it has a place there. The bound keeps differences from overflowing.
    pub fn forward(&self, value: f64) -> Option<f64> {
        let even = match self {
            Self::Linear | Self::Categories(_) => value,
            Self::Log => value.log10(),
            Self::Symlog { threshold } => value.signum() * (value.abs() / threshold).ln_1p(),
        };
        (even.abs() < 1e300).then_some(even)
    }

    fn inverse(&self, even: f64) -> f64 {
        let value = match self {
            Self::Linear | Self::Categories(_) => even,
            Self::Log => 10f64.powf(even).max(f64::MIN_POSITIVE),
            Self::Symlog { threshold } => even.signum() * threshold * even.abs().exp_m1(),
        };
        value.clamp(f64::MIN, f64::MAX)
    }
}

/// An axis with its interval settled, laid between two pixels.
#[derive(Clone)]
pub(super) struct Span {
    pub spacing: Spacing,
    low: f64,
    high: f64,
    /// The pixel of the lowest value.
    pub from: f64,
    /// The pixel of the highest value.
    pub to: f64,
}

impl Span {
    pub fn between(self, from: f64, to: f64) -> Self {
        Self { from, to, ..self }
    }

    /// The lowest and highest values shown.
    pub fn limits(&self) -> (f64, f64) {
        (self.value_at(0.0), self.value_at(1.0))
    }

    /// The value at this fraction of the axis's length.
    pub fn value_at(&self, along: f64) -> f64 {
        self.spacing.inverse(self.low + along * (self.high - self.low))
    }

    pub fn length(&self) -> f64 {
        (self.to - self.from).abs()
    }

    /// The value's pixel, which may lie outside the axis.
    pub fn pixel(&self, value: f64) -> Option<f64> {
        let along = (self.spacing.forward(value)? - self.low) / (self.high - self.low);
        Some(self.from + (self.to - self.from) * along.clamp(-1e3, 1e3))
    }

    /// The pixel of the end of a bar or band, which runs to the edge where a log axis has no place for it.
    pub fn pixel_or_edge(&self, value: f64) -> f64 {
        self.pixel(value).unwrap_or(if value > 0.0 { self.to } else { self.from })
    }

    pub fn shows(&self, pixel: f64) -> bool {
        (self.from.min(self.to) - 0.01..=self.from.max(self.to) + 0.01).contains(&pixel)
    }
}

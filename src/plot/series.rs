//! Data, and how they are to be drawn.

use std::borrow::Borrow;

use ad_core::{Result, validate};

use super::{Color, Marker};

/// Any sequence of numbers: an array, a slice, a `Vec`, an `ndarray` vector or an iterator.
pub trait Values: IntoIterator<Item: Borrow<f64>> {}

impl<T: IntoIterator<Item: Borrow<f64>>> Values for T {}

fn collect(values: impl Values) -> Vec<f64> {
    values.into_iter().map(|value| *value.borrow()).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Line,
    MarkedLine,
    Points,
    Band,
    Bars,
    Horizontal,
    Vertical,
    Diagonal,
}

/// Data drawn one way. Series with the same label share a colour and one entry in the legend.
///
/// A value that is not finite leaves a gap, and the panel says how many did.
#[derive(Clone, Debug)]
pub struct Series {
    pub(super) kind: Kind,
    pub(super) x: Vec<f64>,
    /// For a band, its lower edge.
    pub(super) y: Vec<f64>,
    pub(super) upper: Option<Vec<f64>>,
    pub(super) errors: Option<Vec<f64>>,
    pub(super) label: Option<String>,
    pub(super) color: Option<Color>,
    pub(super) marker: Option<Marker>,
    pub(super) dashed: bool,
}

impl Series {
    fn new(kind: Kind, x: impl Values, y: impl Values) -> Self {
        let (x, y) = (collect(x), collect(y));
        Self { kind, x, y, upper: None, errors: None, label: None, color: None, marker: None, dashed: false }
    }

    fn rule(kind: Kind, x: &[f64], y: &[f64]) -> Self {
        Self::new(kind, x, y).color(Color::Grey).dashed()
    }

    /// A line through the points, in their order.
    pub fn line(x: impl Values, y: impl Values) -> Self {
        Self::new(Kind::Line, x, y)
    }

    /// A line with a marker at each point.
    pub fn marked_line(x: impl Values, y: impl Values) -> Self {
        Self::new(Kind::MarkedLine, x, y)
    }

    /// A marker at each point.
    pub fn points(x: impl Values, y: impl Values) -> Self {
        Self::new(Kind::Points, x, y)
    }

    /// The shaded region between two curves, for x in order.
    pub fn band(x: impl Values, lower: impl Values, upper: impl Values) -> Self {
        Self { upper: Some(collect(upper)), ..Self::new(Kind::Band, x, lower) }
    }

    /// One horizontal bar for each of the vertical axis's [categories](super::Scale::categories).
    /// Several such series are drawn side by side.
    pub fn bars(lengths: impl Values) -> Self {
        let lengths = collect(lengths);
        Self::new(Kind::Bars, &lengths, (0..lengths.len()).map(|index| index as f64))
    }

    /// A grey, dashed rule across the plot at this height.
    pub fn horizontal(y: f64) -> Self {
        Self::rule(Kind::Horizontal, &[], &[y])
    }

    /// A grey, dashed rule down the plot at this x.
    pub fn vertical(x: f64) -> Self {
        Self::rule(Kind::Vertical, &[x], &[])
    }

    /// The rule y = x, grey and dashed.
    pub fn diagonal() -> Self {
        Self::rule(Kind::Diagonal, &[], &[])
    }

    /// Names the series in the legend.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Sets the colour, in place of the palette's next.
    pub fn color(self, color: Color) -> Self {
        Self { color: Some(color), ..self }
    }

    /// Sets the points' shape, in place of the one that goes with the colour.
    pub fn marker(self, marker: Marker) -> Self {
        Self { marker: Some(marker), ..self }
    }

    /// Dashes the line.
    pub fn dashed(self) -> Self {
        Self { dashed: true, ..self }
    }

    /// Adds error bars that reach this far on each side of a point, or of a bar's end.
    /// A point with an error above zero has a hollow marker, which sets estimates apart from exact values.
    pub fn errors(self, half_widths: impl Values) -> Self {
        Self { errors: Some(collect(half_widths)), ..self }
    }

    pub(super) fn error(&self, index: usize) -> f64 {
        self.errors.as_ref().and_then(|errors| errors.get(index)).map_or(0.0, |error| error.abs())
    }

    pub(super) fn is_rule(&self) -> bool {
        matches!(self.kind, Kind::Horizontal | Kind::Vertical | Kind::Diagonal)
    }

    pub(super) fn validate(&self) -> Result<()> {
        if self.is_rule() {
            return Ok(());
        }
        let label = self.label.as_deref().unwrap_or("unlabelled");
        for (name, values) in
            [("y", Some(&self.y)), ("upper", self.upper.as_ref()), ("errors", self.errors.as_ref())]
        {
            if let Some(values) = values {
                validate::shape(
                    &format!("{name} of the series `{label}`"),
                    &[values.len()],
                    &[self.x.len()],
                )?;
            }
        }
        Ok(())
    }

    /// What the horizontal and the vertical axis must show.
    pub(super) fn extents(&self) -> [Vec<f64>; 2] {
        let with_errors = |values: &[f64]| -> Vec<f64> {
            let ends =
                |(index, &value): (usize, &f64)| [value - self.error(index), value + self.error(index)];
            let erring = values.iter().enumerate().filter(|(index, _)| self.error(*index) > 0.0);
            values.iter().copied().chain(erring.flat_map(ends)).collect()
        };
        match (self.kind, &self.upper) {
            (Kind::Bars, _) => [[with_errors(&self.x), vec![0.0]].concat(), self.y.clone()],
            (_, Some(upper)) => [self.x.clone(), [&self.y[..], upper].concat()],
            _ => [self.x.clone(), with_errors(&self.y)],
        }
    }
}

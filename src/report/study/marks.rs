//! How a study's figures are drawn: styles, error bars and scales.

use curvature::compare::Measurement;
use curvature::study::{Approximation, Checkpoint, StudyResults};

use crate::plot::{Color, Marker, Plot, Scale, Series};

/// Those that often coincide with another are dashed crosses, which let it show through.
fn style(approximation: Approximation) -> (Color, Marker) {
    use Approximation::*;
    match approximation {
        Ggn => (Color::Blue, Marker::Circle),
        MonteCarloFisher => (Color::Sky, Marker::Square),
        EmpiricalFisher => (Color::Pink, Marker::Diamond),
        HessianBlocks => (Color::Black, Marker::Cross),
        GgnBlocks => (Color::Green, Marker::Circle),
        Ekfac => (Color::Orange, Marker::Triangle),
        Kfac => (Color::Red, Marker::Wedge),
        GgnLowRank => (Color::Orange, Marker::Cross),
        HessianDiagonal => (Color::Pink, Marker::Cross),
        GgnDiagonal => (Color::Blue, Marker::Diamond),
        _ => (Color::Grey, Marker::Square),
    }
}

/// Each approximation's series in its style, in the order to draw them.
pub(super) fn styled(series: impl Iterator<Item = (Approximation, Series)>) -> Vec<Series> {
    let mut series: Vec<_> = series.collect();
    series.sort_by_key(|(kind, _)| style(*kind).1 == Marker::Cross);
    let dress = |(kind, series): (Approximation, Series)| {
        let (color, marker) = style(kind);
        let series = if marker == Marker::Cross { series.dashed() } else { series };
        series.label(kind.label()).color(color).marker(marker)
    };
    series.into_iter().map(dress).collect()
}

pub(super) fn values(figures: &[Measurement]) -> impl Iterator<Item = f64> {
    figures.iter().map(|figure| figure.value)
}

/// Half of an error bar: two standard errors, plus any residual.
pub(super) fn margin(figure: &Measurement) -> f64 {
    2.0 * figure.standard_error.unwrap_or(0.0) + figure.residual.unwrap_or(0.0)
}

pub(super) fn margins(figures: &[Measurement]) -> impl Iterator<Item = f64> {
    figures.iter().map(margin)
}

pub(super) fn measured_line(points: impl IntoIterator<Item = (f64, Measurement)>) -> Series {
    let (x, figures): (Vec<f64>, Vec<Measurement>) = points.into_iter().unzip();
    Series::marked_line(x, values(&figures)).errors(margins(&figures))
}

/// A figure at each checkpoint that has it.
pub(super) fn along_training(
    results: &StudyResults,
    read: impl Fn(&Checkpoint) -> Option<Measurement>,
) -> Series {
    measured_line(
        results
            .checkpoints
            .iter()
            .filter_map(|checkpoint| Some((checkpoint.epoch as f64, read(checkpoint)?))),
    )
}

pub(super) fn epochs(last: &Checkpoint) -> Scale {
    Scale::symlog("epoch", (last.epoch as f64 / 100.0).clamp(1.0, 10.0))
}

/// Logarithmic if the values span more than a factor of five, and symmetric-log if some are not positive.
pub(super) fn fitting(label: &str, values: impl IntoIterator<Item = f64>) -> Scale {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let (low, high) =
        finite.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    match high.max(-low) {
        size if !size.is_normal() || size < 0.0 => Scale::linear(label),
        size if low <= 1e-10 * size => Scale::symlog(label, 1e-4 * size),
        _ if high > 5.0 * low => Scale::log(label),
        _ => Scale::linear(label),
    }
}

/// A bar for each named figure, on a linear scale unless one is past 3.
pub(super) fn bars(
    title: impl Into<String>,
    label: &str,
    named: impl Iterator<Item = (String, Measurement)>,
) -> Plot {
    let (names, figures): (Vec<_>, Vec<_>) = named.unzip();
    let scale = if values(&figures).all(|value| value.abs() < 3.0) {
        label.into()
    } else {
        Scale::symlog(label, 0.1)
    };
    Plot::new(title, scale, Scale::categories(names))
        .with(Series::bars(values(&figures)).errors(margins(&figures)))
}

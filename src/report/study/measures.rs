//! The sections on the ladder, the damped inverses and the layers.

use ad_core::Result;
use curvature::compare::Measurement;
use curvature::study::{Approximation, Checkpoint, InverseError, Inverses, LayerSummary, Rung};

use super::attribution::leading;
use super::marks::{bars, fitting, measured_line, styled};
use super::tables::optional;
use crate::plot::{Color, Figure, Plot, Scale, Table};
use crate::report::page::{Page, counted};

const MAX_LAYERS: usize = 12;

/// A step down the ladder, as "GGN → GGN blocks".
pub(super) fn step(rung: &Rung) -> String {
    format!("{} → {}", rung.above.map_or("H", Approximation::label), rung.approximation.label())
}

pub(super) fn ladder(page: &mut Page, last: &Checkpoint) -> Result<()> {
    if last.ladder.len() < 2 {
        return Ok(());
    }
    let totals = last
        .ladder
        .iter()
        .filter_map(|rung| Some((rung.approximation.label().into(), last.error(rung.approximation)?)));
    let baseline = last.baseline.iter().map(|error| ("best multiple of I".into(), error.relative_frobenius));
    let steps = last.ladder.iter().map(|rung| (step(rung), rung.relative_frobenius));
    let figure = Figure::new([
        bars("Each rung against the one above", "‖above − rung‖ / ‖above‖", steps),
        bars("Each rung against H", "‖H − rung‖ / ‖H‖", totals.chain(baseline)),
    ]);
    let caption = "At the last checkpoint. The GGN drops the model's own curvature, its blocks the coupling between layers, \
        EKFAC each block's own eigenvectors, KFAC the exact variances along EKFAC's, and the diagonal all coupling.";
    page.figure("ladder", "Which step loses what", &figure, caption)
}

pub(super) fn inverses(page: &mut Page, Inverses { dampings, baseline, errors }: &Inverses) -> Result<()> {
    let panel = |title: &str, label: &str, read: fn(&InverseError) -> Measurement| {
        let found = |errors: &[InverseError]| -> Vec<(f64, Measurement)> {
            dampings
                .iter()
                .zip(errors)
                .filter_map(|(&damping, error)| Some((damping, read(error).if_converged()?)))
                .collect()
        };
        let all =
            errors.values().chain([baseline]).flat_map(|errors| found(errors)).map(|point| point.1.value);
        Plot::new(title, Scale::log("damping λ"), fitting(label, all))
            .with(measured_line(found(baseline)).label("best multiple of I").color(Color::Grey).dashed())
            .with_all(styled(errors.iter().map(|(&kind, errors)| (kind, measured_line(found(errors))))))
    };
    let figure = Figure::new([
        panel("The damped inverse", "relative Frobenius error", |error| error.relative_frobenius),
        panel("The Laplace posterior", "KL divergence, nats", |error| error.kl),
    ]);
    let caption = "At the last checkpoint, each (A + λI)⁻¹ against (GGN + λI)⁻¹, for λ from 10⁻⁵ to 10⁻¹ of the GGN's greatest \
        eigenvalue. The second panel takes them as covariances. An approximation above the grey line does worse than \
        a multiple of the identity. A random one is its first draw. Estimates that did not converge are left out.";
    page.figure("inverses", "In place of the GGN's inverse", &figure, caption)
}

pub(super) fn layers(page: &mut Page, last: &Checkpoint) -> Result<()> {
    type Column = (&'static str, Color, fn(&LayerSummary) -> Option<Measurement>);
    let mut columns: Vec<Column> = vec![
        ("norm of its rows of H", Color::Black, |layer| Some(layer.frobenius)),
        ("of H − GGN", Color::Red, |layer| Some(layer.residual_frobenius)),
        ("trace", Color::Green, |layer| Some(layer.trace)),
        ("greatest eigenvalue", Color::Blue, |layer| layer.greatest_eigenvalue),
        ("least eigenvalue", Color::Orange, |layer| layer.least_eigenvalue),
    ];
    let layers = &last.layers;
    if layers.len() < 2 {
        return Ok(());
    }
    columns.retain(|(_, _, read)| layers.iter().any(|layer| read(&layer.1).is_some()));
    let panel = |title: &str, columns: &[Column]| {
        let points = |read: fn(&LayerSummary) -> Option<Measurement>| {
            layers
                .iter()
                .enumerate()
                .filter_map(move |(index, layer)| Some(((index + 1) as f64, read(&layer.1)?)))
        };
        let scale =
            fitting("", columns.iter().flat_map(|column| points(column.2)).map(|point| point.1.value));
        let lines =
            columns.iter().map(|&(name, color, read)| measured_line(points(read)).label(name).color(color));
        Plot::new(title, "layer, in the order of the parameters", scale).with_all(lines)
    };
    let figure = Figure::new([
        panel("Frobenius norms", &columns[..2]),
        panel("Each layer's block of H", &columns[2..]),
    ]);
    let mut caption =
        "At the last checkpoint. The squares of the layers' norms sum to that of the whole matrix."
            .to_string();
    if layers.len() > MAX_LAYERS {
        caption += &format!(" The table has the largest {MAX_LAYERS} of {}.", counted(layers.len(), "layer"));
    }
    page.figure("layers", "Layer by layer", &figure, &caption)?;

    let mut table = Table::new(["layer", "number"].into_iter().chain(columns.iter().map(|column| column.0)));
    for (index, (name, layer)) in
        leading(layers.iter().enumerate(), MAX_LAYERS, |(_, layer)| layer.1.frobenius.value)
    {
        table.row(name).cell(index + 1).cells(columns.iter().map(|column| optional(column.2(layer))));
    }
    page.table(&table);
    Ok(())
}

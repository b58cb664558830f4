//! A study's tables, and its figures as text.

use curvature::compare::{Comparison, Measurement};
use curvature::study::{Approximation, Checkpoint, Cost, StudyResults};

use crate::plot::{Table, significant};

/// The loss and each approximation's relative Frobenius error, with one column for each checkpoint. A random
/// approximation has its mean over the draws.
pub fn checkpoint_table(results: &StudyResults) -> Table {
    let checkpoints = &results.checkpoints;
    let epochs = checkpoints.iter().map(|checkpoint| checkpoint.epoch.to_string());
    let mut table = Table::new(["epoch".to_string()].into_iter().chain(epochs));
    table.row("loss").cells(checkpoints.iter().map(|checkpoint| checkpoint.loss));
    for approximation in measured(results) {
        table
            .row(approximation.label())
            .cells(checkpoints.iter().map(|at| optional(at.error(approximation))));
    }
    table
}

/// The approximations that some checkpoint has.
pub(super) fn measured(results: &StudyResults) -> impl Iterator<Item = Approximation> + '_ {
    let is_measured = |kind: &Approximation| {
        results.checkpoints.iter().any(|checkpoint| checkpoint.errors.contains_key(kind))
    };
    Approximation::ALL.into_iter().filter(is_measured)
}

/// Three digits if it is exact, with its standard error if it is sampled, and after "≈" if it is iterated.
pub(super) fn measurement(figure: Measurement) -> String {
    with_unit(figure, "")
}

pub(super) fn with_unit(figure: Measurement, unit: &str) -> String {
    let value = significant(figure.value, 3);
    let text = match (figure.standard_error.filter(|&error| error > 0.0), figure.residual) {
        (Some(error), _) if (1e-5..1e5).contains(&error) => {
            let decimals = (1.0 - error.log10().floor()).max(0.0) as usize;
            format!("{:.decimals$}{unit} ± {error:.decimals$}{unit}", figure.value)
        }
        (Some(error), _) => format!("{value}{unit} ± {}{unit}", significant(error, 2)),
        (None, Some(_)) if figure.value != 0.0 => format!("≈ {value}{unit}"),
        (None, _) => format!("{value}{unit}"),
    };
    if figure.converged { text } else { format!("{text} (not converged)") }
}

pub(super) fn optional(figure: Option<Measurement>) -> String {
    figure.map_or("–".into(), measurement)
}

/// Each approximation at the last checkpoint, by every metric that was measured.
pub(super) fn metrics_table(last: &Checkpoint) -> Table {
    type Column = (&'static str, fn(&Comparison) -> Option<Measurement>);
    let mut columns: Vec<Column> = vec![
        ("spectral error", |error| error.relative_spectral),
        ("diagonal error", |error| error.relative_diagonal),
        ("greatest eigenvalue", |error| {
            error.top_eigenpairs.as_ref()?.eigenvalues.approximation.first().copied()
        }),
        ("top eigenspace overlap", |error| Some(error.top_eigenpairs.as_ref()?.overlap)),
        ("Newton step error", |error| Some(error.newton_step?.relative_error)),
        ("Newton step angle, °", |error| Some(error.newton_step?.angle_degrees)),
    ];
    columns.retain(|(_, read)| last.errors.values().any(|error| read(error).is_some()));
    let first = ["approximation", "numbers stored", "Frobenius error", "spread of draws", "trace"];
    let mut table = Table::new(first.into_iter().chain(columns.iter().map(|column| column.0)));
    let mut row = |name: &str,
                   stored: usize,
                   [error, spread, trace]: [Option<Measurement>; 3],
                   metrics: &Comparison| {
        let figures = [error, spread, trace].into_iter().chain(columns.iter().map(|(_, read)| read(metrics)));
        table.row(name).cell(stored).cells(figures.map(optional));
    };
    for (kind, metrics) in &last.errors {
        let spread = last.draws.get(kind).and_then(|draws| draws.spread).map(Measurement::exact);
        row(
            kind.label(),
            last.numbers_stored[kind],
            [last.error(*kind), spread, last.traces.get(kind).copied()],
            metrics,
        );
    }
    if let Some(metrics) = &last.baseline {
        row(
            "best multiple of I",
            1,
            [Some(metrics.relative_frobenius), None, Some(last.hessian.trace)],
            metrics,
        );
    }
    table
}

/// What the budget left out, with what each would take.
pub(super) fn left_out_table(cost: &Cost) -> Table {
    let mut table = Table::new(["left out", "further operations", "memory, GiB"]);
    for item in &cost.left_out {
        let needs = [item.operations, item.bytes / f64::from(1 << 30)];
        table.row(&item.what).cells(needs.map(|need| significant(need, 2)));
    }
    table
}

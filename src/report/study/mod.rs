//! The report on a study: its page, its table and its JSON.

mod figures;
mod findings;
mod json;

use ad_core::{Error, Result};
use curvature::compare::Measurement;
use curvature::study::{Approximation, Checkpoint, StudyResults};
pub use json::study_json;

use super::Provenance;
use super::page::{Page, counted};
use crate::plot::{Table, significant};

/// `report.html` and its figures, each as a file name and contents.
pub fn study_report(results: &StudyResults, provenance: &Provenance) -> Result<Vec<(String, String)>> {
    let last = results.checkpoints.last().ok_or_else(|| Error::invalid("results", "have no checkpoint"))?;
    let size = [(results.parameters, "parameter"), (results.rows, "row"), (results.outputs, "output")];
    let method = if results.matrix_free {
        "The model is past the dense limit, so the figures are estimated from products: ± gives one standard error, \
         an error bar two, and ≈ marks the result of an iteration."
    } else {
        "The matrices are dense, so every figure is exact unless it is marked as an estimate."
    };
    let summary = format!("{}. {method}", size.map(|(count, noun)| counted(count, noun)).join(", "));
    let mut page =
        Page::new("The Hessian and its approximations", summary, findings::findings(results, last));

    figures::errors(&mut page, results, last)?;
    page.table(&checkpoint_table(results));
    figures::matrices(&mut page, results)?;
    figures::spectra(&mut page, &results.details)?;
    figures::attribution(&mut page, results, last)?;
    page.table(&attribution_table(last));
    figures::diagonals(&mut page, &results.details.diagonals)?;
    figures::costs(&mut page, results, last)?;
    page.table(&metrics_table(last));

    let study = &results.study;
    let training = study.training.as_ref().map_or("none".into(), |training| {
        format!(
            "{} of full-batch Adam, at a peak rate of {}",
            counted(training.epochs, "epoch"),
            training.learning_rate
        )
    });
    let settings = [
        ("training", training),
        ("seed", study.seed.to_string()),
        ("probes", study.probes.to_string()),
        ("rank of the low-rank GGN", study.rank.min(results.parameters).to_string()),
        ("dense limit", counted(study.dense_limit, "parameter")),
    ];
    Ok(page.finish(provenance, &settings))
}

/// The loss and each approximation's relative Frobenius error, with one column for each checkpoint.
pub fn checkpoint_table(results: &StudyResults) -> Table {
    let checkpoints = &results.checkpoints;
    let epochs = checkpoints.iter().map(|checkpoint| checkpoint.epoch.to_string());
    let mut table = Table::new(["epoch".to_string()].into_iter().chain(epochs));
    table.row("loss").cells(checkpoints.iter().map(|checkpoint| checkpoint.loss));
    for approximation in measured(results) {
        let error = |checkpoint: &Checkpoint| {
            checkpoint.errors.get(&approximation).map(|error| error.relative_frobenius)
        };
        table.row(approximation.label()).cells(checkpoints.iter().map(error).map(optional));
    }
    table
}

/// The approximations that some checkpoint has.
fn measured(results: &StudyResults) -> impl Iterator<Item = Approximation> + '_ {
    let is_measured = |kind: &Approximation| {
        results.checkpoints.iter().any(|checkpoint| checkpoint.errors.contains_key(kind))
    };
    Approximation::ALL.into_iter().filter(is_measured)
}

/// Three digits if it is exact, with its standard error if it is sampled, and after "≈" if it is iterated.
fn measurement(figure: Measurement) -> String {
    with_unit(figure, "")
}

fn with_unit(figure: Measurement, unit: &str) -> String {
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

fn optional(figure: Option<Measurement>) -> String {
    figure.map_or("–".into(), measurement)
}

fn attribution_table(last: &Checkpoint) -> Table {
    let mut table =
        Table::new(["part", "share", "Frobenius norm", "least eigenvalue", "greatest eigenvalue"]);
    for (name, term) in findings::leading_parts(last, figures::MAX_PARTS) {
        table.row(name).cells(
            [term.share, term.frobenius, term.least_eigenvalue, term.greatest_eigenvalue].map(measurement),
        );
    }
    table
}

/// Each approximation at the last checkpoint, by every metric that was measured.
fn metrics_table(last: &Checkpoint) -> Table {
    type Column = (&'static str, fn(&curvature::compare::Comparison) -> Option<Measurement>);
    let mut columns: Vec<Column> = vec![
        ("Frobenius error", |error| Some(error.relative_frobenius)),
        ("spectral error", |error| error.relative_spectral),
        ("diagonal error", |error| error.relative_diagonal),
        ("top eigenspace overlap", |error| Some(error.top_eigenpairs.as_ref()?.overlap)),
        ("Newton step error", |error| Some(error.newton_step?.relative_error)),
        ("Newton step angle, °", |error| Some(error.newton_step?.angle_degrees)),
    ];
    columns.retain(|(_, read)| last.errors.values().any(|error| read(error).is_some()));
    let mut table = Table::new(
        ["approximation", "numbers stored"].into_iter().chain(columns.iter().map(|column| column.0)),
    );
    for ((approximation, error), &stored) in last.errors.iter().zip(last.numbers_stored.values()) {
        table
            .row(approximation.label())
            .cell(stored)
            .cells(columns.iter().map(|(_, read)| optional(read(error))));
    }
    table
}

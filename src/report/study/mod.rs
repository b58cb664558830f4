//! The report on a study: its page, its table and its JSON.

mod attribution;
mod figures;
mod findings;
mod json;
mod marks;
mod measures;
mod tables;
mod verdict;

use ad_core::{Error, Result};
use curvature::study::{Details, StudyResults};
pub use findings::left_out_note;
pub use json::study_json;
pub use tables::checkpoint_table;

use super::Provenance;
use super::page::{Page, counted};
use crate::plot::significant;

/// `report.html` and its figures, each as a file name and contents.
pub fn study_report(results: &StudyResults, provenance: &Provenance) -> Result<Vec<(String, String)>> {
    let last = results.checkpoints.last().ok_or_else(|| Error::invalid("results", "have no checkpoint"))?;
    let size = [(results.parameters, "parameter"), (results.rows, "row"), (results.outputs, "output")];
    let method = if results.matrix_free {
        "Dense matrices are past the limit or the budget, so the figures are estimated from products: ± gives one standard error, \
         an error bar two, and ≈ marks the result of an iteration."
    } else {
        "The matrices are dense, so every figure is exact unless it is marked as an estimate."
    };
    let summary = format!("{}. {method}", size.map(|(count, noun)| counted(count, noun)).join(", "));
    let mut page =
        Page::new("The Hessian and its approximations", summary, findings::findings(results, last));

    figures::errors(&mut page, results, last)?;
    page.table(&checkpoint_table(results));
    attribution::section(&mut page, results, last)?;
    measures::ladder(&mut page, last)?;
    last.inverses.iter().try_for_each(|inverses| measures::inverses(&mut page, inverses))?;
    let Details { matrices, spectra, diagonals } = &results.details;
    matrices.iter().try_for_each(|matrices| figures::matrices(&mut page, results, matrices))?;
    spectra.iter().try_for_each(|spectra| figures::spectra(&mut page, spectra))?;
    measures::layers(&mut page, last)?;
    diagonals.iter().try_for_each(|diagonals| figures::diagonals(&mut page, diagonals))?;
    figures::costs(&mut page, results, last)?;
    page.table(&tables::metrics_table(last));
    if !results.cost.left_out.is_empty() {
        page.table(&tables::left_out_table(&results.cost));
    }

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
        ("probes", results.cost.probes.to_string()),
        (
            "operations",
            format!(
                "{} planned, of a budget of {}",
                significant(results.cost.planned, 2),
                significant(results.cost.budget, 2)
            ),
        ),
        ("rank of the low-rank GGN", study.rank.min(results.parameters).to_string()),
        ("dense limit", counted(study.dense_limit, "parameter")),
    ];
    Ok(page.finish(provenance, &settings))
}

//! The sentences that open a study's report.

use curvature::compare::{Attribution, Measurement};
use curvature::study::{Approximation, Checkpoint, StudyResults};

use super::{measurement, with_unit};
use crate::plot::significant;
use crate::report::page::counted;

pub(super) fn findings(results: &StudyResults, last: &Checkpoint) -> Vec<String> {
    let unavailable =
        last.unavailable.iter().map(|(kind, reason)| format!("Not measured: {} ({reason}).", kind.label()));
    let main = [gap(results, last), cause(last), cheapest(results, last), Some(negative_curvature(last))];
    main.into_iter().flatten().chain(unavailable).collect()
}

fn percent(fraction: Measurement) -> String {
    let standard_error = fraction.standard_error.map(|error| 100.0 * error);
    with_unit(Measurement { value: 100.0 * fraction.value, standard_error, ..fraction }, "%")
        .replace(" ± ", "\u{a0}±\u{a0}")
}

fn gap(results: &StudyResults, last: &Checkpoint) -> Option<String> {
    let error = |checkpoint: &Checkpoint| {
        Some(percent(checkpoint.errors.get(&Approximation::Ggn)?.relative_frobenius))
    };
    let distance =
        format!("GGN differs from the Hessian by {} of the Hessian's Frobenius norm", error(last)?);
    Some(match &results.checkpoints[..] {
        [first, _, ..] => format!(
            "After {} the {distance}. At the start it differed by {}, and the loss has gone from {} to {}.",
            counted(last.epoch, "epoch"),
            error(first)?,
            significant(first.loss, 3),
            significant(last.loss, 3)
        ),
        _ => format!("The {distance}, at a loss of {}.", significant(last.loss, 3)),
    })
}

/// Up to `count` of the parts with the largest terms, in the model's order.
pub(super) fn leading_parts(checkpoint: &Checkpoint, count: usize) -> Vec<&(String, Attribution)> {
    let mut parts: Vec<_> = checkpoint.residual.parts.iter().enumerate().collect();
    parts.sort_by(|(_, a), (_, b)| b.1.frobenius.value.total_cmp(&a.1.frobenius.value));
    parts.truncate(count);
    parts.sort_by_key(|(position, _)| *position);
    parts.into_iter().map(|(_, part)| part).collect()
}

fn cause(last: &Checkpoint) -> Option<String> {
    if last.residual.frobenius.value == 0.0 {
        return Some("The residual H − GGN is zero, so no part of the model causes a gap.".into());
    }
    let mut parts: Vec<_> =
        last.residual.parts.iter().filter(|(_, term)| term.frobenius.value > 0.0).collect();
    parts.sort_by(|a, b| b.1.share.value.total_cmp(&a.1.share.value));
    let (name, term) = parts.first()?;
    Some(match parts.get(1) {
        None => format!("All of H − GGN comes from the part “{name}”."),
        Some((next, second)) => format!(
            "The part “{name}” causes {} of H − GGN, with a share of {}; “{next}” follows with {}.",
            if term.share.value > 0.5 { "most" } else { "the largest piece" },
            percent(term.share),
            percent(second.share)
        ),
    })
}

fn cheapest(results: &StudyResults, last: &Checkpoint) -> Option<String> {
    let mut cheap: Vec<_> = last.errors.iter().filter(|(kind, _)| kind.is_cheap()).collect();
    cheap.sort_by(|a, b| a.1.relative_frobenius.value.total_cmp(&b.1.relative_frobenius.value));
    let (kind, error) = cheap.first()?;
    let next = cheap
        .get(1)
        .map(|(kind, error)| format!(" Next is {}, at {}.", kind.label(), percent(error.relative_frobenius)));
    Some(format!(
        "Of the cheap approximations, {} is closest: its error is {}, and it stores {} for the Hessian's {}.{}",
        kind.label(),
        percent(error.relative_frobenius),
        counted(*last.numbers_stored.get(kind)?, "number"),
        counted(results.parameters * (results.parameters + 1) / 2, "distinct value"),
        next.unwrap_or_default()
    ))
}

fn negative_curvature(last: &Checkpoint) -> String {
    let (hessian, signed) = (&last.hessian, |end| measurement(end).replace('-', "−"));
    let greatest = signed(hessian.greatest_eigenvalue);
    let Some(least) = hessian.least_eigenvalue.map(signed) else {
        let known = match hessian.least_eigenvalue_at_most.filter(|&bound| bound < 0.0) {
            Some(bound) => format!("it is negative, and at most {}", signed(Measurement::exact(bound))),
            None => "even its sign is open".into(),
        };
        return format!("The Hessian's greatest eigenvalue is {greatest}. The least was not found: {known}.");
    };
    let range = format!("The Hessian's eigenvalues run from {least} to {greatest}.");
    match hessian.negative_curvature.and_then(|negative| Some((negative.count?, negative.frobenius_share))) {
        None => range,
        Some((0, _)) => format!("{range} None is negative beyond rounding."),
        Some((count, share)) => format!(
            "{range} With {}, no positive semi-definite approximation can come closer than {}.",
            counted(count, "negative eigenvalue"),
            percent(share)
        ),
    }
}

//! The sentences that open a study's report.

use curvature::compare::Measurement;
use curvature::study::{Approximation, Checkpoint, Rung, StudyResults};

use super::attribution::by_module;
use super::marks::margin;
use super::measures::step;
use super::tables::{measurement, with_unit};
use super::verdict::verdicts;
use crate::plot::significant;
use crate::report::page::counted;

/// The most items that a sentence names.
const MAX_NAMED: usize = 6;

pub(super) fn findings(results: &StudyResults, last: &Checkpoint) -> Vec<String> {
    let is_priced = |kind: &Approximation| results.cost.left_out.iter().any(|item| item.what == kind.label());
    let lacking = last.unavailable.iter().filter(|(kind, _)| !is_priced(kind));
    let lacking = lacking.map(|(kind, reason)| format!("Not measured: {} ({reason}).", kind.label()));
    let main = [
        gap(results, last),
        cause(last),
        Some(format!("{} {}", negative_curvature(last), bulk(last))),
        steepest_step(last),
    ];
    main.into_iter()
        .flatten()
        .chain(verdicts(last))
        .chain(single_draws(last))
        .chain(lacking)
        .chain(left_out_note(results))
        .collect()
}

/// What a study's budget left out, and how to ask for it. `None` if it left out nothing.
pub fn left_out_note(results: &StudyResults) -> Option<String> {
    let cost = &results.cost;
    let first = cost.left_out.first()?;
    let mut names: Vec<_> = cost.left_out.iter().take(MAX_NAMED).map(|item| item.what.clone()).collect();
    names.extend(
        (cost.left_out.len() > MAX_NAMED).then(|| format!("and {} more", cost.left_out.len() - MAX_NAMED)),
    );
    let (operations, memory) = (cost.planned + first.operations, results.study.memory as f64);
    let limits =
        [("budget", operations, cost.budget, "operations"), ("memory", first.bytes, memory, "bytes")];
    let short = limits.iter().filter(|(_, needed, limit, _)| needed > limit);
    let raised: Vec<_> = short
        .map(|(name, needed, _, unit)| format!("`{name}` past {} {unit}", significant(*needed, 2)))
        .collect();
    Some(format!(
        "Left out for their cost: {}. For the first, raise {}. Naming an approximation measures it at any cost.",
        names.join("; "),
        raised.join(" and "),
    ))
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

/// The two greatest of these shares, leaving out zeros.
fn greatest(shares: &[(String, Measurement)]) -> Vec<&(String, Measurement)> {
    let mut shares: Vec<_> = shares.iter().filter(|(_, share)| share.value != 0.0).collect();
    shares.sort_by(|a, b| b.1.value.total_cmp(&a.1.value));
    shares.truncate(2);
    shares
}

fn cause(last: &Checkpoint) -> Option<String> {
    let split = &last.residual;
    if split.frobenius.value == 0.0 {
        return Some("The residual H − GGN is zero, so no part of the model causes a gap.".into());
    }
    let named = |shares: &[(String, Measurement)]| {
        let name = |(name, share): &(String, Measurement)| format!("“{name}” ({})", percent(*share));
        greatest(shares).into_iter().map(name).collect::<Vec<_>>()
    };
    let mut sentence = match &greatest(&by_module(split))[..] {
        [] => return None,
        [(name, _)] => format!("All of H − GGN comes from “{name}”"),
        _ => format!("The largest shares of H − GGN come from {}", named(&by_module(split)).join(" and ")),
    };
    for (grouping, shares) in
        [("summed over repeated blocks", &split.roles), ("by kind of operation", &split.operations)]
    {
        if shares.len() > 1 {
            sentence += &format!("; {grouping}, from {}", named(shares).join(" and "));
        }
    }
    Some(sentence + ".")
}

fn single_draws(last: &Checkpoint) -> Option<String> {
    let single: Vec<_> =
        last.draws.iter().filter(|(_, draws)| draws.count == 1).map(|(kind, _)| kind.label()).collect();
    (!single.is_empty()).then(|| {
        format!("Random, and measured on one draw, so another seed may differ: {}.", single.join(", "))
    })
}

fn steepest_step(last: &Checkpoint) -> Option<String> {
    let change = |rung: &&Rung| rung.relative_frobenius;
    let steepest = last.ladder.iter().max_by(|a, b| change(a).value.total_cmp(&change(b).value))?;
    let is_lesser = |rung: &&Rung| {
        change(rung).value + margin(&change(rung)) < change(&steepest).value - margin(&change(&steepest))
    };
    let lesser = last.ladder.iter().filter(is_lesser).count();
    (lesser > 0 && lesser + 1 == last.ladder.len()).then(|| {
        format!(
            "Down the ladder, the step {} changes the matrix most, by {}.",
            step(steepest),
            percent(change(&steepest))
        )
    })
}

/// The trace, and the outliers that the norm often mostly reflects.
fn bulk(last: &Checkpoint) -> String {
    let (hessian, top) = (&last.hessian, &last.hessian.top_eigenvalues);
    let trace = format!("The trace is {}", signed(hessian.trace));
    if top.len() < 2 || hessian.frobenius.value == 0.0 {
        return trace + ".";
    }
    let values: Vec<_> = top.iter().map(|&value| signed(value)).collect();
    format!(
        "{trace}, the Frobenius norm {}, and the greatest eigenvalues {}.",
        signed(hessian.frobenius),
        values.join(", ")
    )
}

fn signed(figure: Measurement) -> String {
    measurement(figure).replace('-', "−")
}

fn negative_curvature(last: &Checkpoint) -> String {
    let hessian = &last.hessian;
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

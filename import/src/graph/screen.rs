//! Refuses, all at once, the steps that cannot be imported.

use std::collections::HashSet;

use super::{Arg, Step};
use crate::archive::schema::Meta;
use crate::{Error, Result};

const RANDOM: &str = "rand randn randint randperm rand_like randn_like randint_like random bernoulli normal \
    normal_functional uniform multinomial exponential poisson log_normal cauchy geometric _standard_gamma";

/// `misread` has the steps whose change in place is seen through another view of the same memory.
pub(super) fn screen<'a>(
    steps: impl Iterator<Item = &'a Step> + Clone,
    misread: impl Iterator<Item = &'a Step>,
    metas: &[Option<Meta>],
) -> Result<()> {
    let refused = lines(steps.clone().filter_map(|step| Some((step, not_a_function(step)?))));
    if !refused.is_empty() {
        let heading = "the model is not one fixed function of one sample";
        return Err(Error::Refused(format!("{heading}:\n  {}", refused.join("\n  "))));
    }
    let unknown = steps.filter_map(|step| Some((step, without_rule(step, metas)?)));
    let in_place =
        misread.map(|step| (step, "changes a tensor in place, and another view of its memory is read later"));
    let unsupported = lines(unknown.chain(in_place));
    if unsupported.is_empty() { Ok(()) } else { Err(Error::Unsupported(unsupported)) }
}

/// A line for each operator and fault, at its first place.
fn lines<'a>(faults: impl Iterator<Item = (&'a Step, &'static str)>) -> Vec<String> {
    let mut seen = HashSet::new();
    let first = faults.filter(|&(step, fault)| seen.insert((&step.operator, fault)));
    first.map(|(step, fault)| format!("`{}` in {} {fault}", step.operator, step.place)).collect()
}

fn not_a_function(step: &Step) -> Option<&'static str> {
    let number = |name: &str| match step.args.iter().find(|(own, _)| own == name) {
        Some(&(_, Arg::Number(number))) => Some(number),
        _ => None,
    };
    let is_on = |name: &str| number(name).is_some_and(|number| number != 0.0);
    let name = step.name.as_str();
    let drops = name.contains("dropout") && is_on("p") && number("train") != Some(0.0)
        || is_on("dropout_p")
        || is_on("dropout") && is_on("train") && number("num_layers") != Some(1.0)
        || name.starts_with("rrelu") && is_on("training");
    // Instance normalisation decomposes into batch normalisation of one row.
    let pools_rows = name.contains("batch_norm") && !step.place.function.contains("instance_norm");
    if drops {
        Some("is random in training mode; call `model.eval()` first")
    } else if RANDOM.split_whitespace().any(|random| random == name) {
        Some("draws random numbers; call `model.eval()` first, or pass the draws in as an input")
    } else if pools_rows && (is_on("training") || name.ends_with("with_update")) {
        Some("uses the batch's statistics; call `model.eval()` first, with `track_running_stats=True`")
    } else {
        None
    }
}

fn without_rule(step: &Step, metas: &[Option<Meta>]) -> Option<&'static str> {
    let results = || step.outputs.iter().filter_map(|slot| metas[(*slot)?].as_ref());
    if results().any(|meta| meta.dtype.kind().is_none()) {
        Some("gives complex or quantised numbers")
    } else if results().flat_map(|meta| &meta.sizes).any(|size| size.example().is_none()) {
        Some("gives a shape that depends on the data")
    } else {
        step.rule.is_none().then_some("has no rule")
    }
}

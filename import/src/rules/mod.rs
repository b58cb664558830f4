//! A rule for each operator, in one table for each family.
//!
//! A rule serves all of an operator's overloads, and its form in place. It takes its shapes from its arguments, so
//! it also serves dynamic ones. It never returns an error: as on the tape, a mistake fails the trace, and whatever is
//! asked afterwards has a harmless answer. So rules use `Var::dim` and [`spliced`], and never index a shape.

mod activation;
mod assemble;
mod backward;
mod call;
mod convolution;
mod create;
mod elementwise;
mod index;
mod norm;
mod numbers;
mod order;
mod pooling;
mod product;
mod recurrent;
mod reduce;
mod resample;
mod scatter;
mod view;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use ad_core::ndarray::Array1;
use ad_core::{Var, validate, vmap};

pub(crate) use self::call::Call;

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// A function of the first argument.
    Unary(fn(Var) -> Var),
    /// A function of the first two, either of which may be a number.
    Binary(fn(Var, Var) -> Var),
    One(fn(&Call) -> Var),
    /// An operator that has fewer results takes the first ones.
    Many(fn(&Call) -> Vec<Var>),
    /// Python's arithmetic on dynamic sizes.
    Number(fn(&Call) -> f64),
}

/// Rules, each with the names of its operators between spaces.
type Table = &'static [(&'static str, Rule)];

const FAMILIES: [Table; 17] = [
    activation::RULES,
    assemble::RULES,
    backward::RULES,
    convolution::RULES,
    create::RULES,
    elementwise::RULES,
    index::RULES,
    norm::RULES,
    numbers::RULES,
    order::RULES,
    pooling::RULES,
    product::RULES,
    recurrent::RULES,
    reduce::RULES,
    resample::RULES,
    scatter::RULES,
    view::RULES,
];

fn entries(table: Table) -> impl Iterator<Item = (&'static str, Rule)> {
    table.iter().flat_map(|&(names, rule)| names.split_whitespace().map(move |name| (name, rule)))
}

static RULES: LazyLock<BTreeMap<&str, Rule>> =
    LazyLock::new(|| FAMILIES.into_iter().flat_map(entries).collect());

/// The ATen operators that have a rule, without their overloads: `add`, `linear`, `softplus`.
///
/// Keep these whole when decomposing a program. Their decompositions are slower, hide weights from KFAC, or have
/// other derivatives at kinks and in the tails.
pub fn operators() -> Vec<&'static str> {
    RULES.keys().copied().filter(|name| !name.contains('.')).collect()
}

pub(crate) fn find(name: &str) -> Option<Rule> {
    RULES.get(name).copied()
}

/// For an operator that works in place, the one that computes the same values.
pub(crate) fn out_of_place(name: &str) -> Option<&str> {
    match name {
        "__iand__" => Some("__and__"),
        "__ior__" => Some("__or__"),
        "__ixor__" => Some("__xor__"),
        _ => name.strip_suffix('_').filter(|name| !name.ends_with('_') && !name.contains('.')),
    }
}

/// Whether an operator's results may share memory with its first argument.
pub(crate) fn may_be_view(name: &str) -> bool {
    find(name).is_none() || entries(view::RULES).any(|(view, _)| view == name)
}

/// Fails the trace at the present step.
pub(crate) fn refuse(detail: impl Into<String>) -> Var {
    Var::refuse("import", detail.into())
}

/// The shape of `x`, with other lengths in place of those of `axes`.
fn spliced(x: Var, axes: Range<usize>, lengths: &[usize]) -> Vec<usize> {
    let shape = x.shape();
    shape.iter().take(axes.start).chain(lengths).chain(shape.iter().skip(axes.end)).copied().collect()
}

/// The lengths of those of `axes` that `x` has.
fn lengths(x: Var, axes: Range<usize>) -> Vec<usize> {
    x.shape().into_iter().take(axes.end).skip(axes.start).collect()
}

fn volume(lengths: &[usize]) -> usize {
    lengths.iter().fold(1, |volume, &length| volume.saturating_mul(length))
}

/// `x` with `axes` as one.
fn merged(x: Var, axes: Range<usize>) -> Var {
    x.reshape(spliced(x, axes.clone(), &[volume(&lengths(x, axes))]))
}

/// The first of the last `count` axes.
fn from_end(x: Var, count: usize) -> usize {
    if count > x.ndim() {
        refuse(format!("shape {:?} has fewer than {count} axes", x.shape()));
    }
    x.ndim().saturating_sub(count)
}

/// `small`, whose first axis is to meet axis `axis` of `x`, with the ones after it that broadcasting needs.
fn aligned(small: Var, x: Var, axis: usize) -> Var {
    small.reshape([small.shape(), vec![1; x.ndim().saturating_sub(axis + small.ndim())]].concat())
}

/// 0, 1, … along an axis of `x`.
fn places(x: Var, axis: usize) -> Var {
    aligned(Var::arange(x.dim(axis)), x, axis)
}

/// A constant vector.
fn table(length: usize, entry: impl Fn(usize) -> usize) -> Var {
    match validate::fits("a table of positions", &[length], "use a shorter axis") {
        Ok(()) => Var::shared(Array1::from_shape_fn(length, |at| entry(at) as f64).into_shared()),
        Err(error) => Var::fail(error),
    }
}

/// The entries of `x` at `positions` along `axis`, whose place the axes of `positions` take.
fn take(x: Var, axis: usize, positions: Var) -> Var {
    let taken = x.move_axis(axis, 0).gather(positions.flatten()).move_axis(0, axis);
    taken.reshape(spliced(x, axis..axis + 1, &positions.shape()))
}

/// 1 where `x` is not zero.
fn truth(x: Var) -> Var {
    1.0 - x.equal(0.0)
}

/// `factor` · x, with no node where the factor is 1, since that would hide a bias or a product from KFAC.
fn scaled(x: Var, factor: f64) -> Var {
    if factor == 1.0 { x } else { x * factor }
}

/// Applies a layer for one sample to each entry along the first axis.
fn each_row(x: Var, layer: impl FnOnce(Var) -> Var) -> Var {
    if x.dim(0) == 1 { layer(x.remove_axis(0)).insert_axis(0) } else { vmap(layer, x) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_operator_has_two_rules() {
        assert_eq!(FAMILIES.into_iter().flat_map(entries).count(), RULES.len());
    }
}

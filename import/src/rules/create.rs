//! New tensors, and copies.

use ad_core::Var;

use super::Rule::{Many, One, Unary};
use super::call::to_size;
use super::{Call, Table};
use crate::archive::Kind;
use crate::graph::Scale;

pub(super) const RULES: Table = &[
    ("clone lift_fresh_copy", Unary(|x| x)),
    ("_to_copy", One(|c| c.cast("self"))),
    ("copy", One(|c| c.cast("src").broadcast_to(c.x().shape()))),
    ("native_dropout", Many(|c| vec![c.ignore("p train").x(), Var::ones(c.x().shape())])),
    ("item _local_scalar_dense", Unary(|x| x.stop_gradient().reshape([]))),
    ("scalar_tensor", One(|c| c.cast("s"))),
    (
        "zeros new_zeros empty new_empty empty_strided empty_permuted",
        One(|c| Var::zeros(shape(c.ignore("self stride physical_layout")))),
    ),
    ("ones new_ones", One(|c| Var::ones(shape(c.ignore("self"))))),
    ("full new_full", One(|c| c.cast("fill_value").broadcast_to(shape(c.ignore("self"))))),
    ("zeros_like empty_like zero", Unary(|x| Var::zeros(x.shape()))),
    ("ones_like", Unary(|x| Var::ones(x.shape()))),
    ("full_like fill", One(|c| c.cast("fill_value value").broadcast_to(c.x().shape()))),
    ("arange", One(arange)),
];

/// The argument `size`, in which the first length that equals the export's rows is taken to count them.
pub(super) fn shape(c: &Call) -> Vec<usize> {
    for_rows(c, c.sizes("size"))
}

pub(super) fn for_rows(c: &Call, mut shape: Vec<usize>) -> Vec<usize> {
    if let Some(rows) = shape.iter_mut().find(|length| c.scale == Scale::OneRowOf(**length)) {
        *rows = 1;
    }
    shape
}

fn arange(c: &Call) -> Var {
    let (start, step) = (c.number("start", 0.0), c.number("step", 1.0));
    let count = to_size(((c.number("end", 0.0) - start) / step).ceil());
    let count = c.result().and_then(|meta| meta.sizes.first()?.fixed()).unwrap_or(count);
    let values = start + step * Var::arange(for_rows(c, vec![count])[0]);
    if c.gives(Kind::Integer) && (start.fract(), step.fract()) != (0.0, 0.0) {
        return super::refuse("it makes integers from fractions");
    }
    values
}

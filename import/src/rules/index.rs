//! Reading at positions.

use ad_core::{Var, select};
use curvature::nn::{self, Largest};

use super::Rule::{Many, One};
use super::call::{at_least_vector, position};
use super::order::scan;
use super::{Call, Table, merged, refuse, take};
use crate::archive::Kind;
use crate::graph::Arg;

pub(super) const RULES: Table = &[
    ("embedding", One(|c| embedding(c, c.x()))),
    ("embedding_bag _embedding_bag _embedding_bag_forward_only", Many(|c| vec![bags(c)])),
    ("one_hot", One(|c| c.x().insert_axis(c.x().ndim()).equal(Var::arange(c.size("num_classes", 0))))),
    ("index_select", One(|c| take(c.along(0).0, c.along(0).1, c.var("index").flatten()))),
    ("gather", One(|c| gather(c, c.x()))),
    ("index _unsafe_index", One(|c| index(c, c.x()))),
];

pub(super) fn embedding(c: &Call, table: Var) -> Var {
    if c.is("scale_grad_by_freq") {
        return refuse("`scale_grad_by_freq` gives a gradient that belongs to no function; turn it off");
    }
    nn::embedding(table, c.var("indices"), padding(c))
}

/// Only `embedding_bag` counts it from the end. For the others, a negative row means that there is none.
fn padding(c: &Call) -> Option<usize> {
    let row = c.constant("padding_idx").filter(|&row| row >= 0.0 || c.name() == "embedding_bag")?;
    Some(if row < 0.0 { position(row, c.x().dim(0)) } else { row as usize })
}

/// The sum, mean or maximum of the rows from each offset to the next, without the padding row.
fn bags(c: &Call) -> Var {
    let (rows, indices, offsets) = (embedding(c, c.x()), c.var("indices"), c.var("offsets"));
    let (length, count) = (indices.size(), offsets.size().saturating_sub(c.is("include_last_offset").into()));
    let starts = Var::ones(offsets.shape()).scatter_add(0, offsets, length + 1).slice(0, ..length);
    let bag = scan(starts, 0, |earlier, later| earlier + later) - 1.0;
    // What counts for no bag goes to a further one, which is dropped.
    let is_padding = indices.equal(padding(c).map_or(-1.0, |row| row as f64));
    let bag = select(is_padding, count as f64, bag).insert_axis(1);
    let total = |x: Var| x.scatter_add(0, bag, count + 1).slice(0, ..count);
    let sizes = total(Var::ones([length, 1]));
    match c.size("mode", 0) {
        0 => total(c.optional("per_sample_weights").map_or(rows, |weights| rows * weights.insert_axis(1))),
        1 => total(rows) / sizes.maximum(1.0),
        _ => {
            let inside = bag.equal(Var::arange(count).reshape([count, 1, 1]));
            select(sizes, Largest::of(select(inside, rows, f64::NEG_INFINITY), 1).values, 0.0)
        }
    }
}

/// `x`, cut to the lengths of `index` on every axis but `whole`.
pub(super) fn trimmed(x: Var, index: Var, whole: Option<usize>) -> Var {
    let x = at_least_vector(x);
    (0..x.ndim()).filter(|&axis| Some(axis) != whole).fold(x, |x, axis| x.slice(axis, ..index.dim(axis)))
}

pub(super) fn gather(c: &Call, x: Var) -> Var {
    let (index, axis) = (at_least_vector(c.var("index")), c.axis("dim", 0, x));
    trimmed(x, index, Some(axis)).take_along_axis(axis, index).reshape(c.var("index").shape())
}

/// The mask in `x[mask]`, with the axis where it starts, if it is the only index.
pub(super) fn lone_mask(c: &Call) -> Option<(usize, Var)> {
    let mut given = c.list("indices").iter().enumerate().filter(|(_, arg)| !matches!(arg, Arg::None));
    let (axis, mask) = given.next().filter(|(_, arg)| is_mask(c, arg) && given.count() == 0)?;
    Some((axis, c.to_var(Some(mask))))
}

fn is_mask(c: &Call, arg: &Arg) -> bool {
    c.meta_of(arg).is_some_and(|meta| meta.dtype.kind() == Some(Kind::Boolean))
}

/// NumPy's indexing by arrays that broadcast. Their axes replace those that they index if these are neighbours,
/// and otherwise come first.
pub(super) fn index(c: &Call, x: Var) -> Var {
    let given: Vec<_> =
        c.list("indices").iter().enumerate().filter(|(_, arg)| !matches!(arg, Arg::None)).collect();
    if given.iter().any(|(_, arg)| is_mask(c, arg)) {
        return refuse("indexing by a mask gives a shape that depends on the data; use `torch.where`");
    }
    let (axes, mut flat) = (given.iter().map(|given| given.0).collect::<Vec<_>>(), Var::scalar(0.0));
    for &(axis, arg) in &given {
        let (at, length) = (c.to_var(Some(arg)), x.dim(axis) as f64);
        let at = select(at.lt(0.0), at + length, at);
        // A position past its own axis must fail, and not land in the next row.
        flat = flat * length
            + if given.len() == 1 { at } else { select(at.ge(0.0) * at.lt(length), at, f64::INFINITY) };
    }
    let adjacent = axes.windows(2).all(|pair| pair[1] == pair[0] + 1);
    let others: Vec<_> = (0..x.ndim()).filter(|axis| !axes.contains(axis)).collect();
    let first = axes.first().copied().filter(|_| adjacent).unwrap_or(0).min(others.len());
    let x = x.permute([&others[..first], &axes, &others[first..]].concat());
    take(merged(x, first..first + axes.len()), first, flat)
}

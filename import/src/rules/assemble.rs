//! Joining, repeating, padding and rearranging.

use ad_core::{Var, concatenate, select, stack};

use super::Rule::One;
use super::call::{at_least_vector, position, to_size};
use super::{Call, Table, create, from_end, merged, refuse, spliced, table, take};

pub(super) const RULES: Table = &[
    ("cat concat concatenate", One(cat)),
    ("stack", One(join_along_new_axis)),
    ("repeat tile", One(repeat)),
    ("repeat_interleave", One(repeat_each)),
    ("flip", One(|c| c.axes("dims", c.x()).into_iter().fold(at_least_vector(c.x()), flip))),
    ("roll", One(roll)),
    ("diff", One(diff)),
    ("tril", One(|c| select(above_diagonal(c).le(0.0), c.x(), 0.0))),
    ("triu", One(|c| select(above_diagonal(c).ge(0.0), c.x(), 0.0))),
    ("pad constant_pad_nd", One(|c| pad(c, c.text("mode").unwrap_or("constant")))),
    ("reflection_pad1d reflection_pad2d reflection_pad3d", One(|c| pad(c, "reflect"))),
    ("replication_pad1d replication_pad2d replication_pad3d", One(|c| pad(c, "replicate"))),
];

fn cat(c: &Call) -> Var {
    let mut parts = c.vars("tensors");
    // PyTorch lets an empty vector join arrays of any rank.
    parts.retain(|part| part.shape() != [0]);
    parts.first().map_or_else(
        || c.ignore("dim").vars("tensors").pop().unwrap_or_else(|| Var::zeros([0])),
        |&first| concatenate(&parts, c.axis("dim", 0, first)),
    )
}

fn join_along_new_axis(c: &Call) -> Var {
    let parts = c.vars("tensors");
    stack(&parts, position(c.number("dim", 0.0), parts.first().map_or(0, |first| first.ndim()) + 1))
}

/// `x` with a new axis of `count` copies at `at`, merged with the axis `axis`, which is beside it.
pub(super) fn copies(x: Var, axis: usize, at: usize, count: usize) -> Var {
    if count == 1 {
        x
    } else {
        merged(x.insert_axis(at).broadcast_to(spliced(x, at..at, &[count])), axis..axis + 2)
    }
}

fn repeat(c: &Call) -> Var {
    let (x, mut counts) = (c.x(), c.sizes("repeats dims"));
    if c.meta("self").and_then(|meta| meta.shape()) == Some(x.shape()) {
        counts = create::for_rows(c, counts);
    }
    let x = x.reshape(spliced(x, 0..0, &vec![1; counts.len().saturating_sub(x.ndim())]));
    (from_end(x, counts.len())..).zip(counts).fold(x, |x, (axis, count)| copies(x, axis, axis, count))
}

fn repeat_each(c: &Call) -> Var {
    let (x, axis) = if c.ignore("output_size").has("dim") { c.along(0) } else { (c.x().flatten(), 0) };
    copies(x, axis, axis + 1, c.size("repeats", 1))
}

fn flip(x: Var, axis: usize) -> Var {
    let length = x.dim(axis);
    take(x, axis, table(length, |at| length - 1 - at))
}

fn roll(c: &Call) -> Var {
    let turn = |x: Var, (axis, shift): (usize, f64)| {
        let cut = (-shift).rem_euclid(x.dim(axis).max(1) as f64) as usize;
        concatenate(&[x.slice(axis, cut..), x.slice(axis, ..cut)], axis)
    };
    let (x, shifts) = (c.x(), c.numbers("shifts"));
    let axes = c.axes("dims", x);
    let (whole, axes) = if axes.is_empty() { (x.flatten(), vec![0]) } else { (at_least_vector(x), axes) };
    axes.into_iter().zip(shifts).fold(whole, turn).reshape(x.shape())
}

fn diff(c: &Call) -> Var {
    let (x, axis) = c.along(-1);
    let parts: Vec<_> =
        [c.optional("prepend"), Some(x), c.optional("append")].into_iter().flatten().collect();
    let order = c.size("n", 1);
    let x = if order == 0 { x } else { concatenate(&parts, axis) };
    let step = |x: Var, _| {
        let difference = x.slice(axis, 1..) - x.slice(axis, ..x.dim(axis).saturating_sub(1));
        if c.gives(crate::Kind::Boolean) { difference.abs() } else { difference }
    };
    (0..order.min(x.dim(axis))).fold(x, step)
}

/// How far each entry of the last two axes lies above the chosen diagonal.
fn above_diagonal(c: &Call) -> Var {
    let (x, first) = (c.x(), from_end(c.x(), 2));
    Var::arange(x.dim(first + 1)) - Var::arange(x.dim(first)).insert_axis(1) - c.number("diagonal", 0.0)
}

/// The widths come in pairs from the last axis backwards, and a negative one cuts.
fn pad(c: &Call, mode: &str) -> Var {
    let (mut x, widths, fill) = (c.x(), c.numbers("pad padding"), c.number("value", 0.0));
    for (back, &[before, after]) in widths.as_chunks().0.iter().enumerate() {
        let axis = from_end(x, back + 1);
        let length = x.dim(axis) as f64;
        let (count, last) = (to_size(length + before + after), length - 1.0);
        let source =
            |place: &dyn Fn(f64) -> f64| take(x, axis, table(count, |at| place(at as f64 - before) as usize));
        let [added, more, cut] = [before, after, -before].map(|width| to_size(width.max(0.0)));
        x = match mode {
            _ if (before, after) == (0.0, 0.0) => x,
            "constant" => {
                let padded = |x: Var, axis| x.pad(axis, added, more).slice(axis, cut..cut + count);
                let inside = super::aligned(padded(Var::ones([x.dim(axis)]), 0), x, axis);
                if fill == 0.0 { padded(x, axis) } else { select(inside, padded(x, axis), c.cast("value")) }
            }
            "reflect" => source(&|at| last - (last - at.abs()).abs()),
            "replicate" => source(&|at| at.min(last).max(0.0)),
            "circular" => {
                let kept = length + before.min(0.0) + after.min(0.0);
                source(&|at| (at - cut as f64).rem_euclid(kept) + cut as f64)
            }
            _ => refuse(format!("the mode {mode:?} is not known")),
        };
    }
    x
}

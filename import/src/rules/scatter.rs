//! Writing at positions. Each write is the transpose of the matching read.

use ad_core::{Var, concatenate, select, vjp};

use super::Rule::One;
use super::call::at_least_vector;
use super::index::{gather, index, lone_mask, trimmed};
use super::order::scan;
use super::reduce::{least, product};
use super::{Call, Table, aligned, places, refuse, view};

pub(super) const RULES: Table = &[
    ("slice_scatter", One(|c| overwritten(c, view::slice, c.cast("src")))),
    ("select_scatter", One(|c| overwritten(c, view::select, c.cast("src")))),
    ("diagonal_scatter", One(|c| overwritten(c, view::diagonal, c.cast("src")))),
    ("as_strided_scatter", One(|c| overwritten(c, view::as_strided, c.cast("src")))),
    ("index_put _unsafe_index_put", One(put)),
    ("scatter scatter_reduce", One(scatter)),
    ("scatter_add", One(|c| c.x() + spread(c, gather, source(c)))),
    ("masked_scatter", One(masked)),
];

type Read = fn(&Call, Var) -> Var;

/// Zeros in the first argument's shape, with `values` added at the places that `read` takes.
fn spread(c: &Call, read: Read, values: Var) -> Var {
    let zeros = Var::zeros(c.x().shape());
    let shape = read(c, zeros).shape();
    // Values may have more leading axes of length 1 than the places do.
    let values = (shape.len()..values.ndim()).fold(values, |values, _| values.remove_axis(0));
    vjp(|x| read(c, x), zeros, values.broadcast_to(shape))
}

/// PyTorch leaves open which of several values for one place stays. Here it is their mean.
fn overwritten(c: &Call, read: Read, values: Var) -> Var {
    let writes = spread(c, read, Var::scalar(1.0));
    select(writes, spread(c, read, values) / writes.maximum(1.0), c.x())
}

fn put(c: &Call) -> Var {
    let (x, values, accumulate) = (c.x(), c.var("values"), c.is("accumulate"));
    match lone_mask(c) {
        Some((axis, mask)) if values.ndim() + axis + mask.ndim() <= x.ndim() || values.size() == 1 => {
            let values = if values.size() == 1 { values.reshape([]) } else { values };
            select(aligned(mask, x, axis), if accumulate { x + values } else { values }, x)
        }
        _ if accumulate => x + spread(c, index, values),
        _ => overwritten(c, index, values),
    }
}

/// The values to write, in the shape of `index`.
fn source(c: &Call) -> Var {
    let (values, index) = (c.cast("src value"), c.var("index"));
    if values.ndim() == 0 {
        values.broadcast_to(index.shape())
    } else {
        trimmed(values, at_least_vector(index), None)
    }
}

fn scatter(c: &Call) -> Var {
    let Some(reduce) = c.text("reduce") else { return overwritten(c, gather, source(c)) };
    let (x, writes) = (c.x(), spread(c, gather, Var::scalar(1.0)));
    let own = writes.equal(0.0).maximum(c.number("include_self", 1.0));
    let sum = || select(own, x, 0.0) + spread(c, gather, source(c));
    // Every value is set against every place along the axis, so these take the product of the two lengths.
    let each = |neutral: f64, reduce: fn(Var, usize) -> Var| {
        let ((x, axis), index) = (c.along(0), at_least_vector(c.var("index")));
        let whole = |part: Var, fill: f64| {
            let others = (0..x.ndim()).filter(|&other| other != axis);
            let pad =
                |part: Var, other: usize| part.pad(other, 0, x.dim(other).saturating_sub(part.dim(other)));
            others.fold(at_least_vector(part) - fill, pad).insert_axis(axis) + fill
        };
        let hits = whole(index, -1.0).equal(places(x, axis).insert_axis(1));
        let kept = select(own, x, neutral).insert_axis(axis + 1);
        reduce(concatenate(&[kept, select(hits, whole(source(c), 0.0), neutral)], axis + 1), axis + 1)
    };
    match reduce {
        "sum" | "add" => sum(),
        "mean" if c.gives(crate::Kind::Integer) => (sum() / (own + writes)).floor(),
        "mean" => sum() / (own + writes),
        "prod" | "multiply" => each(1.0, product),
        "amax" => each(f64::NEG_INFINITY, Var::max_axis),
        "amin" => each(f64::INFINITY, least),
        _ => refuse(format!("the reduction {reduce:?} is not known")),
    }
}

/// Where the mask is set, the source's entries follow one another in row-major order.
fn masked(c: &Call) -> Var {
    let (x, mask) = (c.x(), c.var("mask"));
    let mask = mask.broadcast_to((x + mask).shape());
    let counts = scan(mask.flatten(), 0, |earlier, later| earlier + later).reshape(mask.shape());
    select(mask, c.var("source").flatten().pad(0, 1, 0).gather(counts), x)
}

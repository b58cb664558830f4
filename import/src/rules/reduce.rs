//! Reductions, norms and distances.

use ad_core::{Var, select};
use curvature::nn::Largest;

use super::Rule::{Many, One};
use super::call::at_least_vector;
use super::{Call, Table, from_end, merged, take, truth};

pub(super) const RULES: Table = &[
    ("sum", One(|c| over(c, c.cast("self"), Var::sum_axis))),
    ("mean", One(|c| over(c, c.x(), Var::mean_axis))),
    ("prod", One(|c| over(c, c.cast("self"), product))),
    ("amax", One(|c| over(c, c.x(), Var::max_axis))),
    ("amin", One(|c| over(c, c.x(), least))),
    ("max", Many(|c| extreme(c, |x| x))),
    ("min", Many(|c| extreme(c, |x| -x))),
    ("argmax", One(|c| over(c, c.x(), |x, axis| Largest::of(x, axis).positions))),
    ("argmin", One(|c| over(c, -c.x(), |x, axis| Largest::of(x, axis).positions))),
    ("any", One(|c| any(c, truth(c.x())))),
    ("all", One(|c| 1.0 - any(c, c.x().equal(0.0)))),
    ("logsumexp", One(|c| over(c, c.x(), Var::logsumexp_axis))),
    ("var var_mean", Many(|c| vec![variance(c), over(c, c.x(), Var::mean_axis)])),
    ("std std_mean", Many(|c| vec![root(variance(c), 2.0), over(c, c.x(), Var::mean_axis)])),
    ("linalg_vector_norm norm", One(|c| over(c, c.x(), |x, axis| norm(x, axis, c.number("ord p", 2.0))))),
    ("cdist _cdist_forward", One(cdist)),
    ("pdist _pdist_forward", One(pdist)),
];

/// Reduces the axes `dim`, or all of them, as one axis.
fn over(c: &Call, x: Var, reduce: impl Fn(Var, usize) -> Var) -> Var {
    let x = at_least_vector(x);
    let chosen = c.axes("dim", x);
    let (axes, others): (Vec<_>, Vec<_>) =
        (0..x.ndim()).partition(|axis| chosen.is_empty() || chosen.contains(axis));
    let first = axes.first().copied().unwrap_or(0);
    let order = [&others[..first], &axes, &others[first..]].concat();
    let result = reduce(merged(x.permute(order), first..first + axes.len()), first);
    let kept = (0..x.ndim()).map(|axis| if axes.contains(&axis) { 1 } else { x.dim(axis) });
    if c.is("keepdim") { result.reshape(kept.collect::<Vec<_>>()) } else { result }
}

pub(super) fn least(x: Var, axis: usize) -> Var {
    -(-x).max_axis(axis)
}

/// By halves, so that every derivative is right where factors are zero.
pub(super) fn product(x: Var, axis: usize) -> Var {
    match x.dim(axis) {
        0 => x.sum_axis(axis) + 1.0,
        1 => x.remove_axis(axis),
        n if n % 2 == 1 => product(x.slice(axis, 1..), axis) * product(x.slice(axis, ..1), axis),
        n => product(x.slice(axis, ..n / 2) * x.slice(axis, n / 2..), axis),
    }
}

/// Along `dim` the first of tied entries takes the derivative. In the other overloads they share it.
fn extreme(c: &Call, signed: fn(Var) -> Var) -> Vec<Var> {
    let x = signed(c.x());
    match c.optional("other") {
        Some(other) => vec![signed(x.maximum(signed(other)))],
        None if !c.has("dim") => vec![signed(x.max())],
        None => vec![
            signed(over(c, x, |x, axis| Largest::of(x, axis).values)),
            over(c, x, |x, axis| Largest::of(x, axis).positions),
        ],
    }
}

/// Unlike elsewhere, an empty list of axes reduces none.
fn any(c: &Call, truths: Var) -> Var {
    if c.ignore("keepdim").has("dim") && c.list("dim").is_empty() {
        truths
    } else {
        over(c, truths, Var::sum_axis).gt(0.0)
    }
}

fn variance(c: &Call) -> Var {
    let correction = c.number("correction unbiased", 1.0);
    over(c, c.x(), |x, axis| {
        let squares = (x - x.mean_axis(axis).insert_axis(axis)).square();
        squares.sum_axis(axis) / (x.dim(axis) as f64 - correction).max(0.0)
    })
}

/// xᵖ for x ≥ 0, with no derivative at 0.
fn flat_at_zero(x: Var, p: f64, power: impl Fn(Var) -> Var) -> Var {
    let zero = x.equal(0.0);
    select(zero, 0f64.powf(p), power(select(zero, 1.0, x)))
}

fn root(x: Var, p: f64) -> Var {
    flat_at_zero(x, p.recip(), |x| if p == 2.0 { x.sqrt() } else { x.powf(p.recip()) })
}

fn norm(x: Var, axis: usize, p: f64) -> Var {
    match p {
        0.0 => truth(x).sum_axis(axis),
        1.0 => x.abs().sum_axis(axis),
        2.0 => root(x.square().sum_axis(axis), p),
        f64::INFINITY => x.abs().max_axis(axis),
        f64::NEG_INFINITY => least(x.abs(), axis),
        _ => root(flat_at_zero(x.abs(), p, |x| x.powf(p)).sum_axis(axis), p),
    }
}

fn cdist(c: &Call) -> Var {
    let (x, y) = (c.x(), c.y());
    let gaps = x.insert_axis(from_end(x, 1)) - y.insert_axis(from_end(y, 2));
    norm(gaps, from_end(gaps, 1), c.number("p", 2.0))
}

/// The distances between rows i < j, in the order of i and then j.
fn pdist(c: &Call) -> Var {
    let (x, rows) = (c.x(), c.x().dim(0));
    // Counting back from the end, the pairs of row n − 2 − k start at the k-th triangular number.
    let pairs = rows.saturating_mul(rows.saturating_sub(1)) / 2;
    let back = |pair: usize| ((8 * (pairs - 1 - pair) + 1).isqrt() - 1) / 2;
    let first = super::table(pairs, |pair| rows - 2 - back(pair));
    let second =
        super::table(pairs, |pair| rows - 1 - (pairs - 1 - pair - back(pair) * (back(pair) + 1) / 2));
    norm(take(x, 0, first) - take(x, 0, second), 1, c.number("p", 2.0))
}

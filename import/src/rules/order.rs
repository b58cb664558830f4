//! Sorting and running totals, as fixed networks of a few whole-array steps.

use ad_core::{Var, concatenate, select};

use super::Rule::{Many, One};
use super::{Call, Table, aligned, places, table, take};

pub(super) const RULES: Table = &[
    ("sort", Many(|c| sorted(c, c.number("descending", 0.0)).to_vec())),
    ("argsort", One(|c| sorted(c, c.number("descending", 0.0))[1])),
    ("topk", Many(top)),
    ("cumsum", One(|c| running(c, |earlier, later| earlier + later))),
    ("cumprod", One(|c| running(c, |earlier, later| earlier * later))),
];

fn top(c: &Call) -> Vec<Var> {
    sorted(c, c.number("largest", 1.0)).map(|x| x.slice(c.along(-1).1, ..c.size("k", 1))).to_vec()
}

/// The values along `dim` in order, and their positions. Equal ones keep their order.
fn sorted(c: &Call, descending: f64) -> [Var; 2] {
    let (x, axis) = c.along(-1);
    let positions = ascending(x.stop_gradient() * (1.0 - 2.0 * descending), axis);
    [x.take_along_axis(axis, positions), positions]
}

/// A bitonic network in which every exchange puts the lesser entry first, so the length need not be a power of two.
fn ascending(mut keys: Var, axis: usize) -> Var {
    let length = keys.dim(axis);
    let mut positions = places(keys, axis).broadcast_to(keys.shape());
    for stage in 1..=length.next_power_of_two().ilog2() {
        // Two sorted runs first meet as mirror images, and then at halving distances.
        for mask in [(1 << stage) - 1].into_iter().chain((0..stage - 1).rev().map(|bit| 1 << bit)) {
            let partners = table(length, |at| if at ^ mask < length { at ^ mask } else { at });
            let (other_keys, other_positions) = (take(keys, axis, partners), take(positions, axis, partners));
            let precedes = select(keys.equal(other_keys), positions.lt(other_positions), keys.lt(other_keys));
            let stays = precedes.equal(places(keys, axis).lt(aligned(partners, keys, axis)));
            (keys, positions) = (select(stays, keys, other_keys), select(stays, positions, other_positions));
        }
    }
    positions
}

fn running(c: &Call, combine: fn(Var, Var) -> Var) -> Var {
    let (x, axis) = c.along(0);
    scan(c.cast("self").reshape(x.shape()), axis, combine)
}

/// Each pass doubles the run of entries that every position has taken in.
pub(super) fn scan(mut x: Var, axis: usize, combine: fn(Var, Var) -> Var) -> Var {
    let length = x.dim(axis);
    for run in (0..length.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
        let later = combine(x.slice(axis, ..length - run), x.slice(axis, run..));
        x = concatenate(&[x.slice(axis, ..run), later], axis);
    }
    x
}

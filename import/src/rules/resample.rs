//! Interpolation, on a regular grid one axis at a time, or at given points.

use ad_core::{Var, einsum, select};
use curvature::nn::hard_tanh;

use super::Rule::One;
use super::assemble::copies;
use super::call::to_size;
use super::elementwise::rounded;
use super::{Call, Table, aligned, from_end, lengths, merged, spliced, table, take, volume};

pub(super) const RULES: Table = &[
    (
        "upsample_nearest1d upsample_nearest2d upsample_nearest3d",
        One(|c| resize(c, |x, axis| nearest(x, axis, 0.0))),
    ),
    (
        "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
        One(|c| resize(c, |x, axis| nearest(x, axis, 0.5))),
    ),
    (
        "upsample_linear1d upsample_bilinear2d upsample_trilinear3d",
        One(|c| resize(c, |x, axis| interpolated(x, axis, LINEAR))),
    ),
    ("upsample_bicubic2d", One(|c| resize(c, |x, axis| interpolated(x, axis, CUBIC)))),
    ("_upsample_bilinear2d_aa", One(|c| resize(c, |x, axis| smoothed(x, axis, LINEAR)))),
    ("_upsample_bicubic2d_aa", One(|c| resize(c, |x, axis| smoothed(x, axis, SMOOTH_CUBIC)))),
    ("grid_sampler grid_sampler_2d grid_sampler_3d", One(sample)),
];

/// The weight of an entry by its distance, up to `radius`.
#[derive(Clone, Copy)]
struct Filter {
    radius: usize,
    weight: fn(Var) -> Var,
}

const LINEAR: Filter = Filter { radius: 1, weight: |distance| 1.0 - distance };
const CUBIC: Filter = Filter { radius: 2, weight: |distance| cubic(distance, -0.75) };
const SMOOTH_CUBIC: Filter = Filter { radius: 2, weight: |distance| cubic(distance, -0.5) };

/// Keys's cubic convolution kernel, whose slope at distance 1 is `a`.
fn cubic(d: Var, a: f64) -> Var {
    select(d.le(1.0), ((a + 2.0) * d - (a + 3.0)) * d.square() + 1.0, a * (d - 1.0) * (d - 2.0).square())
}

impl Filter {
    /// The neighbours of a vector of coordinates and their weights, each as [coordinates, 2 · radius].
    fn taps(self, coordinates: Var) -> (Var, Var) {
        let (at, steps) =
            (coordinates.insert_axis(1), Var::arange(2 * self.radius) - (self.radius - 1) as f64);
        let positions = at.floor() + steps;
        (positions, (self.weight)(select(steps.gt(0.0), -1.0, 1.0) * (at - positions)))
    }
}

/// An axis that is to have `count` entries.
#[derive(Clone, Copy)]
struct Resized {
    axis: usize,
    count: usize,
    /// The distance between new entries, in old ones.
    ratio: f64,
    /// Whether the first and last entries stay in place, and not the axis's outer edges.
    corners: bool,
}

fn resize(c: &Call, along: fn(Var, Resized) -> Var) -> Var {
    let (x, axes, corners) = (c.x(), c.dimensions().unwrap_or(2), c.is("align_corners"));
    let (counts, factors) = (c.sizes("output_size"), c.numbers("scale_factors"));
    let resize = |x: Var, (at, axis): (usize, usize)| {
        let name = ["scales_w scales", "scales_h", "scales_d"][axes - 1 - at];
        let (length, factor) = (x.dim(axis) as f64, factors.get(at).copied().unwrap_or(c.number(name, 0.0)));
        let count = counts.get(at).copied().unwrap_or_else(|| to_size((length * factor).floor()));
        let ratio = match count as f64 {
            1.0 if corners => 0.0,
            count if corners => (length - 1.0) / (count - 1.0),
            _ if factor > 0.0 => factor.recip(),
            count => length / count,
        };
        along(x, Resized { axis, count, ratio, corners })
    };
    (from_end(x, axes)..x.ndim()).enumerate().fold(x, resize)
}

/// PyTorch finds these positions in single precision.
fn nearest(x: Var, Resized { axis, count, ratio, .. }: Resized, shift: f64) -> Var {
    let length = x.dim(axis).max(1);
    let source = |at: usize| ((((at as f64 + shift) * ratio) as f32) as usize).min(length - 1);
    match count / length {
        times if times * length == count && (0..count).all(|at| source(at) == at / times) => {
            copies(x, axis, axis + 1, times)
        }
        _ => take(x, axis, table(count, source)),
    }
}

fn weighted(x: Var, axis: usize, (positions, weights): (Var, Var)) -> Var {
    let neighbours = take(x, axis, positions.maximum(0.0).minimum(x.dim(axis) as f64 - 1.0));
    (neighbours * aligned(weights, neighbours, axis)).sum_axis(axis + 1)
}

fn interpolated(x: Var, Resized { axis, count, ratio, corners }: Resized, filter: Filter) -> Var {
    if count == x.dim(axis) && (filter.radius == 1 || ratio == 1.0) {
        return x;
    }
    let shift = if corners { 0.0 } else { 0.5 };
    weighted(x, axis, filter.taps(ratio * (Var::arange(count) + shift) - shift))
}

/// With antialiasing the filter widens when the axis shrinks, and is normalised over the entries that exist.
fn smoothed(x: Var, Resized { axis, count, ratio, .. }: Resized, filter: Filter) -> Var {
    if count == x.dim(axis) {
        return x;
    }
    let (centres, stretch) = (ratio * (Var::arange(count).insert_axis(1) + 0.5), ratio.max(1.0));
    let support = filter.radius as f64 * stretch;
    let positions =
        (centres - support + 0.5).floor().maximum(0.0) + Var::arange(to_size(2.0 * support.ceil() + 1.0));
    let distances = (positions + 0.5 - centres).abs() / stretch;
    let counted = distances.lt(filter.radius as f64) * positions.lt(x.dim(axis) as f64);
    let weights = counted * (filter.weight)(distances);
    weighted(x, axis, (positions, weights / weights.sum_axis(1).insert_axis(1)))
}

/// The image at the grid's points, whose coordinates run from −1 to 1 and name the last axis first.
fn sample(c: &Call) -> Var {
    let (image, grid, corners) = (c.x(), c.y(), c.is("align_corners"));
    let (mode, padding, last) =
        (c.size("interpolation_mode", 0), c.size("padding_mode", 0), from_end(grid, 1));
    let (rows, points) = (image.dim(0), volume(&lengths(grid, 0..last)));
    let (mut positions, mut weights) = (Var::zeros([points, 1]), Var::ones([points, 1]));
    for axis in 2..image.ndim().min(5) {
        let length = image.dim(axis) as f64;
        let (edge, span) = if corners { (0.0, length - 1.0) } else { (-0.5, length) };
        let within = |at: Var| match padding {
            0 => at,
            1 => hard_tanh(at, 0.0, length - 1.0),
            _ => hard_tanh(reflected(at - edge, span) + edge, 0.0, length - 1.0),
        };
        let at = ((merged(grid, 0..last).t().at(image.ndim().saturating_sub(axis + 1)) + 1.0) * span
            + 2.0 * edge)
            / 2.0;
        let (own, shares) = match mode {
            0 => LINEAR.taps(within(at)),
            1 => (rounded(within(at), 1.0).insert_axis(1), Var::ones([points, 1])),
            _ => (within(CUBIC.taps(at).0), CUBIC.taps(at).1),
        };
        let inside = own.ge(0.0) * own.lt(length);
        positions = merged(positions.insert_axis(2) * length + select(inside, own, 0.0).insert_axis(1), 1..3);
        weights = merged(weights.insert_axis(2) * (inside * shares).insert_axis(1), 1..3);
    }
    let [each, taps] = [points / rows.max(1), weights.dim(1)];
    let entries =
        merged(image, 2..image.ndim()).take_along_axis(2, positions.reshape([rows, 1, each * taps]));
    let result = einsum(
        "ncpk,npk->ncp",
        entries.reshape([rows, image.dim(1), each, taps]),
        weights.reshape([rows, each, taps]),
    );
    result.reshape(spliced(result, 2..3, &lengths(grid, 1..last)))
}

/// Folds the line onto the interval from 0 to `span`.
fn reflected(at: Var, span: f64) -> Var {
    if span == 0.0 {
        return 0.0 * at;
    }
    let turn = at - 2.0 * span * (at / (2.0 * span)).floor();
    select(turn.lt(span), turn, 2.0 * span - turn)
}

//! Pooling over the last one to three axes.

use ad_core::Var;
use curvature::nn::{self, Largest, Slide};

use super::Rule::{Many, One};
use super::convolution::slides;
use super::{Call, Table, aligned, from_end, lengths, merged, places, spliced, take, volume};

pub(super) const RULES: Table = &[
    ("avg_pool1d avg_pool2d avg_pool3d", One(|c| average(c, c.x()))),
    ("max_pool1d max_pool2d max_pool3d", Many(maximum)),
    ("max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices", Many(maximum)),
    (
        "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
        One(|c| adaptive_average(c.x(), &output_size(c))),
    ),
    ("_adaptive_avg_pool2d _adaptive_avg_pool3d", One(|c| adaptive_average(c.x(), &output_size(c)))),
    ("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", Many(adaptive_maximum)),
];

struct Pool {
    /// The argument, with all its leading axes as channels.
    image: Var,
    leading: Vec<usize>,
    sizes: Vec<usize>,
    slides: Vec<Slide>,
    /// The padding that `ceil_mode` has added at the end of each axis.
    overhangs: Vec<usize>,
}

impl Pool {
    fn of(c: &Call, x: Var) -> Self {
        let sizes = c.per_axis("kernel_size", c.dimensions().unwrap_or(2), 1);
        let (first, mut slides, mut overhangs) = (from_end(x, sizes.len()), slides(c, &sizes), Vec::new());
        for (at, (slide, &size)) in slides.iter_mut().zip(&sizes).enumerate() {
            if c.list("stride").is_empty() {
                slide.stride = size;
            }
            let (stride, [before, after]) = (slide.stride.max(1), slide.padding);
            let (end, reach) = (before + x.dim(first + at), slide.dilation * size.saturating_sub(1) + 1);
            // A last, partial window counts if it starts before the padding at the end.
            let start = (end + after).saturating_sub(reach).next_multiple_of(stride);
            let partial = c.is("ceil_mode") && start < end;
            overhangs.push(if partial { start + reach - (end + after) } else { 0 });
            slide.padding[1] += overhangs[at];
        }
        Self { image: merged(x, 0..first), leading: lengths(x, 0..first), sizes, slides, overhangs }
    }

    fn restored(&self, pooled: Var) -> Var {
        pooled.reshape(spliced(pooled, 0..1, &self.leading))
    }
}

pub(super) fn average(c: &Call, x: Var) -> Var {
    let pool = Pool::of(c, x);
    let means = nn::avg_pool(pool.image, &pool.sizes, &pool.slides);
    let counts_padding = c.number("count_include_pad", 1.0) != 0.0;
    // The share of each window that counts is the mean of an image of ones.
    let (mut shape, mut slides) = (spliced(pool.image, 0..1, &[1]), pool.slides.clone());
    for ((length, slide), &overhang) in shape.iter_mut().skip(1).zip(&mut slides).zip(&pool.overhangs) {
        if counts_padding {
            *length += 2 * slide.padding[0];
            slide.padding = [0, overhang];
        }
    }
    pool.restored(match c.optional("divisor_override") {
        Some(divisor) => means * (volume(&pool.sizes) as f64 / divisor),
        None if slides.iter().all(|slide| slide.padding == [0; 2]) => means,
        None => means / nn::avg_pool(Var::ones(shape), &pool.sizes, &slides),
    })
}

fn maximum(c: &Call) -> Vec<Var> {
    let pool = Pool::of(c, c.x());
    let Largest { values, positions } = nn::max_pool(pool.image, &pool.sizes, &pool.slides);
    vec![pool.restored(values), pool.restored(positions)]
}

fn output_size(c: &Call) -> Vec<usize> {
    c.per_axis("output_size", c.dimensions().unwrap_or(2), 1)
}

/// Window i of `count` runs from ⌊i n / count⌋ to ⌈(i + 1) n / count⌉.
///
/// Gives their positions as [count, longest], in which a short one repeats its last, and 1 for each that is no repeat.
fn uneven_windows(length: usize, count: usize) -> (Var, Var) {
    let (scaled, parts) = (Var::arange(count).insert_axis(1) * length as f64, count as f64);
    let (start, end) = ((scaled / parts).floor(), -(-(scaled + length as f64) / parts).floor());
    let positions = start + Var::arange(length.div_ceil(count.max(1)) + 1);
    (positions.minimum(end - 1.0), positions.lt(end))
}

/// `x` with `axis` as the two axes [windows, entries]. Even windows are a view.
fn adaptive_windows(x: Var, axis: usize, count: usize) -> (Var, Option<Var>) {
    let length = x.dim(axis);
    if length.checked_rem(count) == Some(0) {
        return (x.reshape(spliced(x, axis..axis + 1, &[count, length / count])), None);
    }
    let (positions, counted) = uneven_windows(length, count);
    (take(x, axis, positions), Some(counted))
}

pub(super) fn adaptive_average(x: Var, counts: &[usize]) -> Var {
    let pool = |x: Var, (axis, &count): (usize, &usize)| match adaptive_windows(x, axis, count) {
        (windows, None) => windows.mean_axis(axis + 1),
        (windows, Some(counted)) => (windows
            * aligned(counted / counted.sum_axis(1).insert_axis(1), windows, axis))
        .sum_axis(axis + 1),
    };
    (from_end(x, counts.len())..).zip(counts).fold(x, pool)
}

fn adaptive_maximum(c: &Call) -> Vec<Var> {
    let (x, counts) = (c.x(), output_size(c));
    let first = from_end(x, counts.len());
    let plane = merged(x, first..x.ndim());
    let mut pooled =
        Largest { values: x, positions: places(plane, first).broadcast_to(plane.shape()).reshape(x.shape()) };
    for (at, &count) in counts.iter().enumerate().rev() {
        let [values, positions] =
            [pooled.values, pooled.positions].map(|x| adaptive_windows(x, first + at, count).0);
        pooled = Largest { values, positions }.along(first + at + 1);
    }
    vec![pooled.values, pooled.positions]
}

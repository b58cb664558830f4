//! The order in memory of a tile's axes, where each sample is large.
//!
//! Small samples lie side by side, in row-major order, so that vectors run across them. Large ones lie one after
//! another. A product with a weight then puts the weight's own axis innermost, as in "channels last", and every other
//! operation keeps the order of its argument.

use std::cmp::Reverse;

use super::draft::Place;
use crate::kernels::Strides;
use crate::ops::{Labels, Op, Tie};
use crate::tape::Shape;

/// The shortest axis that is worth running vectors along.
const SHORTEST_LANES: usize = 8;

/// Row-major, but for `axis`.
pub(super) fn with_outermost(rank: usize, axis: Option<usize>) -> Shape {
    axis.into_iter().chain((0..rank).filter(|&other| Some(other) != axis)).collect()
}

/// Row-major, but for `axis`.
pub(super) fn with_innermost(rank: usize, axis: Option<usize>) -> Shape {
    (0..rank).filter(|&other| Some(other) != axis).chain(axis).collect()
}

/// How many different entries an array has.
fn distinct(layout: &Strides) -> usize {
    layout
        .shape
        .iter()
        .zip(&layout.strides)
        .map(|(&length, &stride)| if stride == 0 { 1 } else { length })
        .product()
}

/// A loop that all three arrays of a product share and that is innermost in the larger factor, such as the channels
/// of a depthwise convolution. Vectors can run along it if it is innermost in the other two as well.
pub(super) fn shared_lanes(labels: &Labels, args: &[Place]) -> Option<Tie> {
    let side = usize::from(args[1].layout.size() > args[0].layout.size());
    let Strides { shape, strides } = &*args[side].layout;
    let axis = (0..shape.len()).find(|&axis| strides[axis] == 1 && shape[axis] >= SHORTEST_LANES)?;
    Some(labels.axes(labels.args[side][axis]))
        .filter(|tie| tie.output.is_some() && tie.args[1 - side].is_some())
}

/// The order of a result's axes, the outermost first. `tie` is the loop over samples.
pub(super) fn of(op: &Op, args: &[Place], tie: &Tie, shape: &Shape) -> Shape {
    let mut order = with_outermost(shape.len(), tie.output);
    let args = if op.labels().is_some() { &args[..2] } else { args };
    let tiled = || (0..args.len()).filter(|&index| tie.args[index].is_some());
    let Some(index) = tiled().min_by_key(|&index| Reverse(distinct(&args[index].layout))) else {
        return order;
    };
    let guide = &args[index].layout;
    // The guide's stride along each axis of the result. Zero puts an axis innermost.
    let along = |labels: &Labels, axis: usize| {
        labels.axes(labels.output[axis]).args[index].map_or(0, |own| guide.strides[own])
    };
    let strides: Shape = match op {
        Op::Contract(product) if tie.output.is_none() => {
            return with_innermost(
                shape.len(),
                shared_lanes(&product.0, args).and_then(|lanes| lanes.output),
            );
        }
        _ if tie.output.is_none() => return order,
        Op::Contract(product) if tiled().count() == 1 => {
            (0..shape.len()).map(|axis| along(&product.0, axis)).collect()
        }
        Op::Overlap(overlap) => {
            let placed =
                |axis: usize| (0..overlap.places.len()).filter(move |&own| overlap.places[own][0] == axis);
            (0..shape.len())
                .map(|axis| placed(axis).map(|own| along(&overlap.product.0, own)).max().unwrap_or(0))
                .collect()
        }
        Op::Embed(embed) => {
            let span = embed.0[index];
            let own = |axis: usize| {
                span.axis_in_part(axis) + usize::from(axis == span.axis && span.dilation.is_some())
            };
            (0..shape.len()).map(|axis| guide.strides[own(axis)]).collect()
        }
        Op::Reduce(_) => guide.strides.clone(),
        _ if op.is_elementwise() => guide
            .broadcast(shape)
            .strides
            .iter()
            .map(|&stride| if stride == 0 { usize::MAX } else { stride })
            .collect(),
        _ => return order,
    };
    order[1..].sort_by_key(|&axis| Reverse(strides[axis]));
    order
}

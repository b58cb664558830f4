//! Operations that move no data: they only change how an array's entries are indexed.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::{Batch, Call, Embed, Primitive, Tie, broadcast_shapes, broadcast_tie};
use crate::tape::{Shape, Var, operation, record, shape_error};

/// Evenly spaced positions along one axis. How many there are follows from the shape.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub axis: usize,
    pub start: usize,
    pub step: usize,
    /// If given, a window starts at each position, with its entries this far apart. They run along a new axis
    /// before `axis`.
    pub dilation: Option<usize>,
}

impl Span {
    pub fn new(axis: usize, start: usize, step: usize) -> Self {
        Self { axis, start, step, dilation: None }
    }

    /// Where another axis of the whole array is in the part.
    pub fn axis_in_part(&self, other: usize) -> usize {
        other + usize::from(other > self.axis && self.dilation.is_some())
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(strum::VariantNames, strum::IntoStaticStr))]
pub(crate) enum View {
    Reshape,
    Broadcast,
    /// Axis `i` of the output is axis `order[i]` of the argument.
    Permute(Arc<Shape>),
    Slice(Arc<Span>),
}

impl View {
    /// Records the view as a node of its own, even where it changes nothing.
    #[track_caller]
    pub(super) fn of(&self, x: Var, shape: &[usize]) -> Var {
        record(self.clone(), &[x], shape)
    }
}

impl Primitive for View {
    fn name(&self) -> &'static str {
        match self {
            Self::Reshape => "reshape",
            Self::Broadcast => "broadcast_to",
            Self::Permute(_) => "permute",
            Self::Slice(_) => "slice",
        }
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        Some(self.of(tangents[0]?, &call.output.dims()))
    }

    fn transpose(&self, call: &Call, _: usize, cotangent: Var) -> Option<Var> {
        let shape = call.args[0].dims();
        Some(match self {
            Self::Reshape => cotangent.reshape(shape),
            Self::Broadcast => cotangent.sum_to(&shape),
            Self::Permute(order) => cotangent.unpermute(order),
            Self::Slice(span) => Embed::record(&[(**span, cotangent)], &shape),
        })
    }

    fn batch(&self, batch: &Batch) -> Var {
        match self {
            Self::Permute(order) => batch.args[0].permute([order.as_slice(), &[order.len()]].concat()),
            _ => self.of(batch.args[0], batch.shape),
        }
    }

    fn ties(&self, args: &[&Shape], output: &Shape) -> Vec<Tie> {
        let input = args[0];
        let before = |shape: &[usize], axis: usize| shape[..axis].iter().product::<usize>();
        let tie = |axis: usize| {
            let source = match self {
                Self::Broadcast => return Some(broadcast_tie(output, axis, args, output)),
                Self::Reshape => (0..input.len())
                    .find(|&at| input[at] == output[axis] && before(input, at) == before(output, axis))?,
                Self::Permute(order) => order[axis],
                Self::Slice(span) => {
                    (0..input.len()).find(|&at| at != span.axis && span.axis_in_part(at) == axis)?
                }
            };
            Some(Tie { output: Some(axis), args: [Some(source)].into_iter().collect() })
        };
        (0..output.len()).filter_map(tie).collect()
    }

    fn cost(&self, _: &[&Shape], _: &Shape) -> f64 {
        0.0
    }
}

/// Changes of shape.
impl Var {
    /// The same entries, in row-major order, under another shape.
    #[track_caller]
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Self {
        let (from, to) = (self.dims(), shape.as_ref());
        if to.iter().try_fold(1usize, |size, &length| size.checked_mul(length)) != Some(self.size()) {
            return shape_error("reshape", format!("shapes {from:?} and {to:?} differ in size"));
        }
        if *from == *to { self } else { View::Reshape.of(self, to) }
    }

    /// The entries as a vector, in row-major order.
    #[track_caller]
    pub fn flatten(self) -> Self {
        self.reshape([self.size()])
    }

    /// Adds an axis of length 1, which becomes axis `axis`.
    #[track_caller]
    pub fn insert_axis(self, axis: usize) -> Self {
        let mut shape = self.dims();
        if axis > shape.len() {
            return shape_error("insert_axis", format!("an array of shape {shape:?} has no place {axis}"));
        }
        shape.insert(axis, 1);
        self.reshape(shape)
    }

    /// Repeats the array to fill `shape`, by NumPy's rule.
    #[track_caller]
    pub fn broadcast_to(self, shape: impl AsRef<[usize]>) -> Self {
        let (from, to) = (self.dims(), shape.as_ref());
        if broadcast_shapes(&from, to).as_deref() != Some(to) {
            return shape_error("broadcast_to", format!("shape {from:?} does not broadcast to {to:?}"));
        }
        if *from == *to { self } else { View::Broadcast.of(self, to) }
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this array.
    #[track_caller]
    pub fn permute(self, order: impl AsRef<[usize]>) -> Self {
        let (from, order) = (self.dims(), order.as_ref());
        if order.len() != from.len() || !(0..from.len()).all(|axis| order.contains(&axis)) {
            return shape_error("permute", format!("{order:?} is no order of the axes of shape {from:?}"));
        }
        if order.is_sorted() {
            return self;
        }
        let shape: Shape = order.iter().map(|&axis| from[axis]).collect();
        View::Permute(Arc::new(order.into())).of(self, &shape)
    }

    /// Swaps the last two axes. A vector or a number is its own transpose.
    #[track_caller]
    pub fn t(self) -> Self {
        match self.ndim() {
            0 | 1 => self,
            rank => self.move_axis(rank - 1, rank - 2),
        }
    }

    /// Moves axis `from` so that it becomes axis `to`; the others keep their order.
    #[track_caller]
    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let Some(shape) = self.dims_with_axis("move_axis", from.max(to)) else { return Self::POISON };
        let mut order: Shape = (0..shape.len()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.permute(order)
    }

    /// The entries whose position along `axis` lies in `range`.
    #[track_caller]
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        self.slice_step(axis, range, 1)
    }

    /// Every `step`th entry of [`slice`](Self::slice), from its first.
    #[track_caller]
    pub fn slice_step(self, axis: usize, range: impl RangeBounds<usize>, step: usize) -> Self {
        let Some(shape) = self.dims_with_axis("slice", axis) else { return Self::POISON };
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => shape[axis],
        };
        if start > end || end > shape[axis] {
            return shape_error(
                "slice",
                format!("{start}..{end} lies outside axis {axis} of shape {shape:?}"),
            );
        }
        if step == 0 {
            return shape_error("slice", "the step is zero".into());
        }
        let count = (end - start).div_ceil(step);
        let span = Span::new(axis, start, if count > 1 { step } else { 1 });
        if count == shape[axis] { self } else { self.span(span, count) }
    }

    /// Entry `index` along the first axis, without that axis.
    #[track_caller]
    pub fn at(self, index: usize) -> Self {
        operation("at", || self.slice(0, index..=index).remove_axis(0))
    }

    /// Undoes `permute(order)`.
    pub(crate) fn unpermute(self, order: &[usize]) -> Self {
        let mut inverse: Shape = (0..order.len()).collect();
        inverse.sort_by_key(|&axis| order[axis]);
        self.permute(inverse)
    }

    /// Drops an axis of length 1.
    #[track_caller]
    pub fn remove_axis(self, axis: usize) -> Self {
        let Some(mut shape) = self.dims_with_axis("remove_axis", axis) else { return Self::POISON };
        shape.remove(axis);
        self.reshape(shape)
    }

    /// `count` entries along a span that the caller has checked.
    #[track_caller]
    pub(crate) fn span(self, span: Span, count: usize) -> Self {
        let Some(mut shape) = self.dims_with_axis("slice", span.axis) else { return Self::POISON };
        shape[span.axis] = count;
        View::Slice(Arc::new(span)).of(self, &shape)
    }

    /// A node of its own with the same value, so that a transform can tell this use from others.
    #[track_caller]
    pub(crate) fn fresh(self) -> Self {
        View::Reshape.of(self, &self.dims())
    }
}

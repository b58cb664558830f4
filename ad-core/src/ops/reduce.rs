//! Sums, means and maxima over axes.

use super::{Batch, Call, Primitive, Tie, broadcast_tie};
use crate::tape::{Shape, Var, operation, record, shape_error};

/// Reduces each axis that has length 1 in the output, whose rank is the argument's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(strum::VariantNames, strum::IntoStaticStr))]
pub(crate) enum Reduce {
    Sum,
    Max,
}

impl Primitive for Reduce {
    fn name(&self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Max => "max",
        }
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        let (t, shape) = (tangents[0]?, call.output.dims());
        Some(match self {
            Self::Sum => t.sum_to(&shape),
            Self::Max => {
                let winners = call.args[0].equal(call.output);
                (t * winners).sum_to(&shape) / winners.sum_to(&shape)
            }
        })
    }

    fn transpose(&self, call: &Call, _: usize, cotangent: Var) -> Option<Var> {
        matches!(self, Self::Sum).then(|| cotangent.broadcast_to(call.args[0].dims()))
    }

    fn batch(&self, batch: &Batch) -> Var {
        record(*self, batch.args, batch.shape)
    }

    fn ties(&self, args: &[&Shape], output: &Shape) -> Vec<Tie> {
        (0..output.len()).map(|axis| broadcast_tie(args[0], axis, args, output)).collect()
    }
}

/// Reductions. Those named `_axis` remove one axis; the others reduce every entry to a number.
impl Var {
    /// The sum of all entries.
    #[track_caller]
    pub fn sum(self) -> Self {
        operation("sum", || self.sum_to(&[]))
    }

    /// The sum along one axis.
    #[track_caller]
    pub fn sum_axis(self, axis: usize) -> Self {
        operation("sum", || self.reduce(Reduce::Sum, Some(axis)).remove_axis(axis))
    }

    /// The mean of all entries.
    #[track_caller]
    pub fn mean(self) -> Self {
        operation("mean", || self.sum() / self.size() as f64)
    }

    /// The mean along one axis.
    #[track_caller]
    pub fn mean_axis(self, axis: usize) -> Self {
        operation("mean", || self.sum_axis(axis) / self.dim(axis) as f64)
    }

    /// The largest entry. Tied entries share the derivative equally.
    #[track_caller]
    pub fn max(self) -> Self {
        operation("max", || self.reduce(Reduce::Max, None).reshape([]))
    }

    /// The largest entry along one axis. Tied entries share the derivative equally.
    #[track_caller]
    pub fn max_axis(self, axis: usize) -> Self {
        operation("max", || self.reduce(Reduce::Max, Some(axis)).remove_axis(axis))
    }

    /// Reduces one axis, or all of them, to length 1.
    pub(super) fn reduce(self, kind: Reduce, axis: Option<usize>) -> Self {
        let from = self.dims();
        if axis.is_some_and(|axis| self.dims_with_axis(kind.name(), axis).is_none()) {
            return Self::POISON;
        }
        let reduced = |at: usize| axis.is_none_or(|axis| axis == at);
        if kind == Reduce::Max && (0..from.len()).any(|at| reduced(at) && from[at] == 0) {
            return shape_error("max", format!("an array of shape {from:?} has no entries to compare"));
        }
        let to: Shape = (0..from.len()).map(|at| if reduced(at) { 1 } else { from[at] }).collect();
        if from == to { self } else { record(kind, &[self], &to) }
    }

    /// Sums over the axes along which `shape` would be broadcast to this array's: the transpose of broadcasting.
    pub(crate) fn sum_to(self, shape: &[usize]) -> Self {
        let from = self.dims();
        let mut kept = Shape::from_elem(1, from.len().saturating_sub(shape.len()));
        kept.extend_from_slice(shape);
        if from == kept { self } else { record(Reduce::Sum, &[self], &kept) }.reshape(shape)
    }
}

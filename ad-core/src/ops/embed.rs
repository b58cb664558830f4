//! Writing arrays into parts of a larger one: concatenation, padding, and the transpose of slicing.

use std::sync::Arc;

use super::{Batch, Call, Primitive, Span, Tie, View};
use crate::tape::{Shape, Var, operation, record, shape_error};

/// Adds each argument to an array of zeros, along its own span.
///
/// With any number of arguments, the gradient through n slices of one array takes one pass and not n.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Embed(pub Arc<Vec<Span>>);

impl Embed {
    #[track_caller]
    pub fn record(parts: &[(Span, Var)], shape: &[usize]) -> Var {
        let (spans, args): (Vec<_>, Vec<_>) = parts.iter().copied().unzip();
        record(Self(Arc::new(spans)), &args, shape)
    }
}

impl Primitive for Embed {
    fn name(&self) -> &'static str {
        "concatenate"
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        let parts: Vec<_> = self.0.iter().zip(tangents).filter_map(|(&span, &t)| Some((span, t?))).collect();
        Some(Self::record(&parts, &call.output.dims()))
    }

    fn transpose(&self, call: &Call, index: usize, cotangent: Var) -> Option<Var> {
        Some(View::Slice(Arc::new(self.0[index])).of(cotangent, &call.args[index].dims()))
    }

    fn batch(&self, batch: &Batch) -> Var {
        let args: Vec<_> = (0..batch.args.len()).map(|index| batch.full(index)).collect();
        record(self.clone(), &args, batch.shape)
    }

    fn ties(&self, _: &[&Shape], output: &Shape) -> Vec<Tie> {
        let whole = (0..output.len()).filter(|&axis| self.0.iter().all(|span| span.axis != axis));
        whole
            .map(|axis| Tie {
                output: Some(axis),
                args: self.0.iter().map(|span| Some(span.axis_in_part(axis))).collect(),
            })
            .collect()
    }
}

/// Joins arrays along an axis that they have. Their other lengths must agree.
#[track_caller]
pub fn concatenate(parts: &[Var], axis: usize) -> Var {
    let Some(first) = parts.first() else { return shape_error("concatenate", "there are no arrays".into()) };
    let Some(first) = first.dims_with_axis("concatenate", axis) else { return Var::POISON };
    let mut shape = first.clone();
    shape[axis] = 0;
    let mut spans = Vec::with_capacity(parts.len());
    for &part in parts {
        let other = part.dims();
        if other.len() != first.len() || (0..first.len()).any(|at| at != axis && other[at] != first[at]) {
            return shape_error(
                "concatenate",
                format!("shapes {first:?} and {other:?} differ off axis {axis}"),
            );
        }
        spans.push((Span::new(axis, shape[axis], 1), part));
        shape[axis] = shape[axis].saturating_add(other[axis]);
    }
    if let [only] = parts { *only } else { Embed::record(&spans, &shape) }
}

/// Joins arrays of one shape along a new axis, which becomes axis `axis`.
#[track_caller]
pub fn stack(parts: &[Var], axis: usize) -> Var {
    operation("stack", || {
        if let Some(pair) = parts.windows(2).find(|pair| pair[0].dims() != pair[1].dims()) {
            return shape_error(
                "stack",
                format!("shapes {:?} and {:?} differ", pair[0].dims(), pair[1].dims()),
            );
        }
        concatenate(&parts.iter().map(|part| part.insert_axis(axis)).collect::<Vec<_>>(), axis)
    })
}

impl Var {
    /// Adds `before` zeros at the start of `axis`, and `after` zeros at its end.
    #[track_caller]
    pub fn pad(self, axis: usize, before: usize, after: usize) -> Self {
        let Some(mut shape) = self.dims_with_axis("pad", axis) else { return Self::POISON };
        if before == 0 && after == 0 {
            return self;
        }
        shape[axis] = shape[axis].saturating_add(before).saturating_add(after);
        Embed::record(&[(Span::new(axis, before, 1), self)], &shape)
    }
}

//! Indexing by an array of positions, and its transpose.

use super::{Batch, Call, Primitive, Tie, broadcast_shapes, broadcast_tie};
use crate::tape::{Shape, Var, operation, record, shape_error};

/// y[j, r] = x[index[j, r], r], for arguments `[x, index]` of one rank. The axes `r` broadcast.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Gather;

/// y[index[j, r], r] += x[j, r] from zero, for arguments `[x, index]`. Axes `r` of length 1 in y are summed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Scatter;

#[track_caller]
fn gather(x: Var, index: Var) -> Var {
    let (table, positions) = (x.dims(), index.dims());
    let Some(((_, rest), (&count, other))) = table.split_first().zip(positions.split_first()) else {
        return Var::POISON;
    };
    let mut shape = broadcast_shapes(rest, other).unwrap_or_default();
    shape.insert(0, count);
    record(Gather, &[x, index], &shape)
}

impl Primitive for Gather {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        Some(gather(tangents[0]?, call.args[1]))
    }

    fn transpose(&self, call: &Call, index: usize, cotangent: Var) -> Option<Var> {
        (index == 0).then(|| record(Scatter, &[cotangent, call.args[1]], &call.args[0].dims()))
    }

    fn batch(&self, batch: &Batch) -> Var {
        gather(batch.broadcastable(0), batch.broadcastable(1))
    }

    fn ties(&self, args: &[&Shape], output: &Shape) -> Vec<Tie> {
        let mut ties: Vec<_> =
            (0..output.len()).map(|axis| broadcast_tie(output, axis, args, output)).collect();
        ties[0].args[0] = None;
        ties
    }
}

impl Primitive for Scatter {
    fn name(&self) -> &'static str {
        "scatter"
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        Some(record(Self, &[tangents[0]?, call.args[1]], &call.output.dims()))
    }

    fn transpose(&self, call: &Call, index: usize, cotangent: Var) -> Option<Var> {
        (index == 0).then(|| gather(cotangent, call.args[1]).broadcast_to(call.args[0].dims()))
    }

    fn batch(&self, batch: &Batch) -> Var {
        record(Self, &[batch.full(0), batch.broadcastable(1)], batch.shape)
    }

    fn ties(&self, args: &[&Shape], output: &Shape) -> Vec<Tie> {
        let mut ties: Vec<_> =
            (0..output.len()).map(|axis| broadcast_tie(args[0], axis, args, output)).collect();
        ties[0].output = None;
        ties
    }
}

impl Var {
    /// The entries along the first axis at the positions in `indices`, which may repeat and have any shape.
    ///
    /// The result's shape is that of `indices`, followed by this array's other axes. A position that is not a
    /// whole number within the axis is an error when the function runs.
    #[track_caller]
    pub fn gather(self, indices: Var) -> Self {
        operation("gather", || {
            let Some(table) = self.dims_with_axis("gather", 0) else { return Self::POISON };
            let mut column = Shape::from_elem(1, table.len());
            column[0] = indices.size();
            gather(self, indices.reshape(column)).reshape([&indices.dims(), &table[1..]].concat())
        })
    }

    /// y\[…, j, …\] = x\[…, indices\[…, j, …\], …\] along `axis`, for `indices` of the same rank. Other axes broadcast.
    #[track_caller]
    pub fn take_along_axis(self, axis: usize, indices: Var) -> Self {
        operation("take_along_axis", || {
            let (table, positions) = (self.move_axis(axis, 0), indices.move_axis(axis, 0));
            let (a, b) = (table.dims(), positions.dims());
            if a.len() != b.len() || a.get(1..).and_then(|rest| broadcast_shapes(rest, &b[1..])).is_none() {
                let shapes = format!("{:?} and {:?}", self.dims(), indices.dims());
                return shape_error(
                    "take_along_axis",
                    format!("shapes {shapes} do not broadcast off axis {axis}"),
                );
            }
            gather(table, positions).move_axis(0, axis)
        })
    }

    /// The transpose of [`take_along_axis`](Self::take_along_axis): each entry is added to an array of zeros with
    /// `length` entries along `axis`, at its position in `indices`, which has this array's rank and broadcasts to it.
    #[track_caller]
    pub fn scatter_add(self, axis: usize, indices: Var, length: usize) -> Self {
        operation("scatter_add", || {
            let (own, other) = (self.dims(), indices.dims());
            if own.len() != other.len() || broadcast_shapes(&own, &other).as_ref() != Some(&own) {
                return shape_error(
                    "scatter_add",
                    format!("positions of shape {other:?} do not fit {own:?}"),
                );
            }
            let (list, positions) = (self.move_axis(axis, 0), indices.move_axis(axis, 0));
            let along = |x: Var, length: usize| [&[length], x.dims().get(1..).unwrap_or_default()].concat();
            let positions = positions.broadcast_to(along(positions, list.dim(0)));
            record(Scatter, &[list, positions], &along(list, length)).move_axis(0, axis)
        })
    }
}

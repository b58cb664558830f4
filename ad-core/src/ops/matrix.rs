//! Diagonals and triangles, and what the rules of matrix primitives share.
//!
//! Inside those primitives a matrix is the *first* two axes of an array, and any later axes are a batch.

use super::contract::contract;
use super::{Span, select};
use crate::tape::{Shape, Var, operation, shape_error};

/// Diagonals and triangles.
impl Var {
    /// The diagonal of a matrix, as a vector.
    #[track_caller]
    pub fn diagonal(self) -> Self {
        operation("diagonal", || match *self.dims() {
            [rows, columns] => self.flatten().span(Span::new(0, 0, columns + 1), rows.min(columns)),
            ref shape => shape_error("diagonal", format!("shape {shape:?} is not a matrix's")),
        })
    }

    /// The square matrix with this vector on its diagonal.
    #[track_caller]
    pub fn diag(self) -> Self {
        operation("diag", || match *self.dims() {
            [n] => select(Self::eye(n), self, 0.0),
            ref shape => shape_error("diag", format!("shape {shape:?} is not a vector's")),
        })
    }

    /// The lower triangle of the last two axes, the diagonal included, with zeros above it.
    #[track_caller]
    pub fn tril(self) -> Self {
        operation("tril", || select(self.below_diagonal(self.ndim().saturating_sub(2)).ge(0.0), self, 0.0))
    }

    /// The upper triangle of the last two axes, the diagonal included, with zeros below it.
    #[track_caller]
    pub fn triu(self) -> Self {
        operation("triu", || select(self.below_diagonal(self.ndim().saturating_sub(2)).le(0.0), self, 0.0))
    }

    /// Row minus column for the matrices on `axis` and the next, in a shape that broadcasts against this array.
    pub(super) fn below_diagonal(self, axis: usize) -> Self {
        let along = |axis: usize| {
            let mut shape = Shape::from_elem(1, self.ndim().saturating_sub(axis).max(1));
            shape[0] = self.dim(axis);
            Self::arange(shape[0]).reshape(shape)
        };
        along(axis) - along(axis + 1)
    }

    /// The lower triangle of each leading matrix.
    pub(super) fn leading_tril(self) -> Self {
        select(self.below_diagonal(0).ge(0.0), self, 0.0)
    }

    /// The transpose of each leading matrix.
    pub(super) fn leading_t(self) -> Self {
        self.move_axis(1, 0)
    }

    /// The product of each leading matrix with the vectors along the first axis of `vectors`.
    ///
    /// For `self` of shape [n, n, r…] and `vectors` of shape [n, r…], where `self` may broadcast along any r.
    pub(super) fn leading_apply(self, vectors: Var) -> Self {
        const ROW: usize = usize::MAX;
        let (own, other) = (self.dims(), vectors.dims());
        if own.len() != other.len() + 1 {
            return Self::POISON;
        }
        let shared = || (1..other.len()).filter(|&axis| own[axis + 1] == other[axis]);
        let shape: Shape = own[..2].iter().copied().chain(shared().map(|axis| other[axis])).collect();
        let labels: Shape = [ROW, 0].into_iter().chain(shared()).collect();
        let output: Shape = [ROW].into_iter().chain(1..other.len()).collect();
        contract(self.reshape(shape), &labels, vectors, &(0..other.len()).collect::<Shape>(), &output)
    }

    /// The products of leading matrices.
    pub(super) fn leading_matmul(self, other: Var) -> Self {
        self.insert_axis(2).leading_apply(other)
    }

    /// The side of a square matrix, or `None` after failing the trace.
    pub(super) fn square_side(self) -> Option<usize> {
        match *self.dims() {
            [rows, columns] if rows == columns => Some(rows),
            ref shape => {
                shape_error("matrix", format!("shape {shape:?} is not a square matrix's"));
                None
            }
        }
    }
}

//! Solving with a lower triangular matrix.

use super::{Batch, Call, Custom, Primitive, Tie, broadcast_tie, size, sum_of};
use crate::tape::{Shape, Var, operation, record, shape_error};

/// Arguments `[L, b]` of shapes [n, n, r…] and [n, r…], where L may broadcast along any r.
///
/// The columns of a matrix b are such an axis. Only L's lower triangle is read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(strum::VariantNames, strum::IntoStaticStr))]
pub(crate) enum Triangular {
    /// L⁻¹ b.
    Solve,
    /// L⁻ᵀ b.
    SolveTransposed,
}

impl Triangular {
    pub fn record(self, factor: Var, b: Var) -> Var {
        record(self, &[factor, b], &b.dims())
    }

    fn checked(self, factor: Var, b: Var) -> Var {
        let Some(n) = factor.square_side() else { return Var::POISON };
        let shape = b.dims();
        if shape.first() != Some(&n) || shape.len() > 2 {
            return shape_error(self.name(), format!("shapes {:?} and {shape:?} do not match", [n, n]));
        }
        self.record(if shape.len() == 2 { factor.insert_axis(2) } else { factor }, b)
    }
}

impl Primitive for Triangular {
    fn name(&self) -> &'static str {
        match self {
            Self::Solve => "solve_lower",
            Self::SolveTransposed => "solve_lower_transposed",
        }
    }

    /// ẋ = L⁻¹(ḃ − L̇ x).
    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        let moved = tangents[0].map(|t| {
            let change = -t.leading_tril();
            if *self == Self::Solve { change } else { change.leading_t() }.leading_apply(call.output)
        });
        Some(self.record(call.args[0], sum_of([tangents[1], moved])?))
    }

    fn transpose(&self, call: &Call, index: usize, cotangent: Var) -> Option<Var> {
        let opposite = if *self == Self::Solve { Self::SolveTransposed } else { Self::Solve };
        (index == 1).then(|| opposite.record(call.args[0], cotangent))
    }

    fn batch(&self, batch: &Batch) -> Var {
        self.record(batch.broadcastable(0), batch.full(1))
    }

    fn ties(&self, args: &[&Shape], output: &Shape) -> Vec<Tie> {
        (1..output.len()).map(|axis| broadcast_tie(output, axis, args, output)).collect()
    }

    fn cost(&self, _: &[&Shape], output: &Shape) -> f64 {
        size(output) * (1.5 * output[0] as f64 + 8.0)
    }
}

/// Triangular solves. They read only the lower triangle of L, and `b` is a vector or a matrix.
impl Var {
    /// L⁻¹ b.
    #[track_caller]
    pub fn solve_lower(self, b: Var) -> Self {
        operation("solve_lower", || Triangular::Solve.checked(self, b))
    }

    /// L⁻ᵀ b.
    #[track_caller]
    pub fn solve_lower_transposed(self, b: Var) -> Self {
        operation("solve_lower_transposed", || Triangular::SolveTransposed.checked(self, b))
    }

    /// A Aᵀ for A = L⁻¹ B, the Gram matrix of whitened columns.
    ///
    /// It has the value of `l.solve_lower(b)` times its transpose. Its gradient takes one product over B's columns,
    /// where going through A takes two and a solve.
    #[track_caller]
    pub fn whitened_gram(self, b: Var) -> Self {
        operation("whitened_gram", || {
            if b.ndim() != 2 {
                return shape_error("whitened_gram", format!("shape {:?} is not a matrix's", b.dims()));
            }
            let a = self.solve_lower(b);
            // Ġ = T + Tᵀ, with T = L⁻¹(Ḃ Aᵀ − L̇ G).
            Custom::record(a.matmul(a.t()), &[self, b], |args, gram, tangents| {
                let (factor, a) = (args[0], args[0].solve_lower(args[1]));
                let terms =
                    [tangents[1].map(|t| t.matmul(a.t())), tangents[0].map(|t| (-t.tril()).matmul(gram))];
                let half = factor.solve_lower(sum_of(terms)?);
                Some(half + half.t())
            })
        })
    }
}

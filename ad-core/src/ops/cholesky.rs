//! Positive-definite matrices: the Cholesky factor, and the solve and log-determinant that share it.

use super::{Batch, Call, Custom, Primitive, Tie, Triangular, broadcast_tie, size, sum_of};
use crate::tape::{Shape, Var, operation, record};

/// The lower factor L of (A + Aᵀ) / 2 = L Lᵀ, for each leading matrix A.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Cholesky;

/// (L Lᵀ)⁻¹ for each leading lower triangular matrix L.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct CholeskyInverse;

fn batch_ties(args: &[&Shape], output: &Shape) -> Vec<Tie> {
    (2..output.len()).map(|axis| broadcast_tie(output, axis, args, output)).collect()
}

impl Primitive for Cholesky {
    fn name(&self) -> &'static str {
        "cholesky"
    }

    /// L̇ = L Φ(L⁻¹ Ȧ L⁻ᵀ), where Φ keeps the lower triangle and halves the diagonal.
    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        let (factor, t) = (call.output, tangents[0]?);
        let solve = |b: Var| Triangular::Solve.record(factor.insert_axis(2), b);
        let twice = solve(solve(t + t.leading_t()).leading_t());
        Some(factor.leading_matmul(twice * (0.25 * (factor.below_diagonal(0).sign() + 1.0))))
    }

    fn batch(&self, batch: &Batch) -> Var {
        record(Self, batch.args, batch.shape)
    }

    fn ties(&self, args: &[&Shape], output: &Shape) -> Vec<Tie> {
        batch_ties(args, output)
    }

    fn cost(&self, _: &[&Shape], output: &Shape) -> f64 {
        size(output) * (0.5 * output[0] as f64 + 20.0)
    }
}

impl Primitive for CholeskyInverse {
    fn name(&self) -> &'static str {
        "cholesky_inverse"
    }

    /// d(A⁻¹) = −A⁻¹ (L̇ Lᵀ + L L̇ᵀ) A⁻¹.
    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        let half = tangents[0]?.leading_tril().leading_matmul(call.args[0].leading_t());
        Some(-call.output.leading_matmul(half + half.leading_t()).leading_matmul(call.output))
    }

    fn batch(&self, batch: &Batch) -> Var {
        record(Self, batch.args, batch.shape)
    }

    fn ties(&self, args: &[&Shape], output: &Shape) -> Vec<Tie> {
        batch_ties(args, output)
    }

    fn cost(&self, _: &[&Shape], output: &Shape) -> f64 {
        size(output) * (output[0] as f64 + 20.0)
    }
}

/// Positive-definite matrices. Each method reads the symmetric part (A + Aᵀ) / 2, so gradients are symmetric,
/// and all uses of one matrix share one factorisation. A matrix that is not positive definite gives
/// [`Error::NotPositiveDefinite`](crate::Error::NotPositiveDefinite) when the function runs.
impl Var {
    /// The lower triangular L with A = L Lᵀ.
    #[track_caller]
    pub fn cholesky(self) -> Self {
        operation("cholesky", || {
            self.square_side().map_or(Self::POISON, |n| record(Cholesky, &[self], &[n, n]))
        })
    }

    /// A⁻¹ b, for a vector or a matrix `b`.
    #[track_caller]
    pub fn solve_spd(self, b: Var) -> Self {
        operation("solve_spd", || {
            let factor = self.cholesky();
            // ẋ = A⁻¹(ḃ − Ȧ x) takes n² operations for each column; going through the factor takes n³.
            Custom::record(
                factor.solve_lower_transposed(factor.solve_lower(b)),
                &[self, b],
                |args, x, tangents| {
                    let half = -0.5 * x;
                    let moved = tangents[0].map(|t| t.matmul(half) + t.t().matmul(half));
                    sum_of([tangents[1], moved]).map(|change| args[0].solve_spd(change))
                },
            )
        })
    }

    /// log det A.
    #[track_caller]
    pub fn logdet_spd(self) -> Self {
        operation("logdet_spd", || {
            // d log det A = ⟨A⁻¹, Ȧ⟩, and the inverse costs a quarter of the factor's own reverse rule.
            Custom::record(2.0 * self.cholesky().diagonal().log().sum(), &[self], |args, _, tangents| {
                Some(record(CholeskyInverse, &[args[0].cholesky()], &args[0].dims()).dot(tangents[0]?))
            })
        })
    }
}

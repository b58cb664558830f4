//! The Cholesky factorisation, and what follows from it.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{self, LltError};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{Array, Array2, ArrayRef, ArrayRef2, Axis, Dimension, Ix2, ShapeBuilder, s};

use super::mirror::mirror_lower;
use super::product::{THREADED_WORK, middle, require_finite_result, threaded_gemm_lower};
use super::symmetry::require_symmetric;
use super::view::{as_faer, as_faer_mut, column_major};
use crate::hardware::{for_each, join};
use crate::{Error, Result, validate};

/// The factorisation A = L Lᵀ of a symmetric positive-definite matrix.
///
/// Each solve takes a vector, or a matrix whose columns are the right-hand sides.
#[derive(Clone, Debug)]
pub struct Cholesky {
    lower: Array2<f64>,
}

impl Cholesky {
    /// Factorises A. If it is not positive definite, the error has the index of the pivot that failed.
    pub fn new(a: &ArrayRef2<f64>) -> Result<Self> {
        require_symmetric("matrix", a)?;
        let mut lower = column_major(&a.t());
        factor_in_place(as_faer_mut(&mut lower))?;
        for (j, mut column) in lower.columns_mut().into_iter().enumerate() {
            column.slice_mut(s![..j]).fill(0.0);
        }
        Ok(Self { lower })
    }

    /// The lower-triangular factor L.
    pub fn factor(&self) -> &Array2<f64> {
        &self.lower
    }

    /// log det A = 2 Σ log Lᵢᵢ.
    pub fn log_determinant(&self) -> f64 {
        2.0 * self.lower.diag().fold(0.0, |sum, x| sum + x.ln())
    }

    /// A⁻¹ b.
    pub fn solve<D: Dimension>(&self, b: &ArrayRef<f64, D>) -> Result<Array<f64, D>> {
        self.solve_with(b, &|lower, mut x| {
            solve_lower_in_place(lower, x.rb_mut());
            solve_lower_transposed_in_place(lower, x);
        })
    }

    /// L⁻¹ b.
    pub fn solve_lower<D: Dimension>(&self, b: &ArrayRef<f64, D>) -> Result<Array<f64, D>> {
        self.solve_with(b, &solve_lower_in_place)
    }

    /// L⁻ᵀ b.
    pub fn solve_lower_transposed<D: Dimension>(&self, b: &ArrayRef<f64, D>) -> Result<Array<f64, D>> {
        self.solve_with(b, &solve_lower_transposed_in_place)
    }

    /// A⁻¹, exactly symmetric.
    pub fn inverse(&self) -> Result<Array2<f64>> {
        let mut inverse = Array2::zeros(self.lower.raw_dim().f());
        inverse_into(as_faer_mut(&mut inverse), as_faer(&self.lower));
        require_finite_result("inverse", &inverse, &[])?;
        Ok(inverse.reversed_axes())
    }

    fn solve_with<D: Dimension>(&self, b: &ArrayRef<f64, D>, solve: &Solve) -> Result<Array<f64, D>> {
        let n = self.lower.nrows();
        let mismatch = || {
            let reason = format!("must be a vector or matrix with {n} rows, found shape {:?}", b.shape());
            Error::invalid("right-hand side", reason)
        };
        validate::finite("right-hand side", b)?;
        let mut x = b.as_standard_layout().into_owned();
        let columns = x.view_mut().into_dyn();
        let columns = if b.ndim() == 1 { columns.insert_axis(Axis(1)) } else { columns };
        let mut columns = columns.into_dimensionality::<Ix2>().map_err(|_| mismatch())?;
        if columns.nrows() != n {
            return Err(mismatch());
        }
        for_column_blocks(as_faer(&self.lower), as_faer_mut(&mut columns), solve);
        require_finite_result("solve", &x, &[])?;
        Ok(x)
    }
}

/// A sequential solve, in place, with a lower-triangular matrix.
pub(crate) type Solve = dyn Fn(MatRef<f64>, MatMut<f64>) + Sync;

/// `x ← L⁻¹ x` on the calling thread.
pub(crate) fn solve_lower_in_place(lower: MatRef<f64>, x: MatMut<f64>) {
    solve_lower_triangular_in_place(lower, x, Par::Seq);
}

/// `x ← L⁻ᵀ x` on the calling thread. With both axes reversed, an upper triangle is a lower one.
pub(crate) fn solve_lower_transposed_in_place(lower: MatRef<f64>, x: MatMut<f64>) {
    solve_lower_in_place(lower.transpose().reverse_rows_and_cols(), x.reverse_rows_mut());
}

/// Runs a solve with blocks of the right-hand sides shared between threads.
pub(crate) fn for_column_blocks(lower: MatRef<f64>, x: MatMut<f64>, solve: &Solve) {
    let (n, columns) = x.shape();
    if columns < 128 || (n * n).saturating_mul(columns) < 4 * THREADED_WORK {
        return solve(lower, x);
    }
    let (left, right) = x.split_at_col_mut(middle(columns));
    join(|| for_column_blocks(lower, left, solve), || for_column_blocks(lower, right, solve));
}

/// Overwrites the lower triangle of A with L, using threads. The upper triangle is not read.
pub(crate) fn factor_in_place(a: MatMut<f64>) -> Result<()> {
    factor_from(a, 0)
}

fn factor_from(a: MatMut<f64>, first_pivot: usize) -> Result<()> {
    let n = a.nrows();
    if n <= 256 {
        let scratch = factor::cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(scratch);
        let stack = MemStack::new(&mut scratch);
        return match factor::cholesky_in_place(a, Default::default(), Par::Seq, stack, Default::default()) {
            Ok(_) => Ok(()),
            Err(LltError::NonPositivePivot { index }) => {
                Err(Error::NotPositiveDefinite { pivot: first_pivot + index })
            }
        };
    }
    // L₁₀ = A₁₀ L₀₀⁻ᵀ, and L₁₁ is the factor of A₁₁ − L₁₀ L₁₀ᵀ.
    let (mut first, _, mut below, mut second) = a.split_at_mut(middle(n), middle(n));
    factor_from(first.rb_mut(), first_pivot)?;
    for_column_blocks(first.rb(), below.rb_mut().transpose_mut(), &solve_lower_in_place);
    threaded_gemm_lower(second.rb_mut(), Accum::Add, below.rb(), below.rb().transpose(), -1.0);
    factor_from(second, first_pivot + middle(n))
}

/// Writes (L Lᵀ)⁻¹, using threads. From its diagonal down, a column needs only the trailing block of L.
pub(crate) fn inverse_into(mut inverse: MatMut<f64>, lower: MatRef<f64>) {
    let n = lower.nrows();
    let columns = (n / 4).next_multiple_of(12).clamp(12, 96);
    let mut panels = Vec::new();
    let mut rest = inverse.rb_mut();
    for start in (0..n).step_by(columns) {
        let width = columns.min(n - start);
        let (panel, others) = rest.split_at_col_mut(width);
        panels.push((lower.get(start.., start..), panel));
        rest = others.get_mut(width.., ..);
    }
    let invert = |(trailing, mut panel): (MatRef<f64>, MatMut<f64>)| {
        panel.fill(0.0);
        (0..panel.ncols()).for_each(|j| panel[(j, j)] = 1.0);
        solve_lower_in_place(trailing, panel.rb_mut());
        solve_lower_transposed_in_place(trailing, panel);
    };
    if n.pow(3) < THREADED_WORK {
        panels.into_iter().for_each(invert)
    } else {
        for_each(panels, invert)
    }
    mirror_lower(inverse);
}

//! Matrix products: one sequential kernel, and its division between threads.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::ReborrowMut;
use faer::{Accum, Mat, MatMut, MatRef, Par, unzip, zip};
use ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis};

use super::mirror::mirror_lower;
use super::view::{as_faer, as_faer_mut};
use crate::hardware::{Real, join, zeroed};
use crate::{Error, Result, validate};

/// Below this many multiply-adds, handing half of the work to another thread costs more than it saves.
pub(super) const THREADED_WORK: usize = 1 << 21;
/// Blocks of this side keep the kernel near its peak rate.
const BLOCK: usize = 512;
/// A product that is worth threading is halved at least this many times, even into blocks below [`BLOCK`].
const LEAST_SPLITS: u32 = 2;

/// `dst (+)= alpha · lhs · rhs` on the calling thread. Every general product in the library ends here.
pub(crate) fn gemm<T: Real>(dst: MatMut<T>, accum: Accum, lhs: MatRef<T>, rhs: MatRef<T>, alpha: T) {
    faer::linalg::matmul::matmul(dst, accum, lhs, rhs, alpha, Par::Seq);
}

/// [`gemm`] for the lower triangle of a square `dst` alone, at half of the cost.
pub(crate) fn gemm_lower<T: Real>(dst: MatMut<T>, accum: Accum, lhs: MatRef<T>, rhs: MatRef<T>, alpha: T) {
    use BlockStructure::{Rectangular, TriangularLower};
    triangular::matmul(dst, TriangularLower, accum, lhs, Rectangular, rhs, Rectangular, alpha, Par::Seq);
}

/// [`gemm`], with blocks of the output shared between threads.
pub(crate) fn threaded_gemm(dst: MatMut<f64>, accum: Accum, lhs: MatRef<f64>, rhs: MatRef<f64>, alpha: f64) {
    split_gemm(dst, accum, lhs, rhs, alpha, 0);
}

fn split_gemm(dst: MatMut<f64>, accum: Accum, lhs: MatRef<f64>, rhs: MatRef<f64>, alpha: f64, depth: u32) {
    let (m, n, k) = (dst.nrows(), dst.ncols(), lhs.ncols());
    // A thin product is bound by memory: reading an entry costs about four multiply-adds.
    let work = k.saturating_mul(m * n + 4 * (m + n));
    let side = m.max(n);
    if work < THREADED_WORK || (side <= BLOCK && depth >= LEAST_SPLITS) {
        return gemm(dst, accum, lhs, rhs, alpha);
    }
    let half = |dst: MatMut<f64>, accum, lhs: MatRef<f64>, rhs: MatRef<f64>| {
        split_gemm(dst, accum, lhs, rhs, alpha, depth + 1)
    };
    if side <= BLOCK && k > 16 * side {
        halve_sum(dst, accum, lhs, rhs, &half);
    } else if m >= n {
        let ((top, bottom), (lhs_0, lhs_1)) = (dst.split_at_row_mut(middle(m)), lhs.split_at_row(middle(m)));
        join(|| half(top, accum, lhs_0, rhs), || half(bottom, accum, lhs_1, rhs));
    } else {
        let ((left, right), (rhs_0, rhs_1)) = (dst.split_at_col_mut(middle(n)), rhs.split_at_col(middle(n)));
        join(|| half(left, accum, lhs, rhs_0), || half(right, accum, lhs, rhs_1));
    }
}

type Multiply<'a> = dyn Fn(MatMut<f64>, Accum, MatRef<f64>, MatRef<f64>) + Sync + 'a;

/// Gives each of two threads half of the terms. Halving a small output would read one of the long factors twice.
fn halve_sum(mut dst: MatMut<f64>, accum: Accum, lhs: MatRef<f64>, rhs: MatRef<f64>, multiply: &Multiply) {
    let half = lhs.ncols() / 2;
    let ((lhs_0, lhs_1), (rhs_0, rhs_1)) = (lhs.split_at_col(half), rhs.split_at_row(half));
    let mut second = Mat::zeros(dst.nrows(), dst.ncols());
    join(
        || multiply(dst.rb_mut(), accum, lhs_0, rhs_0),
        || multiply(second.as_mut(), Accum::Replace, lhs_1, rhs_1),
    );
    zip!(dst, &second).for_each(|unzip!(sum, term)| *sum += term);
}

/// [`gemm_lower`], with blocks of the output shared between threads.
pub(crate) fn threaded_gemm_lower(
    dst: MatMut<f64>,
    accum: Accum,
    lhs: MatRef<f64>,
    rhs: MatRef<f64>,
    alpha: f64,
) {
    let (n, k) = (dst.nrows(), lhs.ncols());
    let worth_threads = (n * n).saturating_mul(k) >= 4 * THREADED_WORK;
    if worth_threads && n <= BLOCK && k > 2 * n {
        // The halves end as whole triangles, each of which reads its terms once, while they are in cache.
        return halve_sum(dst, accum, lhs, rhs, &|dst, accum, lhs, rhs| {
            let multiply = if lhs.ncols() > 2 * n { threaded_gemm_lower } else { gemm_lower };
            multiply(dst, accum, lhs, rhs, alpha);
        });
    }
    if n <= 96 || !worth_threads {
        return gemm_lower(dst, accum, lhs, rhs, alpha);
    }
    let (first, _, below, second) = dst.split_at_mut(middle(n), middle(n));
    let ((lhs_0, lhs_1), (rhs_0, rhs_1)) = (lhs.split_at_row(middle(n)), rhs.split_at_col(middle(n)));
    join(
        || split_gemm(below, accum, lhs_1, rhs_0, alpha, LEAST_SPLITS),
        || {
            join(
                || threaded_gemm_lower(first, accum, lhs_0, rhs_0, alpha),
                || threaded_gemm_lower(second, accum, lhs_1, rhs_1, alpha),
            )
        },
    );
}

/// About half of a length, on a whole number of vector registers where it can be.
pub(super) fn middle(length: usize) -> usize {
    if length < 32 { length / 2 } else { (length / 2).next_multiple_of(8) }
}

/// Has every thread take its workspace for matrix products now, or says that there is no room for it.
///
/// faer reserves address space on a thread's first product, and aborts if that fails. Under a cap on memory, call
/// this first: the checks on later allocations then see what is really left.
pub fn reserve_workspace() -> Result<()> {
    /// Twice a typical last-level cache for faer, and as much again for the allocator's own arena.
    const BYTES_PER_THREAD: usize = 128 << 20;
    let threads = rayon::current_num_threads() + 1;
    let mut room = vec![Vec::<u8>::new(); threads];
    if room.iter_mut().any(|room| room.try_reserve_exact(BYTES_PER_THREAD).is_err()) {
        let needed = format!(
            "{threads} threads need another {} MB of address space",
            (threads * BYTES_PER_THREAD) >> 20
        );
        return Err(Error::invalid("memory", format!("{needed}; raise the cap, or lower RAYON_NUM_THREADS")));
    }
    drop(std::hint::black_box(room));
    let first_product = || matmul(&Array2::eye(32), &Array2::eye(32)).map(drop);
    rayon::broadcast(|_| first_product()).into_iter().try_for_each(|outcome| outcome)?;
    first_product()
}

/// The product A B. Fails if the shapes do not match, or if the result is not finite.
pub fn matmul(a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Result<Array2<f64>> {
    require_conforming(a, b)?;
    let mut product = zeros(a.nrows(), b.ncols())?;
    // Transposed, so that the row-major result is column-major to faer.
    let dst = as_faer_mut(&mut product).transpose_mut();
    threaded_gemm(dst, Accum::Replace, as_faer(b).transpose(), as_faer(a).transpose(), 1.0);
    require_finite_result("matmul", &product, &[a, b])?;
    Ok(product)
}

/// C ← C + α A B, in place. Fails if the shapes do not match, or if the result is not finite.
pub fn add_product(c: &mut ArrayRef2<f64>, alpha: f64, a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Result<()> {
    require_conforming(a, b)?;
    validate::shape("the sum", c.shape(), &[a.nrows(), b.ncols()])?;
    threaded_gemm(as_faer_mut(c), Accum::Add, as_faer(a), as_faer(b), alpha);
    require_finite_result("add_product", c, &[a, b])
}

/// The product A v. Fails if the shapes do not match, or if the result is not finite.
pub fn matvec(a: &ArrayRef2<f64>, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
    validate::shape("vector", v.shape(), &[a.ncols()])?;
    let v = v.as_standard_layout();
    Ok(matmul(a, &v.view().insert_axis(Axis(1)))?.remove_axis(Axis(1)))
}

/// The Gram matrix AᵀA of the columns, exactly symmetric and at half of the cost of [`matmul`].
pub fn gram(a: &ArrayRef2<f64>) -> Result<Array2<f64>> {
    let mut product = zeros(a.ncols(), a.ncols())?;
    let mut dst = as_faer_mut(&mut product).transpose_mut();
    threaded_gemm_lower(dst.rb_mut(), Accum::Replace, as_faer(a).transpose(), as_faer(a), 1.0);
    mirror_lower(dst);
    // No entry of a Gram matrix is larger than the largest on its diagonal.
    require_finite_result("gram", &product.diag(), &[a])?;
    Ok(product)
}

fn zeros(rows: usize, columns: usize) -> Result<Array2<f64>> {
    validate::fits("a matrix product", &[rows, columns], "compute it in blocks")?;
    Ok(Array2::from_shape_vec((rows, columns), zeroed(rows * columns)).expect("the sizes agree"))
}

fn require_conforming(a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Result<()> {
    if a.ncols() == b.nrows() {
        return Ok(());
    }
    Err(Error::invalid(
        "matrix product",
        format!("cannot multiply shapes {:?} and {:?}", a.shape(), b.shape()),
    ))
}

/// Looks at the result alone unless it is bad, and then blames an input if one is bad too.
#[track_caller]
pub(crate) fn require_finite_result<D: ndarray::Dimension>(
    operation: &str,
    result: &ndarray::ArrayRef<f64, D>,
    inputs: &[&ArrayRef2<f64>],
) -> Result<()> {
    if validate::finite(operation, result).is_ok() {
        return Ok(());
    }
    for (position, input) in inputs.iter().enumerate() {
        validate::finite(&format!("array {} of `{operation}`", position + 1), input)?;
    }
    let value = if result.iter().any(|x| x.is_nan()) { "NaN" } else { "an infinity" };
    let location = std::panic::Location::caller().to_string();
    Err(Error::NonFinite { operation: operation.into(), value, location })
}

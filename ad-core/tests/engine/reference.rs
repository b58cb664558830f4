//! Array operations in plain ndarray arithmetic, which share no code with the engine.

use ad_core::ndarray::{Array2, ArrayD, ArrayView2, Axis, IxDyn, s};

pub fn reshape(a: &ArrayD<f64>, shape: &[usize]) -> ArrayD<f64> {
    ArrayD::from_shape_vec(shape, a.iter().copied().collect()).unwrap()
}

pub fn permute(a: &ArrayD<f64>, order: &[usize]) -> ArrayD<f64> {
    a.view().permuted_axes(order).to_owned()
}

/// The shape that both broadcast to.
pub fn joint_shape(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let length = |shape: &[usize], back: usize| shape.iter().rev().nth(back).copied().unwrap_or(1);
    let joint = |back: usize| match (length(a, back), length(b, back)) {
        (1, n) | (n, 1) => Some(n),
        (m, n) => (m == n).then_some(n),
    };
    (0..a.len().max(b.len())).rev().map(joint).collect()
}

pub fn zip(a: &ArrayD<f64>, b: &ArrayD<f64>, f: fn(f64, f64) -> f64) -> ArrayD<f64> {
    let shape = IxDyn(&joint_shape(a.shape(), b.shape()).unwrap());
    let mut result = a.broadcast(shape).unwrap().to_owned();
    result.zip_mut_with(b, |a, &b| *a = f(*a, b));
    result
}

pub fn logsumexp(a: &ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    a.exp().sum_axis(Axis(axis)).ln()
}

/// Products of matrices, for `a` with axes (batch…, rows…, summed…) and `b` with (batch…, summed…, columns…).
pub fn contract(a: &ArrayD<f64>, b: &ArrayD<f64>, batch: usize, summed: usize) -> ArrayD<f64> {
    let (leading, inner) = a.shape().split_at(a.ndim() - summed);
    let columns = &b.shape()[batch + summed..];
    let [count, m, k, n] =
        [&leading[..batch], &leading[batch..], inner, columns].map(|axes| axes.iter().product::<usize>());
    let (a, b) = (reshape(a, &[count, m, k]), reshape(b, &[count, k, n]));
    let entries = (0..count).flat_map(|i| {
        let product = a.slice(s![i, .., ..]).dot(&b.slice(s![i, .., ..]));
        product.iter().copied().collect::<Vec<f64>>()
    });
    ArrayD::from_shape_vec([leading, columns].concat(), entries.collect()).unwrap()
}

pub fn cholesky(a: &Array2<f64>) -> Array2<f64> {
    let mut factor = Array2::<f64>::zeros(a.raw_dim());
    for i in 0..a.nrows() {
        for j in 0..=i {
            let rest = a[[i, j]] - factor.row(i).dot(&factor.row(j));
            factor[[i, j]] = if i == j { rest.sqrt() } else { rest / factor[[j, j]] };
        }
    }
    factor
}

/// Solves a triangular system by substitution, taking its rows in this order.
pub fn substitute(
    matrix: ArrayView2<f64>,
    b: &Array2<f64>,
    rows: impl Iterator<Item = usize>,
) -> Array2<f64> {
    let mut x = Array2::zeros(b.raw_dim());
    for i in rows {
        let row = (&b.row(i) - &matrix.row(i).dot(&x)) / matrix[[i, i]];
        x.row_mut(i).assign(&row);
    }
    x
}

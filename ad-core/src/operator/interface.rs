//! The operator trait, and its implementations for matrices and pointers.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, ArrayView2, s};

use crate::linalg::product::require_finite_result;
use crate::linalg::symmetry::require_square;
use crate::linalg::{matmul, matvec, require_symmetric};
use crate::{Result, Task, Watch, validate};

/// A symmetric matrix A, known by its products A v.
///
/// Only [`dim`](Self::dim) and [`apply`](Self::apply) are required. An operator with structure overrides the
/// others to make them faster.
pub trait LinearOperator: Sync {
    /// The number of rows, which is also the number of columns.
    fn dim(&self) -> usize;

    /// The product A v.
    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>>;

    /// One product for each row: row i of the result is A times row i of `vectors`.
    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        validate::shape("vectors", vectors.shape(), &[vectors.nrows(), self.dim()])?;
        let mut products = Array2::zeros(vectors.raw_dim());
        let task = Task::start("products", vectors.nrows());
        for (v, mut row) in vectors.rows().into_iter().zip(products.rows_mut()) {
            task.next(1)?;
            row.assign(&checked_product(self, &v)?);
        }
        Ok(products)
    }

    /// The whole matrix. Past the memory limit it is refused before anything is allocated.
    fn to_dense(&self) -> Result<Array2<f64>> {
        let mut dense = dense_zeros(self.dim())?;
        for_unit_vectors(self, |rows, products| dense.slice_mut(s![rows, ..]).assign(products))?;
        Ok(dense)
    }

    /// The exact diagonal. Unless the operator has a faster way, it takes one product for each entry.
    fn diagonal(&self) -> Result<Array1<f64>> {
        let mut diagonal = Array1::zeros(self.dim());
        for_unit_vectors(self, |rows, products| {
            diagonal.slice_mut(s![rows.clone()]).assign(&products.slice(s![.., rows]).diag());
        })?;
        Ok(diagonal)
    }

    /// The least relative tolerance that the rounding of its products lets an iteration meet. Solvers and Lanczos
    /// iteration ask for no less. It is zero for an operator that computes in `f64`.
    fn least_tolerance(&self) -> f64 {
        0.0
    }

    /// Roughly the floating-point operations in one product, for choosing between exact and estimated results.
    fn product_flops(&self) -> f64 {
        2.0 * (self.dim() as f64).powi(2)
    }

    /// Roughly the floating-point operations in [`to_dense`](Self::to_dense).
    fn dense_flops(&self) -> f64 {
        self.dim() as f64 * self.product_flops()
    }

    /// Roughly the floating-point operations in [`diagonal`](Self::diagonal).
    fn diagonal_flops(&self) -> f64 {
        self.dim() as f64 * self.product_flops()
    }
}

/// [`LinearOperator::apply`], for an algorithm that takes anyone's operator: a product of the wrong length, or
/// one that is not finite, is an error, as is a stopped [`Watch`].
pub fn checked_product<A: LinearOperator + ?Sized>(operator: &A, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
    Watch::current().check()?;
    validate::shape("vector", v.shape(), &[operator.dim()])?;
    let product = operator.apply(v)?;
    validate::shape("the operator's product", product.shape(), v.shape())?;
    require_finite_result("the operator's product", &product, &[])?;
    Ok(product)
}

/// [`checked_product`] for [`LinearOperator::apply_rows`].
pub fn checked_products<A: LinearOperator + ?Sized>(
    operator: &A,
    vectors: &ArrayRef2<f64>,
) -> Result<Array2<f64>> {
    Watch::current().check()?;
    let products = operator.apply_rows(vectors)?;
    validate::shape("the operator's products", products.shape(), vectors.shape())?;
    require_finite_result("the operator's product", &products, &[])?;
    Ok(products)
}

/// Refuses a dense matrix of this side if it would pass the memory limit, and says what to use in its place.
pub fn require_dense_fits(dim: usize) -> Result<()> {
    let alternatives = "use its products, its diagonal, or a block-diagonal or low-rank form";
    validate::fits(&format!("a dense {dim} × {dim} matrix"), &[dim, dim], alternatives)
}

/// A square matrix of zeros for [`LinearOperator::to_dense`] to fill, if it is within the memory limit.
pub fn dense_zeros(dim: usize) -> Result<Array2<f64>> {
    require_dense_fits(dim)?;
    Ok(Array2::from_shape_vec((dim, dim), crate::hardware::zeroed(dim * dim)).expect("the sizes agree"))
}

/// Visits the matrix a few rows at a time, as products with unit vectors.
fn for_unit_vectors<A: LinearOperator + ?Sized>(
    operator: &A,
    mut visit: impl FnMut(Range<usize>, &Array2<f64>),
) -> Result<()> {
    let dim = operator.dim();
    let batch = ((1 << 21) / dim.max(1)).clamp(1, 128);
    let task = Task::start("rows of the matrix", dim);
    for start in (0..dim).step_by(batch) {
        let rows = start..dim.min(start + batch);
        task.next(rows.len())?;
        let mut units = Array2::zeros((rows.len(), dim));
        units.slice_mut(s![.., rows.clone()]).diag_mut().fill(1.0);
        visit(rows, &checked_products(operator, &units)?);
    }
    Ok(())
}

macro_rules! operator_for_matrices {
    ($($matrix:ty),*) => {$(
        impl LinearOperator for $matrix {
            fn dim(&self) -> usize {
                self.nrows()
            }

            fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
                require_square("matrix", self)?;
                matvec(self, v)
            }

            fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
                require_square("matrix", self)?;
                matmul(vectors, &self.t())
            }

            fn to_dense(&self) -> Result<Array2<f64>> {
                require_symmetric("matrix", self)?;
                Ok(self.as_standard_layout().into_owned())
            }

            fn diagonal(&self) -> Result<Array1<f64>> {
                require_square("matrix", self)?;
                validate::finite("the matrix's diagonal", &self.diag())?;
                Ok(self.diag().to_owned())
            }

            fn dense_flops(&self) -> f64 {
                self.len() as f64
            }

            fn diagonal_flops(&self) -> f64 {
                self.nrows() as f64
            }
        }
    )*};
}
operator_for_matrices!(Array2<f64>, ArrayView2<'_, f64>);

macro_rules! operator_for_pointers {
    ($($pointer:ty $(where T: $bound:ident)?),*) => {$(
        impl<T: LinearOperator + ?Sized $(+ $bound)?> LinearOperator for $pointer {
            fn dim(&self) -> usize {
                (**self).dim()
            }

            fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
                (**self).apply(v)
            }

            fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
                (**self).apply_rows(vectors)
            }

            fn to_dense(&self) -> Result<Array2<f64>> {
                (**self).to_dense()
            }

            fn diagonal(&self) -> Result<Array1<f64>> {
                (**self).diagonal()
            }

            fn least_tolerance(&self) -> f64 {
                (**self).least_tolerance()
            }

            fn product_flops(&self) -> f64 {
                (**self).product_flops()
            }

            fn dense_flops(&self) -> f64 {
                (**self).dense_flops()
            }

            fn diagonal_flops(&self) -> f64 {
                (**self).diagonal_flops()
            }
        }
    )*};
}
operator_for_pointers!(&T, Box<T>, Arc<T> where T: Send);

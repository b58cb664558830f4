//! Operators made from closures and from other operators. None of them stores a matrix.

use ndarray::{Array, Array1, Array2, ArrayRef1, ArrayRef2, Dimension};

use super::LinearOperator;
use crate::linalg::product::require_finite_result;
use crate::{Error, Result, validate};

/// The operator whose product is this closure. The matrix that it stands for must be symmetric.
pub fn from_fn<F>(dim: usize, product: F) -> impl LinearOperator
where
    F: Fn(&ArrayRef1<f64>) -> Result<Array1<f64>> + Sync,
{
    FromFn { dim, product }
}

/// A + shift · I.
pub fn shifted<A: LinearOperator>(a: A, shift: f64) -> Result<impl LinearOperator> {
    Affine::new(a, 1.0, shift)
}

/// scale · A.
pub fn scaled<A: LinearOperator>(a: A, scale: f64) -> Result<impl LinearOperator> {
    Affine::new(a, scale, 0.0)
}

/// A + B.
pub fn sum<A: LinearOperator, B: LinearOperator>(a: A, b: B) -> Result<impl LinearOperator> {
    Sum::new(a, b, 1.0)
}

/// A − B.
pub fn difference<A: LinearOperator, B: LinearOperator>(a: A, b: B) -> Result<impl LinearOperator> {
    Sum::new(a, b, -1.0)
}

struct FromFn<F> {
    dim: usize,
    product: F,
}

impl<F: Fn(&ArrayRef1<f64>) -> Result<Array1<f64>> + Sync> LinearOperator for FromFn<F> {
    fn dim(&self) -> usize {
        self.dim
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        validate::shape("vector", v.shape(), &[self.dim])?;
        let product = (self.product)(v)?;
        validate::shape("the closure's product", product.shape(), &[self.dim])?;
        finite(product)
    }
}

fn finite<D: Dimension>(product: Array<f64, D>) -> Result<Array<f64, D>> {
    require_finite_result("the operator's product", &product, &[])?;
    Ok(product)
}

/// scale · A + shift · I.
struct Affine<A> {
    a: A,
    scale: f64,
    shift: f64,
}

impl<A> Affine<A> {
    fn new(a: A, scale: f64, shift: f64) -> Result<Self> {
        for (name, value) in [("scale", scale), ("shift", shift)] {
            if !value.is_finite() {
                return Err(Error::invalid(name, format!("must be finite, found {value}")));
            }
        }
        Ok(Self { a, scale, shift })
    }

    fn finish<D: Dimension>(
        &self,
        mut product: Array<f64, D>,
        v: &ndarray::ArrayRef<f64, D>,
    ) -> Result<Array<f64, D>> {
        validate::shape("the operator's product", product.shape(), v.shape())?;
        product.zip_mut_with(v, |p, v| *p = self.scale * *p + self.shift * v);
        finite(product)
    }
}

impl<A: LinearOperator> LinearOperator for Affine<A> {
    fn dim(&self) -> usize {
        self.a.dim()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        self.finish(self.a.apply(v)?, v)
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        self.finish(self.a.apply_rows(vectors)?, vectors)
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        let mut dense = self.a.to_dense()? * self.scale;
        dense.diag_mut().mapv_inplace(|x| x + self.shift);
        finite(dense)
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        finite(self.a.diagonal()? * self.scale + self.shift)
    }

    fn least_tolerance(&self) -> f64 {
        self.a.least_tolerance()
    }

    fn product_flops(&self) -> f64 {
        self.a.product_flops()
    }

    fn dense_flops(&self) -> f64 {
        self.a.dense_flops()
    }

    fn diagonal_flops(&self) -> f64 {
        self.a.diagonal_flops()
    }
}

/// A + sign · B.
struct Sum<A, B> {
    a: A,
    b: B,
    sign: f64,
}

impl<A: LinearOperator, B: LinearOperator> Sum<A, B> {
    fn new(a: A, b: B, sign: f64) -> Result<Self> {
        validate::shape("the second operator", &[b.dim(); 2], &[a.dim(); 2])?;
        Ok(Self { a, b, sign })
    }

    fn finish<D: Dimension>(&self, mut first: Array<f64, D>, second: Array<f64, D>) -> Result<Array<f64, D>> {
        validate::shape("the second operator's product", second.shape(), first.shape())?;
        first.scaled_add(self.sign, &second);
        finite(first)
    }
}

impl<A: LinearOperator, B: LinearOperator> LinearOperator for Sum<A, B> {
    fn dim(&self) -> usize {
        self.a.dim()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        self.finish(self.a.apply(v)?, self.b.apply(v)?)
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        self.finish(self.a.apply_rows(vectors)?, self.b.apply_rows(vectors)?)
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        self.finish(self.a.to_dense()?, self.b.to_dense()?)
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        self.finish(self.a.diagonal()?, self.b.diagonal()?)
    }

    fn least_tolerance(&self) -> f64 {
        self.a.least_tolerance().max(self.b.least_tolerance())
    }

    fn product_flops(&self) -> f64 {
        self.a.product_flops() + self.b.product_flops()
    }

    fn dense_flops(&self) -> f64 {
        self.a.dense_flops() + self.b.dense_flops()
    }

    fn diagonal_flops(&self) -> f64 {
        self.a.diagonal_flops() + self.b.diagonal_flops()
    }
}

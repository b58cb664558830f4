//! One side of a comparison: an operator, held dense when that is affordable.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ad_core::linalg::require_symmetric;
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2};
use ad_core::operator::{checked_product, checked_products};
use ad_core::{LinearOperator, validate};

use super::{CompareOptions, Method};
use crate::Result;

/// As an operator it multiplies by its dense form if it has one, and otherwise counts its products.
pub(super) struct Matrix<'a> {
    source: &'a dyn LinearOperator,
    pub dense: Option<Array2<f64>>,
    /// A guess at the eigenvector of the least eigenvalue.
    pub descent: Option<Array1<f64>>,
    products: AtomicUsize,
}

impl<'a> Matrix<'a> {
    pub fn new(name: &str, source: &'a dyn LinearOperator, method: Method, probes: usize) -> Result<Self> {
        let (dim, estimate_flops) = (source.dim(), probes as f64 * source.product_flops());
        let affordable = method.allows(dim, source.dense_flops(), estimate_flops);
        let dense = affordable.then(|| source.to_dense()).transpose()?;
        if let Some(dense) = &dense {
            validate::shape(name, dense.shape(), &[dim, dim])?;
            require_symmetric(name, dense)?;
        }
        Ok(Self { source, dense, descent: None, products: AtomicUsize::new(0) })
    }

    /// The products with the source so far.
    pub fn products(&self) -> usize {
        self.products.load(Relaxed)
    }

    /// The exact diagonal, if it is affordable.
    pub fn exact_diagonal(&self, options: &CompareOptions) -> Result<Option<Array1<f64>>> {
        if let Some(dense) = &self.dense {
            return Ok(Some(dense.diag().to_owned()));
        }
        let estimate_flops = options.probes as f64 * self.source.product_flops();
        if !options.method.allows(0, self.source.diagonal_flops(), estimate_flops) {
            return Ok(None);
        }
        let diagonal = self.source.diagonal()?;
        validate::shape("the operator's diagonal", diagonal.shape(), &[self.dim()])?;
        validate::finite("the operator's diagonal", &diagonal)?;
        Ok(Some(diagonal))
    }

    /// The dense form, if there is one and `cubes` · dim³ operations on it are affordable.
    pub fn dense_for(&self, cubes: f64, options: &CompareOptions) -> Option<&Array2<f64>> {
        let flops = cubes * (self.dim() as f64).powi(3);
        self.dense.as_ref().filter(|_| options.method.allows(self.dim(), flops, 0.0))
    }
}

impl LinearOperator for Matrix<'_> {
    fn dim(&self) -> usize {
        self.source.dim()
    }

    fn least_tolerance(&self) -> f64 {
        self.source.least_tolerance()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        if let Some(dense) = &self.dense {
            return dense.apply(v);
        }
        self.products.fetch_add(1, Relaxed);
        checked_product(self.source, v)
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        if let Some(dense) = &self.dense {
            return dense.apply_rows(vectors);
        }
        self.products.fetch_add(vectors.nrows(), Relaxed);
        checked_products(self.source, vectors)
    }
}

/// The cell's value, computed on first use. A failure is not kept.
pub(super) fn cached<T>(cell: &OnceCell<T>, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = compute()?;
    Ok(cell.get_or_init(|| value))
}

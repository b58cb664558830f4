//! One class for every matrix. What only some matrices can do, it finds by their type.

use std::any::Any;
use std::sync::Arc;

use curvlab::ad_core::operator::{self, Diagonal, LowRank};
use curvlab::ad_core::{self, LinearOperator, linalg, validate};
use curvlab::curvature::structure::{
    BlockDiagonal, Ekfac, Factor, Kfac, KroneckerFactors, KroneckerOptions, Sharing,
};
use curvlab::curvature::{Block, Curvature};
use curvlab::ndarray::{Ix1, Ix2};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::{call, callback};
use crate::convert::{Doubles, Named, Object, Options, fill, record};
use crate::error::{Error, Result};

pub trait Matrix: LinearOperator + Any + Send {}
impl<T: LinearOperator + Any + Send> Matrix for T {}

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Operator(pub Arc<dyn Matrix>);

/// Evaluates `$body` with `$matrix` as whichever of the listed types the operator has.
macro_rules! by_type {
    ($operator:expr, $what:expr, $($type:ty)|+, |$matrix:ident| $body:expr) => {
        $(if let Some($matrix) = $operator.downcast::<$type>() { $body } else)+ {
            return Err(unsuited($what, &[$(stringify!($type)),+]));
        }
    };
}

fn unsuited(what: &str, types: &[&str]) -> Error {
    let describe = |name: &&str| match *name {
        "Curvature" => "one of a point's matrices, such as here.ggn()",
        "Kfac" => "KFAC",
        "Ekfac" => "EKFAC",
        _ => "a block-diagonal matrix",
    };
    let types: Vec<_> = types.iter().map(describe).collect();
    PyTypeError::new_err(format!("{what} needs {}", types.join(" or "))).into()
}

impl Named for Sharing {
    const NAMES: &[(&str, Self)] = &[("expand", Self::Expand), ("reduce", Self::Reduce)];
}

fn kronecker_options(options: &mut Options) -> Result<KroneckerOptions> {
    let default = KroneckerOptions::default();
    let sharing = options.word("sharing")?.unwrap_or(default.sharing);
    Ok(fill!(options => KroneckerOptions { sharing, ..default }; most_exact_outputs, widest_factor, seed))
}

fn names(blocks: Vec<&Block>) -> Vec<String> {
    blocks.into_iter().map(|block| block.name.clone()).collect()
}

impl Operator {
    pub fn new(matrix: impl Matrix) -> Self {
        Self(Arc::new(matrix))
    }

    pub fn downcast<T: Matrix>(&self) -> Option<Arc<T>> {
        (self.0.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    pub fn curvature(&self, what: &str) -> Result<Arc<Curvature>> {
        by_type!(self, what, Curvature, |matrix| Ok(matrix))
    }

    /// [`call`], for work on this matrix.
    pub fn call<T: Send + 'static>(
        &self,
        py: Python,
        what: &str,
        work: impl FnOnce(&dyn LinearOperator) -> ad_core::Result<T> + Send + 'static,
    ) -> Result<T> {
        let matrix = self.0.clone();
        call(py, what, move || work(&*matrix))
    }
}

#[pymethods]
impl Operator {
    #[staticmethod]
    fn from_dense(matrix: Doubles<Ix2>) -> Result<Self> {
        linalg::require_symmetric("matrix", &matrix.0)?;
        Ok(Self::new(matrix.0))
    }

    #[staticmethod]
    fn from_diagonal(entries: Doubles<Ix1>) -> Result<Self> {
        Ok(Self::new(Diagonal::new(entries.0)?))
    }

    #[staticmethod]
    fn from_eigenpairs(values: Doubles<Ix1>, vectors: Doubles<Ix2>) -> Result<Self> {
        Ok(Self::new(LowRank::new(values.0, vectors.0)?))
    }

    #[staticmethod]
    fn from_fn(dim: usize, product: Py<PyAny>) -> Self {
        let product = Arc::new(product);
        Self::new(operator::from_fn(dim, move |v| {
            let (product, v) = (product.clone(), v.to_owned());
            callback(move |py| Ok(product.call1(py, (Doubles(v),))?.extract::<Doubles<Ix1>>(py)?.0))
        }))
    }

    fn dim(&self) -> usize {
        self.0.dim()
    }

    fn apply(&self, py: Python, v: Doubles<Ix1>) -> Result<Doubles<Ix1>> {
        validate::finite("vector", &v.0)?;
        Ok(Doubles(self.call(py, "product", move |a| operator::checked_product(a, &v.0))?))
    }

    fn apply_rows(&self, py: Python, vectors: Doubles<Ix2>) -> Result<Doubles<Ix2>> {
        validate::finite("vectors", &vectors.0)?;
        Ok(Doubles(self.call(py, "products", move |a| operator::checked_products(a, &vectors.0))?))
    }

    fn diagonal(&self, py: Python) -> Result<Doubles<Ix1>> {
        Ok(Doubles(self.call(py, "diagonal", |a| a.diagonal())?))
    }

    fn to_dense(&self, py: Python) -> Result<Doubles<Ix2>> {
        Ok(Doubles(self.call(py, "dense matrix", |a| a.to_dense())?))
    }

    fn shifted(&self, shift: f64) -> Result<Self> {
        Ok(Self::new(operator::shifted(self.0.clone(), shift)?))
    }

    fn scaled(&self, scale: f64) -> Result<Self> {
        Ok(Self::new(operator::scaled(self.0.clone(), scale)?))
    }

    fn sum(&self, other: Self) -> Result<Self> {
        Ok(Self::new(operator::sum(self.0.clone(), other.0)?))
    }

    fn difference(&self, other: Self) -> Result<Self> {
        Ok(Self::new(operator::difference(self.0.clone(), other.0)?))
    }

    fn block_diagonal(&self, py: Python) -> Result<Self> {
        let matrix = self.curvature("block_diagonal()")?;
        call(py, "blocks", move || matrix.block_diagonal().map(Self::new))
    }

    fn kfac(&self, options: &Bound<PyDict>) -> Result<Self> {
        let (matrix, chosen) = (self.curvature("kfac()")?, Options::read(options, kronecker_options)?);
        call(options.py(), "KFAC", move || matrix.kfac_with(chosen).map(Self::new))
    }

    fn ekfac(&self, options: &Bound<PyDict>) -> Result<Self> {
        let (matrix, chosen) = (self.curvature("ekfac()")?, Options::read(options, kronecker_options)?);
        call(options.py(), "EKFAC", move || matrix.ekfac_with(chosen).map(Self::new))
    }

    fn inverse(&self, py: Python, damping: f64) -> Result<Self> {
        by_type!(self, "inverse()", Kfac | Ekfac | BlockDiagonal, |matrix| {
            call(py, "inverse", move || matrix.inverse(damping).map(Self::new))
        })
    }

    fn stored(&self) -> Result<usize> {
        by_type!(self, "stored()", Kfac | Ekfac | BlockDiagonal, |matrix| Ok(matrix.stored()))
    }

    fn exact_blocks(&self) -> Result<Vec<String>> {
        by_type!(self, "exact_blocks()", Kfac | Ekfac, |matrix| Ok(names(matrix.exact_blocks())))
    }

    fn diagonal_blocks(&self) -> Result<Vec<String>> {
        by_type!(self, "diagonal_blocks()", Kfac | Ekfac, |matrix| Ok(names(matrix.diagonal_blocks())))
    }

    fn is_sampled(&self) -> Result<bool> {
        by_type!(self, "is_sampled()", Kfac | Ekfac, |matrix| Ok(matrix.is_sampled()))
    }

    fn factors<'py>(&self, py: Python<'py>) -> Result<Vec<(String, Object<'py>)>> {
        let entries = |factor: &Factor| match factor {
            Factor::Dense(matrix) => Doubles(matrix.clone().into_dyn()),
            Factor::Diagonal(entries) => Doubles(entries.clone().into_dyn()),
        };
        let named = |own: &KroneckerFactors| {
            let fields = record!(py; input: entries(&own.input), output: entries(&own.output), is_mixed: own.is_mixed());
            Ok((own.block().name.clone(), fields))
        };
        by_type!(self, "factors()", Kfac, |matrix| matrix.factors().iter().map(named).collect())
    }

    fn blocks(&self) -> Result<Vec<(String, Doubles<Ix2>)>> {
        by_type!(self, "blocks()", BlockDiagonal, |matrix| {
            Ok(matrix
                .blocks()
                .iter()
                .map(|(block, own)| (block.name.clone(), Doubles(own.clone())))
                .collect())
        })
    }
}

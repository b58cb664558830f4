//! A reference matrix that Python owns, with the work on it that comparisons share.

use std::sync::{Arc, Mutex, PoisonError};

use curvlab::ad_core;
use curvlab::curvature::compare::{self, CompareOptions, Method, Metric};
use curvlab::ndarray::Ix1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::call;
use crate::convert::{Doubles, Named, Object, Options, Word, fill, plain};
use crate::error::Result;
use crate::operator::Operator;

#[derive(Clone, Copy)]
struct Exactness(Option<Method>);

impl Named for Exactness {
    const NAMES: &[(&str, Self)] = &[
        ("affordable", Self(None)),
        ("exact", Self(Some(Method::Exact))),
        ("estimated", Self(Some(Method::Estimated))),
    ];
}

impl Named for Metric {
    const NAMES: &[(&str, Self)] = &Metric::NAMES;
}

pub fn metrics(options: &mut Options) -> Result<Option<Vec<Metric>>> {
    Ok(options
        .get::<Vec<Word<Metric>>>("metrics")?
        .map(|words| words.into_iter().map(|word| word.0).collect()))
}

pub fn compare_options(options: &mut Options) -> Result<CompareOptions> {
    let default = CompareOptions::default();
    let blocks: Vec<(usize, usize)> = options.get("blocks")?.unwrap_or_default();
    let chosen = CompareOptions {
        metrics: metrics(options)?.unwrap_or(default.metrics),
        blocks: blocks.into_iter().map(|(start, end)| start..end).collect(),
        gradient: options.get::<Doubles<Ix1>>("gradient")?.map(|gradient| gradient.0),
        method: options.word("method")?.and_then(|Exactness(method)| method).unwrap_or_default(),
        lanczos: fill!(options => default.lanczos; tolerance, max_steps),
        ..default
    };
    Ok(fill!(options => chosen; top_k, damping, probes, solve_products, seed))
}

type Borrowing<'a> = compare::Reference<'a>;

self_cell::self_cell!(
    struct Owned {
        owner: Operator,
        #[not_covariant]
        dependent: Borrowing,
    }
);

#[pyclass(frozen)]
pub struct Reference(Arc<Mutex<Owned>>);

impl Reference {
    fn call<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&compare::Reference) -> ad_core::Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        call(py, "compare", move || {
            shared
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .with_dependent(|_, reference| work(reference))
        })
    }
}

#[pymethods]
impl Reference {
    #[new]
    fn new(operator: Operator, options: &Bound<PyDict>) -> Result<Self> {
        let (py, options) = (options.py(), Options::read(options, compare_options)?);
        let work = || Owned::try_new(operator, |operator| compare::Reference::new(&operator.0, options));
        Ok(Self(Arc::new(Mutex::new(call(py, "compare", work)?))))
    }

    fn compare<'py>(&self, py: Python<'py>, approximation: Operator) -> Result<Object<'py>> {
        plain(py, &self.call(py, move |reference| reference.compare(&approximation.0))?)
    }

    fn attribute<'py>(&self, py: Python<'py>, term: Operator) -> Result<Object<'py>> {
        plain(py, &self.call(py, move |reference| reference.attribute(&term.0))?)
    }

    fn frobenius<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        plain(py, &self.call(py, |reference| reference.frobenius())?)
    }

    fn extremes<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        plain(py, &self.call(py, |reference| reference.extremes())?)
    }

    fn negative_curvature<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        plain(py, &self.call(py, |reference| reference.negative_curvature())?)
    }

    fn eigenvalues(&self, py: Python) -> Result<Option<Doubles<Ix1>>> {
        Ok(self.call(py, |reference| Ok(reference.eigenvalues()?.cloned()))?.map(Doubles))
    }
}

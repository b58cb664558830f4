//! A problem from an imported program and Python's batches, and its points.

use std::ops::Range;
use std::sync::Arc;

use curvlab::ad_core::{self, Precision, random::seeded};
use curvlab::curvature::{self, Reduction, Source};
use curvlab::ndarray::{Array, Dimension, Ix1, Ix2, Ix3, IxDyn};
use pyo3::prelude::*;

use crate::call::{call, callback};
use crate::convert::{Doubles, Named, Object, Word, record};
use crate::error::Result;
use crate::operator::Operator;
use crate::program::{Loss, Program};

impl Named for Reduction {
    const NAMES: &[(&str, Self)] = &[("sum", Self::Sum), ("mean", Self::MeanOfTerms)];
}

impl Named for Precision {
    const NAMES: &[(&str, Self)] = &[("float32", Self::Single), ("float64", Self::Double)];
}

/// The inputs, the targets, a padding mask and the rows' weights.
#[derive(FromPyObject)]
struct Batch(Vec<Doubles<IxDyn>>, Doubles<IxDyn>, Option<Doubles<Ix2>>, Option<Doubles<Ix1>>);

impl Batch {
    fn checked(self) -> ad_core::Result<curvature::Batch> {
        let Self(inputs, targets, mask, weights) = self;
        let batch =
            curvature::Batch::from_arrays(inputs.into_iter().map(|input| input.0).collect(), targets.0)?;
        let batch = mask.iter().try_fold(batch, |batch, mask| batch.padding_mask(&mask.0))?;
        weights.iter().try_fold(batch, |batch, weights| batch.sample_weights(&weights.0))
    }
}

/// A Python function that starts a pass over the batches.
struct Loader {
    start: Arc<Py<PyAny>>,
    keep_bytes: usize,
}

impl Source for Loader {
    fn batches(&self) -> ad_core::Result<Box<dyn Iterator<Item = ad_core::Result<curvature::Batch>> + '_>> {
        let start = self.start.clone();
        let pass = Arc::new(callback(move |py| Ok(start.call0(py)?.bind(py).try_iter()?.unbind()))?);
        Ok(Box::new(std::iter::from_fn(move || {
            let pass = pass.clone();
            let next = move |py: Python| {
                Ok(pass.bind(py).clone().next().map(|batch| batch?.extract()).transpose()?)
            };
            callback(next).transpose().map(|batch| batch.and_then(Batch::checked))
        })))
    }

    fn keep_bytes(&self) -> usize {
        self.keep_bytes
    }
}

#[pyclass(frozen)]
pub struct Problem(pub curvature::Problem);

#[pymethods]
impl Problem {
    /// `data` is one batch, or a function that starts a pass over many.
    #[new]
    fn new(
        program: &Program,
        loss: &Loss,
        data: &Object,
        reduction: Word<Reduction>,
        weight_decay: f64,
        keep_bytes: usize,
    ) -> Result<Self> {
        let (model, loss) = (program.0.model()?, loss.0.clone());
        let batch: Option<Batch> = (!data.is_callable()).then(|| data.extract()).transpose()?;
        let loader = Loader { start: Arc::new(data.clone().unbind()), keep_bytes };
        call(data.py(), "reading the data", move || {
            let problem = match batch {
                Some(batch) => curvature::Problem::from_batch(&model, loss, batch.checked()?),
                None => curvature::Problem::from_source(&model, loss, loader),
            };
            problem?.reduction(reduction.0).weight_decay(weight_decay).map(Self)
        })
    }

    fn precision(&self, precision: Word<Precision>) -> Self {
        Self(self.0.clone().precision(precision.0))
    }

    fn at(&self, params: Doubles<Ix1>) -> Result<Point> {
        Ok(Point(self.0.at(&params.0)?))
    }

    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn parts(&self) -> Vec<String> {
        self.0.parts().to_vec()
    }

    fn blocks(&self) -> Vec<(String, usize, usize)> {
        let span = |name, Range { start, end }| (name, start, end);
        self.0.blocks().into_iter().map(|block| span(block.name, block.indices)).collect()
    }
}

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Point(pub curvature::Point);

impl Point {
    fn call<T: Send + 'static>(
        &self,
        py: Python,
        what: &str,
        work: impl FnOnce(&curvature::Point) -> ad_core::Result<T> + Send + 'static,
    ) -> Result<T> {
        let point = self.0.clone();
        call(py, what, move || work(&point))
    }

    fn array<D: Dimension + 'static>(
        &self,
        py: Python,
        what: &str,
        work: fn(&curvature::Point) -> ad_core::Result<Array<f64, D>>,
    ) -> Result<Doubles<D>> {
        Ok(Doubles(self.call(py, what, work)?))
    }
}

#[pymethods]
impl Point {
    fn params(&self) -> Doubles<Ix1> {
        Doubles(self.0.params().to_owned())
    }

    fn loss(&self, py: Python) -> Result<f64> {
        self.call(py, "loss", |point| point.loss())
    }

    fn value_and_grad(&self, py: Python) -> Result<(f64, Doubles<Ix1>)> {
        let (value, gradient) = self.call(py, "gradient", |point| point.value_and_grad())?;
        Ok((value, Doubles(gradient)))
    }

    fn outputs(&self, py: Python) -> Result<Doubles<Ix2>> {
        self.array(py, "outputs", curvature::Point::outputs)
    }

    fn per_sample_gradients(&self, py: Python) -> Result<Doubles<Ix2>> {
        self.array(py, "per-sample gradients", curvature::Point::per_sample_gradients)
    }

    fn jacobians(&self, py: Python) -> Result<Doubles<Ix3>> {
        self.array(py, "Jacobians", curvature::Point::jacobians)
    }

    fn ggn_factors<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        let factors = self.call(py, "the GGN's factors", |point| point.ggn_factors())?;
        Ok(record!(py; jacobians: Doubles(factors.jacobians), loss_hessians: Doubles(factors.loss_hessians)))
    }

    fn hessian(&self) -> Operator {
        Operator::new(self.0.hessian())
    }

    fn ggn(&self) -> Operator {
        Operator::new(self.0.ggn())
    }

    fn residual(&self) -> Operator {
        Operator::new(self.0.residual())
    }

    fn residual_term(&self, part: &str) -> Result<Operator> {
        Ok(Operator::new(self.0.residual_term(part)?))
    }

    fn empirical_fisher(&self) -> Operator {
        Operator::new(self.0.empirical_fisher())
    }

    fn monte_carlo_fisher(&self, py: Python, samples: usize, seed: u64) -> Result<Operator> {
        self.call(py, "Monte Carlo Fisher", move |point| {
            point.monte_carlo_fisher(samples, &mut seeded(seed)).map(Operator::new)
        })
    }
}

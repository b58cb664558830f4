//! The Laplace approximation and its predictions.

use std::sync::Arc;

use curvlab::ad_core::{self, random::seeded};
use curvlab::curvature::laplace::{self, Hyperparameters, Structure, Tune};
use curvlab::ndarray::{Ix1, Ix2, Ix3, IxDyn};
use pyo3::prelude::*;

use crate::call::call;
use crate::convert::{Doubles, Named, Object, Word, plain, views};
use crate::error::Result;
use crate::estimate::entries;
use crate::operator::Operator;
use crate::problem::{Point, Problem};

impl Named for Structure {
    const NAMES: &[(&str, Self)] = &[
        ("dense", Self::Dense),
        ("block_diagonal", Self::BlockDiagonal),
        ("kfac", Self::Kfac),
        ("ekfac", Self::Ekfac),
        ("diagonal", Self::Diagonal),
        ("low_rank", Self::LowRank(0)),
    ];
}

impl Named for Tune {
    const NAMES: &[(&str, Self)] = &[("prior", Self::Prior), ("prior_and_noise", Self::PriorAndNoise)];
}

fn hyperparameters((prior_precision, noise_variance): (f64, f64)) -> Hyperparameters {
    Hyperparameters { prior_precision, noise_variance }
}

#[pyclass(frozen)]
pub struct Laplace(Arc<laplace::Laplace>);

impl Laplace {
    fn make(
        py: Python,
        work: impl FnOnce() -> ad_core::Result<laplace::Laplace> + Send + 'static,
    ) -> Result<Self> {
        Ok(Self(Arc::new(call(py, "Laplace", work)?)))
    }
}

#[pymethods]
impl Laplace {
    #[new]
    fn new(
        py: Python,
        matrix: Operator,
        structure: Word<Structure>,
        rank: usize,
        given: (f64, f64),
    ) -> Result<Self> {
        let matrix = matrix.curvature("Laplace")?;
        let structure =
            if let Structure::LowRank(_) = structure.0 { Structure::LowRank(rank) } else { structure.0 };
        Self::make(py, move || laplace::Laplace::new(&matrix, structure, hyperparameters(given)))
    }

    #[staticmethod]
    fn from_operator(py: Python, point: Point, matrix: Operator, given: (f64, f64)) -> Result<Self> {
        Self::make(py, move || laplace::Laplace::from_operator(&point.0, &matrix.0, hyperparameters(given)))
    }

    fn with_hyperparameters(&self, py: Python, given: (f64, f64)) -> Result<Self> {
        let own = self.0.clone();
        Self::make(py, move || own.with(hyperparameters(given)))
    }

    fn tuned(&self, py: Python, tune: Word<Tune>) -> Result<Self> {
        let own = self.0.clone();
        Self::make(py, move || own.tuned(tune.0))
    }

    fn tuned_on(&self, py: Python, held_out: &Problem, tune: Word<Tune>) -> Result<Self> {
        let (own, held_out) = (self.0.clone(), held_out.0.clone());
        Self::make(py, move || own.tuned_on(&held_out, tune.0))
    }

    fn tuned_by_layer(&self, py: Python) -> Result<Self> {
        let own = self.0.clone();
        Self::make(py, move || own.tuned_by_layer())
    }

    fn with_layer_priors(&self, py: Python, priors: Doubles<Ix1>) -> Result<Self> {
        let own = self.0.clone();
        Self::make(py, move || own.with_layer_priors(&priors.0))
    }

    fn layer_priors(&self) -> Vec<f64> {
        self.0.layer_priors().to_vec()
    }

    fn scores<'py>(&self, py: Python<'py>, held_out: &Problem) -> Result<Object<'py>> {
        let (own, held_out) = (self.0.clone(), held_out.0.clone());
        plain(py, &call(py, "scores", move || own.scores(&held_out))?)
    }

    fn hyperparameters<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        plain(py, &self.0.hyperparameters())
    }

    fn log_evidence(&self) -> f64 {
        self.0.log_evidence()
    }

    fn is_sampled(&self) -> bool {
        self.0.is_sampled()
    }

    fn covariance(&self, py: Python) -> Result<Operator> {
        let own = self.0.clone();
        call(py, "covariance", move || own.covariance().map(Operator::new))
    }

    fn sample(&self, py: Python, count: usize, seed: u64) -> Result<Doubles<Ix2>> {
        let own = self.0.clone();
        Ok(Doubles(call(py, "sample", move || own.sample(count, &mut seeded(seed)))?))
    }

    fn divergence<'py>(&self, py: Python<'py>, second: &Self, seed: u64) -> Result<Object<'py>> {
        let (own, second) = (self.0.clone(), second.0.clone());
        plain(py, &call(py, "divergence", move || own.divergence(&second, &mut seeded(seed)))?)
    }

    fn predict(&self, py: Python, inputs: Vec<Doubles<IxDyn>>) -> Result<Predictive> {
        let own = self.0.clone();
        Ok(Predictive(Arc::new(call(py, "predict", move || own.predict_on(&views(&inputs)))?)))
    }

    fn marginals(&self, py: Python, inputs: Vec<Doubles<IxDyn>>) -> Result<Marginals> {
        let own = self.0.clone();
        call(py, "marginals", move || own.marginals_on(&views(&inputs)).map(Marginals))
    }
}

#[pyclass(frozen)]
pub struct Marginals(laplace::Marginals);

#[pyclass(frozen)]
pub struct Predictive(Arc<laplace::Predictive>);

/// Gives a class the methods of the marginals, and any more.
macro_rules! with_marginals {
    ($class:ty { $($more:tt)* }) => {
        #[pymethods]
        impl $class {
            fn mean(&self) -> Doubles<Ix2> {
                Doubles(self.0.mean().clone())
            }

            fn variance(&self) -> Doubles<Ix2> {
                Doubles(self.0.variance().to_owned())
            }

            fn observation_variance(&self) -> Result<Doubles<Ix2>> {
                Ok(Doubles(self.0.observation_variance()?))
            }

            fn probit(&self) -> Result<Doubles<Ix2>> {
                Ok(Doubles(self.0.probit()?))
            }

            $($more)*
        }
    };
}

with_marginals!(Marginals {});
with_marginals!(Predictive {
    fn covariance(&self) -> Doubles<Ix3> {
        Doubles(self.0.covariance().clone())
    }

    fn sampled_probabilities<'py>(&self, py: Python<'py>, samples: usize, seed: u64) -> Result<Object<'py>> {
        let own = self.0.clone();
        entries(py, call(py, "probabilities", move || own.sampled_probabilities(samples, &mut seeded(seed)))?)
    }
});

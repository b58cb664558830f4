//! A fitted Gaussian process of any kind. Results have a column for each output or class.

use std::sync::Arc;

use curvlab::ad_core::random::seeded;
use curvlab::gp::{self, AnyModel, Gp, Kernel, Likelihood, Mean, Model, Output, Outputs, Prediction, Prior};
use curvlab::ndarray::{Array2, Axis, Ix1, Ix2, Ix3};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::call;
use crate::convert::{Doubles, Named, Object, Options, Word, plain, record};
use crate::error::Result;

impl Named for Output {
    const NAMES: &[(&str, Self)] = &[("latent", Self::Latent), ("observed", Self::Observed)];
}

#[pyclass(frozen, module = "curvlab._native")]
pub struct Process(Arc<AnyModel>);

#[pymethods]
impl Process {
    #[new]
    fn from_json(py: Python, text: String) -> Result<Self> {
        Self::made(py, "loading", move || AnyModel::from_json(&text))
    }

    fn __getnewargs__(&self) -> Result<(String,)> {
        Ok((self.0.to_json()?,))
    }

    #[staticmethod]
    fn regress(
        py: Python,
        x: Doubles<Ix2>,
        y: Doubles<Ix2>,
        outputs: &str,
        options: &Bound<PyDict>,
    ) -> Result<Self> {
        let (gp, outputs) = (Options::read(options, describe)?, outputs.parse::<Outputs>()?);
        Self::made(py, "fit", move || match y.0.ncols() {
            1 => gp.fit(&x.0, &y.0.column(0)).map(|model| AnyModel::One(model.into())),
            _ => gp.fit_outputs(&x.0, &y.0, outputs).map(AnyModel::Outputs),
        })
    }

    #[staticmethod]
    fn classify(py: Python, x: Doubles<Ix2>, y: Doubles<Ix1>, options: &Bound<PyDict>) -> Result<Self> {
        let gp = Options::read(options, describe)?;
        Self::made(py, "fit", move || gp.fit_classes(&x.0, &y.0).map(AnyModel::Classes))
    }

    fn fits<'py>(&self, py: Python<'py>) -> Result<Vec<Object<'py>>> {
        let describe = |model: &Model| {
            Ok(record!(py;
                method: model.method().to_string(),
                inducing_points: model.inducing_points().map(|points| Doubles(points.to_owned())),
                hyperparameters: model.hyperparameters(),
                hyperparameter_draws: model.hyperparameter_draws(),
                report: plain(py, model.report())?,
            ))
        };
        self.0.fits().iter().map(describe).collect()
    }

    /// The means and the variances.
    fn predict(&self, py: Python, x: Doubles<Ix2>, output: Word<Output>) -> Result<[Doubles<Ix2>; 2]> {
        let model = self.0.clone();
        let predict = if output.0 == Output::Latent { AnyModel::predict_latent } else { AnyModel::predict };
        call(py, "predict", move || predict(&model, &x.0).map(|each| columns(&each)))
    }

    fn covariance(&self, py: Python, x: Doubles<Ix2>, output: Word<Output>) -> Result<Doubles<Ix2>> {
        self.of_one(py, "return_cov", move |model| model.covariance(&x.0, output.0).map(Doubles))
    }

    fn leave_one_out(&self, py: Python, x: Doubles<Ix2>, y: Doubles<Ix1>) -> Result<[Doubles<Ix2>; 2]> {
        self.of_one(py, "leave_one_out", move |model| {
            model.leave_one_out(&x.0, &y.0).map(|one| columns(&[one]))
        })
    }

    fn condition(&self, py: Python, x: Doubles<Ix2>, y: Doubles<Ix1>) -> Result<Self> {
        let model = self.of_one(py, "condition", move |model| model.condition(&x.0, &y.0))?;
        Ok(Self(AnyModel::One(model.into()).into()))
    }

    /// Draws × rows × outputs.
    fn sample(
        &self,
        py: Python,
        x: Doubles<Ix2>,
        output: Word<Output>,
        count: usize,
        seed: u64,
    ) -> Result<Doubles<Ix3>> {
        let (model, mut rng) = (self.0.clone(), seeded(seed));
        let draws = move || match &*model {
            AnyModel::Outputs(model) => model.sample(&x.0, output.0, count, &mut rng),
            other => {
                other.fits()[0].sample(&x.0, output.0, count, &mut rng).map(|one| one.insert_axis(Axis(2)))
            }
        };
        call(py, "sample", draws).map(Doubles)
    }
}

impl Process {
    fn made(
        py: Python,
        what: &str,
        make: impl FnOnce() -> gp::Result<AnyModel> + Send + 'static,
    ) -> Result<Self> {
        call(py, what, make).map(|model| Self(model.into()))
    }

    fn of_one<T: Send + 'static>(
        &self,
        py: Python,
        what: &'static str,
        work: impl FnOnce(&Model) -> gp::Result<T> + Send + 'static,
    ) -> Result<T> {
        let model = self.0.clone();
        call(py, what, move || match &*model {
            AnyModel::One(model) => work(model),
            _ => Err(gp::Error::invalid(what, "needs a model of one output")),
        })
    }
}

fn columns(each: &[Prediction]) -> [Doubles<Ix2>; 2] {
    let shape = (each[0].mean.len(), each.len());
    let means = Array2::from_shape_fn(shape, |(row, column)| each[column].mean[row]);
    [means, Array2::from_shape_fn(shape, |(row, column)| each[column].variance[row])].map(Doubles)
}

/// Applies a setter to the part that has the parameter: the mean or the likelihood by its prefix, or else the kernel.
macro_rules! set {
    ($kernel:ident, $mean:ident, $likelihood:ident; $setter:ident($name:ident $(, $value:expr)?)) => {
        match $name.split_once('.') {
            Some(("mean", _)) => $mean = $mean.$setter(&$name $(, $value)?)?,
            Some(("likelihood", _)) => $likelihood = $likelihood.$setter(&$name $(, $value)?)?,
            _ => $kernel = $kernel.$setter(&$name $(, $value)?)?,
        }
    };
}

fn describe(options: &mut Options) -> Result<Gp> {
    let mut word = |name| options.get::<String>(name).map(Option::unwrap_or_default);
    let (mut mean, mut likelihood): (Mean, Likelihood) =
        (word("mean")?.parse()?, word("likelihood")?.parse()?);
    let (expression, mut gp) = (word("kernel")?, Gp::default().estimate(word("estimate")?.parse()?));
    let names: Vec<String> = options.get("columns")?.unwrap_or_default();
    let mut kernel = Kernel::parse_named(&expression, |name| {
        let place = names.iter().position(|known| known == name).or(name.parse().ok());
        let unknown =
            || gp::Error::invalid("kernel", format!("{name:?} is no number, and is not among {names:?}"));
        place.map(|place| vec![place]).ok_or_else(unknown)
    })?;
    if options.get("isotropic")? == Some(true) {
        kernel = kernel.isotropic();
    }
    for (name, values) in options.get::<Vec<(String, Vec<f64>)>>("start")?.unwrap_or_default() {
        set!(kernel, mean, likelihood; with_each(name, &values));
    }
    for name in options.get::<Vec<String>>("fixed")?.unwrap_or_default() {
        set!(kernel, mean, likelihood; fix(name));
    }
    for (name, family, values) in
        options.get::<Vec<(String, String, Vec<f64>)>>("priors")?.unwrap_or_default()
    {
        set!(kernel, mean, likelihood; prior(name, prior(&family, &values)?));
    }
    if let Some(method) = options.get::<String>("method")? {
        gp = gp.method(method.parse()?);
    }
    gp = options.get("max_inducing")?.into_iter().fold(gp, Gp::max_inducing);
    gp = options.get("inducing")?.into_iter().fold(gp, Gp::inducing);
    gp = options.get("max_iterations")?.into_iter().fold(gp, Gp::max_iterations);
    Ok(gp.kernel(kernel).mean(mean).likelihood(likelihood).seed(options.get("seed")?.unwrap_or_default()))
}

fn prior(family: &str, values: &[f64]) -> gp::Result<Prior> {
    match (family, values) {
        ("flat", []) => Ok(Prior::flat()),
        ("normal", &[mean, deviation]) => Ok(Prior::normal(mean, deviation)),
        ("log_normal", &[median, spread]) => Ok(Prior::log_normal(median, spread)),
        ("gamma", &[shape, rate]) => Ok(Prior::gamma(shape, rate)),
        _ => Err(gp::Error::invalid(
            "priors",
            "each is (\"flat\",), or normal, log_normal or gamma with two numbers",
        )),
    }
}

//! Exported modules and losses, with what Python needs to check them against PyTorch.

use curvlab::ad_core::{self, Layout, select};
use curvlab::curvature::{self, Batch, BinaryCrossEntropy, ClassAxis, CrossEntropy, Model, Problem};
use curvlab::import;
use curvlab::ndarray::{Array1, ArrayD, Ix1, Ix2, IxDyn};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::call::call;
use crate::convert::{Doubles, views};
use crate::error::Result;

/// The operators that have a rule, and so need no decomposition.
#[pyfunction]
pub fn operators() -> Vec<&'static str> {
    import::operators()
}

#[pyclass(frozen)]
pub struct Program(pub import::Program);

/// The summed loss of one batch, and its gradient.
fn value_and_grad(
    model: &Model,
    loss: curvature::Loss,
    params: &Array1<f64>,
    (inputs, targets): (Vec<ArrayD<f64>>, ArrayD<f64>),
) -> ad_core::Result<(f64, Array1<f64>)> {
    Problem::from_batch(model, loss, Batch::from_arrays(inputs, targets)?)?.at(params)?.value_and_grad()
}

#[pymethods]
impl Program {
    /// Reads an archive. The parameters in `free` are the model's, and the others are constants.
    #[new]
    fn new(py: Python, archive: PyBackedBytes, free: Vec<String>) -> Result<Self> {
        let program = call(py, "importing", move || Ok(import::Program::from_bytes(&archive)))??;
        Ok(Self(program.with_free(|parameter| free.contains(&parameter.name))))
    }

    fn add_shapes(&self, py: Python, archive: PyBackedBytes) -> Result<()> {
        let program = self.0.clone();
        Ok(call(py, "importing", move || Ok(program.add_shapes(&archive)))??)
    }

    fn accepts(&self, shapes: Vec<Vec<usize>>) -> bool {
        self.0.accepts(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    /// The names of the free parameters, in their order.
    fn names(&self) -> Vec<String> {
        self.0.layout().arrays().iter().map(|array| array.name.clone()).collect()
    }

    /// The outputs f, as rows × entries.
    fn outputs(&self, py: Python, params: Doubles<Ix1>, inputs: Vec<Doubles<IxDyn>>) -> Result<Doubles<Ix2>> {
        let model = self.0.model()?;
        let work = move || model.predict_on(&params.0, &views(&inputs));
        Ok(Doubles(call(py, "checking the import", work)?))
    }

    /// The gradient of ⟨weights, f⟩. An output whose weight is zero may be infinite.
    fn pullback(
        &self,
        py: Python,
        params: Doubles<Ix1>,
        inputs: Vec<Doubles<IxDyn>>,
        weights: Doubles<IxDyn>,
    ) -> Result<Doubles<Ix1>> {
        let (model, batch) = (self.0.model()?, (inputs.into_iter().map(|x| x.0).collect(), weights.0));
        let loss =
            curvature::Loss::custom(|f, w| (select(w.abs().gt(0.0), f.reshape(w.shape()), 0.0) * w).sum());
        Ok(Doubles(
            call(py, "checking the import", move || value_and_grad(&model, loss, &params.0, batch))?.1,
        ))
    }
}

#[pyclass(frozen)]
pub struct Loss(pub curvature::Loss);

#[pymethods]
impl Loss {
    #[staticmethod]
    fn squared_error() -> Self {
        Self(curvature::Loss::SquaredError)
    }

    #[staticmethod]
    fn cross_entropy(
        axis: isize,
        ignored: Option<i64>,
        weights: Option<Doubles<Ix1>>,
        smoothing: f64,
    ) -> Self {
        let classes = if axis == 1 { ClassAxis::First } else { ClassAxis::Last };
        let class_weights = weights.map(|weights| weights.0);
        Self(curvature::Loss::CrossEntropy(CrossEntropy { classes, ignored, class_weights, smoothing }))
    }

    #[staticmethod]
    fn binary_cross_entropy(weights: Option<Doubles<IxDyn>>, positive: Option<Doubles<IxDyn>>) -> Self {
        let [weights, positive_weights] = [weights, positive].map(|given| given.map(|array| array.0));
        Self(curvature::Loss::BinaryCrossEntropy(BinaryCrossEntropy { weights, positive_weights }))
    }

    /// From a program with no free parameters, whose inputs are a row's outputs and its target.
    #[staticmethod]
    fn custom(program: &Program) -> Self {
        let program = program.0.clone();
        Self(curvature::Loss::from_recorder(move |shapes| program.recording(shapes)))
    }

    /// ℓ and ∇_f ℓ, for a batch of one row.
    fn at(&self, py: Python, outputs: Doubles<IxDyn>, target: Doubles<IxDyn>) -> Result<(f64, Doubles<Ix1>)> {
        let identity = Model::new(Layout::new().with("f", &outputs.0.shape()[1..]), |p, _| p.get("f"));
        let (loss, batch) = (self.0.clone(), (vec![ArrayD::zeros(vec![1])], target.0));
        let work = move || value_and_grad(&identity, loss, &outputs.0.into_flat(), batch);
        let (value, slope) = call(py, "checking the loss", work)?;
        Ok((value, Doubles(slope)))
    }
}

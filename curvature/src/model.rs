//! A model: named parameters, and a recorded function of one sample.

use std::fmt;
use std::sync::Arc;

use ad_core::ndarray::{
    Array, Array2, Array3, ArrayD, ArrayRef, ArrayRef1, ArrayViewD, Dimension, RemoveAxis,
};
use ad_core::transform::{scopes_between, vmap_last};
use ad_core::{Cache, Error, Layout, Params, Plan, Recording, Result, Var, validate};

use crate::data::{check_inputs, sample_shapes, samples};
use crate::jacobian;
use crate::layer::Layer;
use crate::recorder::{Recorder, borrowed};

/// Outputs f(θ, x) for **one** sample x. The engine batches it, so samples cannot be coupled by accident.
///
/// It is recorded once for each set of input shapes, and every quantity comes from that recording. The outputs may
/// have any shape. Results that list them do so in row-major order.
///
/// ```
/// use curvature::ad_core::Layout;
/// use curvature::{Model, ndarray::array};
///
/// let line = Model::new(Layout::new().with("slope", []).with("offset", []), |p, x| {
///     p.get("slope") * x + p.get("offset")
/// });
/// assert_eq!(line.predict(&array![2.0, 1.0], &array![0.0, 3.0])?, array![[1.0], [7.0]]);
/// # Ok::<(), curvature::Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    layout: Layout,
    forward: Recorder,
    outlines: Cache<Vec<Vec<usize>>, Arc<Outline>>,
}

/// What the recording for one set of input shapes shows.
pub(crate) struct Outline {
    pub output: Vec<usize>,
    pub layers: Vec<Layer>,
    /// How many products each of the layers takes part in.
    pub positions: Vec<usize>,
    pub scopes: Vec<String>,
}

impl Model {
    /// A model whose parameters lie in one flat vector as `layout` says. `forward` gets them and one row of the
    /// inputs. Name its parts with [`scope`](ad_core::scope) to see each one's share of H − G.
    pub fn new(layout: Layout, forward: impl Fn(&Params, Var) -> Var + Send + Sync + 'static) -> Self {
        Self::with_inputs(layout, move |params, inputs| match *inputs {
            [x] => forward(params, x),
            _ => Var::fail(Error::invalid(
                "inputs",
                format!("are {} arrays; the model takes one", inputs.len()),
            )),
        })
    }

    /// Like [`new`](Self::new), for samples of several arrays, such as tokens and a mask.
    pub fn with_inputs(
        layout: Layout,
        forward: impl Fn(&Params, &[Var]) -> Var + Send + Sync + 'static,
    ) -> Self {
        Self::from_recorder(layout.clone(), move |inputs| {
            record(&layout, inputs, |params, inputs| vec![forward(params, inputs)])
        })
    }

    /// A model with one recording for each set of input shapes that it takes, such as each length of sequence.
    ///
    /// A recording's inputs are the layout's arrays and then one sample's. It has one output.
    pub fn from_recordings(layout: Layout, recordings: Vec<Recording>) -> Result<Self> {
        let arrays: Vec<&[usize]> = layout.arrays().iter().map(|array| &array.shape[..]).collect();
        let sample = |recording: &Recording| match recording.input_shapes().strip_prefix(&arrays[..]) {
            Some(shapes) => Ok(shapes.iter().map(|shape| shape.to_vec()).collect()),
            None => Err(Error::invalid("recordings", "must take the layout's arrays as their first inputs")),
        };
        let known: Vec<Vec<Vec<usize>>> = recordings.iter().map(sample).collect::<Result<_>>()?;
        Ok(Self::from_recorder(layout, move |shapes| {
            let found = known.iter().position(|own| own == shapes).map(|index| recordings[index].clone());
            found.ok_or_else(|| {
                let reason =
                    format!("have rows of shapes {shapes:?}, and the model is recorded for {known:?}");
                Error::invalid("inputs", reason)
            })
        }))
    }

    /// Like [`from_recordings`](Self::from_recordings), but asks `record` for each recording when it is first
    /// needed, with the shapes of one sample's inputs.
    pub fn from_recorder(
        layout: Layout,
        record: impl Fn(&[&[usize]]) -> Result<Recording> + Send + Sync + 'static,
    ) -> Self {
        Self { layout, forward: Recorder::new("model", record), outlines: Cache::new(usize::MAX) }
    }

    /// The names and shapes of the parameters.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The model's outputs for one sample, inside a trace.
    pub fn forward(&self, params: &Params, x: Var) -> Var {
        self.forward_on(params, &[x])
    }

    /// [`forward`](Self::forward) for a sample of several arrays.
    pub fn forward_on(&self, params: &Params, inputs: &[Var]) -> Var {
        let (own, given) = (self.layout.arrays(), params.layout());
        if own == given.arrays() || own.iter().any(|array| given.index(&array.name).is_err()) {
            return self.forward.call(params.vars(), inputs);
        }
        // Inside a larger model, the arrays are found by their names.
        self.forward.call(&Vec::from_iter(own.iter().map(|array| params.get(&array.name))), inputs)
    }

    /// The shape of the outputs for one sample, whose inputs have these shapes.
    pub fn output_shape(&self, inputs: &[&[usize]]) -> Result<Vec<usize>> {
        Ok(self.outline(&Vec::from_iter(inputs.iter().map(|shape| shape.to_vec())))?.output.clone())
    }

    /// The outputs for each row of `inputs`, as rows × outputs.
    pub fn predict<D: RemoveAxis>(
        &self,
        params: &ArrayRef1<f64>,
        inputs: &ArrayRef<f64, D>,
    ) -> Result<Array2<f64>> {
        self.predict_on(params, &[inputs.view().into_dyn()])
    }

    /// [`predict`](Self::predict) for samples of several arrays.
    pub fn predict_on(&self, params: &ArrayRef1<f64>, inputs: &[ArrayViewD<f64>]) -> Result<Array2<f64>> {
        self.once(params, inputs, |params, inputs| self.outputs(params, inputs))
    }

    /// Jₙ = ∂fₙ/∂θ for each row of `inputs`, as rows × outputs × parameters.
    pub fn jacobians<D: RemoveAxis>(
        &self,
        params: &ArrayRef1<f64>,
        inputs: &ArrayRef<f64, D>,
    ) -> Result<Array3<f64>> {
        self.jacobians_on(params, &[inputs.view().into_dyn()])
    }

    /// [`jacobians`](Self::jacobians) for samples of several arrays.
    pub fn jacobians_on(&self, params: &ArrayRef1<f64>, inputs: &[ArrayViewD<f64>]) -> Result<Array3<f64>> {
        self.require_parameters()?;
        self.once(params, inputs, |params, batches| match self.outline(&sample_shapes(inputs)) {
            Ok(outline) => jacobian::rows(&jacobian::factors(self, &outline.layers, params, batches), 0),
            Err(error) => Var::fail(error),
        })
    }

    fn once<D: Dimension>(
        &self,
        params: &ArrayRef1<f64>,
        inputs: &[ArrayViewD<f64>],
        record: impl FnOnce(&Params, &[Var]) -> Var,
    ) -> Result<Array<f64, D>> {
        self.check(params)?;
        check_inputs(inputs)?;
        let all: Vec<_> =
            [params.view().into_dyn()].into_iter().chain(inputs.iter().map(|x| x.view())).collect();
        let plan = Plan::trace(&Vec::from_iter(all.iter().map(|array| array.shape())), |all| {
            vec![record(&self.layout.split(all[0]), &samples(&all[1..]))]
        })?;
        Ok(with_rank(plan.run(&all)?.swap_remove(0)))
    }

    pub(crate) fn require_parameters(&self) -> Result<()> {
        if self.layout.is_empty() { Err(Error::invalid("model", "has no parameters")) } else { Ok(()) }
    }

    pub(crate) fn check(&self, params: &ArrayRef1<f64>) -> Result<()> {
        validate::shape("parameters", params.shape(), &[self.layout.len()])?;
        validate::finite("parameters", params)
    }

    /// Rows × outputs, for inputs whose last axis counts the samples.
    pub(crate) fn outputs(&self, params: &Params, inputs: &[Var]) -> Var {
        vmap_last(inputs, |x| vec![self.forward_on(params, x).flatten()])[0].t()
    }

    pub(crate) fn outline(&self, inputs: &[Vec<usize>]) -> Result<Arc<Outline>> {
        self.outlines.get_or_make(inputs.to_vec(), || {
            let mut outline = None;
            record(&self.layout, &borrowed(inputs), |params, inputs| {
                let output = self.forward_on(params, inputs);
                let (layers, positions) = Layer::find(params, output).into_iter().unzip();
                let scopes = scopes_between(params.vars(), output);
                outline = Some(Outline { output: output.shape(), layers, positions, scopes });
                Vec::new()
            })?;
            Ok(Arc::new(outline.expect("a trace runs its closure")))
        })
    }
}

/// Records `body` on the layout's arrays and on inputs of these shapes.
fn record(
    layout: &Layout,
    inputs: &[&[usize]],
    body: impl FnOnce(&Params, &[Var]) -> Vec<Var>,
) -> Result<Recording> {
    let arrays = layout.arrays().iter().map(|array| &array.shape[..]);
    Recording::trace(&Vec::from_iter(arrays.chain(inputs.iter().copied())), |all| {
        let (arrays, inputs) = all.split_at(layout.arrays().len());
        body(&layout.bind(arrays), inputs)
    })
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("layout", &self.layout).finish_non_exhaustive()
    }
}

/// A plan's result, under the rank that it was traced with.
pub(crate) fn with_rank<D: Dimension>(result: ArrayD<f64>) -> Array<f64, D> {
    result.into_dimensionality().expect("the result has the rank that was traced")
}

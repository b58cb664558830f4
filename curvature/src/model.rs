//! A model: named parameters, and a function of one sample.

use std::fmt;
use std::sync::Arc;

use ad_core::ndarray::{ArcArray, Array, Array2, ArrayD, ArrayRef, ArrayRef1, Dimension, IxDyn, RemoveAxis};
use ad_core::transform::vmap_last;
use ad_core::{Error, Layout, Params, Plan, Result, Var, validate};

type Forward = dyn Fn(&Params, Var) -> Var + Send + Sync;

/// Outputs f(θ, x) for **one** sample x. The engine batches it, so samples cannot be coupled by accident.
///
/// The outputs may have any shape. Results that list them do so in row-major order.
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
    forward: Arc<Forward>,
}

impl Model {
    /// A model whose parameters lie in one flat vector as `layout` says. `forward` gets them and one row of the
    /// inputs. Name its parts with [`scope`](ad_core::scope) to see each one's share of H − G.
    pub fn new(layout: Layout, forward: impl Fn(&Params, Var) -> Var + Send + Sync + 'static) -> Self {
        Self { layout, forward: Arc::new(forward) }
    }

    /// The names and shapes of the parameters.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Records the model for one sample, inside a trace.
    pub fn forward(&self, params: &Params, x: Var) -> Var {
        (self.forward)(params, x)
    }

    /// The outputs for each row of `inputs`, as rows × outputs.
    pub fn predict<D: RemoveAxis>(
        &self,
        params: &ArrayRef1<f64>,
        inputs: &ArrayRef<f64, D>,
    ) -> Result<Array2<f64>> {
        self.once(params, inputs, |params, inputs| self.outputs(params, inputs))
    }

    pub(crate) fn once<D: RemoveAxis, E: Dimension>(
        &self,
        params: &ArrayRef1<f64>,
        inputs: &ArrayRef<f64, D>,
        record: impl FnOnce(&Params, Var) -> Var,
    ) -> Result<Array<f64, E>> {
        self.check(params)?;
        let inputs = data("inputs", inputs)?;
        let plan = Plan::trace(&[params.shape()], |flat| {
            vec![record(&self.layout.split(flat[0]), samples(&inputs))]
        })?;
        Ok(with_rank(plan.run(&[params.view().into_dyn()])?.swap_remove(0)))
    }

    pub(crate) fn require_parameters(&self) -> Result<()> {
        if self.layout.is_empty() { Err(Error::invalid("model", "has no parameters")) } else { Ok(()) }
    }

    pub(crate) fn check(&self, params: &ArrayRef1<f64>) -> Result<()> {
        validate::shape("parameters", params.shape(), &[self.layout.len()])?;
        validate::finite("parameters", params)
    }

    /// Rows × outputs, for inputs whose last axis counts the samples.
    pub(crate) fn outputs(&self, params: &Params, inputs: Var) -> Var {
        vmap_last(&[inputs], |x| vec![self.forward(params, x[0]).flatten()])[0].t()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("layout", &self.layout).finish_non_exhaustive()
    }
}

/// A checked copy of a data array, whose first axis counts the samples.
pub(crate) fn data<D: RemoveAxis>(
    name: &'static str,
    array: &ArrayRef<f64, D>,
) -> Result<ArcArray<f64, IxDyn>> {
    if array.shape().first().is_none_or(|&rows| rows == 0) {
        return Err(Error::invalid(
            name,
            format!("must have at least one row, found shape {:?}", array.shape()),
        ));
    }
    validate::finite_rows(name, array)?;
    Ok(array.as_standard_layout().into_owned().into_dyn().into_shared())
}

/// A data array on the tape, with its samples along the last axis.
pub(crate) fn samples(data: &ArcArray<f64, IxDyn>) -> Var {
    Var::shared(data.clone()).move_axis(0, data.ndim() - 1)
}

/// A plan's result, under the rank that it was traced with.
pub(crate) fn with_rank<D: Dimension>(result: ArrayD<f64>) -> Array<f64, D> {
    result.into_dimensionality().expect("the result has the rank that was traced")
}

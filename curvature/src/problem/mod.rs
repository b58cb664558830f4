//! A model, a loss and data: everything but the parameters.

mod point;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use ad_core::ndarray::{ArcArray, Array1, ArrayRef, ArrayRef1, IxDyn, RemoveAxis};
use ad_core::transform::scopes_between;
use ad_core::{Error, Layout, Params, Plan, Result, Var, validate};

pub use self::point::{GgnFactors, Point};
use crate::kind::{Kind, UNNAMED_PART};
use crate::layer::{Block, Layer, Traced};
use crate::model::{data, samples};
use crate::{Loss, Model};

/// How the samples' losses are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reduction {
    /// Their sum.
    #[default]
    Sum,
    /// Their sum divided by the number of rows, or by the total of the sample weights.
    Mean,
}

/// What a cached plan computes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Job {
    Point(&'static str),
    /// A job of one matrix, with the numbers that tell its pieces apart.
    Matrix(Kind, &'static str, [usize; 3]),
}

/// What tracing one sample shows about the model.
struct Structure {
    outputs: usize,
    layers: Vec<Layer>,
    parts: Vec<String>,
}

/// The objective L(θ) = Σₙ wₙ ℓ(f(θ, xₙ), tₙ) + ½ λ ‖θ‖², from which every curvature matrix is derived.
///
/// It owns a copy of the data. Clones are cheap, and share the plans that have been traced.
///
/// ```
/// use curvature::ad_core::{LinearOperator, random::seeded};
/// use curvature::{Activation, Loss, Mlp, Problem, ndarray::array};
///
/// let mlp = Mlp::new([2, 4, 3], Activation::Tanh)?;
/// let (inputs, classes) = (array![[0.0, 1.0], [1.0, -1.0]], array![2.0, 0.0]);
/// let here = Problem::new(&mlp.model(), Loss::Softmax, &inputs, &classes)?.at(&mlp.init(&mut seeded(0)))?;
/// let rest = here.hessian().to_dense()? - here.ggn().to_dense()? - here.residual().to_dense()?;
/// assert!(rest.iter().all(|x| x.abs() < 1e-14));
/// # Ok::<(), curvature::Error>(())
/// ```
#[derive(Clone)]
pub struct Problem(Arc<Definition>);

#[derive(Clone)]
struct Definition {
    model: Model,
    loss: Loss,
    inputs: ArcArray<f64, IxDyn>,
    targets: ArcArray<f64, IxDyn>,
    weights: Option<Array1<f64>>,
    reduction: Reduction,
    decay: f64,
    structure: Arc<Structure>,
    plans: Arc<Mutex<HashMap<Job, Plan>>>,
}

impl Structure {
    fn of(model: &Model, loss: &Loss, inputs: &[usize], targets: &ArrayRef<f64, IxDyn>) -> Result<Arc<Self>> {
        let layout = model.layout();
        model.require_parameters()?;
        let mut structure = Self { outputs: 0, layers: Vec::new(), parts: Vec::new() };
        Plan::trace(&[&[layout.len()], &inputs[1..], &targets.shape()[1..]], |sample| {
            let params = layout.split(sample[0]);
            let output = model.forward(&params, sample[1]);
            structure.outputs = output.size();
            structure.layers =
                Traced::all(layout, &params, output).into_iter().map(|traced| traced.layer).collect();
            for name in scopes_between(params.vars(), output) {
                let name = if name.is_empty() { UNNAMED_PART.to_owned() } else { name };
                structure.parts.extend((!structure.parts.contains(&name)).then_some(name));
            }
            match loss.check_targets(targets, output.size()) {
                _ if output.size() == 0 => Var::fail(Error::invalid("model", "has no outputs")),
                Ok(()) => loss.value(output, sample[2]),
                Err(error) => Var::fail(error),
            };
            Vec::new()
        })?;
        Ok(Arc::new(structure))
    }
}

impl Problem {
    /// The sum of `loss` over the rows of `inputs` and `targets`, with no weight decay.
    ///
    /// A row of the targets has one number for each output, or is one class index for [`Loss::Softmax`]. A mistake
    /// in the model, a wrong shape, a NaN or an invalid label is reported here.
    pub fn new<D: RemoveAxis, E: RemoveAxis>(
        model: &Model,
        loss: Loss,
        inputs: &ArrayRef<f64, D>,
        targets: &ArrayRef<f64, E>,
    ) -> Result<Self> {
        let (inputs, targets) = (data("inputs", inputs)?, data("targets", targets)?);
        if inputs.shape()[0] != targets.shape()[0] {
            let reason =
                format!("have {} rows, but the inputs have {}", targets.shape()[0], inputs.shape()[0]);
            return Err(Error::invalid("targets", reason));
        }
        let structure = Structure::of(model, &loss, inputs.shape(), &targets)?;
        let (model, reduction, plans) = (model.clone(), Reduction::Sum, Arc::default());
        let definition = Definition {
            model,
            loss,
            inputs,
            targets,
            weights: None,
            reduction,
            decay: 0.0,
            structure,
            plans,
        };
        Ok(Self(Arc::new(definition)))
    }

    fn changed(&self, change: impl FnOnce(&mut Definition)) -> Self {
        let mut definition = Definition { plans: Arc::default(), ..Definition::clone(&self.0) };
        change(&mut definition);
        Self(Arc::new(definition))
    }

    /// The same problem with the losses summed, or averaged. Weight decay is not divided.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        self.changed(|problem| problem.reduction = reduction)
    }

    /// The same problem with a weight wₙ ≥ 0 for each row. Weight 2 is the same as that row twice.
    pub fn sample_weights(self, weights: &ArrayRef1<f64>) -> Result<Self> {
        validate::shape("sample weights", weights.shape(), &[self.rows()])?;
        if let Some(row) = weights.iter().position(|w| !(0.0..f64::INFINITY).contains(w)) {
            let reason = format!("{} is negative or not finite", weights[row]);
            return Err(Error::InvalidRow { name: "sample weights", row, reason });
        }
        validate::positive("the sum of the sample weights", weights.sum())?;
        Ok(self.changed(|problem| problem.weights = Some(weights.to_owned())))
    }

    /// The same problem with ½ λ ‖θ‖² added. λI belongs to H and to every approximation, never to the residual.
    pub fn weight_decay(self, decay: f64) -> Result<Self> {
        validate::non_negative("weight decay", decay)?;
        Ok(self.changed(|problem| problem.decay = decay))
    }

    /// The problem in the named arrays alone, such as the last layer's, and their part of `params`.
    ///
    /// The other arrays are frozen at `params`. The named ones keep the order that they have in the model.
    pub fn subset(&self, names: &[&str], params: &ArrayRef1<f64>) -> Result<(Self, Array1<f64>)> {
        let (whole, frozen) = (self.model().clone(), params.to_owned().into_shared());
        whole.check(params)?;
        names.iter().try_for_each(|name| whole.layout().index(name).map(drop))?;
        let kept =
            || self.model().layout().arrays().iter().filter(|array| names.contains(&array.name.as_str()));
        let layout = kept().fold(Layout::new(), |layout, array| layout.with(&array.name, &array.shape));
        let values = kept().flat_map(|array| array.range.clone()).map(|index| params[index]).collect();
        let names: Vec<String> = kept().map(|array| array.name.clone()).collect();
        let model = Model::new(layout, move |free, x| {
            let all = whole.layout().split(Var::shared(frozen.clone()));
            whole.forward(&names.iter().fold(all, |all, name| all.replace(name, free.get(name))), x)
        });
        let structure = Structure::of(&model, self.loss(), self.0.inputs.shape(), &self.0.targets)?;
        Ok((self.changed(|problem| (problem.model, problem.structure) = (model, structure)), values))
    }

    /// The problem at these parameters. Nothing is computed until it is asked for.
    pub fn at(&self, params: &ArrayRef1<f64>) -> Result<Point> {
        Point::new(self, params)
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.0.model
    }

    /// The loss.
    pub fn loss(&self) -> &Loss {
        &self.0.loss
    }

    /// N, the number of samples.
    pub fn rows(&self) -> usize {
        self.0.inputs.shape()[0]
    }

    /// C, the number of outputs of one sample.
    pub fn outputs(&self) -> usize {
        self.0.structure.outputs
    }

    /// P, the number of parameters.
    pub fn dim(&self) -> usize {
        self.model().layout().len()
    }

    /// The names of the model's scopes, in order of use, and `other` if something outside them is not linear.
    /// Each has one [term](Point::residual_term) of H − G.
    pub fn parts(&self) -> &[String] {
        &self.0.structure.parts
    }

    /// The layers, which cover the parameter vector in order. They are found on the tape.
    pub fn blocks(&self) -> Vec<Block> {
        let mut blocks: Vec<Block> = self.layers().iter().map(|layer| layer.block.clone()).collect();
        blocks.sort_by_key(|block| block.indices.start);
        blocks
    }

    /// In the order of [`Traced::all`].
    pub(crate) fn layers(&self) -> &[Layer] {
        &self.0.structure.layers
    }

    /// λ, the weight decay.
    pub fn decay(&self) -> f64 {
        self.0.decay
    }

    /// Σ wₙ before the reduction: the number of rows, unless they are weighted.
    pub(crate) fn total_weight(&self) -> f64 {
        self.0.weights.as_ref().map_or(self.rows() as f64, |weights| weights.sum())
    }

    /// What the reduction multiplies the sum by.
    pub(crate) fn scale(&self) -> f64 {
        if self.0.reduction == Reduction::Mean { self.total_weight().recip() } else { 1.0 }
    }

    /// The inputs, the targets and the weights wₙ (reduction included), with the samples along the last axis.
    pub(crate) fn batches(&self) -> [Var; 3] {
        let weights = match &self.0.weights {
            Some(weights) => Var::constant(&(weights * self.scale())),
            None => Var::scalar(self.scale()).broadcast_to([self.rows()]),
        };
        [samples(&self.0.inputs), samples(&self.0.targets), weights]
    }

    /// The flat parameter vector on the tape, as its arrays.
    pub(crate) fn split(&self, flat: Var) -> Params {
        self.model().layout().split(flat)
    }

    /// The plan for `job`, traced on first use.
    pub(crate) fn plan(&self, job: Job, trace: impl FnOnce() -> Result<Plan>) -> Result<Plan> {
        let plans = || self.0.plans.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(plan) = plans().get(&job) {
            return Ok(plan.clone());
        }
        let plan = trace()?;
        plans().insert(job, plan.clone());
        Ok(plan)
    }
}

impl fmt::Debug for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Definition { model, loss, reduction, decay, .. } = &*self.0;
        let mut fields = f.debug_struct("Problem");
        fields.field("model", model).field("loss", loss).field("rows", &self.rows());
        fields.field("reduction", reduction).field("weight_decay", decay).finish_non_exhaustive()
    }
}

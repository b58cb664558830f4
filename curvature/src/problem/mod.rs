//! A model, a loss and data: everything but the parameters.

mod plans;
mod point;
mod structure;
mod sums;

use std::fmt;
use std::sync::Arc;

use ad_core::ndarray::{Array1, ArrayRef, ArrayRef1, RemoveAxis};
use ad_core::{Cache, Error, Layout, Plan, Precision, Result, Var, validate};

pub(crate) use self::plans::{Job, Runs, Trace};
pub use self::point::{GgnFactors, Point};
use self::structure::Structure;
pub(crate) use self::sums::{add, with_decay};
use crate::data::{Census, Data, Shapes};
use crate::{Batch, Loss, Model, Source};

/// The most plans that a problem keeps. It needs one for each job and each shape of batch.
const KEPT_PLANS: usize = 256;

/// How the samples' losses are combined. A mean is over all the data, however it is batched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reduction {
    /// Their sum.
    #[default]
    Sum,
    /// Their sum divided by the number of rows, or by the total of the sample weights.
    Mean,
    /// PyTorch's mean. A row counts once for each output of a squared or binary loss, with the class weight of
    /// each label that is not ignored, once for each position whose target is probabilities, and once for a
    /// custom loss.
    MeanOfTerms,
}

/// The objective L(θ) = Σₙ wₙ ℓ(f(θ, xₙ), tₙ) + ½ λ ‖θ‖², from which every curvature matrix is derived.
///
/// It owns its data, or their [`Source`]. Clones are cheap, and share the plans that have been traced.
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
    data: Arc<Data>,
    census: Arc<Census>,
    structure: Arc<Structure>,
    reduction: Reduction,
    decay: f64,
    precision: Precision,
    /// They depend on the model, its layers, the loss and the precision, and on nothing else here.
    plans: Cache<(Job, Arc<Shapes>), Plan>,
}

impl Problem {
    /// The sum of `loss` over the rows of `inputs` and `targets`, with no weight decay.
    ///
    /// A row of the targets has one number for each output, or a class index for each softmax. A mistake in the
    /// model, a wrong shape, a NaN or an invalid label is reported here.
    pub fn new<D: RemoveAxis, E: RemoveAxis>(
        model: &Model,
        loss: Loss,
        inputs: &ArrayRef<f64, D>,
        targets: &ArrayRef<f64, E>,
    ) -> Result<Self> {
        Self::from_batch(model, loss, Batch::new(inputs, targets)?)
    }

    /// Like [`new`](Self::new), for rows that may have several inputs, and weights.
    pub fn from_batch(model: &Model, loss: Loss, batch: Batch) -> Result<Self> {
        Self::of(model, Data::of_batch(batch, model, &loss)?, loss)
    }

    /// Like [`new`](Self::new), for data in batches, which may differ in size and in shape. A `Vec<Batch>` is a source.
    ///
    /// The source is read twice here, to count its rows and to check that they stay the same. Unless it is
    /// [small](Source::keep_bytes), every quantity then reads it again, and holds one batch at a time.
    pub fn from_source(model: &Model, loss: Loss, source: impl Source + 'static) -> Result<Self> {
        Self::of(model, Data::of_source(Box::new(source), model, &loss)?, loss)
    }

    fn of(model: &Model, (data, census): (Data, Census), loss: Loss) -> Result<Self> {
        Ok(Self(Arc::new(Definition {
            structure: Structure::of(model, &census)?,
            model: model.clone(),
            loss,
            data: Arc::new(data),
            census: Arc::new(census),
            reduction: Reduction::Sum,
            decay: 0.0,
            precision: Precision::Double,
            plans: Cache::new(KEPT_PLANS),
        })))
    }

    fn changed(&self, change: impl FnOnce(&mut Definition)) -> Self {
        let mut definition = Definition::clone(&self.0);
        change(&mut definition);
        Self(Arc::new(definition))
    }

    /// The same problem on these rows alone. A batch of known shapes needs no new plan.
    pub fn with_batch(&self, batch: Batch) -> Result<Self> {
        Ok(Self::from_batch(self.model(), self.loss().clone(), batch)?.changed(|new| {
            (new.reduction, new.decay, new.precision) = (self.0.reduction, self.0.decay, self.0.precision);
            if new.structure.layers == self.layers() {
                new.plans = self.0.plans.clone();
            }
        }))
    }

    /// The same problem with the losses summed, or averaged. Weight decay is not divided.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        self.changed(|problem| problem.reduction = reduction)
    }

    /// The same problem with a weight wₙ ≥ 0 for each row: see [`Batch::sample_weights`], which also serves data in
    /// several batches.
    pub fn sample_weights(self, weights: &ArrayRef1<f64>) -> Result<Self> {
        match self.kept() {
            [only] => self.with_batch(only.batch.clone().sample_weights(weights)?),
            _ => Err(Error::invalid("sample weights", "of data in batches belong to each `Batch`")),
        }
    }

    /// The same problem with ½ λ ‖θ‖² added. λI belongs to H and to every approximation, never to the residual.
    pub fn weight_decay(self, decay: f64) -> Result<Self> {
        validate::non_negative("weight decay", decay)?;
        Ok(self.changed(|problem| problem.decay = decay))
    }

    /// The same problem computed in these numbers. The default is `f64`. Arguments, results and the sums over
    /// batches are `f64` in either case.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        self.changed(|problem| (problem.precision, problem.plans) = (precision, Cache::new(KEPT_PLANS)))
    }

    /// The problem in the named arrays alone, such as the last layer's, and their part of `params`.
    ///
    /// The other arrays are frozen at `params`. The named ones keep the order that they have in the model.
    pub fn subset(&self, names: &[&str], params: &ArrayRef1<f64>) -> Result<(Self, Array1<f64>)> {
        let (whole, frozen) = (self.model().clone(), params.to_owned().into_shared());
        whole.check(params)?;
        let mut chosen: Vec<usize> =
            names.iter().map(|name| whole.layout().index(name)).collect::<Result<_>>()?;
        chosen.sort_unstable();
        chosen.dedup();
        let kept = || chosen.iter().map(|&index| &self.model().layout().arrays()[index]);
        let layout = kept().fold(Layout::new(), |layout, array| layout.with(&array.name, &array.shape));
        let values = kept().flat_map(|array| array.range.clone()).map(|index| params[index]).collect();
        let model = Model::with_inputs(layout, move |free, inputs| {
            let mut all = whole.layout().split(Var::shared(frozen.clone())).vars().to_vec();
            chosen.iter().zip(free.vars()).for_each(|(&index, &array)| all[index] = array);
            whole.forward_on(&whole.layout().bind(&all), inputs)
        });
        let structure = Structure::of(&model, self.census())?;
        let problem = self.changed(|problem| {
            (problem.model, problem.structure, problem.plans) = (model, structure, Cache::new(KEPT_PLANS));
        });
        Ok((problem, values))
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
        self.census().rows
    }

    /// C, the number of outputs of one sample; the greatest, if they differ.
    pub fn outputs(&self) -> usize {
        self.census().outputs
    }

    /// P, the number of parameters.
    pub fn dim(&self) -> usize {
        self.model().layout().len()
    }

    /// λ, the weight decay.
    pub fn decay(&self) -> f64 {
        self.0.decay
    }

    /// The [`precision`](Self::precision).
    pub fn computes_in(&self) -> Precision {
        self.0.precision
    }

    pub(crate) fn census(&self) -> &Census {
        &self.0.census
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

//! A model's objective on some data, as a function of one flat vector.

mod anderson;
mod natural;

use std::sync::OnceLock;

use ad_core::ndarray::{Array1, ArrayRef1};
use ad_core::{Cache, Error, Function, Layout, Plan, Result, gradients, validate};
pub(crate) use natural::Natural;
pub use natural::NaturalStep;

use crate::data::{Data, outputs, typed};
use crate::state::State;
use crate::{FitReport, Method, Model};

/// The log evidence or its lower bound, traced once, for a training loop or a curvature study of one's own.
///
/// It is a function of a flat vector of the parameters that are not fixed, in the order kernel, mean, likelihood,
/// `inducing.points` (M × D), `q.mean`, `q.factor` (M × M, of which the lower triangle is read). A positive
/// parameter appears as its logarithm, and any other as it is. Higher is better. The only priors in it are those
/// that were set.
///
/// ```
/// use gp::Gp;
/// use gp::ndarray::array;
///
/// let objective = Gp::svgp().objective(&array![[0.0], [1.0], [2.0]], &array![0.5, -0.3, 0.4])?;
/// let mut parameters = objective.start().clone();
/// let (before, gradient) = objective.value_and_grad(&parameters)?;
/// assert_eq!(gradient.len(), objective.layout().len());
/// assert!(objective.natural_step(&mut parameters, 1.0)?.objective > before);
/// # Ok::<(), gp::Error>(())
/// ```
pub struct Objective {
    state: State,
    data: Data,
    layout: Layout,
    start: Array1<f64>,
    function: Function,
    natural: OnceLock<Natural>,
    /// By the number of rows.
    minibatches: Cache<usize, Plan>,
}

impl Objective {
    pub(crate) fn new(state: State, data: Data) -> Result<Self> {
        let (layout, start) = (state.layout(), state.flat());
        let function = Function::trace([layout.len()], |flat| {
            let (x, y) = data.on_tape();
            state.bind(&state.values(flat)).penalised(x, y, 1.0)
        })?;
        Ok(Self {
            state,
            data,
            layout,
            start,
            function,
            natural: OnceLock::new(),
            minibatches: Cache::new(4),
        })
    }

    /// The name and the place of each parameter in the flat vector.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The starting values: those that were set, and otherwise those taken from the data.
    pub fn start(&self) -> &Array1<f64> {
        &self.start
    }

    /// The traced function, for its Hessian and other derivatives.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// The objective on all rows.
    pub fn value(&self, parameters: &ArrayRef1<f64>) -> Result<f64> {
        self.function.value(parameters)
    }

    /// The objective on all rows, and its gradient.
    pub fn value_and_grad(&self, parameters: &ArrayRef1<f64>) -> Result<(f64, Array1<f64>)> {
        self.function.value_and_grad(parameters)
    }

    /// An SVGP's unbiased estimate from B rows, (N/B) Σ E log p(yₙ | fₙ) − KL, and its gradient.
    pub fn minibatch(&self, parameters: &ArrayRef1<f64>, rows: &[usize]) -> Result<(f64, Array1<f64>)> {
        let (state, count) = (&self.state, self.data.rows());
        if !matches!(state.method, Method::Svgp(_)) {
            return Err(Error::invalid("method", format!("minibatches need svgp, found {}", state.method)));
        }
        if rows.is_empty() || rows.iter().any(|&row| row >= count) {
            return Err(Error::invalid("rows", format!("must be one or more indices below {count}")));
        }
        self.check(parameters)?;
        let batch = self.data.select(rows);
        let estimate = |flat, x, y| {
            let value = state.bind(&state.values(flat)).penalised(x, y, count as f64 / rows.len() as f64);
            vec![value, gradients(value, &[flat])[0]]
        };
        let plan = self.minibatches.get_or_make(rows.len(), || state.plan(&batch, estimate))?;
        let [value, gradient] = outputs(plan.run(&batch.plan_inputs(parameters))?)?;
        Ok((value.sum(), typed(gradient)?))
    }

    /// Moves an SVGP's q by one natural-gradient step α in (0, 1], on all rows.
    ///
    /// The step is halved until the covariance is positive definite and the objective is no lower. With a Gaussian
    /// likelihood α = 1 reaches the optimum, where the objective is SGPR's collapsed bound.
    pub fn natural_step(&self, parameters: &mut ArrayRef1<f64>, step: f64) -> Result<NaturalStep> {
        self.check(parameters)?;
        let natural = self.natural()?;
        let here = natural.expand(parameters, &self.data)?;
        let taken = natural.step(parameters, &here, step, |moved| Ok((self.value(moved)?, ())))?;
        Ok(taken.map_or(NaturalStep { step: 0.0, objective: here.objective }, |(taken, ())| taken))
    }

    /// The model at these parameters, ready to predict.
    pub fn model(&self, parameters: &ArrayRef1<f64>) -> Result<Model> {
        let (value, mut state) = (self.value(parameters)?, self.state.clone());
        state.set_flat(parameters)?;
        let report = FitReport::untrained(value + state.present_penalty()?, state.jitter);
        Model::new(state, &self.data, report)
    }

    pub(crate) fn natural(&self) -> Result<&Natural> {
        if let Some(natural) = self.natural.get() {
            return Ok(natural);
        }
        // Built outside the lock: a thread that waits for a parallel factorisation may be given this very call.
        let natural = Natural::new(&self.state, &self.data, 1.0, None)?;
        Ok(self.natural.get_or_init(|| natural))
    }

    fn check(&self, parameters: &ArrayRef1<f64>) -> Result<()> {
        validate::shape("parameters", parameters.shape(), self.start.shape())?;
        validate::finite("parameters", parameters)
    }
}

impl std::fmt::Debug for Objective {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "Objective({}, {} rows, {} parameters)",
            self.state.method,
            self.data.rows(),
            self.start.len()
        )
    }
}

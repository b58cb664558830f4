//! Fitting: starting values from the data, inducing points, then an optimiser.

mod builder;
mod inducing;
mod period;
mod report;
mod start;
mod train;

use std::ops::ControlFlow;

use ad_core::ndarray::{Array2, ArrayRef1, ArrayRef2};
use ad_core::optim::Stop;
use ad_core::random::{Rng, seeded};
use ad_core::{Error, Result, validate};
pub use builder::Gp;
use builder::Inducing;
use report::Monitor;
pub use report::{FitReport, Progress};
use start::Proxy;
use train::Stage;

use crate::data::{Data, check_inputs, compute_scalar};
use crate::likelihood::Family;
use crate::objective::{Objective, State, gaussian_optimum};
use crate::parameter::{Domain, Parameter};
use crate::{Bound, Form, Jitter, Method, Model, Normal, Training};

/// Past this many rows an SVGP trains on minibatches unless told otherwise.
const FULL_BATCH_ROWS: usize = 5000;

impl Gp {
    /// Learns the parameters from the N × D inputs and the N targets. [`Model::report`] says whether it converged.
    pub fn fit(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Model> {
        self.fit_with(x, y, |_| ControlFlow::Continue(()))
    }

    /// [`fit`](Self::fit), with a callback that sees each iteration and may end the fit with the model so far.
    pub fn fit_with(
        &self,
        x: &ArrayRef2<f64>,
        y: &ArrayRef1<f64>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Model> {
        validate::non_negative("tolerance", self.tolerance)?;
        let rng = &mut seeded(self.seed);
        let (mut state, data, proxy) = self.start(x, y, rng)?;
        let training = self.training_for(state.method, data.rows());
        let max_iterations = self.max_iterations;
        let mut monitor =
            Monitor { callback: &mut progress, max_iterations, trace: Vec::new(), jitter_increases: 0 };
        let (objective, stop) = loop {
            match self.train(&mut state, &data, &proxy, training, &mut monitor, rng) {
                Err(error @ Error::NotPositiveDefinite { .. }) => {
                    state.jitter = state.jitter.increased().ok_or(error)?;
                    monitor.jitter_increases += 1;
                }
                result => break result?,
            }
        };
        let report = FitReport::new(objective, monitor, stop, state.jitter);
        Model::condition(state, &data, report)
    }

    /// The objective on these data, traced once, with starting values chosen as a fit chooses them.
    pub fn objective(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Objective> {
        let (mut state, data, _) = self.start(x, y, &mut seeded(self.seed))?;
        if let (Method::Svgp(_), None, Some(points)) = (state.method, &self.q, state.inducing_points()) {
            state.set_whitened_q(&Normal::standard(points.nrows())?)?;
        }
        Objective::new(state, data)
    }

    /// Checks everything, and gives a value to each parameter but a q that was not given.
    fn start(
        &self,
        x: &ArrayRef2<f64>,
        y: &ArrayRef1<f64>,
        rng: &mut impl Rng,
    ) -> Result<(State, Data, Proxy)> {
        let usual = if self.likelihood.is_gaussian() {
            Method::Sgpr(Bound::Collapsed)
        } else {
            Method::Svgp(Form::Whitened)
        };
        let method = self.method.unwrap_or(usual);
        method.check_size(match (method, &self.inducing) {
            (Method::Exact, _) => x.nrows(),
            (_, Inducing::UpTo(0)) => return Err(Error::invalid("inducing", "must be at least 1")),
            (_, Inducing::UpTo(count)) => x.nrows().min(*count),
            (_, Inducing::At(points)) => points.nrows(),
        })?;
        let data = Data::new(x, y)?;
        self.likelihood.check_support(y)?;
        let jitter =
            self.jitter.unwrap_or(Jitter::Relative(if method == Method::Exact { 0.0 } else { 1e-8 }));
        let mut state =
            State::new(method, self.kernel.clone(), self.mean.clone(), self.likelihood.clone(), jitter);
        state.check(data.columns())?;
        let proxy = Proxy::initialise(&mut state, &data, rng)?;
        if method != Method::Exact {
            self.place_inducing(&mut state, &data, rng)?;
        }
        if let Some(q) = &self.q {
            let (Method::Svgp(_), Some(points)) = (method, state.inducing_points()) else {
                return Err(Error::invalid("q", format!("can be given only to svgp, not to {method}")));
            };
            validate::shape("the mean of q", q.mean().shape(), &[points.nrows()])?;
            state.set_q(q);
        }
        Ok((state, data, proxy))
    }

    fn place_inducing(&self, state: &mut State, data: &Data, rng: &mut impl Rng) -> Result<()> {
        let (points, is_every_row): (Array2<f64>, _) = match &self.inducing {
            Inducing::At(points) => {
                check_inputs("inducing points", points, data.columns())?;
                (points.clone(), false)
            }
            Inducing::UpTo(count) => {
                let points = inducing::greedy(&state.kernel, data, *count, rng)?;
                let is_every_row = points.nrows() == data.rows();
                (points, is_every_row)
            }
        };
        // At Z = X the bound is tight, so there is nothing to learn.
        let points = Parameter::given("points", Domain::Real, points.into_dyn());
        state.inducing.parameters = vec![Parameter { fixed: self.inducing_fixed || is_every_row, ..points }];
        Ok(())
    }

    fn training_for(&self, method: Method, rows: usize) -> Training {
        self.training.unwrap_or(match method {
            Method::Svgp(_) if rows > FULL_BATCH_ROWS => {
                Training::NaturalAdam { step: 0.1, learning_rate: 0.02, batch_size: Some(1024) }
            }
            Method::Svgp(_) => Training::NaturalLbfgs,
            _ => Training::Lbfgs,
        })
    }

    fn train(
        &self,
        state: &mut State,
        data: &Data,
        proxy: &Proxy,
        training: Training,
        monitor: &mut Monitor,
        rng: &mut impl Rng,
    ) -> Result<(f64, Stop)> {
        let rows = data.rows() as f64;
        let has_units = matches!(state.likelihood.family, Family::Gaussian | Family::StudentT);
        let offset = if has_units { -rows * proxy.latent.spread.ln() } else { 0.0 };
        let mut stage = Stage { data, monitor, tolerance: self.tolerance * rows, offset };
        let ready = |state: &mut State| {
            if matches!(state.method, Method::Svgp(_)) && state.q.parameters.is_empty() {
                let regression = State { likelihood: proxy.likelihood.clone(), ..state.clone() };
                state.set_whitened_q(&gaussian_optimum(&regression, &proxy.data)?)?;
            }
            proxy.remove_units(state);
            Ok::<_, Error>(())
        };
        ready(state)?;
        // Moving the inducing points is slow, so they wait until the hyperparameters are near, and are then
        // chosen again under the better kernel.
        let movable = state.inducing.find("points").is_some_and(|points| !points.fixed);
        if movable
            && matches!(
                (&self.inducing, state.method, training),
                (Inducing::UpTo(_), Method::Sgpr(_), Training::Lbfgs)
            )
        {
            state.inducing.parameters[0].fixed = true;
            let (objective, stop) =
                Stage { tolerance: 10.0 * stage.tolerance, monitor: stage.monitor, ..stage }
                    .run(state, training, rng)?;
            state.inducing.parameters[0].fixed = false;
            if matches!(stop, Stop::Interrupted | Stop::MaxIterations)
                || stage.monitor.iterations() >= self.max_iterations
            {
                return Ok((objective, if stop == Stop::Interrupted { stop } else { Stop::MaxIterations }));
            }
            let mut replaced = state.clone();
            self.place_inducing(&mut replaced, data, rng)?;
            let value = compute_scalar(|| {
                let (x, y) = data.on_tape();
                replaced.bind(&replaced.constants()).objective(x, y, 1.0)
            });
            if value.is_ok_and(|value| value > objective) {
                *state = replaced;
                ready(state)?;
            }
        }
        stage.run(state, training, rng)
    }
}

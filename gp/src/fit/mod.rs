//! Fitting: starting values from the data, inducing points, then an optimiser.

mod builder;
mod inducing;
mod period;
mod progress;
mod search;
mod start;
mod train;

use std::ops::ControlFlow;

use ad_core::ndarray::{Array2, ArrayRef1, ArrayRef2, Axis, concatenate};
use ad_core::optim::Stop;
use ad_core::random::{Rng, seeded};
use ad_core::{Error, Result, validate};
pub use builder::Gp;
use builder::Inducing;
use progress::Monitor;
pub use progress::Progress;
use start::Proxy;
use train::Stage;

use crate::data::{Data, check_inputs, ranges};
use crate::likelihood::Family;
use crate::objective::Objective;
use crate::parameter::{Domain, Parameter};
use crate::state::{State, gaussian_optimum};
use crate::{Bound, Form, Jitter, Method, Model, Normal, Training};

/// Past this many rows an SVGP trains on minibatches unless told otherwise.
const FULL_BATCH_ROWS: usize = 5000;
/// On more than twice this many rows, SGPR is first fitted to this many.
const WARM_UP_ROWS: usize = 25_000;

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
        let mut monitor = Monitor::new(&mut progress, self.max_iterations);
        loop {
            let trained = if proxy.data.rows() < data.rows() {
                self.train(&mut state, &proxy.data, &proxy, &mut monitor, rng)
                    .and_then(|(_, stop)| Ok((extend(&mut state, &data)?, stop)))
            } else {
                self.train(&mut state, &data, &proxy, &mut monitor, rng)
            };
            let fitted = trained.and_then(|(objective, stop)| {
                Model::condition(state.clone(), &data, monitor.report(objective, stop, state.jitter))
            });
            match fitted {
                Err(error @ Error::NotPositiveDefinite { .. }) => {
                    state.jitter = state.jitter.increased().ok_or(error)?;
                    monitor.jitter_increases += 1;
                }
                result => return result,
            }
        }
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
        let size = match (method, &self.inducing) {
            (Method::Exact, _) => x.nrows(),
            (_, Inducing::UpTo(0)) => return Err(Error::invalid("inducing", "must be at least 1")),
            (_, Inducing::UpTo(count)) => x.nrows().min(*count),
            (_, Inducing::At(points)) => points.nrows(),
        };
        method.check_size(size)?;
        let data = Data::new(x, y)?;
        self.likelihood.check_support(y)?;
        let jitter =
            self.jitter.unwrap_or(Jitter::Relative(if method == Method::Exact { 0.0 } else { 1e-8 }));
        let mut state =
            State::new(method, self.kernel.clone(), self.mean.clone(), self.likelihood.clone(), jitter);
        state.check(data.columns())?;
        state.ranges = ranges(&data.inputs);
        // If repeated inputs never differ in their targets, a model that can interpolate gains without limit as the
        // noise goes to zero. Copies of rows are the usual cause, so the parameters are learned without them.
        let learns_noise = self.max_iterations > 0
            && self.likelihood.is_gaussian()
            && !self.likelihood.group.parameters[0].fixed;
        let distinct = learns_noise.then(|| data.without_copies(size)).flatten();
        let proxy = Proxy::initialise(&mut state, distinct.as_ref().unwrap_or(&data), size, rng)?;
        if method != Method::Exact {
            self.place_inducing(&mut state, &proxy.data, rng)?;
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
                let all = concatenate![Axis(1), data.inputs, points.t()];
                state.ranges = ranges(&all);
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
        monitor: &mut Monitor,
        rng: &mut impl Rng,
    ) -> Result<(f64, Stop)> {
        let training = self.training_for(state.method, data.rows());
        let is_natural = matches!(training, Training::NaturalLbfgs | Training::NaturalAdam { .. });
        if is_natural && state.method == Method::Svgp(Form::Unwhitened) {
            // Natural steps are the same in both forms, and a whitened q follows the kernel as that changes.
            let mut whitened = state.converted(Form::Whitened)?;
            let result = self.train(&mut whitened, data, proxy, monitor, rng)?;
            *state = whitened.converted(Form::Unwhitened)?;
            return Ok(result);
        }
        if matches!(state.method, Method::Svgp(_)) && state.q.parameters.is_empty() {
            let regression = State { likelihood: proxy.likelihood.clone(), ..state.clone() };
            state.set_whitened_q(&gaussian_optimum(&regression, &proxy.data)?)?;
        }
        proxy.remove_units(state);
        let has_units = matches!(state.likelihood.family, Family::Gaussian | Family::StudentT);
        let unit = if has_units { proxy.latent.spread } else { 1.0 };
        let stage = Stage { data, training, tolerance: self.tolerance, unit, weight: 1.0 };
        if matches!((state.method, &self.inducing), (Method::Sgpr(_), Inducing::UpTo(_)))
            && training == Training::Lbfgs
            && self.max_iterations > 0
        {
            self.warm_up(state, stage, proxy, monitor, rng)?;
        }
        stage.run(state, monitor, rng)
    }

    /// The cheap part of fitting SGPR. Inducing points move slowly, so they wait until the hyperparameters are
    /// near, and are then chosen again under the better kernel. On many rows all this is done on a subsample.
    fn warm_up(
        &self,
        state: &mut State,
        full: Stage,
        proxy: &Proxy,
        monitor: &mut Monitor,
        rng: &mut impl Rng,
    ) -> Result<()> {
        let is_large = full.data.rows() > 2 * WARM_UP_ROWS;
        let data = &if is_large { full.data.subsample(WARM_UP_ROWS, rng) } else { full.data.clone() };
        let stage = Stage { data, weight: full.data.rows() as f64 / data.rows() as f64, ..full };
        if !state.inducing.parameters[0].fixed {
            let mut held = state.clone();
            held.inducing.parameters[0].fixed = true;
            let (before, _) =
                Stage { tolerance: 30.0 * stage.tolerance, ..stage }.run(&mut held, monitor, rng)?;
            *state = State { inducing: state.inducing.clone(), ..held.clone() };
            self.place_inducing(&mut held, data, rng)?;
            if held.objective_on(data).is_ok_and(|after| after > before) {
                state.inducing = held.inducing;
                proxy.remove_units(state);
            }
        }
        if is_large {
            stage.run(state, monitor, rng)?;
        }
        Ok(())
    }
}

/// Takes a regression that was trained on some rows to all of them, and gives the objective there.
fn extend(state: &mut State, data: &Data) -> Result<f64> {
    if matches!(state.method, Method::Svgp(_)) {
        state.set_whitened_q(&gaussian_optimum(state, data)?)?;
    }
    state.objective_on(data)
}

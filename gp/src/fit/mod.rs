//! Fitting: starting values from the data, inducing points, an optimiser, and then the hyperparameters' posterior.

mod builder;
mod custom;
mod grow;
pub(crate) mod inducing;
mod laplace;
mod progress;
mod run;
mod search;
mod shortfall;
mod start;
mod train;

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use ad_core::ndarray::{ArrayRef1, ArrayRef2, Axis, concatenate};
use ad_core::random::seeded;
use ad_core::{Error, Result, validate};
pub use builder::Gp;
use builder::Inducing;
pub(crate) use laplace::AVERAGED_ROWS;
use progress::Monitor;
pub use progress::Progress;
use run::Fit;
use start::Proxy;

use crate::data::{Data, check_inputs, ranges};
use crate::objective::Objective;
use crate::state::State;
use crate::{Bound, Form, Jitter, Method, Model, Normal};

/// Up to this many rows, a Gaussian regression with no method named is exact.
const EXACT_ROWS: usize = 3000;
/// The number of inducing points where none is given and no fit can choose it.
const USUAL_POINTS: usize = 128;

/// A progress callback.
pub(crate) type Callback<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// Whether targets are more likely labels than measurements: 0 and 1, −1 and 1, or up to ten whole numbers that occur
/// three times each on average.
pub fn looks_like_classes(y: &ArrayRef1<f64>) -> bool {
    let mut values = BTreeSet::new();
    let are_few = y.iter().all(|&y| {
        values.insert(y as i64);
        y.fract() == 0.0 && y.abs() < 1e15 && values.len() <= 10
    });
    let values = Vec::from_iter(values);
    are_few && values.len() > 1 && (matches!(values[..], [0 | -1, 1]) || y.len() >= 3 * values.len())
}

impl Gp {
    /// Learns the parameters from the N × D inputs and the N targets. [`Model::report`] says whether it converged.
    ///
    /// Targets that [look like classes](looks_like_classes) are refused unless a likelihood or a method was named.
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
        self.refuse_classes(y)?;
        Ok(self.fit_latents(x, y, &mut progress)?.swap_remove(0))
    }

    /// The objective on these data, traced once, with starting values chosen as a fit chooses them. With no method
    /// named it is a sparse one, and with no number of inducing points it has up to 128.
    pub fn objective(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Objective> {
        let gp = self.clone().max_iterations(0).method(self.named_or_sparse()).with_settled_size();
        let ((mut state, data), rng) = (gp.checked(x, y)?, &mut seeded(self.seed));
        let (mut proxy, size) = (Proxy::new(&gp, &mut state, &data, rng)?, gp.first_size(data.rows()));
        proxy.start_at_best(&mut state, size, rng)?;
        gp.place_inducing(&mut state, &data, size, rng)?;
        if let (Method::Svgp(_), None, Some(points)) = (state.method, &self.q, state.inducing_points()) {
            state.set_whitened_q(vec![Normal::standard(points.nrows())?])?;
        }
        state.settle();
        Objective::new(state, data)
    }

    /// A model for each latent function of the likelihood.
    pub(crate) fn fit_latents(
        &self,
        x: &ArrayRef2<f64>,
        y: &ArrayRef1<f64>,
        progress: Callback,
    ) -> Result<Vec<Model>> {
        validate::non_negative("tolerance", self.tolerance)?;
        let mut gp = self.clone();
        if gp.method.is_none()
            && gp.is_gaussian()
            && gp.is_grown()
            && gp.q.is_none()
            && x.nrows() <= EXACT_ROWS
        {
            gp = gp.method(Method::Exact);
        }
        let (gp, mut rng) = (&gp.with_settled_size(), seeded(self.seed));
        let (mut state, data) = gp.checked(x, y)?;
        // If repeated inputs never differ in their targets, a model that can interpolate gains without limit as the
        // noise goes to zero. Copies of rows are the usual cause, so the parameters are learned without them.
        let learns_noise =
            gp.max_iterations > 0 && state.likelihood.group.find("noise").is_some_and(|p| !p.fixed);
        let most = if gp.is_grown() { data.rows() } else { gp.first_size(data.rows()) };
        let distinct = (learns_noise && gp.is_gaussian()).then(|| data.without_copies(most)).flatten();
        let learned_from = distinct.unwrap_or_else(|| data.clone());
        let proxy = Proxy::new(gp, &mut state, &learned_from, &mut rng)?;
        let monitor = Monitor::new(progress, gp.max_iterations);
        Fit { gp, state, all: data, data: learned_from, proxy, monitor, rng }.run()
    }

    pub(crate) fn refuse_classes(&self, y: &ArrayRef1<f64>) -> Result<()> {
        if self.likelihood.is_none() && self.method.is_none() && looks_like_classes(y) {
            let reason = "are a few whole numbers. If they are classes, use `fit_classes`; \
                          if not, name a likelihood, such as `Likelihood::gaussian()`";
            return Err(Error::invalid("targets", reason));
        }
        Ok(())
    }

    fn named_or_sparse(&self) -> Method {
        let sparse =
            if self.is_gaussian() { Method::Sgpr(Bound::Collapsed) } else { Method::Svgp(Form::Whitened) };
        self.method.unwrap_or(sparse)
    }

    /// Only a fit that trains, from a q of its own, can choose the number of inducing points.
    fn with_settled_size(self) -> Self {
        match self.inducing {
            Inducing::Grown(most) if self.max_iterations == 0 || self.q.is_some() => {
                self.inducing(USUAL_POINTS.min(most.unwrap_or(usize::MAX)))
            }
            _ => self,
        }
    }

    /// The model as it was described, and its data, if they suit each other.
    fn checked(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<(State, Data)> {
        let (method, likelihood) = (self.named_or_sparse(), self.likelihood_or_default());
        if let Inducing::UpTo(0) | Inducing::Grown(Some(0)) = self.inducing {
            return Err(Error::invalid("inducing", "must be at least 1"));
        }
        if self.q.is_some() && !matches!(method, Method::Svgp(_)) {
            return Err(Error::invalid("q", format!("can be given only to svgp, not to {method}")));
        }
        method.check_size(self.first_size(x.nrows()))?;
        let data = Data::new(x, y)?;
        likelihood.check_support(y)?;
        let mut state =
            State::new(method, self.kernel.clone(), self.mean.clone(), likelihood, self.jitter_for(method));
        state.accept(data.columns())?;
        state.likelihood.check_known(&data.inputs.row(data.columns() - 1))?;
        let features = data.narrowed(state.width).inputs;
        state.ranges = ranges(&features);
        if let (Inducing::At(points), false) = (&self.inducing, method == Method::Exact) {
            check_inputs("inducing points", points, state.width)?;
            state.ranges = ranges(&concatenate![Axis(1), features, points.t()]);
        }
        Ok((state, data))
    }

    fn jitter_for(&self, method: Method) -> Jitter {
        self.jitter.unwrap_or(match method {
            // Without noise, training would raise the kernel's variance until the evidence was all rounding.
            Method::Exact if self.max_iterations > 0 => Jitter::Relative(1e-13),
            Method::Exact => Jitter::Relative(0.0),
            _ => Jitter::SPARSE,
        })
    }
}

//! One fit, from its starting values to its models.

use ad_core::optim::Stop;
use ad_core::random::Rng;
use ad_core::{Error, Result};

use super::shortfall::{Neighbours, Shortfall};
use super::train::Stage;
use super::{EXACT_ROWS, Gp, Inducing, Monitor, Proxy, laplace};
use crate::data::Data;
use crate::state::{State, gaussian_optimum};
use crate::{Estimate, FitReport, Form, Growth, Method, Model, Training};

/// Past this many rows an SVGP trains on minibatches unless told otherwise.
pub(super) const FULL_BATCH_ROWS: usize = 5000;
/// On more than twice this many rows, SGPR is first fitted to this many.
const WARM_UP_ROWS: usize = 25_000;
/// A doubling of the inducing points that gains less than this, in nats for each row, has not helped.
const LEAST_GAIN: f64 = 0.005;

pub(super) struct Fit<'a, R> {
    pub gp: &'a Gp,
    pub state: State,
    /// The rows that the posterior is conditioned on.
    pub all: Data,
    /// Those that the parameters are learned from.
    pub data: Data,
    pub proxy: Proxy,
    pub monitor: Monitor<'a>,
    pub rng: R,
}

impl<R: Rng> Fit<'_, R> {
    pub fn run(mut self) -> Result<Vec<Model>> {
        let asked = self.state.method;
        let (objective, stop, growth) = self.grow()?;
        let is_named = self.gp.method.is_some() || !self.gp.is_grown();
        let method = if is_named { asked } else { self.state.method };
        self.with_enough_jitter(|fit| {
            let objective = if fit.data.rows() < fit.all.rows() { fit.extend()? } else { objective };
            let report = fit.monitor.report(objective, stop, fit.state.jitter, growth);
            fit.models(report).map(|models| models.into_iter().map(|model| model.named(method)).collect())
        })
    }

    /// Trains with the first number of inducing points, and where that is free with more until they are enough.
    fn grow(&mut self) -> Result<(f64, Stop, Option<Growth>)> {
        let (rows, mut size) = (self.data.rows(), self.gp.first_size(self.all.rows()));
        let (mut neighbours, mut last) = (None, f64::NEG_INFINITY);
        self.proxy.start_at_best(&mut self.state, size, &mut self.rng)?;
        loop {
            if self.gp.is_exact_at(size, &self.all.narrowed(self.state.width)) {
                (self.state.method, self.state.jitter) = (Method::Exact, self.gp.jitter_for(Method::Exact));
                self.state.inducing.parameters.clear();
                self.state.q.clear();
            }
            self.gp.place_inducing(&mut self.state, &self.data, size, &mut self.rng)?;
            let (objective, stop) = self.with_enough_jitter(Self::train)?;
            if !self.gp.is_grown() || self.state.method == Method::Exact || self.monitor.halt.is_some() {
                return Ok((objective, stop, None));
            }
            if size >= rows {
                return Ok((objective, stop, Some(Growth::Enough)));
            }
            let features = self.data.narrowed(self.state.width);
            let neighbours = neighbours.get_or_insert_with(|| Neighbours::new(&features, &mut self.rng));
            match neighbours.shortfall(&self.state, &self.data, self.proxy.latent.spread)? {
                Shortfall::Variance if objective - last > LEAST_GAIN * rows as f64 => {}
                Shortfall::Variance | Shortfall::None => return Ok((objective, stop, Some(Growth::Enough))),
                // The optimum that takes a fine scale for noise is a trap, which only a new start can leave.
                Shortfall::FineScale => self.proxy.is_doubted = true,
            }
            let Some(next) = self.gp.next_size(&self.state, size, self.all.rows()) else {
                return Ok((objective, stop, Some(Growth::Budget)));
            };
            self.state.method.check_size(next)?;
            (size, last) = (next, objective);
            self.proxy.start_at_best(&mut self.state, size, &mut self.rng)?;
            self.monitor.allow(self.gp.max_iterations);
        }
    }

    fn with_enough_jitter<T>(&mut self, attempt: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            match attempt(self) {
                Err(error @ Error::NotPositiveDefinite { .. }) => {
                    self.state.jitter = self.state.jitter.increased().ok_or(error)?;
                    self.monitor.jitter_increases += 1;
                }
                result => return result,
            }
        }
    }

    fn training(&self) -> Training {
        self.gp.training.unwrap_or(match self.state.method {
            Method::Svgp(_) if self.data.rows() > FULL_BATCH_ROWS => {
                Training::NaturalAdam { step: 0.1, learning_rate: 0.02, batch_size: Some(1024) }
            }
            Method::Svgp(_) => Training::NaturalLbfgs,
            _ => Training::Lbfgs,
        })
    }

    /// Gives the objective where the optimiser stops, without the priors.
    fn train(&mut self) -> Result<(f64, Stop)> {
        let training = self.training();
        let is_natural = matches!(training, Training::NaturalLbfgs | Training::NaturalAdam { .. });
        if is_natural && self.state.method == Method::Svgp(Form::Unwhitened) {
            // Natural steps are the same in both forms, and a whitened q follows the kernel as that changes.
            self.state = self.state.converted(Form::Whitened)?;
            let result = self.train();
            self.state = self.state.converted(Form::Unwhitened)?;
            return result;
        }
        if matches!(self.state.method, Method::Svgp(_)) && self.state.q.is_empty() {
            self.proxy.start_q(&mut self.state, &self.data)?;
        }
        self.proxy.remove_units(&mut self.state);
        let (data, tolerance) = (&self.data.clone(), self.gp.tolerance);
        let unit = if self.state.likelihood.has_units() { self.proxy.latent.spread } else { 1.0 };
        let stage = Stage { data, training, tolerance, unit, weight: 1.0 };
        if matches!(self.state.method, Method::Sgpr(_))
            && !matches!(self.gp.inducing, Inducing::At(_))
            && training == Training::Lbfgs
            && self.gp.max_iterations > 0
        {
            self.warm_up(stage)?;
        }
        let (value, stop) = stage.run(&mut self.state, &mut self.monitor, &mut self.rng)?;
        Ok((value + self.state.present_penalty()?, stop))
    }

    /// The cheap part of fitting SGPR. On many rows it is done on a subsample.
    fn warm_up(&mut self, full: Stage) -> Result<()> {
        let is_large = full.data.rows() > 2 * WARM_UP_ROWS;
        let data =
            &if is_large { full.data.subsample(WARM_UP_ROWS, &mut self.rng) } else { full.data.clone() };
        let stage = Stage { data, weight: full.data.rows() as f64 / data.rows() as f64, ..full };
        if !self.state.inducing.parameters[0].fixed {
            let rough = Stage { tolerance: 30.0 * stage.tolerance, ..stage };
            self.settle_hyperparameters(rough)?;
            if data.rows() > EXACT_ROWS {
                self.race_plain_start(rough)?;
                self.monitor.allow(self.gp.max_iterations);
            }
        }
        if is_large {
            stage.run(&mut self.state, &mut self.monitor, &mut self.rng)?;
        }
        Ok(())
    }

    /// Inducing points move slowly, so they wait until the hyperparameters are near, and are then chosen again under
    /// the better kernel.
    fn settle_hyperparameters(&mut self, stage: Stage) -> Result<()> {
        let mut held = self.state.clone();
        held.inducing.parameters[0].fixed = true;
        let (before, _) = stage.run(&mut held, &mut self.monitor, &mut self.rng)?;
        self.state = State { inducing: self.state.inducing.clone(), ..held.clone() };
        self.place_again(&mut held, stage.data)?;
        if held.objective_on(stage.data).is_ok_and(|after| after > before) {
            self.state.inducing = held.inducing;
        }
        Ok(())
    }

    /// A subsample, and points that stand still, both favour long length scales, and a column whose length scale is
    /// long stays idle. So on many rows a plain start runs too, and the better of the two goes on.
    fn race_plain_start(&mut self, stage: Stage) -> Result<()> {
        let (searched, _) = stage.run(&mut self.state, &mut self.monitor, &mut self.rng)?;
        let mut plain = self.state.clone();
        self.proxy.start_plainly(&mut plain);
        self.place_again(&mut plain, stage.data)?;
        let (found, _) = stage.run(&mut plain, &mut self.monitor, &mut self.rng)?;
        if found > searched {
            self.state = plain;
        }
        Ok(())
    }

    fn place_again(&mut self, state: &mut State, data: &Data) -> Result<()> {
        self.gp.place_inducing(state, data, self.gp.first_size(data.rows()), &mut self.rng)?;
        self.proxy.remove_units(state);
        Ok(())
    }

    /// Takes a regression that was trained on some rows to all of them, and gives the objective there.
    fn extend(&mut self) -> Result<f64> {
        if matches!(self.state.method, Method::Svgp(_)) {
            self.state.set_whitened_q(vec![gaussian_optimum(&self.state, &self.all)?])?;
        }
        Ok(self.state.objective_on(&self.all)? + self.state.present_penalty()?)
    }

    fn models(&self, report: FitReport) -> Result<Vec<Model>> {
        if self.state.q.len() > 1 {
            return self
                .state
                .each_class()?
                .into_iter()
                .map(|one| Model::new(one, &self.all, report.clone()))
                .collect();
        }
        let is_averaged = self.gp.estimate == Estimate::Average
            && self.monitor.halt.is_none()
            && laplace::is_worthwhile(&self.state, self.data.rows())
            && self.all.rows() <= laplace::AVERAGED_ROWS;
        let model = Model::new(self.state.clone(), &self.all, report)?;
        Ok(vec![if is_averaged {
            model.averaged_over(laplace::draws(&self.state, &self.data)?)?
        } else {
            model
        }])
    }
}

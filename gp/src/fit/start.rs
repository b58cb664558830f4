//! Starting values from the data, in the data's own units. Each part of the model says how it starts.

use ad_core::ndarray::Array1;
use ad_core::random::Rng;
use ad_core::{Error, Result};

use super::search::{best_for, search};
use super::{Gp, custom, inducing};
use crate::data::{Data, Scale, compute};
use crate::kernel::Scales;
use crate::likelihood::ByRow;
use crate::parameter::{Role, scalar};
use crate::state::{State, gaussian_optimum};
use crate::{Estimate, Form, Kernel, Likelihood, Method};

/// A Gaussian regression that stands in for the problem while it has no parameters, and the scales of its data.
pub(super) struct Proxy {
    /// The inputs, with a guess at the latent function as the targets.
    data: Data,
    pub latent: Scale,
    centres: Array1<f64>,
    spreads: Array1<f64>,
    estimate: Estimate,
    /// The regression at the first guess.
    first: State,
    /// The regression where each search ended, and which of them the model last started from.
    ends: Vec<State>,
    chosen: Option<usize>,
    /// Whether another end may suit the model's next size better.
    pub is_doubted: bool,
}

impl Proxy {
    /// Gives the state's hyperparameters their first values and their priors, and searches for better values.
    pub fn new(gp: &Gp, state: &mut State, data: &Data, rng: &mut impl Rng) -> Result<Self> {
        let guesses =
            (0..state.likelihood.latents()).map(|latent| state.likelihood.latent_guess(data, latent));
        let widest = guesses.max_by(|a, b| a.std(0.0).total_cmp(&b.std(0.0))).unwrap_or_default();
        let (mut latent, data) = (Scale::of(&widest), Data { targets: widest.into_shared(), ..data.clone() });
        let (centres, spreads) = data.narrowed(state.width).column_scales();
        for (name, spread) in spreads.iter().map(|s| ("inputs", s)).chain([("targets", &latent.spread)]) {
            if !(1e-60..=1e60).contains(spread) {
                return Err(Error::invalid(
                    name,
                    format!("vary by {spread:e}; rescale them to within 1e±60"),
                ));
            }
        }
        if !state.likelihood.has_units() {
            // Rare labels or counts vary little, however much their logarithmic rate does.
            latent.spread = latent.spread.max(1.0);
        }
        state.mean.start(latent, &centres, &spreads);
        let mut sample = data.subsample(2048, rng);
        let residual: Array1<f64> = compute(|| {
            let (x, y) = sample.on_tape();
            y - state.bind(&state.constants()).mean(x)
        })?;
        let signal = (residual.dot(&residual) / residual.len() as f64).max(latent.spread.powi(2));
        sample.targets = residual.into_shared();
        let scales = Scales { sample, centres: centres.to_vec(), spreads: spreads.to_vec(), signal };
        state.kernel.start(&scales);
        if state.likelihood.by_row == ByRow::VaryingNoise {
            let smooth = Kernel::rbf().with_each("length_scale", &scales.spreads)?;
            let points = inducing::choose(&smooth, &data, (2 + data.rows() / 8).min(24), rng)?;
            state.likelihood.start_noise_function(points, &spreads);
        }

        let mut proxy = state.clone();
        if !proxy.likelihood.is_gaussian() {
            proxy.likelihood = Likelihood::gaussian();
        }
        let noise = Array1::from_elem(proxy.likelihood.noise_levels(), 0.1 * latent.spread.powi(2));
        proxy.likelihood.start(latent.spread, &noise);
        if state.likelihood.is_binary() || state.likelihood.latents() > 1 {
            // With less noise a regression would follow the labels' steps, which the link is there to make.
            proxy.likelihood = proxy.likelihood.with("noise", 0.25 * latent.spread.powi(2))?;
        }
        if gp.max_iterations > 0 {
            custom::rescale(&mut proxy, &scales)?;
            state.kernel = proxy.kernel.clone();
        }
        let ends = search(&proxy, &data, rng)?;
        Ok(Self {
            data,
            latent,
            centres,
            spreads,
            estimate: gp.estimate,
            first: proxy,
            ends,
            chosen: None,
            is_doubted: true,
        })
    }

    /// Moves the values that were not given to the end that does best with `size` inducing points or exact rows,
    /// unless the model started from that one before.
    pub fn start_at_best(&mut self, state: &mut State, size: usize, rng: &mut impl Rng) -> Result<()> {
        if !std::mem::take(&mut self.is_doubted) {
            return Ok(());
        }
        let best = best_for(&self.ends, &self.data, size, rng)?;
        if self.chosen.replace(best) == Some(best) {
            return Ok(());
        }
        self.start_at(&self.ends[best], state);
        Ok(())
    }

    /// Moves them to the first guess, with length scales of one standard deviation.
    pub fn start_plainly(&self, state: &mut State) {
        let mut first = self.first.clone();
        for term in first.kernel.terms_mut() {
            let columns = term.chosen(self.spreads.len()).len() as f64;
            let lengths = term.group.parameters.iter_mut().filter(|p| p.role == Role::Length);
            lengths.for_each(|length| length.value /= columns.sqrt());
        }
        self.start_at(&first, state);
    }

    fn start_at(&self, end: &State, state: &mut State) {
        let found = end.kernel.groups().flat_map(|group| &group.parameters);
        let own = state.kernel.groups_mut().flat_map(|group| &mut group.parameters);
        own.zip(found).for_each(|(own, found)| own.suggest(found.value.clone()));
        let noise = end.likelihood.group.find("noise").map(|noise| noise.value.iter().copied().collect());
        state.likelihood.start(self.latent.spread, &noise.unwrap_or_default());
        if self.estimate == Estimate::Evidence {
            state.parameters_mut().for_each(|(_, parameter)| parameter.weak_prior = None);
        }
    }

    /// Starts an SVGP's q from a regression on the guess at each latent function.
    pub fn start_q(&self, state: &mut State, data: &Data) -> Result<()> {
        let mut regression = state.clone();
        if !state.likelihood.is_gaussian() {
            regression.likelihood = self.ends[self.chosen.unwrap_or(0)].likelihood.clone();
        }
        let optimum = |latent| {
            let targets = state.likelihood.latent_guess(data, latent).into_shared();
            gaussian_optimum(&regression, &Data { targets, ..data.clone() })
        };
        state.set_whitened_q((0..state.likelihood.latents()).map(optimum).collect::<Result<_>>()?)
    }

    /// Gives the inducing points and q coordinates in which the data's units and offsets do not show.
    pub fn remove_units(&self, state: &mut State) {
        for points in &mut state.inducing.parameters {
            points.measure_from(self.centres.clone().into_dyn(), self.spreads.clone().into_dyn());
        }
        if state.method == Method::Svgp(Form::Unwhitened) {
            let q = state.q.iter_mut().flat_map(|group| &mut group.parameters);
            q.for_each(|parameter| parameter.measure_from(scalar(0.0), scalar(self.latent.spread)));
        }
    }
}

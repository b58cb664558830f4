//! Starting values from the data, in the data's own units.

use ad_core::ndarray::{Array1, ArrayD, ArrayRef1, arr0};
use ad_core::random::Rng;
use ad_core::{Error, Result};

use super::period::strongest_period;
use super::search::search;
use crate::data::{Data, Scale, compute};
use crate::kernel::{self, Operator};
use crate::likelihood::Family;
use crate::parameter::{Coordinates, Extent, Parameter};
use crate::state::State;
use crate::{Form, Likelihood, Method};

/// The least noise variance that a fit learns, as a share of the targets' variance.
const NOISE_FLOOR: f64 = 1e-8;

/// A Gaussian regression that stands in for the problem while it has no parameters, and the scales of its data.
pub(super) struct Proxy {
    /// The inputs, with a guess at the latent function as the targets.
    pub data: Data,
    pub likelihood: Likelihood,
    pub latent: Scale,
    centres: Array1<f64>,
    spreads: Array1<f64>,
}

impl Proxy {
    /// Fills in every hyperparameter of the state that was not given, for `size` inducing points or exact rows.
    pub fn initialise(state: &mut State, data: &Data, size: usize, rng: &mut impl Rng) -> Result<Self> {
        let targets = latent_guess(&state.likelihood.family, &data.targets).into_shared();
        let (latent, (centres, spreads)) = (Scale::of(&targets), data.column_scales());
        for (name, spread) in spreads.iter().map(|s| ("inputs", s)).chain([("targets", &latent.spread)]) {
            if !(1e-60..=1e60).contains(spread) {
                return Err(Error::invalid(
                    name,
                    format!("vary by {spread:e}; rescale them to within 1e±60"),
                ));
            }
        }
        let is_gaussian = state.likelihood.is_gaussian();
        let likelihood = if is_gaussian { state.likelihood.clone() } else { Likelihood::gaussian() };
        let mut proxy = Self { data: Data { targets, ..data.clone() }, likelihood, latent, centres, spreads };
        proxy.likelihood.group.parameters[0].suggest(scalar(0.1 * latent.spread.powi(2)));
        proxy.start_mean(state);
        proxy.start_kernel(state, rng)?;
        search(state, &mut proxy.likelihood, &proxy.data, size, rng)?;
        let noise = proxy.likelihood.group.scalar("noise");
        match state.likelihood.family {
            Family::Gaussian => state.likelihood.group.parameters[0].suggest(scalar(noise)),
            Family::StudentT => state.likelihood.group.parameters[0].suggest(scalar((0.5 * noise).sqrt())),
            _ => {}
        }
        Ok(proxy)
    }

    fn start_mean(&self, state: &mut State) {
        for parameter in &mut state.mean.group.parameters {
            match parameter.name.as_str() {
                "constant" => parameter.suggest(scalar(self.latent.centre)),
                "weights" => parameter.suggest(ArrayD::zeros(self.centres.shape())),
                _ => parameter.suggest(self.centres.clone().into_dyn()),
            }
        }
    }

    fn start_kernel(&self, state: &mut State, rng: &mut impl Rng) -> Result<()> {
        let sample = self.data.subsample(2048, rng);
        let columns = self.spreads.len() as f64;
        let residual: Array1<f64> = compute(|| {
            let (x, y) = sample.on_tape();
            y - state.bind(&state.constants()).mean(x)
        })?;
        let signal = (residual.dot(&residual) / residual.len() as f64).max(self.latent.spread.powi(2));
        // The terms of a sum share the variance. In a product the first factor has it all, and the others have 1.
        let shares = state.kernel.fold(
            |_| vec![Some(1.0)],
            |operator, left: Vec<Option<f64>>, right| match operator {
                Operator::Sum => {
                    left.iter().chain(&right).map(|share| share.map(|share| 0.5 * share)).collect()
                }
                Operator::Product => left.into_iter().chain(right.iter().map(|_| None)).collect(),
            },
        );
        for (index, (term, share)) in state.kernel.terms_mut().zip(shares).enumerate() {
            let variance = share.map_or(1.0, |share| share * signal);
            for parameter in term.group.parameters.iter_mut().filter(|parameter| !parameter.given) {
                let each = match (&term.family, parameter.name.as_str()) {
                    (kernel::Family::Linear, "variance") => variance / columns / self.spreads.pow2(),
                    (kernel::Family::White, _) => Array1::from_elem(1, 0.01 * variance),
                    (_, "variance") => Array1::from_elem(1, variance),
                    (kernel::Family::Periodic, "length_scale") => self.spreads.mapv(|_| columns.sqrt()),
                    // Equal terms would get equal gradients, and never part.
                    (_, "length_scale") => &self.spreads * columns.sqrt() * 0.8f64.powi(index as i32 % 8),
                    (_, "offset") => self.centres.clone(),
                    (_, "period") => (sample.inputs.rows().into_iter().zip(&self.spreads))
                        .map(|(x, &spread)| strongest_period(&x, &residual).unwrap_or(spread))
                        .collect(),
                    _ => continue,
                };
                let shared = || scalar(each.sum() / each.len() as f64);
                parameter.value = if parameter.extent == Extent::Scalar { shared() } else { each.into_dyn() };
            }
        }
        Ok(())
    }

    /// Gives the learned parameters coordinates in which the data's units and offsets do not show.
    pub fn remove_units(&self, state: &mut State) {
        let Scale { centre, spread } = self.latent;
        let built_in = !matches!(state.likelihood.family, Family::Custom { .. });
        let unwhitened = state.method == Method::Svgp(Form::Unwhitened);
        let affine = |p: &mut Parameter, offset: ArrayD<f64>, scale| {
            p.coordinates = Coordinates::Affine { offset: Box::new(offset), scale: Box::new(scale) }
        };
        for (name, p) in state.parameters_mut() {
            let columns = |each: &Array1<f64>| each.clone().into_dyn();
            match name.as_str() {
                "mean.constant" => affine(p, scalar(centre), scalar(spread)),
                "mean.weights" if p.value.ndim() == 1 => {
                    affine(p, scalar(0.0), spread / columns(&self.spreads))
                }
                "inducing.points" => affine(p, columns(&self.centres), columns(&self.spreads)),
                "q.mean" | "q.factor" if unwhitened => affine(p, scalar(0.0), scalar(spread)),
                "likelihood.noise" if built_in => p.bound_below(NOISE_FLOOR * spread * spread),
                "likelihood.scale" if built_in => p.bound_below(NOISE_FLOOR.sqrt() * spread),
                // An observation has a variance only above 2.
                "likelihood.degrees_of_freedom" if built_in && p.value.sum() > 2.01 => {
                    p.coordinates = Coordinates::Above { floor: Box::new(scalar(2.01)) };
                }
                _ => {}
            }
        }
    }
}

fn scalar(value: f64) -> ArrayD<f64> {
    arr0(value).into_dyn()
}

/// A rough value of the latent function at each target.
fn latent_guess(family: &Family, y: &ArrayRef1<f64>) -> Array1<f64> {
    match family {
        Family::Gaussian => y.to_owned(),
        Family::Logit => y.mapv(|label| 4.0 * label - 2.0),
        Family::Probit => y.mapv(|label| 2.5 * label - 1.25),
        Family::Poisson => y.mapv(|count| (count + 0.5).ln()),
        Family::StudentT => {
            // Outliers are pulled in to four times the median distance from the median.
            let middle = median(y.to_vec());
            let reach = 4.0 * median(y.iter().map(|y| (y - middle).abs()).collect());
            if reach > 0.0 { y.mapv(|y| y.max(middle - reach).min(middle + reach)) } else { y.to_owned() }
        }
        Family::Custom { .. } => {
            let Scale { centre, spread } = Scale::of(y);
            (y - centre) / spread
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

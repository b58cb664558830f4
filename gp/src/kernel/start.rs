//! How each kind of kernel starts, and its weak priors, in the data's own units.

use ad_core::ndarray::{Array1, arr1};

use super::period::strongest_period;
use super::{Family, Kernel, Operator, Term};
use crate::data::Data;

/// The [tails](crate::Prior::tails) of each prior. Idle columns have long length scales, and smooth functions without
/// noise have large variances, so the upper side is the cheap one.
const TAILS: [f64; 2] = [2.0, 1.0];

/// What the data say before there is a model.
pub(crate) struct Scales {
    /// Some of the rows, with what the mean leaves of the latent function as their targets.
    pub sample: Data,
    /// Of each input column.
    pub centres: Vec<f64>,
    pub spreads: Vec<f64>,
    /// The variance that the whole kernel should have.
    pub signal: f64,
}

impl Kernel {
    pub(crate) fn start(&mut self, scales: &Scales) {
        let variances = self.shares(scales.signal);
        for (index, (term, variance)) in self.terms_mut().zip(variances).enumerate() {
            // Equal terms would get equal gradients, and never part.
            term.start(scales, variance, 0.8f64.powi(index as i32 % 8));
        }
    }

    /// The variance of each term. Those of a sum share it. In a product the first factor has it all, and the
    /// others have 1.
    pub(crate) fn shares(&self, signal: f64) -> Vec<f64> {
        let shares = self.fold(
            |_| vec![Some(signal)],
            |operator, left: Vec<Option<f64>>, right| match operator {
                Operator::Sum => {
                    left.iter().chain(&right).map(|share| share.map(|share| 0.5 * share)).collect()
                }
                Operator::Product => left.into_iter().chain(right.iter().map(|_| None)).collect(),
            },
        );
        shares.into_iter().map(|share| share.unwrap_or(1.0)).collect()
    }
}

impl Term {
    fn start(&mut self, scales: &Scales, share: f64, shortening: f64) {
        let (centres, spreads) = (self.pick(&scales.centres), self.pick(&scales.spreads));
        let (chosen, count) = (self.chosen(scales.spreads.len()), spreads.len() as f64);
        match (&self.family, &mut self.group.parameters[..]) {
            (Family::Linear, [variance, offset]) => {
                variance.start_positive(share / count / spreads.pow2(), TAILS);
                offset.start_real(centres, spreads);
            }
            (Family::Constant, [variance]) => variance.start_positive(arr1(&[share]), TAILS),
            (Family::White, [variance]) => variance.start_positive(arr1(&[0.01 * share]), [0.5, 1.0]),
            (Family::Coregion, [factor]) => {
                let identity = (0..chosen.len()).flat_map(|i| (0..=i).map(move |j| f64::from(i == j)));
                let start = identity.collect::<Array1<f64>>() * share.sqrt();
                factor.start_real(start.clone(), start.mapv(|_| share.sqrt()));
            }
            (Family::Periodic, [length, variance, period]) => {
                length.start_positive(spreads.mapv(|_| count.sqrt()), TAILS);
                variance.start_positive(arr1(&[share]), TAILS);
                if !period.given {
                    let Data { inputs, targets } = &scales.sample;
                    let peak = |(&d, &spread)| strongest_period(&inputs.row(d), targets).unwrap_or(spread);
                    period.value = period.shaped(chosen.iter().zip(&spreads).map(peak).collect());
                }
            }
            (family, [length, variance, others @ ..]) if family.is_stationary() => {
                length.start_positive(spreads * (count.sqrt() * shortening), TAILS);
                variance.start_positive(arr1(&[share]), TAILS);
                if let (Family::RationalQuadratic, [alpha]) = (family, others) {
                    alpha.start_positive(arr1(&[1.0]), TAILS);
                }
            }
            // Only the evidence can tell the units of a custom kernel's parameters.
            _ => {}
        }
    }
}

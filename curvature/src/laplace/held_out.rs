//! How well a posterior predicts rows that it has not seen, and the hyperparameters that predict them best.

use std::f64::consts::{LN_10, TAU};

use ad_core::ndarray::{Array1, ArrayView1, Axis, Zip, array};
use ad_core::validate;

use super::hyperparameters::require_noise;
use super::{Hyperparameters, Laplace, Marginals, Tune};
use crate::loss::Family;
use crate::{Error, Problem, Result};

/// The calibration error sorts predictions into this many equal ranges of confidence.
const BINS: usize = 15;
/// The search tries these powers of ten times the greatest curvature, and ends with steps of 2% or less.
const POWERS: std::ops::RangeInclusive<i32> = -10..=3;
const LEAST_STEP: f64 = 0.02;

/// The scores of predictions on held-out rows. Each is a mean over the targets that count, with the rows' weights.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Scores {
    /// Minus the log of the predictive density, or of the [probit](Marginals::probit) probability, in nats.
    pub log_loss: f64,
    /// For classification, the gap between the likeliest class's probability and how often it is right, over 15
    /// ranges of that probability.
    pub calibration_error: Option<f64>,
}

#[derive(Default)]
struct Tally {
    weight: f64,
    log_loss: f64,
    /// Confidence minus accuracy, in each range of confidence.
    gaps: Option<[f64; BINS]>,
}

impl Tally {
    /// One position's logits, against its target's probabilities.
    fn classify(&mut self, weight: f64, logits: ArrayView1<f64>, target: impl Fn(usize) -> f64) {
        let best =
            (0..logits.len()).fold(0, |best, class| if logits[class] > logits[best] { class } else { best });
        let shifted = &logits - logits[best];
        let total = shifted.exp().sum();
        let observed = (0..logits.len()).filter(|&class| target(class) > 0.0);
        self.log_loss +=
            weight * observed.map(|class| target(class) * (total.ln() - shifted[class])).sum::<f64>();
        self.weight += weight;
        let bin = ((BINS as f64 / total) as usize).min(BINS - 1);
        self.gaps.get_or_insert_default()[bin] += weight * (total.recip() - target(best));
    }

    fn add_row(&mut self, found: &Marginals, row: usize, target: ArrayView1<f64>, weight: f64) -> Result<()> {
        match found.loss.family(&found.shape) {
            Family::Binary(_) => Zip::from(&found.probit_logits(row)).and(target).for_each(|&logit, &t| {
                self.classify(weight, array![0.0, logit].view(), |class| [1.0 - t, t][class]);
            }),
            Family::Classes(own) => {
                let (logits, shape) = (found.probit_logits(row), own.shape(own.classes, own.positions));
                let (logits, positions) =
                    (logits.to_shape(shape).expect("as many entries"), Axis(1 - own.axis));
                let probabilities = target.to_shape(shape).ok();
                let ignored = found.loss.ignored_label(&found.shape, target.len());
                for (position, logits) in logits.axis_iter(positions).enumerate() {
                    match &probabilities {
                        Some(all) => {
                            self.classify(weight, logits, |class| all.index_axis(positions, position)[class])
                        }
                        None if Some(target[position]) == ignored => {}
                        None => {
                            self.classify(weight, logits, |class| f64::from(class as f64 == target[position]))
                        }
                    }
                }
            }
            _ => {
                require_noise("held-out scores of a loss with no classes", &found.loss)?;
                let variances = &found.variance.row(row) + found.noise_variance;
                let surprise = (&target - &found.mean.row(row)).pow2() / &variances + (TAU * variances).ln();
                self.log_loss += 0.5 * weight * surprise.sum();
                self.weight += weight * target.len() as f64;
            }
        }
        Ok(())
    }
}

impl Laplace {
    /// Scores the predictions for the rows of another problem, which has the same model and loss.
    ///
    /// Check this after [`tuned`](Self::tuned): the prior with the greatest evidence can predict far worse than none.
    pub fn scores(&self, held_out: &Problem) -> Result<Scores> {
        let (problem, mut tally) = (self.point.problem(), Tally::default());
        validate::shape("the held-out problem's parameters", &[held_out.dim()], &[problem.dim()])?;
        if std::mem::discriminant(held_out.loss()) != std::mem::discriminant(problem.loss()) {
            return Err(Error::invalid(
                "held_out",
                format!("must have the posterior's loss, {:?}", problem.loss()),
            ));
        }
        held_out.sum(|rows| {
            let (inputs, rest) = rows.counted.arrays.split_at(rows.counted.shapes.inputs);
            let found = self.marginals_on(&inputs.iter().map(|input| input.view()).collect::<Vec<_>>())?;
            let found = Marginals { loss: held_out.loss().clone(), ..found };
            for (row, target) in rest[0].outer_iter().enumerate() {
                let weight = rest.get(1).map_or(1.0, |weights| weights.index_axis(Axis(0), row).sum());
                tally.add_row(&found, row, target.flatten().view(), weight)?;
            }
            Ok(Vec::new())
        })?;
        let calibration_error =
            tally.gaps.map(|gaps| gaps.iter().map(|gap| gap.abs()).sum::<f64>() / tally.weight);
        Ok(Scores { log_loss: tally.log_loss / tally.weight, calibration_error })
    }

    /// The same curvature with the hyperparameters that give held-out rows the least [log loss](Scores::log_loss).
    /// It predicts those rows a few dozen times.
    pub fn tuned_on(&self, held_out: &Problem, tune: Tune) -> Result<Self> {
        if tune == Tune::PriorAndNoise {
            require_noise("tuning the noise", self.point.problem().loss())?;
        }
        let at = |logs: &Array1<f64>| {
            self.with(Hyperparameters { prior_precision: logs[0].exp(), noise_variance: logs[1].exp() })
        };
        let now = self.hyperparameters();
        let mut best = (array![now.prior_precision, now.noise_variance].ln(), f64::INFINITY);
        let improve = |best: &mut (Array1<f64>, f64), logs: Array1<f64>| match at(&logs) {
            Err(error) if error.is_numerical() => Ok(false),
            posterior => {
                let log_loss = posterior?.scores(held_out)?.log_loss;
                let is_better = log_loss < best.1 - 1e-9;
                if is_better {
                    *best = (logs, log_loss);
                }
                Ok::<_, Error>(is_better)
            }
        };
        let (start, curvature) = (best.0.clone(), &self.precision.curvature);
        improve(&mut best, start.clone())?;
        let greatest =
            curvature.eigenvalues()?.fold(0.0, |greatest, a| a.abs().max(greatest)) / curvature.divisor(now);
        for power in POWERS.filter(|_| greatest > 0.0) {
            improve(&mut best, array![greatest.ln() + f64::from(power) * LN_10, start[1]])?;
        }
        let moves = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]];
        let mut step = 0.5 * LN_10;
        while step > 0.5 * LEAST_STEP {
            let mut has_moved = false;
            for direction in &moves[..if tune == Tune::Prior { 2 } else { 4 }] {
                let logs = &best.0 + step * Array1::from_iter(*direction);
                has_moved |= improve(&mut best, logs)?;
            }
            step *= if has_moved { 1.0 } else { 0.5 };
        }
        at(&best.0)
    }
}

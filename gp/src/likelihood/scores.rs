//! How well predictions match held-out targets.

use ad_core::ndarray::{Array1, ArrayRef1, Axis};
use ad_core::random::{RngExt, normal, seeded};
use ad_core::{Result, Var};
use serde::Serialize;

use super::{Family, Likelihood};
use crate::data::{compute, compute_scalar};
use crate::normal::Prediction;

/// Scores of predictions against targets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Metrics {
    /// √(mean (y − E y)²).
    pub rmse: f64,
    /// The mean of log p(yₙ), in the targets' units.
    pub mean_log_density: f64,
    /// The share of targets inside their central 95% interval. Labels and custom likelihoods have none.
    pub coverage: Option<f64>,
    /// For labels, the share that got a probability above ½.
    pub accuracy: Option<f64>,
}

/// Points of a calibration curve. A calibrated model has `observed` near `expected`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Calibration {
    /// The levels 5%, 10%, …, 95% of central intervals. For labels, the mean p(y = 1) in each tenth of [0, 1] that
    /// holds a prediction.
    pub expected: Vec<f64>,
    /// The share of targets inside each interval. For labels, the share of ones.
    pub observed: Vec<f64>,
}

impl Likelihood {
    /// Scores normal marginals of f against targets.
    pub fn metrics(&self, latent: &Prediction, y: &ArrayRef1<f64>) -> Result<Metrics> {
        let log_density = self.log_density(latent, y)?;
        let errors = self.observe(latent)?.mean - y;
        let has_intervals = !self.is_binary() && !matches!(self.family, Family::Custom { .. });
        let quantiles = has_intervals.then(|| self.quantiles(latent, y)).transpose()?;
        Ok(Metrics {
            rmse: compute_scalar(|| Var::constant(&errors).square().mean().sqrt())?,
            mean_log_density: (log_density / y.len() as f64).sum(),
            coverage: quantiles.map(|quantiles| coverage(&quantiles, 0.95)),
            accuracy: self.is_binary().then(|| share(&errors, |error| error.abs() < 0.5)),
        })
    }

    /// The calibration of normal marginals of f against targets. A custom likelihood has none.
    pub fn calibration(&self, latent: &Prediction, y: &ArrayRef1<f64>) -> Result<Calibration> {
        self.check_pair(latent, y)?;
        let (expected, observed) = if self.is_binary() {
            let mut bins = [(0.0, 0.0, 0.0); 10];
            for (probability, label) in self.observe(latent)?.mean.iter().zip(y) {
                let (count, probabilities, ones) = &mut bins[((10.0 * probability) as usize).min(9)];
                (*count, *probabilities, *ones) = (*count + 1.0, *probabilities + probability, *ones + label);
            }
            bins.iter()
                .filter(|bin| bin.0 > 0.0)
                .map(|(count, sum, ones)| (sum / count, ones / count))
                .unzip()
        } else {
            let quantiles = self.quantiles(latent, y)?;
            (1..20).map(|k| f64::from(k) / 20.0).map(|level| (level, coverage(&quantiles, level))).unzip()
        };
        Ok(Calibration { expected, observed })
    }

    /// Where each target falls in its predictive distribution, from 0 to 1: uniform if the model is right.
    ///
    /// Without a closed form it is the target's rank among seeded draws, with ties broken at random.
    fn quantiles(&self, latent: &Prediction, y: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        const DRAWS: usize = 399;
        if self.is_gaussian() {
            let observed = self.observe(latent)?;
            let z = (y - observed.mean) / observed.variance.sqrt();
            return compute(|| 0.5 * (Var::constant(&z) * -(0.5f64.sqrt())).erfc());
        }
        let rng = &mut seeded(0);
        let rank = |(row, &target): (usize, &f64)| {
            let f = normal(DRAWS, rng) * latent.variance[row].sqrt() + latent.mean[row];
            let draws = self.draw(&f.insert_axis(Axis(0)), rng)?;
            let count =
                |test: fn(&f64, &f64) -> bool| draws.iter().filter(|y| test(y, &target)).count() as f64;
            Ok((count(f64::lt) + rng.random::<f64>() * (count(f64::eq) + 1.0)) / (DRAWS + 1) as f64)
        };
        y.iter().enumerate().map(rank).collect()
    }
}

fn coverage(quantiles: &ArrayRef1<f64>, level: f64) -> f64 {
    share(quantiles, |quantile| (quantile - 0.5).abs() <= 0.5 * level)
}

fn share(values: &ArrayRef1<f64>, test: impl Fn(f64) -> bool) -> f64 {
    values.iter().filter(|&&value| test(value)).count() as f64 / values.len() as f64
}

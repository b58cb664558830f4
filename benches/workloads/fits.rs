//! Whole fits of Gaussian processes with default settings, each scored on new rows.

use curvlab::ad_core::ndarray::{Array1, Array2, Axis, s};
use curvlab::ad_core::random::normal;
use curvlab::gp::Gp;

use crate::inputs::Inputs;
use crate::suite::{Job, Result, Suite, call};

const NEW_ROWS: usize = 1000;

pub fn add(suite: &mut Suite) {
    // Sizes are [rows, input columns].
    suite.add("regression_small", |i| split(i, [100, 2], wave), &[REGRESS]);
    suite.add("regression_medium", |i| split(i, [1000, 8], wave), &[REGRESS]);
    suite.add("regression_large", |i| split(i, [10_000, 4], wave), &[REGRESS]);
    suite.add("labels_separable", |i| split(i, [300, 2], |sum, _| f64::from(sum > 0.0)), &[CLASSIFY]);
    suite.add(
        "labels_wide",
        |i| split(i, [400, 30], |sum, noise| f64::from(wave(sum, noise) > 0.0)),
        &[CLASSIFY],
    );
    suite.add(
        "labels_three",
        |i| split(i, [300, 4], |sum, noise| wave(sum, noise).round().clamp(-1.0, 1.0)),
        &[CLASSIFY],
    );
}

/// The rows to fit, and those to score.
type Split = [(Array2<f64>, Array1<f64>); 2];

const REGRESS: Job<Split> = ("fit", |[(x, y), (x_new, y_new)], _| {
    call(move || Ok(Gp::default().fit(&x, &y)?.metrics(&x_new, &y_new)?.mean_log_density))
});

const CLASSIFY: Job<Split> = ("fit", |[(x, y), (x_new, y_new)], _| {
    call(move || Ok(Gp::default().fit_classes(&x, &y)?.metrics(&x_new, &y_new)?.mean_log_density))
});

fn wave(sum: f64, noise: f64) -> f64 {
    sum.sin() + 0.3 * noise
}

/// Each target is a function of the sum of up to three columns, and of a standard normal noise.
fn split(inputs: &mut Inputs, [rows, columns]: [usize; 2], target: fn(f64, f64) -> f64) -> Result<Split> {
    let mut part = |suffix: &str, rows: usize| -> Result<_> {
        let x = inputs.normal(&format!("x{suffix}"), (rows, columns))?;
        let mut y = x.slice(s![.., ..columns.min(3)]).sum_axis(Axis(1));
        let y = inputs.draw(&format!("y{suffix}"), |rng| {
            y.zip_mut_with(&normal(rows, rng), |sum, &noise| *sum = target(*sum, noise));
            Ok(y)
        })?;
        Ok((x, y))
    };
    Ok([part("", rows)?, part("_new", NEW_ROWS)?])
}

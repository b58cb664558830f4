//! Whole fits on generated data whose truth is known.

use std::f64::consts::TAU;
use std::ops::ControlFlow;

use gp::ad_core::random::rand_distr::Poisson;
use gp::ad_core::random::{RngExt, normal, seeded};
use gp::ndarray::{Array1, Axis, array, s};
use gp::*;

use crate::support::{assert_close, given, labels, methods, refused, wave};

fn parameter(model: &Model, name: &str) -> Vec<f64> {
    model.hyperparameters().into_iter().find(|(found, _)| found == name).unwrap().1
}

#[test]
fn the_defaults_find_the_noise_and_the_columns_that_matter() -> Result<()> {
    let rng = &mut seeded(0);
    let x = normal((200, 3), rng) * array![1e3, 1.0, 1e-3];
    let y = (&x.column(0) / 500.0).sin() + 0.1 * normal(200, rng);
    for method in methods() {
        let model = Gp::default().method(method).inducing(16).fit(&x, &y)?;
        assert!(model.report().converged, "{method}: {}", model.report().stop);
        // A variance from 200 rows has a relative standard error of 0.1.
        assert!((parameter(&model, "likelihood.noise")[0] / 0.01 - 1.0).abs() < 0.4, "{method}");
        let lengths = Array1::from(parameter(&model, "rbf.length_scale")) / array![1e3, 1.0, 1e-3];
        assert!(lengths[1].min(lengths[2]) > 10.0 * lengths[0], "{method}: {lengths}");
    }
    Ok(())
}

#[test]
fn a_quickly_varying_function_is_not_taken_for_noise() -> Result<()> {
    let x = Array1::<f64>::linspace(0.0, 1.0, 300);
    let y = (90.0 * &x).sin() + 0.1 * normal(300, &mut seeded(0));
    let x = x.insert_axis(Axis(1));
    assert!(Gp::default().inducing(64).fit(&x, &y)?.metrics(&x, &y)?.rmse < 0.11);
    Ok(())
}

#[test]
fn a_seasonal_series_on_a_trend_extrapolates() -> Result<()> {
    let x = Array1::<f64>::linspace(1990.0, 2010.0, 240);
    let y = 3.0 * (&x * (TAU / 1.3)).sin() + 1.5 * &x + 0.2 * normal(240, &mut seeded(0));
    let x = x.insert_axis(Axis(1));
    let gp = Gp::exact().kernel("rbf+periodic*matern32+linear".parse()?);
    let model = gp.fit(&x.slice(s![..200, ..]), &y.slice(s![..200]))?;
    assert!((parameter(&model, "periodic.period")[0] - 1.3).abs() < 0.01);
    assert!(model.metrics(&x.slice(s![200.., ..]), &y.slice(s![200..]))?.rmse < 0.3);
    Ok(())
}

#[test]
fn every_optimiser_reaches_the_same_bound() -> Result<()> {
    let (x, y) = wave(300, 1, 0);
    for (likelihood, y) in [("gaussian", y.clone()), ("bernoulli", labels(&y))] {
        let gp = Gp::svgp().likelihood(likelihood.parse()?).inducing(8).max_iterations(3000);
        let best = gp.fit(&x, &y)?.report().objective;
        for (form, training) in [
            (Form::Unwhitened, Training::NaturalLbfgs),
            (Form::Whitened, Training::Lbfgs),
            (Form::Whitened, Training::Adam { learning_rate: 0.03, batch_size: None }),
            (Form::Whitened, Training::Adam { learning_rate: 0.03, batch_size: Some(128) }),
            (
                Form::Unwhitened,
                Training::NaturalAdam { step: 0.3, learning_rate: 0.03, batch_size: Some(128) },
            ),
        ] {
            let model = gp.clone().method(Method::Svgp(form)).training(training).fit(&x, &y)?;
            let FitReport { objective, converged, .. } = model.report();
            // A hundredth of a nat for each row.
            assert!(
                *converged && (objective - best).abs() < 3.0,
                "{likelihood} {training:?}: {objective} for {best}"
            );
        }
    }
    Ok(())
}

#[test]
fn each_likelihood_recovers_the_latent_function() -> Result<()> {
    let rng = &mut seeded(0);
    let x = Array1::<f64>::linspace(-3.0, 3.0, 400);
    let (f, x) = (1.5 * (1.5 * &x).sin(), x.insert_axis(Axis(1)));
    let mut with_outliers = &f + 0.1 * normal(400, rng);
    with_outliers.slice_mut(s![..;10]).mapv_inplace(|y| y + 1e3);
    for (name, y, truth) in [
        ("probit", labels(&(&f + normal(400, rng))), f.clone()),
        ("poisson", f.mapv(|f| rng.sample(Poisson::new((f + 6.0).exp()).unwrap())), &f + 6.0),
        ("student-t", with_outliers, f.clone()),
    ] {
        let model = Gp::default().likelihood(name.parse()?).inducing(14).fit(&x, &y)?;
        let Prediction { mean, variance } = model.predict_latent(&x)?;
        assert!(model.report().converged && variance.iter().all(|&v| v < 0.25), "{name}");
        assert!(((mean - truth) / variance.sqrt()).iter().all(|z| z.abs() < 4.0), "{name}");
    }
    Ok(())
}

#[test]
fn many_rows_take_subsamples_and_minibatches_to_the_same_fit() -> Result<()> {
    let (x, y) = wave(51_000, 1, 0);
    for gp in [Gp::sgpr(), Gp::svgp()] {
        let model = gp.inducing(12).fit(&x, &y)?;
        assert!(model.report().converged);
        // The noise's standard deviation is 0.2, and the log density of a row has the standard deviation √½.
        let expected = -0.5 * (TAU * 0.04).ln() - 0.5;
        assert!((model.report().objective / 51_000.0 - expected).abs() < 4.0 * (0.5 / 51_000.0f64).sqrt());
    }
    Ok(())
}

#[test]
fn fixed_parameters_stay_and_shared_ones_stay_shared() -> Result<()> {
    let (x, y) = wave(50, 2, 0);
    let kernel = Kernel::rbf().isotropic().with("variance", 0.7)?.fix("variance")?;
    let (points, mean) = (wave(7, 2, 1).0, Mean::linear().with("constant", 0.1)?.fix("constant")?);
    let likelihood = Likelihood::student_t().learn("degrees_of_freedom")?;
    let gp = Gp::default().kernel(kernel).mean(mean).likelihood(likelihood).inducing_points(&points);
    let model = gp.fix_inducing().fit(&x, &y)?;
    assert_eq!(
        (parameter(&model, "rbf.variance"), parameter(&model, "mean.constant")),
        (vec![0.7], vec![0.1])
    );
    assert_eq!(parameter(&model, "rbf.length_scale").len(), 1);
    assert_ne!(parameter(&model, "likelihood.degrees_of_freedom"), [4.0]);
    assert_eq!(model.inducing_points().unwrap(), points);

    for method in methods() {
        let rigid = given(method)?.kernel("constant".parse::<Kernel>()?.fix("variance")?).mean(Mean::zero());
        let model =
            rigid.likelihood(Likelihood::gaussian().fix("noise")?).inducing(1).fix_inducing().fit(&x, &y)?;
        assert!(model.report().converged && model.report().iterations == 0);
    }
    Ok(())
}

#[test]
fn progress_is_reported_and_can_end_the_fit() -> Result<()> {
    let (x, y) = wave(60, 2, 0);
    for gp in methods().map(|method| Gp::default().method(method).inducing(10)) {
        let mut seen = Vec::new();
        let stopped = gp.fit_with(&x, &y, |progress| {
            seen.push(progress.objective);
            if progress.iteration == 4 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let limited = gp.max_iterations(4).fit(&x, &y)?;
        assert!(seen.len() == 5 && seen.is_sorted());
        for (model, reason) in [(stopped, "it was interrupted"), (limited, "the iterations ran out")] {
            let report = model.report();
            assert_eq!(
                (&report.trace, report.iterations, report.converged, &*report.stop),
                (&seen, 4, false, reason)
            );
            assert!(report.objective >= seen[4] - 1e-9);
        }
    }
    Ok(())
}

#[test]
fn a_raised_jitter_is_reported() -> Result<()> {
    let (x, y) = wave(20, 1, 0);
    let gp = given(Method::Sgpr(Bound::Collapsed))?.max_iterations(0).jitter(Jitter::Relative(0.0));
    let repeated = gp.clone().inducing_points(&x.select(Axis(0), &[0, 1, 0, 1, 0, 1, 0, 1])).fit(&x, &y)?;
    let distinct = gp.inducing_points(&x.slice(s![..2, ..])).fit(&x, &y)?;
    assert_eq!((repeated.report().jitter, repeated.report().jitter_increases), (Jitter::Relative(1e-12), 1));
    assert_eq!(distinct.report().jitter_increases, 0);
    assert_close(&repeated.predict(&x)?.mean, &distinct.predict(&x)?.mean, 1e-8);
    Ok(())
}

#[test]
fn a_diverging_optimiser_says_so() {
    let (x, y) = wave(30, 1, 0);
    refused(
        Gp::svgp().training(Training::Adam { learning_rate: 1e4, batch_size: None }).fit(&x, &y),
        "learning rate",
    );
}

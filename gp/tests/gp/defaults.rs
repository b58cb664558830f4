//! What a fit does when nothing is chosen for it.

use std::f64::consts::{PI, TAU};

use approx::assert_relative_eq;
use gp::ad_core::random::rand::seq::SliceRandom;
use gp::ad_core::random::{Rng, RngExt, normal, seeded};
use gp::ndarray::{Array1, Array2, ArrayView1, Axis, array, s};
use gp::*;

use crate::support::{assert_close, methods, refused, wave};

/// Days in a random order, with a yearly cycle, a shorter one, and noise of standard deviation 0.3.
fn daily(days: usize, cycle: f64) -> (Array2<f64>, Array1<f64>) {
    let (mut day, rng) = (Array1::range(0.0, days as f64, 1.0).to_vec(), &mut seeded(0));
    day.shuffle(rng);
    let day = Array1::from(day);
    let y = 10.0
        + 5.0 * (&day * (TAU / 365.25)).sin()
        + 3.0 * (&day * (TAU / cycle)).sin()
        + 0.3 * normal(days, rng);
    (day.insert_axis(Axis(1)), y)
}

fn cube(rows: usize, columns: usize, rng: &mut impl Rng) -> Array2<f64> {
    Array2::from_shape_simple_fn((rows, columns), || rng.random())
}

#[test]
fn a_weekly_cycle_is_not_taken_for_noise() -> Result<()> {
    let (x, y) = daily(1500, 7.0);
    let fit = |gp: Gp| gp.fit(&x.slice(s![300.., ..]), &y.slice(s![300..]));
    let error = |model: &Model| model.metrics(&x.slice(s![..300, ..]), &y.slice(s![..300])).map(|m| m.rmse);
    // Missing the cycle gives 2.1.
    let model = fit(Gp::default())?;
    assert!(model.method() == Method::Exact && model.report().converged && error(&model)? < 0.55);

    // The bound is level in the number of points, and still a budget that is too small says so.
    let limited = fit(Gp::sgpr().max_inducing(128))?;
    assert!(error(&limited)? > 2.0 && limited.report().growth == Some(Growth::Budget));
    assert!(limited.report().stop.contains("budget"));
    Ok(())
}

#[test]
fn inducing_points_are_added_until_more_would_not_help() -> Result<()> {
    let (x, y) = daily(3200, 50.0);
    let model = Gp::default().fit(&x, &y)?;
    // There are 64 cycles, and each needs a few points.
    assert!(model.report().growth == Some(Growth::Enough) && model.inducing_points().unwrap().nrows() >= 256);
    assert!((model.likelihood().get("noise")?[0] / 0.09).ln().abs() < 4.0 * (2.0 / 3200f64).sqrt());

    let (x, y) = wave(3200, 1, 0);
    let model = Gp::default().fit(&x, &y)?;
    assert_eq!((model.report().growth, model.inducing_points().unwrap().nrows()), (Some(Growth::Enough), 64));
    Ok(())
}

#[test]
fn without_noise_a_point_on_every_row_is_the_exact_gp_and_converges() -> Result<()> {
    let x = cube(350, 2, &mut seeded(0)) * 15.0 - array![5.0, 0.0];
    let y = x.map_axis(Axis(1), |row| {
        let (u, v) = (row[0], row[1]);
        (v - 5.1 * (u / TAU).powi(2) + 5.0 * u / PI - 6.0).powi(2)
            + 10.0 * (1.0 - 0.125 / PI) * u.cos()
            + 10.0
    });
    let (known, targets) = (x.slice(s![..50, ..]), y.slice(s![..50]));
    let exact = Gp::default().fit(&known, &targets)?;
    assert!(exact.report().converged);
    let errors = (exact.predict(&x)?.mean - &y) / exact.predict(&x)?.variance.sqrt();
    assert!(
        errors.iter().all(|z| z.abs() < 4.0) && exact.metrics(&known, &targets)?.rmse < 1e-4 * y.std(0.0)
    );
    for gp in [Gp::sgpr(), Gp::svgp().inducing(60), Gp::sgpr().inducing_points(&known)] {
        let model = Model::from_json(&gp.fit(&known, &targets)?.to_json()?)?;
        assert!(model.report().converged && model.method() != Method::Exact);
        assert_eq!((model.inducing_points(), model.q(Form::Whitened)?.mean().len()), (Some(known), 50));
        assert_eq!(model.predict(&x)?, exact.predict(&x)?);
    }
    Ok(())
}

#[test]
fn intervals_are_right_on_few_rows() -> Result<()> {
    let functions: [fn(ArrayView1<f64>) -> f64; 4] = [
        |x| (5.0 * (&x - 0.5).sum() / (x.len() as f64).sqrt() + 1.0).sin(),
        |x| x.indexed_iter().map(|(d, x)| (5.0 * x + d as f64).sin() / (1 + d) as f64).sum(),
        |x| (&x - 0.3).pow2().sum(),
        |x| (-(&x - 0.6).pow2().sum() / (0.08 * x.len() as f64)).exp(),
    ];
    let (rng, mut gain) = (&mut seeded(0), 0.0);
    for (rows, columns) in [(8, 1), (8, 8), (15, 4), (30, 8)] {
        let (mut averaged, mut plain) = (Vec::new(), Vec::new());
        for (function, noise) in functions.iter().flat_map(|f| [0.0, 0.03, 0.1, 0.3].map(|noise| (f, noise)))
        {
            let x = cube(rows + 100, columns, rng);
            let f = x.map_axis(Axis(1), function);
            let y = &f + noise * f.std(0.0) * normal(f.len(), rng);
            for (gp, scores) in
                [(Gp::default(), &mut averaged), (Gp::default().estimate(Estimate::Evidence), &mut plain)]
            {
                let model = gp.fit(&x.slice(s![..rows, ..]), &y.slice(s![..rows]))?;
                let metrics = model.metrics(&x.slice(s![rows.., ..]), &y.slice(s![rows..]))?;
                scores.push([metrics.coverage.unwrap(), metrics.mean_log_density]);
            }
        }
        let [averaged, plain] =
            [averaged, plain].map(|scores| Array2::from(scores).mean_axis(Axis(0)).unwrap());
        assert!((0.88..=0.99).contains(&averaged[0]), "{rows} × {columns}: {averaged}");
        gain += averaged[1] - plain[1];
    }
    assert!(gain > 0.0, "the log density is {gain} above that of the greatest evidence");
    Ok(())
}

#[test]
fn an_averaged_model_is_the_mixture_of_its_draws_in_any_units() -> Result<()> {
    let ((x, y), x_new) = (wave(12, 2, 0), wave(4, 2, 1).0);
    let model = Gp::default().fit(&x, &y)?;
    let file: serde_json::Value = serde_json::from_str(&model.to_json()?).unwrap();
    let (draws, objective) = (crate::support::matrix(&file["draws"], 5), Gp::exact().objective(&x, &y)?);
    assert_eq!((draws.nrows(), model.hyperparameter_draws()), (32, 32));
    let (mut mean, mut square) = (Array1::zeros(4), Array2::zeros((4, 4)));
    let outer = |mean: &Array1<f64>| mean * &mean.view().insert_axis(Axis(1));
    for draw in draws.rows() {
        let one = objective.model(&draw)?;
        mean += &(one.predict(&x_new)?.mean / 32.0);
        square += &((one.covariance(&x_new, Output::Observed)? + outer(&one.predict(&x_new)?.mean)) / 32.0);
    }
    let (found, covariance) = (model.predict(&x_new)?, square - outer(&mean));
    assert_close(&found.mean, &mean, 1e-10);
    assert_close(&found.variance, &covariance.diag(), 1e-10);
    assert_close(&model.covariance(&x_new, Output::Observed)?, &covariance, 1e-10);

    let units = array![1e-4, 1e5];
    let scaled = Gp::default().fit(&(&x * &units), &(1e3 * &y + 7e3))?.predict(&(&x_new * &units))?;
    assert_close(&(scaled.mean / 1e3 - 7.0), &found.mean, 1e-4);
    assert_close(&(scaled.variance / 1e6), &found.variance, 1e-4);
    Ok(())
}

#[test]
fn priors_can_be_set_or_left_out() -> Result<()> {
    // With a kernel of zero, y ~ N(0, s). The log evidence's slope in log s is (Σy² / s − N) / 2.
    let (x, y) = wave(10, 1, 0);
    let squares = y.dot(&y);
    let nothing = Kernel::constant().with("variance", 1e-30)?.fix("variance")?;
    let gp = Gp::exact().kernel(nothing).mean(Mean::zero()).tolerance(0.0);
    let fitted = |gp: Gp| gp.fit(&x, &y)?.likelihood().get("noise").map(|noise| noise[0]);
    let under = |prior| fitted(gp.clone().likelihood(Likelihood::gaussian().prior("noise", prior)?));
    assert_relative_eq!(
        fitted(gp.clone().estimate(Estimate::Evidence))?,
        squares / 10.0,
        max_relative = 1e-5
    );
    assert_relative_eq!(under(Prior::flat())?, squares / 10.0, max_relative = 1e-5);
    let s = under(Prior::log_normal(3.0, 0.5))?;
    assert_relative_eq!(0.5 * (squares / s - 10.0), (s / 3.0).ln() / 0.25, max_relative = 1e-4);
    let s = under(Prior::gamma(8.0, 2.0))?;
    assert_relative_eq!(0.5 * (squares / s - 10.0), 2.0 * s - 8.0, max_relative = 1e-4);

    // A constant mean with the prior N(1, 0.5²), under unit noise.
    let mean = Mean::constant().prior("constant", Prior::normal(1.0, 0.5))?;
    let model =
        gp.mean(mean).likelihood(Likelihood::gaussian().with("noise", 1.0)?.fix("noise")?).fit(&x, &y)?;
    let constant = (y.sum() + 4.0) / 14.0;
    assert_relative_eq!(model.mean().get("constant")?[0], constant, max_relative = 1e-5);
    assert_relative_eq!(
        model.report().objective,
        -0.5 * (&y - constant).pow2().sum() - 5.0 * TAU.ln(),
        epsilon = 1e-4
    );

    refused(Kernel::rbf().prior("variance", Prior::normal(0.0, 1.0)), "log-normal or gamma");
    refused(Mean::constant().prior("constant", Prior::gamma(1.0, 1.0)), "use a normal");
    refused(Kernel::rbf().prior("variance", Prior::log_normal(0.0, 1.0)), "above zero");
    Ok(())
}

#[test]
fn a_custom_kernel_gives_the_same_fit_in_any_units() -> Result<()> {
    let (x, y) = wave(120, 2, 0);
    let shape =
        |p: Hyperparameters, a: ad_core::Var, b| (-0.5 * ((a - b) / p.get("width")).square().sum()).exp();
    let with_size = Kernel::custom(move |p, a, b| p.get("size").square() * shape(p, a, b));
    let cubic = Kernel::custom(|p, a, b| (p.get("width") + a.dot(b)).powi(3));
    for kernel in [with_size.parameter("size", Domain::Positive, &[1.0])?, Kernel::custom(shape), cubic] {
        let has_size = kernel.get("size").is_ok();
        let gp = Gp::default().kernel(kernel.parameter("width", Domain::Positive, &[1.0])?);
        let expected = gp.fit(&x, &y)?;
        assert_eq!(expected.kernel().get("fitted_amplitude").is_err(), has_size);
        for (inputs, targets) in [(1e3, 1e3), (1.0, 1e3), (1e-3, 1.0)] {
            let found = gp.fit(&(&x * inputs), &(&y * targets))?;
            let [noise, scaled] =
                [&expected, &found].map(|model| model.likelihood().get("noise").unwrap()[0]);
            assert_relative_eq!(scaled, noise * targets * targets, max_relative = 0.01);
            assert_close(&(found.predict(&(&x * inputs))?.mean / targets), &expected.predict(&x)?.mean, 0.01);
        }
    }
    Ok(())
}

#[test]
fn labels_are_regressed_only_on_request() -> Result<()> {
    let x = wave(12, 1, 0).0;
    for values in [&[0.0, 1.0, 2.0][..], &[-1.0, 1.0], &[0.0, 1.0], &[3.0, 5.0, 8.0, 9.0]] {
        let y = Array1::from_iter(values.iter().copied().cycle().take(12));
        refused(Gp::default().fit(&x, &y), "fit_classes");
        assert_eq!(Gp::default().max_iterations(0).fit_classes(&x, &y)?.classes(), values);
        for gp in methods()
            .map(|method| Gp::default().method(method))
            .chain([Gp::default().likelihood("gaussian".parse()?)])
        {
            assert!(gp.max_iterations(0).fit(&x, &y)?.likelihood().is_gaussian());
        }
    }
    assert!(
        !looks_like_classes(&array![1.0, 2.0, 3.0, 4.0])
            && !looks_like_classes(&array![0.0, 0.5, 0.0, 0.5, 0.0, 0.5])
    );
    Ok(())
}

//! Likelihoods that differ between rows, and kernels on some of the columns, against closed forms.

use std::f64::consts::TAU;

use approx::assert_relative_eq;
use gp::ad_core::linalg::Cholesky;
use gp::ad_core::random::rand_distr::Poisson;
use gp::ad_core::random::{RngExt, normal, seeded};
use gp::ndarray::{Array1, Array2, Axis, array, concatenate, s};
use gp::*;

use crate::support::{assert_close, dense_posterior, given, methods, refused, wave};

fn with_column(x: &Array2<f64>, last: &Array1<f64>) -> Array2<f64> {
    concatenate![Axis(1), *x, last.view().insert_axis(Axis(1))]
}

/// With a point on every row, each method is the GP with these noise variances.
fn assert_is_exact(
    likelihood: &Likelihood,
    inputs: [&Array2<f64>; 2],
    y: &Array1<f64>,
    noises: [&Array1<f64>; 2],
) -> Result<()> {
    let [x, x_new] = inputs.map(|x| x.slice(s![.., ..2]).to_owned());
    for method in methods() {
        let gp = given(method)?.mean(Mean::zero()).likelihood(likelihood.clone()).inducing_points(&x);
        let model = gp.jitter(Jitter::Relative(0.0)).max_iterations(0).fit(inputs[0], y)?;
        let (model, k) = (Model::from_json(&model.to_json()?)?, model.kernel());
        let noisy = k.covariance(&x)? + Array2::from_diag(noises[0]);
        let (evidence, mean, covariance) =
            dense_posterior(&noisy, y, &k.cross(&x, &x_new)?, &k.covariance(&x_new)?)?;
        assert_relative_eq!(model.report().objective, evidence, max_relative = 1e-9);
        assert_close(&model.predict(inputs[1])?.mean, &mean, 1e-9);
        assert_close(&model.covariance(inputs[1], Output::Latent)?, &covariance, 1e-9);
        assert_close(
            &model.covariance(inputs[1], Output::Observed)?,
            &(&covariance + Array2::from_diag(noises[1])),
            1e-9,
        );
        let variance = &covariance.diag() + noises[1];
        assert_close(
            &model.log_density(inputs[1], Output::Observed, &mean)?,
            &(-0.5 * (TAU * variance).ln()),
            1e-8,
        );
        refused(model.likelihood().observe(&model.predict_latent(inputs[1])?), "differs between rows");
    }
    Ok(())
}

#[test]
fn known_noise() -> Result<()> {
    let ((x, y), x_new) = (wave(15, 2, 0), wave(4, 2, 1).0);
    let noises = [&Array1::linspace(0.01, 0.5, 15), &array![0.0, 0.1, 1.0, 3.0]];
    let mut inputs = with_column(&x, noises[0]);
    assert_is_exact(&Likelihood::known_noise(), [&inputs, &with_column(&x_new, noises[1])], &y, noises)?;

    let gp = Gp::default().likelihood(Likelihood::known_noise());
    let model = gp.fit(&inputs, &y)?;
    assert_eq!((model.input_dim(), model.kernel().get("length_scale")?.len()), (3, 2));
    inputs[[4, 2]] = -1.0;
    refused(gp.fit(&inputs, &y), "row 4 of the inputs: its noise variance is -1");
    refused(model.predict(&inputs), "row 4 of the inputs");
    refused(gp.fit(&x.slice(s![.., ..1]), &y), "as the last column");
    Ok(())
}

#[test]
fn varying_noise_at_given_values() -> Result<()> {
    let ((x, y), x_new, z) = (wave(15, 2, 0), wave(4, 2, 1).0, wave(3, 2, 2).0);
    let (weights, smooth) = (array![1.0, -2.0, 0.5], Kernel::rbf().with("length_scale", 1.5)?);
    let likelihood = (Likelihood::varying_noise().with("noise", 0.1)?.with("length_scale", 1.5)?)
        .with_each("weights", &weights.to_vec())?
        .with_each("points", &z.flatten().to_vec())?;
    let k_zz: Array2<f64> = smooth.covariance(&z)? + 1e-6 * Array2::eye(3);
    let lower = Cholesky::new(&k_zz)?;
    let noise = |x| Ok::<_, Error>(0.1 * weights.dot(&lower.solve_lower(&smooth.cross(&z, x)?)?).exp());
    assert_is_exact(&likelihood, [&x, &x_new], &y, [&noise(&x)?, &noise(&x_new)?])
}

#[test]
fn varying_noise_is_learned() -> Result<()> {
    let x = Array1::<f64>::linspace(0.0, 1000.0, 400);
    let deviation = 5.0 * (&x * 0.003).exp();
    let y = 100.0 * (&x * 0.01).sin() + &deviation * normal(400, &mut seeded(0));
    let x = x.insert_axis(Axis(1));
    for gp in [Gp::default(), Gp::sgpr().inducing(12)] {
        let model = gp.likelihood(Likelihood::varying_noise()).fit(&x, &y)?;
        let noise = model.predict(&x)?.variance - model.predict_latent(&x)?.variance;
        // The variance spans a factor of 400. Fifty rows give its logarithm to 0.2.
        assert!(
            model.report().converged && (noise / deviation.pow2()).ln().iter().all(|error| error.abs() < 0.8)
        );
    }
    Ok(())
}

#[test]
fn an_exposure_is_an_offset_in_the_logarithm_of_the_rate() -> Result<()> {
    let (x, rng) = (wave(150, 1, 0).0, &mut seeded(1));
    let (f, exposure) = (x.column(0).sin() - 5.0, 500.0 * normal(150, rng).exp());
    let y = (f.exp() * &exposure).mapv(|rate| rng.sample(Poisson::new(rate).unwrap()));
    let (inputs, gp) = (with_column(&x, &exposure), Gp::default().likelihood(Likelihood::poisson_exposure()));
    let model = Model::from_json(&gp.fit(&inputs, &y)?.to_json()?)?;
    let latent = model.predict_latent(&inputs)?;
    assert!(((&latent.mean - &f) / latent.variance.sqrt()).iter().all(|z| z.abs() < 4.0));
    assert_close(
        &model.predict(&inputs)?.mean,
        &((&latent.mean + 0.5 * &latent.variance).exp() * &exposure),
        1e-12,
    );

    // The same bound, from a plain Poisson model whose mean adds a column of log exposures.
    let offset = (Mean::linear().with("offset", 0.0)?.with_each("weights", &[0.0, 1.0])?)
        .with("constant", model.mean().get("constant")?[0])?;
    let points = model.inducing_points().unwrap().to_owned();
    let plain =
        (Gp::svgp().likelihood(Likelihood::poisson()).kernel(model.kernel().clone().on(&[0])?).mean(offset))
            .inducing_points(&with_column(&points, &Array1::zeros(points.nrows())))
            .q(model.q(Form::Whitened)?)
            .objective(&with_column(&x, &exposure.ln()), &y)?;
    assert_relative_eq!(plain.value(plain.start())?, model.report().objective, max_relative = 1e-9);
    refused(gp.fit(&with_column(&x, &Array1::zeros(150)), &y), "its exposure is 0");
    Ok(())
}

#[test]
fn any_kernel_on_chosen_columns_is_that_kernel_on_those_columns_alone() -> Result<()> {
    let x = wave(6, 4, 0).0;
    let (part, own) = (x.select(Axis(1), &[3, 0, 1]), Kernel::custom(|_, a, b| (1.0 + a.dot(b)).square()));
    for kernel in Kernel::NAMES.iter().map(|name| name.parse().unwrap()).chain([own]) {
        let chosen = Kernel::on(kernel.clone(), &[3, 0, 1])?;
        assert_close(&chosen.covariance(&x)?, &kernel.covariance(&part)?, 1e-14);
        assert_close(&chosen.diagonal(&x)?, &kernel.diagonal(&part)?, 1e-14);
        if let Ok(fourier) = FourierFeatures::new(&chosen, 4, 5, &mut seeded(0)) {
            assert_close(
                &fourier.features(&x)?,
                &FourierFeatures::new(&kernel, 3, 5, &mut seeded(0))?.features(&part)?,
                1e-14,
            );
        }
    }
    let parsed: Kernel = "(rbf + linear[2])[0, 1] * periodic[3](period=2)".parse()?;
    assert_eq!(parsed.to_string(), "(rbf[0,1]+linear[2])*periodic[3]");
    refused(parsed.covariance(&part), "reads column 3");
    refused("rbf[0,0]".parse::<Kernel>(), "different columns");
    refused("rbf[age]".parse::<Kernel>(), "column's number");
    Ok(())
}

#[test]
fn each_term_starts_from_its_own_columns() -> Result<()> {
    let rng = &mut seeded(0);
    let x = normal((150, 2), rng) * array![1e-3, 30.0];
    let y = 2e3 * &x.column(0) + (&x.column(1) * (TAU / 7.0)).sin() + 0.1 * normal(150, rng);
    let model =
        Model::from_json(&Gp::default().kernel("rbf[0] + periodic[1]".parse()?).fit(&x, &y)?.to_json()?)?;
    assert_close(&Array1::from(model.kernel().get("period")?), &array![7.0], 1e-3);
    assert!(model.metrics(&x, &y)?.rmse < 0.12);
    Ok(())
}

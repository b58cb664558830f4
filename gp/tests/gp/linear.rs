//! Linear regression in natural parameters.

use gp::ad_core::linalg::{Cholesky, gram};
use gp::ad_core::random::{normal, seeded};
use gp::ndarray::{Array1, Array2, Axis, s};
use gp::*;

use crate::sine::Sine;
use crate::support::{assert_close, wave};

#[test]
fn both_updates_keep_the_prior_and_converge_at_any_step() -> Result<()> {
    let Sine { features, y, .. } = Sine::load()?;
    let hessian = gram(&features)? / -0.1;
    let gradient = |mean: &Array1<f64>| features.t().dot(&(&y - &features.dot(mean))) / 0.1;
    let (prior_mean, prior_precision) = (Array1::linspace(-1.0, 1.0, 20), Array1::linspace(0.5, 3.0, 20));
    let precision = Array2::from_diag(&prior_precision) - &hessian;
    let mean =
        Cholesky::new(&precision)?.solve(&(features.t().dot(&y) / 0.1 + &prior_precision * &prior_mean))?;

    let full_prior = FullNatural::new(prior_mean.clone(), Array2::from_diag(&prior_precision))?;
    let diagonal_prior = DiagonalNatural::new(prior_mean, prior_precision)?;
    for step in [0.1, 0.8, 1.0] {
        let (mut full, mut diagonal) =
            (FullNatural::isotropic(20, 9.0)?, DiagonalNatural::isotropic(20, 9.0)?);
        for _ in 0..(25.0 / step) as usize {
            full = blr_full_update(&full, &full_prior, &gradient(full.mean()), &hessian, step)?;
            let slope = gradient(diagonal.mean());
            diagonal = blr_diag_update(&diagonal, &diagonal_prior, &slope, &hessian.diag(), &hessian, step)?
                .posterior;
        }
        assert_close(full.mean(), &mean, 1e-9);
        assert_close(full.precision(), &precision, 1e-9);
        assert_close(diagonal.mean(), &mean, 1e-9);
        assert_close(diagonal.precision(), &precision.diag(), 1e-9);
    }
    Ok(())
}

#[test]
fn a_partial_step_is_linear_in_the_natural_parameters() -> Result<()> {
    let rng = &mut seeded(0);
    let mut random = || FullNatural::new(normal(4, rng), gram(&normal((9, 4), rng))?);
    let (current, prior, site) = (random()?, random()?, random()?);
    let (gradient, hessian) = (site.mean(), -site.precision());
    let updated = blr_full_update(&current, &prior, gradient, &hessian, 0.3)?;
    let target = prior.precision_mean()? + gradient - hessian.dot(current.mean());
    assert_close(&updated.precision_mean()?, &(0.7 * current.precision_mean()? + 0.3 * target), 1e-12);
    assert_close(
        updated.precision(),
        &(0.7 * current.precision() + 0.3 * (prior.precision() - &hessian)),
        1e-14,
    );
    assert_close(&updated.to_normal()?.covariance()?.dot(updated.precision()), &Array2::eye(4), 1e-12);
    Ok(())
}

#[test]
fn two_halves_give_the_posterior_of_one_batch_which_is_a_linear_gp() -> Result<()> {
    let ((x, y), x_new) = (wave(41, 5, 0), wave(4, 5, 1).0);
    let mut batch = LinearRegression::full(FullNatural::isotropic(5, 2.0)?, 0.3)?;
    let mut stream = batch.clone();
    batch.update(&x, &y)?;
    stream.update(&x.slice(s![..20, ..]), &y.slice(s![..20]))?;
    stream.update(&x.slice(s![20.., ..]), &y.slice(s![20..]))?;
    assert_close(stream.mean(), batch.mean(), 1e-13);
    assert_close(stream.weights()?.factor(), batch.weights()?.factor(), 1e-13);

    let gp = Gp::exact().kernel("linear(variance=2, offset=0)".parse()?).mean(Mean::zero());
    let gp = gp.likelihood(batch.likelihood().clone()).max_iterations(0).fit(&x, &y)?;
    assert_close(&stream.predict(&x_new)?.mean, &gp.predict(&x_new)?.mean, 1e-11);
    assert_close(&stream.predict(&x_new)?.variance, &gp.predict(&x_new)?.variance, 1e-11);
    let y_new = wave(4, 5, 1).1;
    for output in [Output::Latent, Output::Observed] {
        const DRAWS: usize = 20_000;
        let covariance = gp.covariance(&x_new, output)?;
        assert_close(&stream.covariance(&x_new, output)?, &covariance, 1e-11);
        let densities = gp.log_density(&x_new, output, &y_new)?;
        assert_close(&stream.log_density(&x_new, output, &y_new)?, &densities, 1e-10);
        // Whitened by the GP's own mean and covariance, each second moment has a variance of at most 2 / DRAWS.
        let centred = stream.sample(&x_new, output, DRAWS, &mut seeded(0))? - gp.predict(&x_new)?.mean;
        let whitened = Cholesky::new(&covariance)?.solve_lower(&centred.t())?;
        assert_close(
            &(gram(&whitened.t())? / DRAWS as f64),
            &Array2::eye(4),
            4.0 * (2.0 / DRAWS as f64).sqrt(),
        );
    }
    assert!((stream.metrics(&x_new, &y_new)?.rmse - gp.metrics(&x_new, &y_new)?.rmse).abs() < 1e-11);
    Ok(())
}

#[test]
fn the_diagonal_model_has_the_exact_mean_with_more_features_than_rows() -> Result<()> {
    let (x, y) = wave(12, 40, 0);
    let mut full = LinearRegression::full(FullNatural::isotropic(40, 1.0)?, 0.3)?;
    let mut diagonal = LinearRegression::diagonal(DiagonalNatural::isotropic(40, 1.0)?, 0.3)?;
    full.update(&x, &y)?;
    diagonal.update(&x, &y)?;
    assert_close(diagonal.mean(), full.mean(), 1e-7);
    let variances = (1.0 + x.pow2().sum_axis(Axis(0)) / 0.3).recip();
    assert_close(&diagonal.weights()?.covariance()?.diag(), &variances, 1e-14);
    assert_close(&diagonal.predict_latent(&x)?.variance, &x.pow2().dot(&variances), 1e-14);
    Ok(())
}

#[test]
fn fourier_features_estimate_their_kernel() -> Result<()> {
    const FREQUENCIES: usize = 20_000;
    let x = wave(4, 2, 0).0;
    for name in ["rbf", "matern12", "matern32", "matern52", "rational_quadratic(alpha=0.7)"] {
        let kernel = name.parse::<Kernel>()?.with_each("length_scale", &[0.8, 2.0])?.with("variance", 3.0)?;
        let features = FourierFeatures::new(&kernel, 2, FREQUENCIES, &mut seeded(0))?.features(&x)?;
        // Each frequency adds σ² cos(·), whose standard deviation is at most σ².
        assert_close(&gram(&features.t())?, &kernel.covariance(&x)?, 3.0 / (FREQUENCIES as f64).sqrt());
    }
    Ok(())
}

//! A result for two rows never depends on a third, however far away that is.

use approx::assert_relative_eq;
use gp::ad_core::random::seeded;
use gp::ndarray::{Array1, Array2, Axis, array, concatenate, s};
use gp::*;

use crate::support::{assert_close, given, methods, wave};

const FAR: [f64; 4] = [1e4, 1e9, 1e20, 1e50];

fn with_row(x: &Array2<f64>, far: f64) -> Array2<f64> {
    concatenate![Axis(0), *x, Array2::from_elem((1, x.ncols()), far)]
}

#[test]
fn a_posterior_covariance_has_its_closed_form() -> Result<()> {
    let kernel = Kernel::rbf().with("length_scale", 1.0)?.with("variance", 1.0)?;
    let gp =
        Gp::exact().kernel(kernel).mean(Mean::zero()).likelihood(Likelihood::gaussian().with("noise", 1.0)?);
    let model = gp.max_iterations(0).fit(&array![[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]], &array![0.0, 1.0])?;
    // k(a, b) − kₐᵀ(K + I)⁻¹k_b, where kₐ = (1, c) and k_b = (e^−½, e⁻¹).
    let (c, near, next) = ((-1.5f64).exp(), (-0.5f64).exp(), (-1f64).exp());
    let expected = near - ((2.0 - c * c) * near + c * next) / (4.0 - c * c);
    for far in FAR {
        let x = with_row(&array![[0.0, 0.0, 0.0], [1.0, 0.0, 0.0]], far);
        assert_relative_eq!(model.covariance(&x, Output::Latent)?[[0, 1]], expected, max_relative = 1e-13);
    }
    Ok(())
}

#[test]
fn every_kernel_and_its_features() -> Result<()> {
    let own = Kernel::stationary(|_, r2| (1.0 + r2).recip());
    for kernel in Kernel::NAMES.iter().map(|name| name.parse().unwrap()).chain([own]) {
        for (x, far) in [1, 3].into_iter().flat_map(|columns| FAR.map(|far| (wave(4, columns, 0).0, far))) {
            let all = with_row(&x, far);
            assert_close(&kernel.covariance(&all)?.slice(s![..4, ..4]), &kernel.covariance(&x)?, 1e-10);
            assert_close(&kernel.cross(&all, &x)?.slice(s![..4, ..]), &kernel.cross(&x, &x)?, 1e-10);
            assert_close(&kernel.cross(&x, &all)?.slice(s![.., ..4]), &kernel.cross(&x, &x)?, 1e-14);
            if let Ok(fourier) = FourierFeatures::new(&kernel, x.ncols(), 3, &mut seeded(0)) {
                assert_close(&fourier.features(&all)?.slice(s![..4, ..]), &fourier.features(&x)?, 1e-14);
            }
        }
    }
    Ok(())
}

#[test]
fn among_the_training_rows_or_the_inducing_points() -> Result<()> {
    let ((x, y), (z, _)) = (wave(20, 3, 0), wave(6, 3, 1));
    for (method, far) in methods().flat_map(|method| FAR.map(|far| (method, far))) {
        let gp = given(method)?.mean(Mean::zero()).max_iterations(0);
        let expected = gp.clone().inducing_points(&z).fit(&x, &y)?;
        let gp = gp.inducing_points(&with_row(&z, -far));
        let found = gp.fit(&with_row(&x, far), &concatenate![Axis(0), y, array![1.0]])?;
        assert_close(&found.predict(&x)?.mean, &expected.predict(&x)?.mean, 1e-9);
        assert_relative_eq!(gp.fit(&x, &y)?.report().objective, expected.report().objective, epsilon = 1e-8);
    }
    Ok(())
}

#[test]
fn a_whole_fit() -> Result<()> {
    // Enough cycles for a periodogram.
    let faster =
        |(x, y): (Array2<f64>, Array1<f64>)| (x.clone(), y - x.column(0).sin() + (4.0 * &x.column(0)).sin());
    let ((x, y), (x_new, y_new)) = (faster(wave(80, 1, 0)), faster(wave(100, 1, 1)));
    for gp in [Gp::exact(), Gp::sgpr().inducing(25), Gp::exact().kernel("periodic*rbf".parse()?)] {
        let expected = gp.fit(&x, &y)?.metrics(&x_new, &y_new)?.rmse;
        let model = gp.fit(&with_row(&x, 1e20), &concatenate![Axis(0), y, array![0.0]])?;
        assert_relative_eq!(model.metrics(&x_new, &y_new)?.rmse, expected, max_relative = 0.05);
    }
    Ok(())
}

#[test]
fn samples_under_a_kernel_whose_variance_grows() -> Result<()> {
    let (x, y) = wave(20, 1, 0);
    let model = Gp::exact().kernel("rbf+linear".parse()?).max_iterations(0).fit(&x, &y)?;
    let draws = model.sample(&array![[0.0], [1e9]], Output::Latent, 2000, &mut seeded(0))?;
    let ratio: Array1<f64> = draws.column(0).var(1.0) / model.predict_latent(&array![[0.0]])?.variance;
    assert!((ratio[0] - 1.0).abs() < 4.0 * (2.0 / 2000f64).sqrt(), "{ratio}");
    Ok(())
}

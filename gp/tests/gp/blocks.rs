//! The building blocks against dense formulas.

use approx::assert_relative_eq;
use gp::ad_core::LinearOperator;
use gp::ad_core::linalg::{Cholesky, gram};
use gp::ad_core::random::{normal, seeded};
use gp::ndarray::{Array1, Array2, Axis};
use gp::*;

use crate::support::{assert_close, wave};

fn random_normal(dim: usize, seed: u64) -> Result<Normal> {
    let rng = &mut seeded(seed);
    Normal::from_covariance(normal(dim, rng), &(gram(&normal((2 * dim, dim), rng))? / dim as f64))
}

#[test]
fn the_variance_adjustment_gives_the_whitened_prediction() -> Result<()> {
    let (kernel, z, x, q) = (Kernel::matern32(), wave(6, 2, 0).0, wave(9, 2, 1).0, random_normal(6, 2)?);
    let (k_zz, k_zx, k_diagonal) = (kernel.covariance(&z)?, kernel.cross(&z, &x)?, kernel.diagonal(&x)?);
    let adjustment = svgp_variance_adjustment(&k_zz, &q.covariance()?)?;
    let (dense, inverse) = (adjustment.to_dense()?, Cholesky::new(&k_zz)?.inverse()?);
    assert_close(&dense, &(inverse.dot(&q.covariance()?).dot(&inverse) - &inverse), 1e-11);
    assert_close(&adjustment.apply(&k_zx.column(0))?, &dense.dot(&k_zx.column(0)), 1e-11);

    let predicted = whitened_svgp_predict(&k_zz, &k_zx, &k_diagonal, &q.whiten(&k_zz)?)?;
    assert_close(&predicted.mean, &k_zx.t().dot(&inverse).dot(q.mean()), 1e-11);
    assert_close(&predicted.variance, &(k_diagonal + (dense.dot(&k_zx) * &k_zx).sum_axis(Axis(0))), 1e-11);
    assert_close(q.whiten(&k_zz)?.unwhiten(&k_zz)?.factor(), q.factor(), 1e-13);
    Ok(())
}

#[test]
fn the_kl_divergence_is_of_the_first_from_the_second() -> Result<()> {
    let (first, second) = (random_normal(5, 0)?, random_normal(5, 1)?);
    let (one, two) = (Cholesky::new(&first.covariance()?)?, Cholesky::new(&second.covariance()?)?);
    let gap = first.mean() - second.mean();
    let quadratic = two.solve(&first.covariance()?)?.diag().sum() + gap.dot(&two.solve(&gap)?);
    let expected = 0.5 * (quadratic - 5.0 + two.log_determinant() - one.log_determinant());
    assert_relative_eq!(dist_kl_divergence(&first, &second)?, expected, max_relative = 1e-12);
    assert!(dist_kl_divergence(&first, &first)?.abs() < 1e-14);
    // The factor's signs do not change the distribution.
    let flipped = Normal::new(first.mean().clone(), -first.factor())?;
    assert_relative_eq!(dist_kl_divergence(&flipped, &second)?, expected, max_relative = 1e-12);
    Ok(())
}

#[test]
fn joint_samples_have_the_predicted_moments() -> Result<()> {
    const DRAWS: usize = 20_000;
    let ((x, y), x_new) = (wave(30, 1, 0), wave(3, 1, 1).0);
    for (likelihood, y) in [("gaussian", y.clone()), ("poisson", (y + 1.0).exp().floor())] {
        let model = Gp::svgp().likelihood(likelihood.parse()?).inducing(6).max_iterations(0).fit(&x, &y)?;
        for (output, mean) in [
            (Output::Latent, model.predict_latent(&x_new)?.mean),
            (Output::Observed, model.predict(&x_new)?.mean),
        ] {
            let centred = model.sample(&x_new, output, DRAWS, &mut seeded(0))? - mean;
            let within_error = |values: Array1<f64>, expected: f64| {
                (values.sum() / DRAWS as f64 - expected).abs() < 4.5 * values.std(1.0) / (DRAWS as f64).sqrt()
            };
            let covariance: Array2<f64> = model.covariance(&x_new, output)?;
            for ((i, j), &expected) in covariance.indexed_iter() {
                assert!(within_error(centred.column(i).to_owned(), 0.0));
                assert!(
                    within_error(&centred.column(i) * &centred.column(j), expected),
                    "{likelihood} {output:?}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn a_dense_grid_with_repeats_can_be_sampled() -> Result<()> {
    let (x, y) = wave(30, 1, 0);
    let grid = Array2::from_shape_fn((300, 1), |(i, _)| (i / 2) as f64 / 50.0);
    let draw = Gp::exact().fit(&x, &y)?.sample(&grid, Output::Latent, 1, &mut seeded(0))?;
    assert!((draw[[0, 0]] - draw[[0, 1]]).abs() < 1e-3);
    Ok(())
}

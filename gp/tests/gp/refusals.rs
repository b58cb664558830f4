//! Empty, mismatched and non-finite arguments: each is an error that names its cause.

use gp::ad_core::random::seeded;
use gp::ad_core::{LinearOperator, Var, evaluate};
use gp::ndarray::{Array1, Array2, array};
use gp::*;

use crate::support::{methods, refused, wave};

/// Bad stand-ins for a matrix of three rows and two columns.
fn bad_matrices() -> [Array2<f64>; 5] {
    let holding = |value| array![[1.0, 0.0], [0.0, 1.0], [value, 1.0]];
    [
        Array2::zeros((0, 2)),
        Array2::zeros((3, 0)),
        Array2::ones((2, 5)),
        holding(f64::NAN),
        holding(f64::INFINITY),
    ]
}

/// Bad stand-ins for a vector of this length.
fn bad_vectors(length: usize) -> [Array1<f64>; 4] {
    [(0, 1.0), (length + 1, 1.0), (length, f64::NAN), (length, f64::INFINITY)]
        .map(|(length, value)| Array1::from_elem(length, value))
}

#[test]
fn a_bad_row_is_named() -> Result<()> {
    let (mut x, mut y) = (wave(6, 2, 0).0, Array1::ones(6));
    let fit =
        |name: &str, x: &Array2<f64>, y: &Array1<f64>| Gp::default().likelihood(name.parse()?).fit(x, y);
    for (name, value) in
        [("bernoulli", 0.5), ("probit", -1.0), ("poisson", -2.0), ("poisson", 1.5), ("gaussian", f64::NAN)]
    {
        y[4] = value;
        assert!(matches!(fit(name, &x, &y), Err(Error::InvalidRow { name: "targets", row: 4, .. })));
    }
    x[[3, 1]] = f64::NAN;
    assert!(matches!(fit("gaussian", &x, &y), Err(Error::InvalidRow { name: "inputs", row: 3, .. })));
    Ok(())
}

#[test]
fn sizes_past_the_limits_are_refused_before_anything_is_allocated() -> Result<()> {
    let (x, y) = wave(EXACT_ROW_LIMIT + 1, 1, 0);
    refused(Gp::exact().fit(&x, &y), "past 16,384 rows use SGPR");
    refused(Gp::sgpr().inducing(usize::MAX).fit(&x, &y), "inducing points");
    let (model, many) = (Gp::sgpr().inducing(2).max_iterations(0).fit(&x, &y)?, Array2::zeros((40_000, 1)));
    refused(model.covariance(&many, Output::Latent), "over the limit");
    refused(model.sample(&array![[0.0]], Output::Latent, usize::MAX, &mut seeded(0)), "over the limit");
    refused(Kernel::rbf().covariance(&many), "over the limit");
    refused(Normal::standard(usize::MAX), "over the limit");
    refused(FullNatural::isotropic(1 << 20, 1.0), "use a diagonal one");
    refused(FourierFeatures::new(&Kernel::rbf(), 1, usize::MAX, &mut seeded(0)), "over the limit");
    Ok(())
}

#[test]
fn options_that_cannot_work() -> Result<()> {
    let (x, y) = wave(8, 2, 0);
    let adam = |learning_rate, batch_size| Training::Adam { learning_rate, batch_size };
    for (gp, words) in [
        (Gp::exact().likelihood(Likelihood::student_t()), "needs a Gaussian likelihood"),
        (Gp::sgpr().inducing(0), "at least 1"),
        (Gp::sgpr().inducing_points(&Array2::ones((3, 1))), "inducing points"),
        (Gp::sgpr().kernel(Kernel::rbf().with_each("length_scale", &[1.0; 3])?), "inputs have 2 columns"),
        (Gp::sgpr().mean(Mean::linear().with_each("weights", &[1.0; 3])?), "inputs have 2 columns"),
        (Gp::sgpr().jitter(Jitter::Absolute(f64::NAN)), "jitter"),
        (Gp::sgpr().tolerance(-1.0), "tolerance"),
        (Gp::sgpr().q(Normal::standard(8)?), "only to svgp"),
        (Gp::svgp().q(Normal::standard(3)?), "the mean of q"),
        (Gp::sgpr().training(Training::NaturalLbfgs), "need svgp"),
        (Gp::exact().training(adam(0.1, Some(2))), "need svgp"),
        (Gp::svgp().training(adam(0.1, Some(0))), "batch_size"),
        (Gp::svgp().training(adam(f64::NAN, None)), "learning_rate"),
        (
            Gp::svgp().training(Training::NaturalAdam { step: 2.0, learning_rate: 0.1, batch_size: None }),
            "step",
        ),
        (Gp::exact().kernel(Kernel::custom(|p, _, _| p.get("missing"))), "never declared"),
        (Gp::exact().kernel(Kernel::custom(|_, a, b| a * b)), "must give a scalar"),
        (Gp::exact().kernel(Kernel::custom(|_, a, b| -100.0 * a.dot(b))), "not positive definite"),
        (Gp::svgp().likelihood(Likelihood::custom(|_, y, f| (y - f).sum())), "custom log density"),
    ] {
        refused(gp.fit(&x, &y), words);
    }
    refused(Gp::default().fit(&x, &(&y * 1e200)), "rescale");
    refused(Kernel::rbf().with_each("variance", &[1.0, 2.0]), "has 2 values");
    refused(Kernel::rbf().with_each("length_scale", &[]), "has 0 values");
    refused(Kernel::rbf().parameter("extra", Domain::Real, &[0.0]), "custom or stationary");
    refused(Likelihood::poisson().fix("noise"), "not among the parameters");
    refused(Likelihood::probit().quadrature(0), "2 to 200");
    refused("laplace".parse::<Likelihood>(), "not one of gaussian");
    refused(FourierFeatures::new(&Kernel::linear(), 1, 4, &mut seeded(0)), "must be one RBF");
    let cauchy = Likelihood::student_t().with("degrees_of_freedom", 1.0)?;
    refused(cauchy.observe(&Prediction { mean: array![0.0], variance: array![1.0] }), "no variance");
    Ok(())
}

#[test]
fn models_refuse_bad_arrays() -> Result<()> {
    let ((x, y), rng) = (wave(3, 2, 0), &mut seeded(0));
    for gp in methods().map(|method| Gp::default().method(method).max_iterations(0)) {
        let (model, objective) = (gp.fit(&x, &y)?, gp.objective(&x, &y)?);
        for bad in bad_matrices() {
            assert!(gp.fit(&bad, &y).is_err() && gp.objective(&bad, &y).is_err());
            refused(model.predict(&bad), "inputs");
            refused(model.covariance(&bad, Output::Observed), "inputs");
            refused(model.sample(&bad, Output::Latent, 1, rng), "inputs");
        }
        for bad in bad_vectors(3) {
            refused(gp.fit(&x, &bad), "targets");
            refused(model.metrics(&x, &bad), "targets");
            refused(model.calibration(&x, &bad), "targets");
            refused(model.log_density(&x, Output::Latent, &bad), "targets");
            refused(model.log_density(&x, Output::Observed, &bad), "targets");
            let latent = Prediction { mean: y.clone(), variance: bad };
            refused(model.likelihood().observe(&latent), "variance");
        }
        for mut bad in bad_vectors(objective.start().len()) {
            assert!(objective.value(&bad).is_err() && objective.value_and_grad(&bad).is_err());
            assert!(objective.model(&bad).is_err() && objective.minibatch(&bad, &[0]).is_err());
            assert!(objective.natural_step(&mut bad, 1.0).is_err());
        }
        assert!(objective.minibatch(objective.start(), &[]).is_err());
        assert!(objective.minibatch(objective.start(), &[3]).is_err());
        assert!(objective.natural_step(&mut objective.start().clone(), 0.0).is_err());
    }
    Ok(())
}

#[test]
fn building_blocks_refuse_bad_arrays() -> Result<()> {
    let (k_zz, k_zx, ones, q) =
        (Array2::eye(3), Array2::zeros((3, 2)), Array1::ones(2), Normal::standard(3)?);
    let (marginals, kernel) = (whitened_svgp_predict(&k_zz, &k_zx, &ones, &q)?, Kernel::rbf());
    let squares =
        [Array2::zeros((0, 0)), Array2::eye(2), -&k_zz, &k_zz * f64::NAN, Array2::ones((3, 3)).triu(0)];
    for bad in bad_matrices().iter().chain(&squares) {
        assert!(
            whitened_svgp_predict(bad, &k_zx, &ones, &q).is_err()
                && trace_correction(bad, &k_zx, &ones).is_err()
        );
        assert!(
            svgp_variance_adjustment(bad, &k_zz).is_err()
                && q.whiten(bad).is_err()
                && q.unwhiten(bad).is_err()
        );
        assert!(Normal::from_covariance(Array1::zeros(3), bad).is_err());
        assert!(FullNatural::new(Array1::zeros(3), bad.clone()).is_err());
    }
    for bad in bad_matrices() {
        assert!(
            whitened_svgp_predict(&k_zz, &bad, &ones, &q).is_err()
                && trace_correction(&k_zz, &bad, &ones).is_err()
        );
        assert!(svgp_variance_adjustment(&k_zz, &bad).is_err() && kernel.cross(&k_zx, &bad).is_err());
        assert!(Normal::new(Array1::zeros(3), bad).is_err());
    }
    for bad in bad_vectors(2) {
        assert!(
            whitened_svgp_predict(&k_zz, &k_zx, &bad, &q).is_err()
                && trace_correction(&k_zz, &k_zx, &bad).is_err()
        );
        assert!(variational_elbo_gaussian(&bad, &marginals, 1.0, 0.0).is_err());
        assert!(svgp_variance_adjustment(&Array2::eye(2), &Array2::eye(2))?.apply(&bad).is_err());
        assert!(Normal::new(bad, Array2::eye(2)).is_err());
    }
    refused(Normal::new(Array1::zeros(2), Array2::ones((2, 2))), "lower triangular");
    refused(variational_elbo_gaussian(&ones, &marginals, 0.0, 0.0), "noise");
    refused(variational_elbo_gaussian(&ones, &marginals, 1.0, f64::NAN), "kl");
    refused(dist_kl_divergence(&q, &Normal::standard(1)?), "the second mean");
    refused(evaluate(|| [kernel.cross_on_tape(Var::ones([3]), Var::ones([2, 3]))]), "M × D and N × D");
    let column_of_targets = || {
        [tape::variational_elbo_gaussian(
            Var::ones([2, 1]),
            tape::Prediction { mean: Var::ones([2]), variance: Var::ones([2]) },
            1.0.into(),
            0.0.into(),
        )]
    };
    refused(evaluate(column_of_targets), "targets");
    Ok(())
}

#[test]
fn linear_models_refuse_bad_arrays_and_stay_as_they_were() -> Result<()> {
    let ((x, y), zeros, hessian) = (wave(3, 2, 0), Array1::zeros(2), -Array2::eye(2));
    let (full, diagonal) = (FullNatural::isotropic(2, 1.0)?, DiagonalNatural::isotropic(2, 1.0)?);
    for mut model in
        [LinearRegression::full(full.clone(), 1.0)?, LinearRegression::diagonal(diagonal.clone(), 1.0)?]
    {
        for bad in bad_matrices() {
            refused(model.update(&bad, &y), "features");
            refused(model.predict(&bad), "features");
        }
        bad_vectors(3).iter().for_each(|bad| refused(model.update(&x, bad), "targets"));
        assert!(model.update(&(&x * 1e200), &y).is_err());
        assert_eq!(model.mean(), zeros);
    }
    for bad in bad_matrices() {
        assert!(blr_full_update(&full, &full, &zeros, &bad, 1.0).is_err());
        assert!(blr_diag_update(&diagonal, &diagonal, &Array1::ones(2), &zeros, &bad, 1.0).is_err());
        assert!(FourierFeatures::new(&Kernel::rbf(), 2, 4, &mut seeded(0))?.features(&bad).is_err());
    }
    for bad in bad_vectors(2) {
        refused(blr_full_update(&full, &full, &bad, &hessian, 1.0), "gradient");
        refused(blr_diag_update(&diagonal, &diagonal, &bad, &zeros, &hessian, 1.0), "gradient");
        refused(blr_diag_update(&diagonal, &diagonal, &zeros, &bad, &hessian, 1.0), "hessian_diagonal");
        refused(DiagonalNatural::new(zeros.clone(), bad), "precision");
    }
    for step in [0.0, 1.5, f64::NAN] {
        refused(blr_full_update(&full, &full, &zeros, &hessian, step), "step");
    }
    refused(blr_full_update(&full, &FullNatural::isotropic(3, 1.0)?, &zeros, &hessian, 1.0), "prior");
    refused(blr_full_update(&full, &full, &zeros, &(-3.0 * &hessian), 1.0), "not positive definite");
    refused(LinearRegression::full(full, 0.0), "noise");
    refused(FullNatural::isotropic(0, 1.0), "is empty");
    Ok(())
}

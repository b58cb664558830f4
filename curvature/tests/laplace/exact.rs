//! Cases with closed forms.

use std::f64::consts::TAU;

use approx::assert_relative_eq;
use curvature::ad_core::linalg::Cholesky;
use curvature::ad_core::random::{normal, seeded};
use curvature::ad_core::{Layout, LinearOperator};
use curvature::laplace::{Hyperparameters, Laplace, Structure};
use curvature::ndarray::{Array1, Array2, Axis, array, concatenate, s};
use curvature::{Error, Loss, Model, Problem, Reduction};

use crate::{assert_close, assert_refused, data, network};

#[test]
fn a_linear_model_gives_bayesian_linear_regression() {
    let (x, y) = data(&Loss::Squared, 25);
    let (y, tau, noise) = (y.column(0), 2.0, 0.3);
    // The posterior and the evidence in function space, which shares no step with the weight-space form.
    let kernel = Cholesky::new(&(x.dot(&x.t()) / tau + noise * Array2::<f64>::eye(25))).unwrap();
    let mean = x.t().dot(&kernel.solve(&y).unwrap()) / tau;
    let covariance = (Array2::<f64>::eye(3) - x.t().dot(&kernel.solve(&x).unwrap()) / tau) / tau;
    let evidence = -0.5 * (y.dot(&kernel.solve(&y).unwrap()) + kernel.log_determinant() + 25.0 * TAU.ln());

    let model = Model::new(Layout::new().with("w", [3]), |p, x| p.get("w").dot(x));
    let here = Problem::new(&model, Loss::Squared, &x, &y).unwrap().at(&mean).unwrap();
    let hyperparameters = Hyperparameters { prior_precision: tau, noise_variance: noise };
    for laplace in [
        Laplace::new(&here.hessian(), Structure::Dense, hyperparameters).unwrap(),
        Laplace::new(&here.ggn(), Structure::Kfac, hyperparameters).unwrap(),
    ] {
        assert_relative_eq!(laplace.log_evidence(), evidence, max_relative = 1e-12);
        assert_close(&laplace.covariance().unwrap().to_dense().unwrap(), &covariance, 1e-11);

        let new = normal((4, 3), &mut seeded(5));
        let predictive = laplace.predict(&new).unwrap();
        assert_close(&predictive.mean().column(0), &new.dot(&mean), 1e-13);
        let variance = &new.dot(&covariance).dot(&new.t()).diag() + noise;
        assert_close(&predictive.observation_variance().unwrap().column(0), &variance, 1e-12);

        let count = 40_000.0;
        let deviations = laplace.sample(count as usize, &mut seeded(6)).unwrap() - &mean;
        let found = deviations.t().dot(&deviations) / count;
        for ((i, j), &expected) in covariance.indexed_iter() {
            let error = ((covariance[[i, i]] * covariance[[j, j]] + expected * expected) / count).sqrt();
            assert!((found[[i, j]] - expected).abs() < 4.0 * error);
        }
    }
}

#[test]
fn a_saddle_is_an_error_with_the_least_eigenvalue() {
    // ½ (a b − 3)² at the origin has Hessian [[0, −3], [−3, 0]].
    let model = Model::new(Layout::new().with("a", []).with("b", []), |p, x| p.get("a") * p.get("b") * x);
    let here = Problem::new(&model, Loss::Squared, &array![1.0], &array![3.0])
        .unwrap()
        .at(&array![0.0, 0.0])
        .unwrap();
    // ½ (a² − 3/2)² at the origin has second derivative −3.
    let square = Model::new(Layout::new().with("a", []), |p, x| p.get("a").square() * x);
    let peak =
        Problem::new(&square, Loss::Squared, &array![1.0], &array![1.5]).unwrap().at(&array![0.0]).unwrap();
    for outcome in [
        Laplace::new(&here.hessian(), Structure::Dense, 1.0),
        Laplace::new(&peak.hessian(), Structure::Diagonal, 1.0),
    ] {
        let Err(Error::Indefinite { least_eigenvalue, .. }) = outcome else { panic!("{outcome:?}") };
        assert_relative_eq!(least_eigenvalue, -2.0, max_relative = 1e-14);
    }
    let laplace = Laplace::new(&here.hessian(), Structure::Dense, 5.0).unwrap();
    assert_close(
        &laplace.covariance().unwrap().to_dense().unwrap(),
        &(array![[5.0, 3.0], [3.0, 5.0]] / 16.0),
        1e-14,
    );
    assert_refused(laplace.with(2.0), "least eigenvalue");
}

#[test]
fn the_reduction_and_weight_decay_change_nothing_and_weight_two_is_a_repeated_row() {
    let ((problem, params), (x, y)) = (network(Loss::Squared), data(&Loss::Squared, 30));
    let [x, y] = [x, y].map(|rows| concatenate![Axis(0), rows, rows.slice(s![..5, ..])]);
    let repeated = Problem::new(problem.model(), Loss::Squared, &x, &y).unwrap();
    let weights = Array1::from_shape_fn(30, |row| if row < 5 { 2.0 } else { 1.0 });
    let weighted =
        problem.sample_weights(&weights).unwrap().reduction(Reduction::Mean).weight_decay(0.7).unwrap();
    let hyperparameters = Hyperparameters { prior_precision: 0.5, noise_variance: 0.2 };
    let [found, expected] = [weighted, repeated].map(|problem| {
        let all = crate::structures::all(&problem.at(&params).unwrap(), hyperparameters);
        all.iter().map(|(laplace, _)| laplace.log_evidence()).collect::<Array1<f64>>()
    });
    assert_close(&found, &expected, 1e-11);
}

#[test]
fn bad_input_is_refused() {
    let (problem, params) = network(Loss::Softmax);
    let (here, eye) = (problem.at(&params).unwrap(), Array2::<f64>::eye(31));
    assert_refused(Laplace::from_operator(&here, &Array2::<f64>::eye(3), 1.0), "expected [31, 31]");
    assert_refused(Laplace::from_operator(&here, &(&eye * f64::NAN), 1.0), "NaN");
    assert_refused(Laplace::from_operator(&here, &normal((31, 31), &mut seeded(0)), 1.0), "not symmetric");
    assert_refused(Laplace::new(&here.residual(), Structure::Dense, 1.0), "residual");
    assert_refused(Laplace::new(&here.hessian(), Structure::Kfac, 1.0), "KFAC");
    assert_refused(Laplace::new(&here.ggn(), Structure::LowRank(0), 1.0), "0 eigenpairs");
    assert_refused(Laplace::new(&here.ggn(), Structure::LowRank(32), 1.0), "31 rows");
    for prior in [0.0, -1.0, f64::NAN] {
        assert_refused(Laplace::from_operator(&here, &eye, prior), "prior precision");
    }
    assert_refused(
        Laplace::from_operator(&here, &eye, Hyperparameters { prior_precision: 1.0, noise_variance: 2.0 }),
        "Softmax",
    );
    for (laplace, _) in crate::structures::all(&here, 1.0.into()) {
        assert_refused(laplace.predict(&Array2::zeros((0, 3))), "at least one row");
        assert_refused(laplace.predict(&Array2::zeros((2, 4))), "4");
        assert_refused(laplace.predict(&array![[0.0, 0.0, 0.0], [0.0, f64::NAN, 0.0]]), "row 1");
        assert_refused(laplace.sample(usize::MAX / 2, &mut seeded(0)), "bytes");
        assert_eq!(laplace.sample(0, &mut seeded(0)).unwrap().dim(), (0, 31));
    }
}

#[test]
fn a_very_weak_prior_costs_a_low_rank_predictive_no_digits() {
    let (x, y) = data(&Loss::Squared, 25);
    let model = Model::new(Layout::new().with("w", [3]), |p, x| p.get("w").dot(x));
    let here = Problem::new(&model, Loss::Squared, &x, &y.column(0)).unwrap().at(&Array1::ones(3)).unwrap();
    let leverages = x.dot(&Cholesky::new(&x.t().dot(&x)).unwrap().solve(&x.t()).unwrap()).diag().to_owned();
    let predictive = Laplace::new(&here.ggn(), Structure::LowRank(3), 1e-12).unwrap().predict(&x).unwrap();
    assert_close(&predictive.variance().column(0), &leverages, 1e-7);
}

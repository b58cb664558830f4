//! Marginal variances, priors by layer, and tuning on held-out rows.

use curvature::ad_core::linalg::Cholesky;
use curvature::ad_core::{Layout, LinearOperator};
use curvature::laplace::{Hyperparameters, Laplace, Structure, Tune};
use curvature::ndarray::{Array1, Array2, Axis, array, s};
use curvature::{ClassAxis, CrossEntropy, Loss, Model, Problem};

use crate::{assert_close, assert_refused, data, network, trained};

#[test]
fn marginals_are_the_diagonals_of_the_covariances() {
    let (problem, params) = network(Loss::Softmax);
    let (ggn, inputs) = (problem.at(&params).unwrap().ggn(), data(&Loss::Softmax, 7).0);
    for structure in [Structure::Dense, Structure::Kfac, Structure::Diagonal, Structure::LowRank(4)] {
        let laplace = Laplace::new(&ggn, structure, 0.7).unwrap();
        let (whole, marginals) = (laplace.predict(&inputs).unwrap(), laplace.marginals(&inputs).unwrap());
        let expected =
            Array2::from_shape_fn((7, 3), |(row, output)| whole.covariance()[[row, output, output]]);
        assert_close(marginals.variance(), &expected, 1e-12);
        assert_close(&marginals.probit().unwrap(), &whole.probit().unwrap(), 1e-12);
    }
}

#[test]
fn priors_by_layer_match_dense_algebra_and_their_tuning_finds_a_maximum() {
    let (problem, params) = network(Loss::Softmax);
    let (here, inputs) = (problem.at(&params).unwrap(), data(&Loss::Softmax, 1).0);
    let (ggn, priors) = (here.ggn(), Array1::from_shape_fn(31, |index| if index < 16 { 0.3 } else { 5.0 }));
    let jacobian = problem.model().jacobians(&params, &inputs).unwrap().remove_axis(Axis(0));
    for (structure, matrix) in [
        (Structure::Dense, ggn.to_dense().unwrap()),
        (Structure::BlockDiagonal, ggn.block_diagonal().unwrap().to_dense().unwrap()),
        (Structure::Kfac, ggn.kfac().unwrap().to_dense().unwrap()),
        (Structure::Diagonal, Array2::from_diag(&ggn.diagonal().unwrap())),
    ] {
        let laplace =
            Laplace::new(&ggn, structure, 1.0).unwrap().with_layer_priors(&array![0.3, 5.0]).unwrap();
        let factor = Cholesky::new(&(matrix + Array2::from_diag(&priors))).unwrap();
        let covariance = factor.inverse().unwrap();
        assert_close(&laplace.covariance().unwrap().to_dense().unwrap(), &covariance, 1e-10);
        let predicted = laplace.predict(&inputs).unwrap();
        assert_close(
            &predicted.covariance().index_axis(Axis(0), 0),
            &jacobian.dot(&covariance).dot(&jacobian.t()),
            1e-10,
        );
        let penalty = priors.dot(&params.pow2()) + factor.log_determinant() - priors.ln().sum();
        approx::assert_relative_eq!(
            laplace.log_evidence(),
            -here.loss().unwrap() - 0.5 * penalty,
            max_relative = 1e-12
        );

        let best = laplace.tuned_by_layer().unwrap();
        assert!(best.log_evidence() >= laplace.tuned(Tune::Prior).unwrap().log_evidence());
        for change in [array![1.02, 1.0], array![0.98, 1.0], array![1.0, 1.02], array![1.0, 0.98]] {
            assert!(
                best.with_layer_priors(&(best.layer_priors() * change)).unwrap().log_evidence()
                    < best.log_evidence()
            );
        }
    }
    let low_rank = Laplace::new(&ggn, Structure::LowRank(3), 1.0).unwrap();
    assert_refused(low_rank.with_layer_priors(&array![1.0, 2.0]), "low rank");
}

/// Under a prior so strong that nothing is uncertain, the probabilities are the model's own.
#[test]
fn scores_have_their_closed_forms() {
    let model = Model::new(Layout::new().with("w", []), |p, x| p.get("w") * x);
    let scores = |problem: Problem| {
        let laplace = Laplace::new(&problem.at(&array![1.0]).unwrap().ggn(), Structure::Dense, 1e30).unwrap();
        laplace.scores(&problem).unwrap()
    };
    // Each gives 0.9 to a class that is right once and wrong once, and 0.7 to one that is right.
    let (sure, fair) = (9f64.ln(), (7f64 / 3.0).ln());
    let tokens = array![[[0.0, sure], [0.0, sure], [fair, 0.0], [5.0, 0.0]]];
    let ignoring =
        Loss::CrossEntropy(CrossEntropy { ignored: Some(-100), ..CrossEntropy::new(ClassAxis::Last) });
    for problem in [
        Problem::new(&model, Loss::Logistic, &array![sure, sure, -fair], &array![1.0, 0.0, 0.0]),
        Problem::new(&model, ignoring, &tokens, &array![[1.0, 0.0, 0.0, -100.0]]),
        Problem::new(
            &model,
            Loss::Softmax,
            &tokens.slice(s![0, 1.., ..]),
            &array![[0.5, 0.5], [1.0, 0.0], [0.0, 1.0]],
        )
        .and_then(|problem| problem.sample_weights(&array![2.0, 1.0, 0.0])),
    ] {
        let found = scores(problem.unwrap());
        approx::assert_relative_eq!(found.log_loss, -(0.9 * 0.1 * 0.7f64).ln() / 3.0, max_relative = 1e-12);
        approx::assert_relative_eq!(
            found.calibration_error.unwrap(),
            (0.8 + 0.3) / 3.0,
            max_relative = 1e-12
        );
    }
    let found = scores(Problem::new(&model, Loss::Squared, &array![1.0, 2.0], &array![1.0, 4.0]).unwrap());
    approx::assert_relative_eq!(found.log_loss, 1.0 + 0.5 * std::f64::consts::TAU.ln(), max_relative = 1e-12);
    assert_eq!(found.calibration_error, None);
}

#[test]
fn tuning_on_held_out_rows_beats_the_evidence_and_a_grid_there() {
    for (loss, tune) in [(Loss::Softmax, Tune::Prior), (Loss::Squared, Tune::PriorAndNoise)] {
        let ((problem, start), (inputs, targets)) = (network(loss.clone()), data(&loss, 70));
        let held_out =
            Problem::new(problem.model(), loss, &inputs.slice(s![30.., ..]), &targets.slice(s![30.., ..]))
                .unwrap();
        let here = trained(&problem.weight_decay(0.05).unwrap(), &start);
        let laplace = Laplace::new(&here.ggn(), Structure::Dense, 1.0).unwrap();
        let log_loss = |laplace: Laplace| laplace.scores(&held_out).unwrap().log_loss;
        let best = laplace.tuned_on(&held_out, tune).unwrap();
        let (found, least) = (best.hyperparameters(), log_loss(best));
        assert!(least <= log_loss(laplace.tuned(tune).unwrap()));
        for prior_precision in [0.01, 0.3, 10.0, 1e3] {
            assert!(
                least <= log_loss(laplace.with(Hyperparameters { prior_precision, ..found }).unwrap()) + 1e-6
            );
        }
    }
}

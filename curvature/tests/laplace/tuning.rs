use curvature::ad_core::LinearOperator;
use curvature::laplace::{Hyperparameters, Laplace, Structure, Tune};
use curvature::ndarray::Array1;
use curvature::structure::Diagonal;
use curvature::{Loss, Point};

use crate::structures::all;
use crate::{assert_refused, network, trained};

/// The evidence is level, and falls on both sides, as the logarithm of the prior or of the noise moves.
#[track_caller]
fn assert_maximum(laplace: &Laplace, directions: &[(f64, f64)]) {
    let Hyperparameters { prior_precision, noise_variance } = laplace.hyperparameters();
    for (prior, noise) in directions {
        let [up, down] = [1e-4, -1e-4].map(|step: f64| {
            let prior_precision = prior_precision * (step * prior).exp();
            let moved =
                Hyperparameters { prior_precision, noise_variance: noise_variance * (step * noise).exp() };
            laplace.with(moved).unwrap().log_evidence() - laplace.log_evidence()
        });
        assert!(up < 0.0 && down < 0.0 && (up - down).abs() < 1e-3 * up.abs(), "{up:e}, {down:e}");
    }
}

fn fitted(loss: Loss) -> Point {
    let (problem, start) = network(loss);
    trained(&problem.weight_decay(0.3).unwrap(), &start)
}

#[test]
fn tuning_finds_the_maximum_from_any_start() {
    let (regression, classification) = (fitted(Loss::Squared), fitted(Loss::Softmax));
    for start in [1e-6, 1e6] {
        for (laplace, _) in all(&regression, Hyperparameters { prior_precision: start, noise_variance: 0.5 })
        {
            let prior = laplace.tuned(Tune::Prior).unwrap();
            assert_eq!(prior.hyperparameters().noise_variance, 0.5);
            assert_maximum(&prior, &[(1.0, 0.0)]);
            assert_maximum(
                &laplace.tuned(Tune::PriorAndNoise).unwrap(),
                &[(1.0, 0.0), (0.0, 1.0), (1.0, -1.0)],
            );
        }
        let fisher = Laplace::new(&regression.empirical_fisher(), Structure::Kfac, start).unwrap();
        assert_maximum(&fisher.tuned(Tune::PriorAndNoise).unwrap(), &[(1.0, 0.0), (0.0, 1.0)]);
        for (laplace, _) in all(&classification, start.into()) {
            assert_maximum(&laplace.tuned(Tune::Prior).unwrap(), &[(1.0, 0.0)]);
            assert_refused(laplace.tuned(Tune::PriorAndNoise), "Softmax");
        }
    }
}

#[test]
fn negative_curvature_gives_a_local_maximum_or_an_error() {
    let (problem, params) = network(Loss::Squared);
    let here = problem.at(&params).unwrap();
    let tuned = |least: f64| {
        let mut entries = here.ggn().diagonal().unwrap();
        entries[0] = least;
        Laplace::from_operator(&here, &Diagonal::new(entries).unwrap(), 1e3).unwrap().tuned(Tune::Prior)
    };
    assert_maximum(&tuned(-0.5).unwrap(), &[(1.0, 0.0)]);
    assert_refused(tuned(-500.0), "until the precision is singular");
}

#[test]
fn an_evidence_with_no_maximum_is_an_error() {
    let (problem, params) = network(Loss::Squared);
    let (origin, here) = (problem.at(&(0.0 * &params)).unwrap(), problem.at(&params).unwrap());
    let flat = Diagonal::new(Array1::zeros(31)).unwrap();
    for tune in [Tune::Prior, Tune::PriorAndNoise] {
        assert_refused(Laplace::new(&origin.ggn(), Structure::Dense, 1.0).unwrap().tuned(tune), "all zero");
        assert_refused(Laplace::from_operator(&here, &flat, 1.0).unwrap().tuned(tune), "curvature is zero");
    }
}

use curvature::ad_core::Layout;
use curvature::ad_core::random::{normal, seeded};
use curvature::laplace::{Laplace, Predictive, Structure, Tune};
use curvature::ndarray::{Array1, Array2, Axis, array};
use curvature::{Activation, ClassAxis, CrossEntropy, Loss, Mlp, Model, Problem, Reduction};

use crate::{assert_close, assert_refused, data, network};

fn predictive(problem: &Problem, params: &Array1<f64>) -> Predictive {
    let here = problem.at(params).unwrap();
    Laplace::new(&here.ggn(), Structure::Dense, 0.2)
        .unwrap()
        .predict(&normal((5, 3), &mut seeded(8)))
        .unwrap()
}

/// E σ(f) for f ~ N(mean, variance), by the trapezoid rule.
fn expected_sigmoid(mean: f64, variance: f64) -> f64 {
    let z = Array1::<f64>::linspace(-8.0, 8.0, 801);
    let weights = (-0.5 * z.pow2()).exp();
    (1.0 + (-mean - variance.sqrt() * z).exp()).recip().dot(&weights) / weights.sum()
}

#[test]
fn logistic_probabilities_match_quadrature() {
    let (problem, params) = network(Loss::Logistic);
    let found = predictive(&problem, &(3.0 * params));
    let (sampled, probit) =
        (found.sampled_probabilities(4000, &mut seeded(0)).unwrap(), found.probit().unwrap());
    for (index, &mean) in found.mean().indexed_iter() {
        let expected = expected_sigmoid(mean, found.variance()[index]);
        assert!((sampled.value[index] - expected).abs() < 4.0 * sampled.standard_error[index]);
        // The sigmoid and the matched normal distribution function differ by at most 0.018.
        assert!((probit[index] - expected).abs() < 0.018);
    }
}

#[test]
fn sampled_softmax_probabilities_use_the_covariance_between_outputs() {
    let (mlp, (inputs, targets)) =
        (Mlp::new([3, 4, 2], Activation::Tanh).unwrap(), data(&Loss::Logistic, 30));
    let problem = Problem::new(&mlp.model(), Loss::Softmax, &inputs, &targets.column(0)).unwrap();
    let found = predictive(&problem, &(3.0 * mlp.init(&mut seeded(1))));
    let sampled = found.sampled_probabilities(4000, &mut seeded(0)).unwrap();
    assert_close(&sampled.value.sum_axis(Axis(1)), &Array1::ones(5), 1e-14);
    let contrast = array![1.0, -1.0];
    for (row, covariance) in found.covariance().outer_iter().enumerate() {
        let expected =
            expected_sigmoid(found.mean().row(row).dot(&contrast), contrast.dot(&covariance.dot(&contrast)));
        assert!((sampled.value[[row, 0]] - expected).abs() < 4.0 * sampled.standard_error[[row, 0]]);
    }
}

#[test]
fn a_second_prediction_uses_its_own_inputs() {
    let ((problem, params), rng) = (network(Loss::Softmax), &mut seeded(9));
    for structure in [Structure::Dense, Structure::Kfac] {
        let laplace = Laplace::new(&problem.at(&params).unwrap().ggn(), structure, 1.0).unwrap();
        for rows in [4, 4, 1, 7, 4] {
            let new = normal((rows, 3), rng);
            let (found, fresh) =
                (laplace.predict(&new).unwrap(), laplace.with(1.0).unwrap().predict(&new).unwrap());
            assert_eq!(found.covariance(), fresh.covariance());
            assert_close(found.mean(), &problem.model().predict(&params, &new).unwrap(), 1e-14);
        }
    }
}

#[test]
fn a_prediction_that_does_not_suit_the_loss_is_refused() {
    let [regression, classification] = [Loss::Squared, Loss::Softmax].map(|loss| {
        let (problem, params) = network(loss);
        predictive(&problem, &params)
    });
    assert_refused(regression.probit(), "Squared");
    assert_refused(regression.sampled_probabilities(10, &mut seeded(0)), "Squared");
    assert_refused(classification.observation_variance(), "Softmax");
    assert_refused(classification.sampled_probabilities(1, &mut seeded(0)), "samples");
}

#[test]
fn each_position_has_its_own_softmax_at_any_length() {
    let (tokens, params) = (array![[0.0, 1.0, 1.0], [2.0, 0.0, 1.0]], normal(12, &mut seeded(0)));
    let laplace = |classes: ClassAxis, structure, tokens: &Array2<f64>| {
        let model = Model::new(Layout::new().with("table", [3, 2]).with("head", [3, 2]), move |p, tokens| {
            let logits = p.get("head").matmul(p.get("table").gather(tokens).tanh().t());
            if classes == ClassAxis::First { logits } else { logits.t() }
        });
        let problem =
            Problem::new(&model, Loss::CrossEntropy(CrossEntropy::new(classes)), tokens, tokens).unwrap();
        Laplace::new(&problem.at(&params).unwrap().ggn(), structure, 0.5).unwrap()
    };
    // The positions do not interact, so they might as well be rows.
    let (apart, new) = (tokens.to_shape((6, 1)).unwrap().to_owned(), array![[2.0, 1.0]]);
    for structure in [Structure::Dense, Structure::Kfac, Structure::Diagonal] {
        let expected =
            laplace(ClassAxis::Last, structure, &apart).predict(&new.t()).unwrap().probit().unwrap();
        for (classes, expected) in [(ClassAxis::Last, expected.view()), (ClassAxis::First, expected.t())] {
            let found = laplace(classes, structure, &tokens).predict(&new).unwrap().probit().unwrap();
            assert_close(&found.row(0), &expected.flatten(), 1e-12);
        }
    }
}

#[test]
fn a_mean_squared_error_has_the_posterior_of_the_squared_loss() {
    for matrix in [curvature::Point::ggn, curvature::Point::empirical_fisher] {
        let [found, expected] = [Loss::SquaredError, Loss::Squared].map(|loss| {
            let (problem, params) = network(loss);
            let here = problem.reduction(Reduction::MeanOfTerms).at(&params).unwrap();
            let tuned = Laplace::new(&matrix(&here), Structure::Kfac, 1.0)
                .unwrap()
                .tuned(Tune::PriorAndNoise)
                .unwrap();
            let variances = tuned.predict(&array![[0.1, 0.2, 0.3]]).unwrap().observation_variance().unwrap();
            Array1::from_iter(variances.into_iter().chain([tuned.log_evidence()]))
        });
        assert_close(&found, &expected, 1e-10);
    }
}

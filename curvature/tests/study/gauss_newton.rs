//! The damped Gauss-Newton method on problems with known optima.

use curvature::ad_core::Layout;
use curvature::ad_core::linalg::{norm, qr};
use curvature::ad_core::optim::{GaussNewton, Lbfgs, Stop};
use curvature::ad_core::random::{normal, seeded};
use curvature::ndarray::{Array1, Axis, array};
use curvature::{Loss, Model, Problem};

use crate::classifier;

fn dense_and_by_products() -> [GaussNewton; 2] {
    [512, 0].map(|dense_limit| GaussNewton { dense_limit, ..Default::default() })
}

/// Saturation on a sloping base, with its optimum. The noise is orthogonal to the Jacobian there, so that is exact.
fn saturation(height: f64, width: f64, noise: f64) -> (Problem, Array1<f64>) {
    let model = Model::new(Layout::new().with("b", [3]), |p, x| {
        let b = |index| p.get("b").at(index);
        b(2) * x - b(0) * (-b(1) * x).expm1()
    });
    let (x, best) =
        (Array1::linspace(0.1 * width, 5.0 * width, 30), array![height, 0.8 / width, 0.1 * height / width]);
    let jacobian = model.jacobians(&best, &x).unwrap().remove_axis(Axis(1)) * &best / height;
    let (basis, errors) = (qr(&jacobian).unwrap().q, normal(30, &mut seeded(0)));
    let errors = &errors - &basis.dot(&basis.t().dot(&errors));
    let y = model.predict(&best, &x).unwrap().remove_axis(Axis(1)) + noise * height * errors;
    (Problem::new(&model, Loss::Squared, &x, &y).unwrap(), best)
}

#[test]
fn a_fit_has_eight_digits_in_any_units() {
    for (height, width) in [(1.0, 1.0), (240.0, 2e3), (1e-9, 1e7), (1e85, 1e-6), (1e-85, 1e12)] {
        for noise in [0.0, 0.02] {
            let (problem, best) = saturation(height, width, noise);
            let start = &best * &array![2.0, 0.2, 0.0];
            for method in dense_and_by_products() {
                let minimum = method.minimize(&problem, &start).unwrap();
                let is_right = norm(&(&minimum.x / &best - 1.0)) < 1e-8;
                assert!(minimum.converged() && is_right && minimum.evaluations < 60, "{minimum:?}");
            }
            let minimum = Lbfgs::default().minimize(|x| problem.at(x)?.value_and_grad(), &start).unwrap();
            assert!(!minimum.converged() || norm(&(&minimum.x / &best - 1.0)) < 1e-4, "{minimum:?}");
        }
    }
}

#[test]
fn a_classifier_reaches_a_stationary_point() {
    let (problem, start) = classifier();
    let problem = problem.weight_decay(1.0).unwrap();
    for method in dense_and_by_products() {
        let minimum = method.minimize(&problem, &start).unwrap();
        assert!(minimum.converged() && norm(&minimum.gradient) < 1e-7, "{minimum:?}");
    }
}

#[test]
fn redundant_and_idle_parameters_and_failing_trials_do_no_harm() {
    // Only the sum of the first two counts, the third is unused, and a full step takes the logarithm below zero.
    let model =
        Model::new(Layout::new().with("b", [3]), |p, x| (p.get("b").at(0) + p.get("b").at(1)).log() * x);
    let problem = Problem::new(&model, Loss::Squared, &array![1.0, 1.0], &array![-4.0, -6.0]).unwrap();
    for method in dense_and_by_products() {
        let minimum = method.minimize(&problem, &array![1.0, 2.0, 7.0]).unwrap();
        assert!(minimum.converged() && minimum.x[2] == 7.0, "{minimum:?}");
        approx::assert_relative_eq!(minimum.x[0] + minimum.x[1], (-5f64).exp(), max_relative = 1e-8);
    }
}

#[test]
fn a_loss_that_is_not_convex_or_not_curved_is_still_lowered() {
    let model = Model::new(Layout::new().with("b", []), |p, x| p.get("b") * x);
    let fit = |loss| Problem::new(&model, loss, &array![1.0, 1.0], &array![-1.0, 1.5]).unwrap();
    let cauchy = fit(Loss::custom(|f, t| (1.0 + ((f - t) / 3.0).square()).log()));
    for method in dense_and_by_products() {
        let minimum = method.minimize(&cauchy, &array![20.0]).unwrap();
        assert!(minimum.converged() && (minimum.x[0] - 0.25).abs() < 1e-8, "{minimum:?}");
        let unbounded =
            GaussNewton { max_iterations: 5, ..method }.minimize(&fit(Loss::custom(|f, _| f)), &array![1.0]);
        assert_eq!(unbounded.unwrap().stop, Stop::MaxIterations);
    }
}

//! Default settings on a problem that computes in `f32`.

use curvature::ad_core::linalg::norm;
use curvature::ad_core::operator::{SolveOptions, conjugate_gradient};
use curvature::ad_core::optim::GaussNewton;
use curvature::ad_core::random::{normal, seeded};
use curvature::ad_core::{LinearOperator, Precision};
use curvature::estimate::{End, lanczos};
use curvature::study::Study;
use curvature::{Activation, Loss, Mlp, Problem};

use crate::classifier;

#[test]
fn iterations_converge_as_far_as_rounding_allows() {
    let (problem, params) = classifier();
    let double = problem.weight_decay(1.0).unwrap();
    let single = double.clone().precision(Precision::Single);
    let [exact, rounded] = [&double, &single].map(|problem| problem.at(&params).unwrap().ggn());
    let solution = conjugate_gradient(&rounded, &params, &SolveOptions::default()).unwrap();
    assert!(
        solution.converged && norm(&(exact.apply(&solution.x).unwrap() - &params)) < 1e-4 * norm(&params)
    );
    let [top, found] =
        [&exact, &rounded].map(|a| lanczos(a, 1, End::Largest, Default::default(), &mut seeded(0)).unwrap());
    assert!(found.converged && (found.values[0] / top.values[0] - 1.0).abs() < 1e-5);
    let [least, found] =
        [&double, &single].map(|problem| GaussNewton::default().minimize(problem, &params).unwrap());
    assert!(found.converged() && (found.value / least.value - 1.0).abs() < 1e-5, "{found:?}");
}

#[test]
fn a_study_does_not_take_rounding_for_negative_curvature() {
    let (mlp, rng) = (Mlp::new([60, 1], Activation::Tanh).unwrap(), &mut seeded(0));
    let convex = Problem::new(&mlp.model(), Loss::Squared, &normal((9, 60), rng), &normal(9, rng)).unwrap();
    let results = Study::default().run(&convex.precision(Precision::Single), &mlp.init(rng)).unwrap();
    assert_eq!(results.checkpoints[0].hessian.negative_curvature.unwrap().count, Some(0));

    let (problem, params) = classifier();
    for dense_limit in [83, 0] {
        let [double, single] = [Precision::Double, Precision::Single].map(|precision| {
            let study = Study { dense_limit, ..Study::default() };
            study.run(&problem.clone().precision(precision), &params).unwrap().checkpoints.remove(0)
        });
        assert!(single.unavailable.is_empty() && single.inverses.is_some());
        for kind in double.errors.keys() {
            assert!(
                (single.error(*kind).unwrap().value - double.error(*kind).unwrap().value).abs() < 1e-3,
                "{kind}"
            );
        }
    }
}

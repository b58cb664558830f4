use curvature::ad_core::linalg::symmetric_eigenvalues;
use curvature::ad_core::random::{normal, seeded};
use curvature::ad_core::{Layout, LinearOperator};
use curvature::compare::Metric;
use curvature::ndarray::{Array1, Array2, array, s};
use curvature::study::Approximation::{self, *};
use curvature::study::{Spectrum, Study};
use curvature::{Activation, Loss, Mlp, Model, Problem};

use crate::{assert_covers, assert_exact, classifier, frobenius};

#[test]
fn each_error_is_that_of_the_matrix_it_names() {
    let (problem, params) = classifier();
    let problem = problem.weight_decay(0.3).unwrap();
    let results = Study::default().run(&problem, &params).unwrap();
    let (here, [found]) = (problem.at(&params).unwrap(), &results.checkpoints[..]) else { panic!() };
    let (h, g) = (here.hessian().to_dense().unwrap(), here.ggn().to_dense().unwrap());
    let gradients = here.per_sample_gradients().unwrap();
    let expected = [
        (Ggn, g.clone()),
        (EmpiricalFisher, gradients.t().dot(&gradients) + 0.3 * Array2::eye(83)),
        (HessianBlocks, here.hessian().block_diagonal().unwrap().to_dense().unwrap()),
        (GgnBlocks, here.ggn().block_diagonal().unwrap().to_dense().unwrap()),
        (Kfac, here.ggn().kfac().unwrap().to_dense().unwrap()),
        (Ekfac, here.ggn().ekfac().unwrap().to_dense().unwrap()),
        (HessianDiagonal, Array2::from_diag(&h.diag())),
        (GgnDiagonal, Array2::from_diag(&g.diag())),
        (
            HutchinsonDiagonal,
            Array2::from_diag(&results.details.diagonals.as_ref().unwrap().hutchinson.value),
        ),
    ];
    for (approximation, matrix) in expected {
        assert_exact(
            found.errors[&approximation].relative_frobenius,
            frobenius(&(&h - &matrix)) / frobenius(&h),
        );
    }
    assert!(found.errors.keys().eq(&Approximation::ALL));
    assert_eq!(found.numbers_stored[&GgnBlocks], (24 * 25 + 35 * 36 + 24 * 25) / 2);
    assert_exact(found.hessian.least_eigenvalue.unwrap(), symmetric_eigenvalues(&h).unwrap()[0]);
    assert_exact(found.residual.frobenius, frobenius(&(&h - &g)));
    assert_eq!((found.epoch, found.loss, &results.params), (0, here.value_and_grad().unwrap().0, &params));
}

/// With three rows the data's part of H has rank 3, and weight decay must reach the other directions too.
#[test]
fn on_a_linear_model_the_structured_approximations_are_exact() {
    let (mlp, rng) = (Mlp::new([30, 1], Activation::Tanh).unwrap(), &mut seeded(0));
    let problem = Problem::new(&mlp.model(), Loss::Squared, &normal((3, 30), rng), &normal(3, rng)).unwrap();
    let results = Study { rank: 3, ..Study::default() }
        .run(&problem.weight_decay(2.0).unwrap(), &mlp.init(rng))
        .unwrap();
    let found = &results.checkpoints[0];
    for approximation in [Ggn, HessianBlocks, GgnBlocks, Kfac, Ekfac, GgnLowRank] {
        assert_exact(found.errors[&approximation].relative_frobenius, 0.0);
    }
    assert_exact(found.residual.frobenius, 0.0);
}

#[test]
fn past_the_dense_limit_estimates_cover_the_exact_figures() {
    let (problem, params) = classifier();
    let [dense, free] =
        [83, 82].map(|dense_limit| Study { dense_limit, ..Study::default() }.run(&problem, &params).unwrap());
    assert!(!dense.matrix_free && free.matrix_free);
    let (exact, estimated) = (&dense.checkpoints[0], &free.checkpoints[0]);
    for approximation in Approximation::ALL {
        assert_covers(
            estimated.errors[&approximation].relative_frobenius,
            exact.errors[&approximation].relative_frobenius,
        );
    }
    let (least, truth) =
        (estimated.hessian.least_eigenvalue.unwrap(), exact.hessian.least_eigenvalue.unwrap());
    assert!((least.value - truth.value).abs() <= least.residual.unwrap() + 1e-12);
    assert!(exact.errors[&Ggn].newton_step.is_some() && estimated.errors[&Ggn].newton_step.is_none());

    // The sampled entries are H's own, and the counts of eigenvalues are near the true ones.
    let entries = &dense.details.matrices.as_ref().unwrap().hessian;
    assert!(
        free.details
            .matrices
            .as_ref()
            .unwrap()
            .hessian
            .iter()
            .all(|x| entries.iter().any(|y| (x - y).abs() < 1e-12))
    );
    let (Spectrum::Exact(values), Spectrum::Estimated(counts)) =
        (&dense.details.spectra.as_ref().unwrap()[0], &free.details.spectra.as_ref().unwrap()[0])
    else {
        panic!()
    };
    assert!(counts.len() >= 8, "{counts:?}");
    for at in counts {
        for (sign, found) in [(1.0, at.positive), (-1.0, at.negative)] {
            let sizes = values.iter().map(|value| (sign * value / at.magnitude).max(0.0).powi(8));
            let exact: f64 = sizes.map(|size| size / (size + 1.0)).sum();
            // One probe's count has a variance of at most twice the count, and there are four probes.
            assert!(
                (found.value - exact).abs() <= 4.0 * (exact / 2.0).sqrt() + 1e-12,
                "{at:?} against {exact}"
            );
        }
    }
}

/// Near a fit, H's negative eigenvalues are thousands of times smaller than its greatest.
#[test]
fn slight_negative_curvature_is_found_or_left_open() {
    let (mlp, rng) = (Mlp::new([6, 16, 12, 1], Activation::Tanh).unwrap(), &mut seeded(0));
    let (inputs, params) = (normal((60, 6), rng), mlp.init(rng));
    let targets = mlp.model().predict(&params, &inputs).unwrap() + 3e-4 * normal((60, 1), rng);
    let problem = Problem::new(&mlp.model(), Loss::Squared, &inputs, &targets).unwrap();
    let values = symmetric_eigenvalues(&problem.at(&params).unwrap().hessian().to_dense().unwrap()).unwrap();
    assert!(values[0] < 0.0 && -values[0] < 1e-4 * values[values.len() - 1]);

    let (approximations, metrics) =
        (Some(vec![Ggn]), Some(vec![Metric::NewtonStep, Metric::NegativeCurvature]));
    let study = Study { dense_limit: 0, approximations, metrics, ..Study::default() };
    let found = study.run(&problem, &params).unwrap().checkpoints.remove(0);
    let step = found.errors[&Ggn].newton_step.unwrap();
    match found.hessian.least_eigenvalue {
        Some(least) => approx::assert_relative_eq!(least.value, values[0], max_relative = 0.1),
        None => assert!(
            !step.damping.converged && !step.relative_error.converged && !step.angle_degrees.converged
        ),
    }
    let share = found.errors[&Ggn].negative_curvature.as_ref().unwrap().reference.frobenius_share;
    assert!(share.standard_error != Some(0.0) && (share.value > 0.0 || !share.converged), "{share:?}");
}

#[test]
fn a_matrix_free_newton_step_is_given_on_request() {
    let (problem, params) = classifier();
    let study = Study {
        approximations: Some(vec![Ggn]),
        metrics: Some(vec![Metric::NewtonStep]),
        ..Study::default()
    };
    let [exact, iterated] = [83, 0].map(|dense_limit| {
        Study { dense_limit, ..study.clone() }.run(&problem, &params).unwrap().checkpoints[0].errors[&Ggn]
            .newton_step
            .unwrap()
    });
    approx::assert_relative_eq!(
        exact.relative_error.value,
        iterated.relative_error.value,
        max_relative = 1e-3
    );
}

#[test]
fn hutchinsons_error_falls_as_theory_says() {
    let (problem, params) = classifier();
    let details = Study::default().run(&problem, &params).unwrap().details;
    let h = &details.matrices.unwrap().hessian;
    let off_diagonal = h.pow2().sum() / h.diag().pow2().sum() - 1.0;
    let errors = &details.diagonals.unwrap().errors_by_probes;
    let ratios: Array1<f64> =
        errors.iter().map(|&(probes, error)| error * error * probes as f64 / off_diagonal).collect();
    assert!((ratios.mean().unwrap() - 1.0).abs() < 4.0 * ratios.std(1.0) / (ratios.len() as f64).sqrt());
}

#[test]
fn a_random_approximation_does_not_depend_on_the_others_or_on_the_threads() {
    let (problem, params) = classifier();
    let run = |approximations, threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let study = Study { approximations, seed: 7, ..Study::default() };
        pool.install(|| study.run(&problem, &params)).unwrap().checkpoints.remove(0).errors
    };
    let (all, some) = (run(None, 1), run(Some(vec![HutchinsonDiagonal, MonteCarloFisher]), 3));
    assert_eq!(some.len(), 2);
    assert!(some.iter().all(|(approximation, error)| all[approximation] == *error));
}

#[test]
fn what_a_problem_lacks_is_explained_or_refused() {
    let model = Model::new(Layout::new().with("w", [2]), |p, x| p.get("w").dot(x).tanh());
    let loss = Loss::custom(|f, t| (f - t).powi(4));
    let problem = Problem::new(&model, loss, &array![[1.0, 2.0], [0.5, -1.0]], &array![0.3, 0.1]).unwrap();
    let found = Study::default().run(&problem, &array![0.2, 0.4]).unwrap().checkpoints.remove(0);
    assert!(found.unavailable.keys().eq(&[MonteCarloFisher]) && found.errors.len() == 10);
    let insisting = Study { approximations: Some(vec![MonteCarloFisher]), ..Study::default() };
    assert!(insisting.run(&problem, &array![0.2, 0.4]).unwrap_err().to_string().contains("custom loss"));
}

#[test]
fn a_hessian_of_zero_is_measured_in_both_modes() {
    let model = Model::new(Layout::new().with("w", [70]), |p, x| p.get("w").sum() * x);
    let problem = Problem::new(&model, Loss::Squared, &array![0.0], &array![1.0]).unwrap();
    for dense_limit in [0, 100] {
        let results = Study { dense_limit, ..Study::default() }.run(&problem, &Array1::ones(70)).unwrap();
        assert!(results.checkpoints[0].errors.values().all(|error| error.relative_frobenius.value == 0.0));
    }
}

#[test]
fn bad_arguments_are_named() {
    let (problem, params) = classifier();
    let refusal = |study: Study, params: &Array1<f64>| study.run(&problem, params).unwrap_err().to_string();
    assert!(refusal(Study { probes: 3, ..Study::default() }, &params).starts_with("probes"));
    assert!(refusal(Study { rank: 0, ..Study::default() }, &params).starts_with("rank"));
    for bad in [Array1::zeros(0), params.slice(s![1..]).to_owned(), f64::NAN * &params] {
        assert!(refusal(Study::default(), &bad).starts_with("parameters"));
    }
}

#[test]
fn names_parse_back() {
    assert!(Approximation::ALL.into_iter().all(|known| known.to_string().parse() == Ok(known)));
    assert_eq!("GGN-blocks".parse(), Ok(GgnBlocks));
    assert!("fisher".parse::<Approximation>().unwrap_err().to_string().contains("empirical_fisher"));
}

use curvlab::ad_core::random::{normal, seeded};
use curvlab::ad_core::{Layout, scope};
use curvlab::curvature::study::{Approximation, Study, StudyResults, Training};
use curvlab::curvature::{Activation, Loss, Mlp, Model, Problem};
use curvlab::ndarray::{Array1, array};
use curvlab::plot::significant;
use curvlab::report::{checkpoint_table, study_json, study_report};

use crate::{MARKUP, assert_self_contained, provenance};

const FIGURES: [&str; 6] = ["errors", "matrices", "spectra", "attribution", "diagonals", "costs"];

/// A network whose parts are called "value", which JSON flattening must leave alone, and by a user's markup.
fn results(study: Study) -> StudyResults {
    let model = Model::new(Layout::new().with("a", [50, 3]).with("b", [1, 50]), |p, x| {
        let hidden = scope("value", || p.get("a").matmul(x).tanh());
        scope(MARKUP, || p.get("b").matmul(hidden))
    });
    let rng = &mut seeded(0);
    let problem = Problem::new(&model, Loss::Squared, &normal((30, 3), rng), &normal(30, rng)).unwrap();
    study.run(&problem, &(0.3 * normal(200, rng))).unwrap()
}

fn trained(dense_limit: usize) -> StudyResults {
    let training = Training { epochs: 50, checkpoints: Some(3), ..Training::default() };
    results(Study { training: Some(training), dense_limit, ..Study::default() })
}

#[test]
fn a_dense_study_has_plain_numbers_and_states_its_findings() {
    let results = trained(200);
    let (last, json) = (&results.checkpoints[2], study_json(&results).unwrap());
    let gap = last.errors[&Approximation::Ggn].relative_frobenius.value;
    let checkpoint = &json["checkpoints"][2];
    assert_eq!(checkpoint["loss"], last.loss);
    assert_eq!(checkpoint["errors"]["ggn"]["relative_frobenius"], gap);
    assert_eq!(checkpoint["attribution"]["value"]["frobenius"], last.residual.parts[0].1.frobenius.value);
    assert_eq!(
        checkpoint["errors"]["ggn"]["top_eigenpairs"]["eigenvalues"]["reference"].as_array().unwrap().len(),
        5
    );
    assert!(!json.to_string().contains("standard_error"));

    let files = study_report(&results, &provenance()).unwrap();
    assert_self_contained(&files, &FIGURES);
    assert!(files[0].1.contains(&format!(
        "After 50 epochs the GGN differs from the Hessian by {}%",
        significant(100.0 * gap, 3)
    )));
    assert!(checkpoint_table(&results).to_string().lines().nth(3).unwrap().ends_with(&significant(gap, 3)));
}

#[test]
fn an_estimate_stays_a_number_beside_its_standard_error() {
    let results = trained(199);
    let gap = results.checkpoints[0].errors[&Approximation::Kfac].relative_frobenius;
    let checkpoint = &study_json(&results).unwrap()["checkpoints"][0];
    assert_eq!(checkpoint["errors"]["kfac"]["relative_frobenius"], gap.value);
    assert_eq!(
        checkpoint["errors"]["kfac"]["relative_frobenius_standard_error"],
        gap.standard_error.unwrap()
    );
    assert!(checkpoint["attribution"][MARKUP]["frobenius_standard_error"].is_f64());
    assert!(checkpoint["hessian"]["least_eigenvalue_residual"].is_f64());

    let files = study_report(&results, &provenance()).unwrap();
    assert_self_contained(&files, &FIGURES);
    assert!(files[0].1.contains("%\u{a0}±"));
}

#[test]
fn one_checkpoint_and_few_approximations_still_make_a_page() {
    for approximations in [None, Some(vec![Approximation::Kfac]), Some(Vec::new())] {
        let files =
            study_report(&results(Study { approximations, ..Study::default() }), &provenance()).unwrap();
        assert_self_contained(&files, &FIGURES);
    }
}

#[test]
fn degenerate_models_make_a_page() {
    let linear = Mlp::new([1, 1], Activation::Tanh).unwrap().model();
    let flat = Model::new(Layout::new().with("w", [1]), |p, x| 0.0 * p.get("w") * x);
    for model in [linear, flat] {
        let problem = Problem::new(&model, Loss::Squared, &array![1.0, 2.0], &array![1.0, 3.0]).unwrap();
        let study = Study { training: Some(Training::default()), ..Study::default() };
        let files = study_report(&study.run(&problem, &Array1::zeros(problem.dim())).unwrap(), &provenance())
            .unwrap();
        assert_self_contained(&files, &FIGURES);
        assert!(files[0].1.contains("The residual H − GGN is zero"));
    }
}

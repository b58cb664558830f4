use curvlab::ad_core::random::{normal, seeded};
use curvlab::ad_core::{Layout, scope};
use curvlab::curvature::study::{Approximation, Study, StudyResults, Training};
use curvlab::curvature::{Activation, Loss, Mlp, Model, Problem};
use curvlab::ndarray::{Array1, array};
use curvlab::plot::significant;
use curvlab::report::{checkpoint_table, study_json, study_report};

use crate::{MARKUP, assert_self_contained, provenance};

const FIGURES: [&str; 9] =
    ["errors", "attribution", "ladder", "inverses", "matrices", "spectra", "layers", "diagonals", "costs"];

fn figures_but(missing: &[&str]) -> Vec<&'static str> {
    FIGURES.into_iter().filter(|name| !missing.contains(name)).collect()
}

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
    assert!(!checkpoint["errors"].to_string().contains("standard_error"));
    assert!(checkpoint["draws"]["monte_carlo_fisher"]["mean_standard_error"].is_f64());
    assert!(
        checkpoint["inverses"]["errors"]["kfac"][0]["kl"].is_f64()
            && checkpoint["modules"][0]["share"].is_f64()
    );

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
    assert!(checkpoint["attribution"][MARKUP.replace('/', ".")]["frobenius_standard_error"].is_f64());
    assert!(checkpoint["hessian"]["least_eigenvalue_residual"].is_f64());

    let files = study_report(&results, &provenance()).unwrap();
    assert_self_contained(&files, &FIGURES);
    assert!(files[0].1.contains("%\u{a0}±"));
}

#[test]
fn one_checkpoint_and_few_approximations_still_make_a_page() {
    let few =
        [(Some(vec![Approximation::Kfac]), &["ladder"][..]), (Some(Vec::new()), &["ladder", "inverses"])];
    for (approximations, missing) in few.into_iter().chain([(None, &[][..])]) {
        let files =
            study_report(&results(Study { approximations, ..Study::default() }), &provenance()).unwrap();
        assert_self_contained(&files, &figures_but(missing));
    }
}

#[test]
fn hundreds_of_modules_on_a_small_budget_make_a_short_page() {
    let layout = (0..120).fold(Layout::new(), |layout, block| layout.with(format!("w{block}"), [2, 2]));
    let model = Model::new(layout, |p, x| {
        (0..120).fold(x, |x, block| {
            let name = |module| format!("stage.{}.block.{}.{module}", block / 30, block % 30);
            let mixed = scope(&name("linear"), || p.get(&format!("w{block}")).matmul(x));
            x + 0.1 * scope(&name("tanh"), || mixed.tanh())
        })
    });
    let rng = &mut seeded(0);
    let problem = Problem::new(&model, Loss::Squared, &normal((6, 2), rng), &normal((6, 2), rng)).unwrap();
    let results = Study { budget: Some(1.0), ..Study::default() }.run(&problem, &normal(480, rng)).unwrap();
    let files = study_report(&results, &provenance()).unwrap();
    assert_self_contained(&files, &["errors", "attribution", "layers", "costs"]);
    let page = &files[0].1;
    assert!(page.matches("<tr>").count() < 70 && page.matches("<li>").count() <= 5);
    assert!(page.contains("“stage.*.block.*.tanh”") && page.contains("raise `budget`"));
    assert_eq!(
        study_json(&results).unwrap()["checkpoints"][0]["attribution"].as_object().unwrap().len(),
        240
    );
}

#[test]
fn degenerate_models_make_a_page() {
    let linear = Mlp::new([1, 1], Activation::Tanh).unwrap().model();
    let flat = Model::new(Layout::new().with("w", [1]), |p, x| 0.0 * p.get("w") * x);
    for (model, missing) in [(linear, &["layers"][..]), (flat, &["layers", "inverses"])] {
        let problem = Problem::new(&model, Loss::Squared, &array![1.0, 2.0], &array![1.0, 3.0]).unwrap();
        let study = Study { training: Some(Training::default()), ..Study::default() };
        let files = study_report(&study.run(&problem, &Array1::zeros(problem.dim())).unwrap(), &provenance())
            .unwrap();
        assert_self_contained(&files, &figures_but(missing));
        assert!(files[0].1.contains("The residual H − GGN is zero"));
    }
}

//! What a study leaves out, and checkpoints from training of one's own.

use curvature::ad_core::random::{normal, seeded};
use curvature::ad_core::{Error, Layout, Watch, scope};
use curvature::ndarray::Array2;
use curvature::study::Approximation::*;
use curvature::study::{Progress, Study};
use curvature::{Activation, Batch, ClassAxis, CrossEntropy, Loss, Mlp, Model, Problem, Reduction};

use crate::{assert_covers, classifier};

#[test]
fn the_least_budget_still_gives_the_ggns_error_the_shares_and_the_ends() {
    let (problem, params) = classifier();
    let exact = Study::default().run(&problem, &params).unwrap();
    assert!(exact.cost.left_out.is_empty() && !exact.matrix_free);
    let least = Study { budget: Some(1.0), ..Study::default() }.run(&problem, &params).unwrap();
    let (found, exact) = (&least.checkpoints[0], &exact.checkpoints[0]);
    assert!(least.matrix_free && least.cost.probes == 4 && least.details.matrices.is_none());
    assert!(found.errors.keys().eq(&[Ggn]) && found.unavailable.len() == 10);
    assert!(
        least.cost.left_out.iter().any(|item| item.what == "KFAC")
            && found.unavailable[&Kfac].contains("budget")
    );
    assert_covers(found.error(Ggn).unwrap(), exact.error(Ggn).unwrap());
    assert_covers(found.traces[&Ggn], exact.traces[&Ggn]);
    assert!((found.residual.parts.iter().map(|part| part.1.share.value).sum::<f64>() - 1.0).abs() < 1e-12);
    let (greatest, truth) = (found.hessian.greatest_eigenvalue, exact.hessian.greatest_eigenvalue);
    assert!((greatest.value - truth.value).abs() <= greatest.residual.unwrap() + 1e-12);

    let named = Study { budget: Some(1.0), approximations: Some(vec![Kfac]), ..Study::default() };
    assert!(named.run(&problem, &params).unwrap().checkpoints[0].errors.keys().eq(&[Kfac]));
}

#[test]
fn the_plan_keeps_to_the_budget_and_the_memory() {
    let (problem, params) = classifier();
    let study = Study { dense_limit: 0, ..Study::default() };
    let all = study.run(&problem, &params).unwrap().cost;
    let half =
        Study { budget: Some(0.5 * all.planned), ..study.clone() }.run(&problem, &params).unwrap().cost;
    assert!(all.left_out.is_empty() && !half.left_out.is_empty() && half.planned <= half.budget);
    let cramped = Study { memory: 1000, ..study }.run(&problem, &params).unwrap();
    assert!(cramped.checkpoints[0].errors.keys().eq(&[Ggn]));
    assert!(cramped.cost.left_out.iter().all(|item| item.bytes > 1000.0));
}

#[test]
fn huge_kronecker_factors_are_not_built_unasked() {
    let (mlp, rng) = (Mlp::new([5000, 1], Activation::Tanh).unwrap(), &mut seeded(0));
    let problem =
        Problem::new(&mlp.model(), Loss::Squared, &normal((4, 5000), rng), &normal(4, rng)).unwrap();
    let study = Study { memory: 100 << 20, metrics: Some(Vec::new()), ..Study::default() };
    assert!(
        study.run(&problem, &mlp.init(rng)).unwrap().checkpoints[0].unavailable.keys().eq(&[Ekfac, Kfac])
    );
}

#[test]
fn given_checkpoints_make_one_result_at_once_or_one_by_one() {
    let (problem, first) = classifier();
    let (second, study) = (0.5 * &first, Study { approximations: Some(vec![Ggn]), ..Study::default() });
    let stops = [(0, first.view()), (70, second.view())];
    let run = |stops| study.run_at(&problem, stops, |_| {});
    let (together, mut apart) = (run(&stops).unwrap(), run(&stops[..1]).unwrap());
    apart.append(run(&stops[1..]).unwrap()).unwrap();
    for results in [&together, &apart] {
        let found: Vec<_> = results.checkpoints.iter().map(|at| (at.epoch, at.loss)).collect();
        assert_eq!(
            found,
            stops.map(|(step, params)| (step, problem.at(&params).unwrap().value_and_grad().unwrap().0))
        );
        assert_eq!(results.params, second);
    }
    assert!(apart.append(together).unwrap_err().to_string().contains("later step"));
    let backwards = [stops[1], stops[0]];
    assert!(run(&backwards).unwrap_err().to_string().contains("ascending") && run(&[]).is_err());
}

#[test]
fn a_watch_sees_the_work_advance_and_can_stop_it() {
    let ((problem, params), watch, mut fractions) = (classifier(), Watch::default(), Vec::new());
    let observe = |_: Progress| {
        fractions.push(watch.progress().unwrap().fraction);
        if fractions.len() == 6 {
            watch.stop();
        }
    };
    let outcome =
        watch.over(|| Study { dense_limit: 0, ..Study::default() }.run_with(&problem, &params, observe));
    assert_eq!(outcome.err(), Some(Error::Interrupted));
    assert!(fractions.is_sorted() && fractions[5] > 0.0, "{fractions:?}");
}

/// Tokens with a softmax each, an embedding that is tied to the readout, and batches of different lengths.
#[test]
fn a_language_model_in_uneven_batches_is_studied_in_both_modes() {
    let model = Model::new(Layout::new().with("embedding", [33, 2]).with("mix", [2, 2]), |p, tokens| {
        let embedded = scope("embed", || p.get("embedding").gather(tokens));
        let hidden = scope("block", || scope("mix", || embedded.matmul(p.get("mix"))).tanh());
        scope("head", || hidden.matmul(p.get("embedding").t()))
    });
    let batch = |(rows, length)| {
        let tokens =
            Array2::from_shape_fn((rows, length), |(row, position)| ((7 * row + 5 * position) % 33) as f64);
        Batch::new(&tokens, &((&tokens + 1.0) % 33.0)).unwrap()
    };
    let loss = Loss::CrossEntropy(CrossEntropy::new(ClassAxis::Last));
    let problem = Problem::from_source(&model, loss, [(3, 4), (2, 5)].map(batch).to_vec()).unwrap();
    let (problem, params) = (problem.reduction(Reduction::MeanOfTerms), normal(70, &mut seeded(0)));
    let [exact, estimated] = [70, 0].map(|dense_limit| {
        Study { dense_limit, ..Study::default() }.run(&problem, &params).unwrap().checkpoints.remove(0)
    });
    assert!(exact.unavailable.is_empty() && estimated.unavailable.is_empty());
    assert!(exact.draws.keys().eq(&[MonteCarloFisher, Ekfac, Kfac, HutchinsonDiagonal]));
    for (kind, error) in &estimated.errors {
        assert_covers(error.relative_frobenius, exact.errors[kind].relative_frobenius);
    }
    assert_covers(estimated.residual.frobenius, exact.residual.frobenius);
    for name in ["block", "block.mix", "block.other", "head"] {
        assert_covers(estimated.residual.share(name).unwrap(), exact.residual.share(name).unwrap());
    }
}

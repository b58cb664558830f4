//! A problem is the same however its rows are batched, shuffled or padded; and a model is recorded once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ad_core::ndarray::{Array1, Array2, Axis, array};
use ad_core::random::rand::seq::SliceRandom;
use ad_core::random::{normal, seeded};
use ad_core::{Error, Layout, LinearOperator, Recording, Result, Watch, custom_jvp};
use curvature::{Activation, Batch, ClassAxis, CrossEntropy, Loss, Model, Point, Problem, Reduction, Source};

use crate::cases::{Case, for_each_case, language_model, model};
use crate::losses::summary;
use crate::{assert_close, assert_refused};

/// Gives what its closure makes of the number of the pass, and is never kept.
struct Stream<F>(F, AtomicUsize);

fn stream<F: Fn(usize) -> Vec<Result<Batch>>>(pass: F) -> Stream<F> {
    Stream(pass, AtomicUsize::new(0))
}

impl<F: Fn(usize) -> Vec<Result<Batch>> + Send + Sync> Source for Stream<F> {
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Batch>> + '_>> {
        Ok(Box::new(self.0(self.1.fetch_add(1, Ordering::Relaxed)).into_iter()))
    }

    fn keep_bytes(&self) -> usize {
        0
    }
}

fn shuffled(rows: usize, pass: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..rows);
    order.shuffle(&mut seeded(pass as u64));
    order
}

fn batch(case: &Case, rows: &[usize]) -> Result<Batch> {
    let batch = Batch::new(&case.inputs.select(Axis(0), rows), &case.targets.select(Axis(0), rows))?;
    match &case.weights {
        Some(weights) => batch.sample_weights(&weights.select(Axis(0), rows)),
        None => Ok(batch),
    }
}

fn with_factors(here: &Point) -> Array1<f64> {
    summary(here).into_iter().chain(here.ggn().kfac().unwrap().to_dense().unwrap()).collect()
}

#[test]
fn uneven_shuffled_batches_give_the_same_matrices() {
    for_each_case(|case, here, _| {
        let (rows, own) = (case.targets.nrows(), case.clone());
        if rows > 10 || case.name.starts_with("random") {
            return;
        }
        let source =
            stream(move |pass| shuffled(rows, pass).chunks(3).map(|rows| batch(&own, rows)).collect());
        let streamed = case.point_of(Problem::from_source(&case.model, case.loss.clone(), source).unwrap());
        assert_close(&with_factors(&streamed), &with_factors(here), "everything");
    });
}

#[test]
fn kept_batches_list_their_rows_in_order() {
    let case = Case::mlp(&[2, 4, 3], Activation::Tanh, Loss::Softmax, 5).with("weighted", |case| {
        (case.weights, case.reduction) = (Some(array![1.0, 2.0, 0.0, 0.5, 1.0]), Reduction::Mean);
    });
    let batches = Vec::from_iter([&[0, 1][..], &[2], &[3, 4]].map(|rows| batch(&case, rows).unwrap()));
    let problem = Problem::from_source(&case.model, Loss::Softmax, batches).unwrap();
    assert_refused(problem.clone().sample_weights(&Array1::ones(5)), &["Batch"]);
    let [found, expected] = [case.point_of(problem), case.point()].map(|here| {
        let (factors, gradients) = (here.ggn_factors().unwrap(), here.per_sample_gradients().unwrap());
        let lists = here
            .outputs()
            .unwrap()
            .into_iter()
            .chain(gradients)
            .chain(factors.jacobians)
            .chain(factors.loss_hessians);
        Array1::from_iter(
            lists.chain(with_factors(&here)).chain(here.ggn().ekfac().unwrap().diagonal().unwrap()),
        )
    });
    assert_close(&found, &expected, "everything");
}

/// Two of them are the same, and one is a single token.
const SENTENCES: [&[f64]; 5] = [&[1.0, 4.0, 2.0, 0.0], &[3.0], &[2.0, 2.0], &[0.0, 1.0, 3.0], &[2.0, 2.0]];

/// These sentences, padded to the longest of them.
fn padded(rows: &[usize]) -> Result<Batch> {
    let shape = (rows.len(), rows.iter().map(|&row| SENTENCES[row].len()).max().unwrap());
    let filled = |padding| {
        Array2::from_shape_fn(shape, |(n, s)| SENTENCES[rows[n]].get(s).copied().unwrap_or(padding))
    };
    Batch::new(&filled(4.0), &filled(-100.0))
}

#[test]
fn sequences_may_differ_in_length_and_in_padding_from_pass_to_pass() {
    let loss = Loss::CrossEntropy(CrossEntropy { ignored: Some(-100), ..CrossEntropy::new(ClassAxis::Last) });
    let at = |problem: Result<Problem>| {
        problem.unwrap().reduction(Reduction::MeanOfTerms).at(&normal(18, &mut seeded(0))).unwrap()
    };
    let expected =
        summary(&at(Problem::from_batch(&language_model(), loss.clone(), padded(&[0, 1, 2, 3, 4]).unwrap())));
    let source = stream(|pass| shuffled(5, pass).chunks(2).map(padded).collect());
    assert_close(
        &summary(&at(Problem::from_source(&language_model(), loss.clone(), source))),
        &expected,
        "streamed",
    );
    let apart = at(Problem::from_source(
        &language_model(),
        loss,
        Vec::from_iter([1, 0, 2, 3, 4].map(|n| padded(&[n]).unwrap())),
    ));
    assert_close(&summary(&apart), &expected, "with no padding");
    assert_refused(apart.outputs(), &["numbers of outputs"]);
}

#[test]
fn a_padding_mask_lets_a_row_be_recognised() {
    let pooled = Model::with_inputs(Layout::new().with("w", [2]), |p, x| (p.get("w") * x[0].dot(x[1])).sin());
    let batch = |pass: usize| {
        let (values, mask) = (array![[9.0, 9.0, 0.5, 0.2]], array![[0.0, 0.0, 1.0, 1.0]]);
        let [values, mask] = [values, mask].map(|own| own.select(Axis(1), &Vec::from_iter(pass % 3..4)));
        (
            Batch::from_arrays(vec![values.into_dyn(), mask.clone().into_dyn()], array![1.0].into_dyn())
                .unwrap(),
            mask,
        )
    };
    assert_refused(
        Problem::from_source(&pooled, Loss::Softmax, stream(move |pass| vec![Ok(batch(pass).0)])),
        &["padding"],
    );
    let source = stream(move |pass| vec![batch(pass).0.padding_mask(&batch(pass).1)]);
    let problems = [
        Problem::from_source(&pooled, Loss::Softmax, source),
        Problem::from_batch(&pooled, Loss::Softmax, batch(2).0),
    ];
    let [found, expected] = problems.map(|problem| summary(&problem.unwrap().at(&array![1.0, 2.0]).unwrap()));
    assert_close(&found, &expected, "everything");
}

fn line() -> Model {
    model(&[("w", &[])], |p, x| p[0] * x)
}

#[test]
fn identical_rows_get_independent_draws() {
    const ROWS: usize = 4000;
    let problem = Problem::new(&line(), Loss::Squared, &Array1::ones(ROWS), &Array1::zeros(ROWS)).unwrap();
    let fisher = problem.at(&array![0.0]).unwrap().monte_carlo_fisher(1, &mut seeded(0)).unwrap();
    let chi_square = fisher.diagonal().unwrap()[0];
    assert!((chi_square - ROWS as f64).abs() < 4.0 * (2.0 * ROWS as f64).sqrt(), "{chi_square}");
}

#[test]
fn a_source_that_changes_or_runs_dry_is_refused() {
    let rows = |x: f64, count: usize| vec![Batch::new(&array![x, 2.0], &array![0.0, 0.0]); count];
    let problem = |pass: Box<dyn Fn(usize) -> Vec<Result<Batch>> + Send + Sync>| {
        Problem::from_source(&line(), Loss::Squared, stream(pass))
    };
    assert_refused(problem(Box::new(move |_| rows(1.0, 0))), &["no batches"]);
    assert_refused(problem(Box::new(move |pass| rows(1.0, usize::from(pass == 0)))), &["exhausted"]);
    assert_refused(problem(Box::new(move |pass| rows(pass as f64, 1))), &["different rows", "augmentation"]);
    assert_refused(problem(Box::new(move |pass| rows(1.0, 2 - pass))), &["4 rows", "2 on another"]);
    assert_refused(
        problem(Box::new(move |_| [rows(1.0, 2), rows(f64::NAN, 1)].concat())),
        &["row 4 of the inputs"],
    );
    let here = problem(Box::new(move |pass| rows(1.0, 1 + usize::from(pass == 3))))
        .unwrap()
        .at(&array![1.0])
        .unwrap();
    let hessian = here.hessian();
    assert_eq!(here.loss(), Ok(2.5));
    assert_refused(hessian.apply(&array![1.0]), &["2 rows", "more"]);
    let watch = Watch::default();
    watch.stop();
    assert_eq!(watch.over(|| hessian.apply(&array![1.0])), Err(Error::Interrupted));
    assert_eq!(hessian.apply(&array![1.0]), Ok(array![5.0]));
}

#[test]
fn a_model_and_a_loss_are_recorded_once_for_each_shape() {
    let calls = Arc::new(AtomicUsize::new(0));
    let count = |calls: Arc<AtomicUsize>| move || 1.0 + calls.fetch_add(1, Ordering::Relaxed) as f64;
    let (first, second) = (count(calls.clone()), count(calls.clone()));
    let drifting = Model::new(Layout::new().with("w", []), move |p, x| first() * p.get("w") * x.sum());
    let loss = Loss::custom(move |f, t| second() * (f - t).square());
    let problem =
        Problem::new(&drifting, loss, &array![3.0], &array![0.0]).unwrap().weight_decay(1.0).unwrap();
    let other = problem.with_batch(Batch::new(&array![1.0, 2.0], &array![0.0, 0.0]).unwrap()).unwrap();
    for (problem, expected) in [(problem, 37.0), (other, 21.0)] {
        let here = problem.at(&array![1.0]).unwrap();
        assert_eq!(
            [here.hessian().to_dense(), here.ggn().to_dense()],
            [0; 2].map(|_| Ok(array![[expected]]))
        );
    }
    assert_eq!(calls.load(Ordering::Relaxed), 2);
}

#[test]
fn a_new_batch_needs_no_new_plan() {
    static DIFFERENTIATED: AtomicUsize = AtomicUsize::new(0);
    let counting = model(&[("w", &[])], |p, x| {
        custom_jvp([p[0] * x], |[z]| z, |_, _, [t]| (DIFFERENTIATED.fetch_add(1, Ordering::Relaxed), t).1)
    });
    let problem = Problem::new(&counting, Loss::Squared, &array![1.0], &array![0.0]).unwrap();
    let product = |problem: &Problem| problem.at(&array![1.0]).unwrap().ggn().apply(&array![1.0]).unwrap()[0];
    assert_eq!(product(&problem), 1.0);
    let before = DIFFERENTIATED.load(Ordering::Relaxed);
    let other = problem.with_batch(Batch::new(&array![3.0], &array![5.0]).unwrap()).unwrap();
    assert_eq!(product(&other.weight_decay(0.5).unwrap().reduction(Reduction::Mean)), 9.5);
    assert!(before > 0 && DIFFERENTIATED.load(Ordering::Relaxed) == before);
}

#[test]
fn a_model_of_recordings_takes_the_shapes_that_it_has() {
    let record =
        |length: usize| Recording::trace(&[&[], &[length], &[]], |x| vec![x[0] * x[1].sum() + x[2]]).unwrap();
    let model = Model::from_recordings(Layout::new().with("w", []), vec![record(1), record(2)]).unwrap();
    let inputs = |length: usize| [Array2::ones((1, length)).into_dyn(), array![0.5].into_dyn()];
    let predict =
        |length| model.predict_on(&array![3.0], &inputs(length).each_ref().map(|input| input.view()));
    assert_eq!([predict(1), predict(2)], [Ok(array![[3.5]]), Ok(array![[6.5]])]);
    assert_refused(predict(3), &["[[3], []]", "[[2], []]"]);
    assert_refused(Model::from_recordings(Layout::new().with("w", [2]), vec![record(1)]), &["layout"]);
    let batch = Batch::from_arrays(inputs(1).to_vec(), array![0.0].into_dyn()).unwrap();
    assert_refused(Problem::from_batch(&line(), Loss::Squared, batch), &["2 arrays"]);
    assert_refused(Batch::from_arrays(Vec::new(), array![0.0].into_dyn()), &["inputs"]);
}

#[test]
fn a_scope_covers_the_parts_inside_it() {
    let loss = Loss::CrossEntropy(CrossEntropy::new(ClassAxis::Last));
    let problem = Problem::from_batch(&language_model(), loss, padded(&[0]).unwrap()).unwrap();
    assert_eq!(problem.parts(), ["embed", "block.mix", "block.other", "head"]);
    let here = problem.at(&normal(18, &mut seeded(0))).unwrap();
    let term = |name: &str| here.residual_term(name).unwrap().to_dense().unwrap();
    assert_close(&term("block"), &(term("block.mix") + term("block.other")), "the module's term");
    assert_eq!(term("block/mix"), term("block.mix"));
    assert_refused(here.residual_term("bloc"), &["block.mix"]);
}

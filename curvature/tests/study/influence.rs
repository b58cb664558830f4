//! Influence scores against dense algebra and against refitting, and sharpness from a warm start.

use std::sync::atomic::{AtomicUsize, Ordering};

use curvature::ad_core::LinearOperator;
use curvature::ad_core::linalg::Cholesky;
use curvature::ad_core::operator::SolveOptions;
use curvature::ad_core::optim::GaussNewton;
use curvature::ad_core::random::{normal, seeded};
use curvature::estimate::{End, lanczos, lanczos_from};
use curvature::influence::{agreement, iterative_inverse, scores};
use curvature::ndarray::{Array1, Array2, array, s};
use curvature::{Activation, Batch, Loss, Mlp, Point, Problem, Result, Source};

use crate::{classifier, frobenius};

/// Rows for the classifier's network, in batches of these sizes.
fn batches(sizes: &[usize]) -> Vec<Batch> {
    let rng = &mut seeded(5);
    let batch =
        |&rows| Batch::new(&normal((rows, 3), rng), &Array1::from_shape_fn(rows, |row| (row % 4) as f64));
    sizes.iter().map(batch).collect::<Result<_>>().unwrap()
}

fn point(source: impl Source + 'static) -> Point {
    let (problem, params) = classifier();
    Problem::from_source(problem.model(), Loss::Softmax, source).unwrap().at(&params).unwrap()
}

#[test]
fn scores_over_uneven_batches_match_dense_algebra() {
    let (train, test) = (point(batches(&[9, 4, 9])), point(batches(&[35, 2])));
    let damped: Array2<f64> = train.ggn().to_dense().unwrap() + Array2::<f64>::eye(83) * 0.5;
    let [own, other] = [&train, &test].map(|point| point.per_sample_gradients().unwrap());
    let expected = other.dot(&Cholesky::new(&damped).unwrap().solve(&own.t()).unwrap());
    let options = SolveOptions { damping: 0.5, ..Default::default() };
    let found = scores(&iterative_inverse(train.ggn(), options), &train, &test).unwrap();
    assert!(frobenius(&(found - &expected)) < 1e-8 * frobenius(&expected));

    let short = iterative_inverse(train.ggn(), SolveOptions { max_products: 4, ..options });
    assert!(scores(&short, &train, &test).unwrap_err().to_string().contains("did not converge"));
    let elsewhere = test.problem().at(&Array1::zeros(83)).unwrap();
    assert!(scores(&damped, &train, &elsewhere).unwrap_err().to_string().contains("same parameters"));
}

#[test]
fn a_score_is_the_fall_in_the_test_loss_when_a_row_gains_weight() {
    let (mlp, rng) = (Mlp::new([2, 1], Activation::Tanh).unwrap(), &mut seeded(0));
    let (inputs, labels) = (normal((13, 2), rng), Array1::from_shape_fn(13, |row| (row % 2) as f64));
    let [train, test] = [0..12, 12..13].map(|rows| {
        Problem::new(
            &mlp.model(),
            Loss::Logistic,
            &inputs.slice(s![rows.clone(), ..]),
            &labels.slice(s![rows]),
        )
        .unwrap()
    });
    let fit = |extra: f64| {
        let weights = Array1::from_shape_fn(12, |row| if row == 3 { 1.0 + extra } else { 1.0 });
        GaussNewton::default()
            .minimize(&train.clone().sample_weights(&weights).unwrap(), &Array1::zeros(3))
            .unwrap()
            .x
    };
    let [less, more] = [-1e-3, 1e-3].map(|extra| test.at(&fit(extra)).unwrap().loss().unwrap());
    let [train, test] = [&train, &test].map(|problem| problem.at(&fit(0.0)).unwrap());
    let found = scores(&iterative_inverse(train.hessian(), SolveOptions::default()), &train, &test).unwrap();
    approx::assert_relative_eq!(found[[0, 3]], (less - more) / 2e-3, max_relative = 1e-4);
}

#[test]
fn a_stream_that_changes_its_order_is_refused() {
    struct Rotating(AtomicUsize);
    impl Source for Rotating {
        fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Batch>> + '_>> {
            let mut all = batches(&[4, 4]);
            all.rotate_left(self.0.fetch_add(1, Ordering::Relaxed) % 2);
            Ok(Box::new(all.into_iter().map(Ok)))
        }

        fn keep_bytes(&self) -> usize {
            0
        }
    }
    let (train, test) = (point(Rotating(AtomicUsize::new(0))), point(batches(&[1, 1])));
    assert!(scores(&Array2::<f64>::eye(83), &train, &test).unwrap_err().to_string().contains("shuffle"));
}

#[test]
fn agreement_has_its_closed_forms() {
    let found =
        agreement(&array![[1.0, 2.0, 3.0], [1.0, 2.0, 3.0]], &array![[2.0, 4.0, 6.0], [1.0, 1.0, 100.0]])
            .unwrap();
    // The second row's ranks, and its values too, are (−1, −1, 2) once they are centred.
    let mean = 0.5 * (1.0 + 0.75f64.sqrt());
    approx::assert_relative_eq!(found.correlation.value, mean, max_relative = 1e-14);
    approx::assert_relative_eq!(found.rank_correlation.value, mean, max_relative = 1e-14);
    approx::assert_relative_eq!(
        found.relative_error.value,
        0.5 * (1.0 + (9410.0f64 / 14.0).sqrt()),
        max_relative = 1e-14
    );
    let curved = agreement(&array![[1.0, 2.0, 3.0]], &array![[1.0, 8.0, 27.0]]).unwrap();
    assert!((curved.rank_correlation.value - 1.0).abs() < 1e-14 && curved.correlation.value < 0.97);
}

#[test]
fn a_warm_start_follows_the_sharpness_in_fewer_products() {
    let ((problem, mut params), rng) = (classifier(), &mut seeded(0));
    let (mut guess, mut products) = (normal((83, 1), rng), [0, 0]);
    for _ in 0..20 {
        let here = problem.at(&params).unwrap();
        let limits = curvature::estimate::LanczosOptions { tolerance: 1e-3, max_steps: 40 };
        let warm = lanczos_from(&here.hessian(), &guess, End::Largest, limits, rng).unwrap();
        let cold = lanczos(&here.hessian(), 1, End::Largest, limits, rng).unwrap();
        assert!(
            warm.converged
                && (warm.values[0] - cold.values[0]).abs() <= warm.residuals[0] + cold.residuals[0]
        );
        (products, guess) = ([products[0] + warm.products, products[1] + cold.products], warm.vectors);
        params.scaled_add(-1e-3, &here.value_and_grad().unwrap().1);
    }
    assert!(3 * products[0] < 2 * products[1], "{products:?}");
}

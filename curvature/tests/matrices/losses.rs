//! Losses at the edges: saturated, masked and ignored logits, and targets that do not fit.

use ad_core::ndarray::{Array1, Array2, ArrayD, ArrayRef, Axis, Dimension, array, stack};
use ad_core::random::seeded;
use ad_core::{LinearOperator, Var, check_derivatives};
use approx::assert_relative_eq;
use curvature::{Batch, BinaryCrossEntropy, ClassAxis, CrossEntropy, Loss, Model, Point, Problem};

use crate::cases::{for_each_case, language_model, model};
use crate::{assert_close, assert_refused};

const E: f64 = 4.248_354_255_291_589e-18;
const MASKED: f64 = f64::NEG_INFINITY;

#[track_caller]
fn assert_entries<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>) {
    assert_eq!(found.shape(), expected.shape());
    for (found, expected) in found.iter().zip(expected) {
        assert_relative_eq!(found, expected, epsilon = 0.0, max_relative = 1e-12);
    }
}

/// Logits that are the parameters plus an additive mask, with the first class as the label.
pub fn at_logits(loss: &Loss, logits: Array1<f64>, mask: Array2<f64>) -> [Point; 2] {
    let masked = Model::new(ad_core::Layout::new().with("f", [logits.len()]), |p, mask| p.get("f") + mask);
    let one_hot = Array2::from_shape_fn(mask.raw_dim(), |(_, class)| f64::from(class == 0));
    [array![[0.0]], one_hot]
        .map(|target| Problem::new(&masked, loss.clone(), &mask, &target).unwrap().at(&logits).unwrap())
}

#[test]
fn the_softmax_keeps_its_relative_accuracy_when_saturated_huge_or_masked() {
    let with_options = CrossEntropy { ignored: Some(-100), ..CrossEntropy::new(ClassAxis::Last) };
    let table = [
        (array![40.0, 0.0], array![[0.0, 0.0]], E, E, E),
        (array![1e16, 1e16], array![[0.0, 0.0]], 2f64.ln(), 0.5, 0.25),
        (array![0.0, 0.0, 0.0], array![[0.0, 0.0, MASKED]], 2f64.ln(), 0.5, 0.25),
    ];
    for (logits, mask, value, slope, curvature) in table {
        let direction = Array1::from_iter([-1.0, 1.0, 0.0].into_iter().take(logits.len()));
        let pattern = &direction.view().insert_axis(Axis(1)) * &direction;
        let losses = [Loss::Softmax, Loss::CrossEntropy(with_options.clone())];
        for here in losses.iter().flat_map(|loss| at_logits(loss, logits.clone(), mask.clone())) {
            let (found, gradient) = here.value_and_grad().unwrap();
            assert_entries(&array![found, here.loss().unwrap()], &array![value, value]);
            assert_entries(&gradient, &(slope * &direction));
            assert_entries(&here.per_sample_gradients().unwrap().row(0), &gradient);
            let expected = curvature * &pattern;
            for matrix in [here.hessian(), here.ggn()] {
                assert_entries(&matrix.to_dense().unwrap(), &expected);
                assert_entries(&matrix.apply_rows(&Array2::eye(logits.len())).unwrap(), &expected);
                assert_entries(&matrix.diagonal().unwrap(), &expected.diag());
            }
            assert_entries(&here.ggn().kfac().unwrap().to_dense().unwrap(), &expected);
            assert_entries(&here.ggn_factors().unwrap().loss_hessians.index_axis(Axis(0), 0), &expected);
            // The saturated softmax draws its label, and an even one gives the same product for either class.
            for fisher in [here.empirical_fisher(), here.monte_carlo_fisher(3, &mut seeded(0)).unwrap()] {
                let expected = slope * slope * &pattern;
                assert_entries(&fisher.to_dense().unwrap(), &expected);
                assert_entries(&fisher.apply_rows(&Array2::eye(logits.len())).unwrap(), &expected);
            }
        }
    }
}

#[test]
fn the_curvature_of_a_confident_mistake_keeps_its_relative_accuracy() {
    // From where 1 − p starts to lose digits to where it has none left.
    for logit in [10.0, 25.0, 35.0, 36.5, 40.0, 300.0] {
        let slope = 1.0 / (1.0 + f64::exp(-logit));
        let expected = f64::exp(-logit) * slope * slope * array![[1.0, -1.0], [-1.0, 1.0]];
        let vectors = array![[0.3, -1.7], [1.0, 0.0], [0.0, 1.0]];
        for here in at_logits(&Loss::Softmax, array![0.0, logit], array![[0.0, 0.0]]) {
            assert_entries(&here.value_and_grad().unwrap().1, &array![-slope, slope]);
            for matrix in [here.hessian(), here.ggn()] {
                assert_entries(&matrix.to_dense().unwrap(), &expected);
                assert_entries(&matrix.diagonal().unwrap(), &expected.diag());
                assert_entries(&matrix.apply_rows(&vectors).unwrap(), &vectors.dot(&expected));
            }
        }
    }
}

#[test]
fn the_closed_forms_for_labels_pass_the_derivative_checker() {
    let loss = Loss::CrossEntropy(CrossEntropy::new(ClassAxis::Last));
    let value = |f: Var| loss.value(f, Var::constant(&array![2.0, 0.0]));
    check_derivatives(value, &array![[0.3, -1.0, 0.5], [0.1, 3.0, -0.2]]).unwrap();
}

/// The loss, the gradient and each form of each matrix, in one vector.
pub fn summary(here: &Point) -> Array1<f64> {
    let (loss, gradient) = here.value_and_grad().unwrap();
    let mut all = Vec::from_iter([loss].into_iter().chain(gradient));
    let fisher = here.monte_carlo_fisher(2, &mut seeded(0));
    for matrix in [here.hessian(), here.ggn(), here.empirical_fisher()].into_iter().chain(fisher) {
        all.extend(matrix.apply(here.params()).unwrap());
        all.extend(matrix.diagonal().unwrap());
        all.extend(matrix.to_dense().unwrap());
    }
    Array1::from(all)
}

#[test]
fn rows_of_weight_zero_drop_out_though_they_overflow() {
    let growth = model(&[("a", &[2, 1]), ("b", &[2, 2])], |p, x| p[1].matmul(p[0].matmul(x.exp())));
    let (params, targets) = (array![0.3, -0.2, 1.0, 0.5, -1.0, 2.0], array![[0.0, 1.0], [1.0, 0.0]]);
    for loss in [Loss::Squared, Loss::Logistic, Loss::Softmax] {
        let both = Problem::new(&growth, loss.clone(), &array![[1e3], [0.5]], &targets).unwrap();
        let alone = Problem::new(&growth, loss, &array![[0.5]], &array![[1.0, 0.0]]).unwrap();
        assert_refused(both.at(&params).unwrap().loss(), &["exp"]);
        let [found, expected] =
            [both.sample_weights(&array![0.0, 1.0]).unwrap(), alone].map(|own| own.at(&params).unwrap());
        assert_close(&summary(&found), &summary(&expected), "everything");
        let [found, expected] = [found, expected].map(|here| here.ggn().kfac().unwrap().to_dense().unwrap());
        assert_close(&found, &expected, "KFAC");
    }
}

#[test]
fn ignored_labels_drop_out_though_their_logits_are_infinite() {
    let logits = model(&[("f", &[3])], |p, x| p[0].sin() + x.log().insert_axis(1));
    let loss = CrossEntropy { ignored: Some(-100), smoothing: 0.2, ..CrossEntropy::new(ClassAxis::Last) };
    let at = |inputs: Array2<f64>, labels: Array2<f64>| {
        let problem = Problem::new(&logits, Loss::CrossEntropy(loss.clone()), &inputs, &labels).unwrap();
        summary(&problem.at(&array![0.1, 0.7, -0.4]).unwrap())
    };
    let padded = at(array![[1.0, 0.0], [-1.0, 0.0]], array![[2.0, -100.0], [-100.0, -100.0]]);
    assert_close(&padded, &at(array![[1.0]], array![[2.0]]), "everything");
}

#[test]
fn the_monte_carlo_fisher_of_each_weighted_loss_is_within_its_standard_errors_of_the_ggn() {
    const REPEATS: usize = 100;
    for_each_case(|case, here, oracle| {
        if case.name.starts_with("tokens") {
            let (rng, v) = (&mut seeded(0), here.params());
            let draws = Vec::from_iter(
                (0..REPEATS).map(|_| here.monte_carlo_fisher(50, rng).unwrap().apply(v).unwrap()),
            );
            let draws = stack(Axis(0), &Vec::from_iter(draws.iter().map(|draw| draw.view()))).unwrap();
            let errors = draws.std_axis(Axis(0), 1.0) / (REPEATS as f64).sqrt();
            let scores = (draws.mean_axis(Axis(0)).unwrap() - oracle.ggn.dot(v)) / errors;
            assert!(scores.iter().all(|score| score.abs() < 4.0), "{scores:.1}");
        }
    });
}

#[test]
fn targets_and_options_that_do_not_fit_are_refused() {
    let (tokens, plain) = (Array2::<f64>::zeros((2, 3)), CrossEntropy::new(ClassAxis::Last));
    let problem = |loss: Loss, shape: &[usize], label: f64| {
        Problem::new(&language_model(), loss, &tokens, &ArrayD::from_elem(shape, label))
    };
    let with = |loss: CrossEntropy, label| problem(Loss::CrossEntropy(loss), &[2, 3], label);
    assert_refused(problem(Loss::Softmax, &[2], 0.0), &["[3, 5]", "CrossEntropy"]);
    assert_refused(with(CrossEntropy::new(ClassAxis::First), 0.0), &["targets", "[3]", "[5]"]);
    assert_refused(problem(Loss::CrossEntropy(plain.clone()), &[2, 5, 3], 0.2), &["[5, 3]", "[3, 5]"]);
    assert_refused(with(plain.clone(), -100.0), &["row 0", "-100", "class index"]);
    assert_refused(
        with(CrossEntropy { ignored: Some(1), ..plain.clone() }, 1.0),
        &["every label is ignored"],
    );
    assert_refused(with(CrossEntropy { smoothing: f64::NAN, ..plain.clone() }, 0.0), &["smoothing"]);
    for weights in [array![1.0], array![1.0, 1.0, -1.0, 1.0, 1.0]] {
        assert_refused(
            with(CrossEntropy { class_weights: Some(weights), ..plain.clone() }, 0.0),
            &["class weights"],
        );
    }
    let binary = BinaryCrossEntropy { positive_weights: Some(ArrayD::ones(vec![3])), weights: None };
    assert_refused(
        problem(Loss::BinaryCrossEntropy(binary), &[2, 3, 5], 0.0),
        &["positive weights", "[3, 5]"],
    );
    assert_refused(Batch::new(&array![[0.0, 1.0], [MASKED, 0.0]], &array![0.0, 0.0]), &["row 1", "inf"]);
    assert_refused(
        ad_core::Function::trace([3], |f| Loss::Softmax.value(f, Var::zeros([2]))),
        &["3 outputs"],
    );
}

//! Problems whose curvature is known in closed form.

use ad_core::ndarray::{Array1, Array2, Axis, array, s, stack};
use ad_core::random::{normal, seeded};
use ad_core::{LinearOperator, linalg};
use approx::assert_relative_eq;
use curvature::{Activation, Curvature, Loss, Point, Problem, Reduction};

use crate::cases::{Case, gaussian_head, model};
use crate::{assert_close, assert_refused, assert_within, norm};

fn dense(matrix: Curvature) -> Array2<f64> {
    matrix.to_dense().unwrap()
}

/// Every deterministic matrix and approximation.
fn matrices(case: &Case) -> [Array2<f64>; 6] {
    let here = case.point();
    let (kfac, ekfac) = (here.ggn().kfac().unwrap().to_dense(), here.ggn().ekfac().unwrap().to_dense());
    let [h, g, r, f] =
        [Point::hessian, Point::ggn, Point::residual, Point::empirical_fisher].map(|of| dense(of(&here)));
    [h, g, r, f, kfac.unwrap(), ekfac.unwrap()]
}

#[test]
fn a_linear_model_has_no_residual() {
    for loss in [Loss::Squared, Loss::Logistic, Loss::Softmax] {
        let here = Case::mlp(&[4, 3], Activation::Tanh, loss, 7).point();
        assert_close(&dense(here.hessian()), &dense(here.ggn()), "H");
        assert_eq!(norm(&dense(here.residual())), 0.0);
    }
    for (loss, scale) in [(Loss::Squared, 1.0), (Loss::Logistic, 0.25)] {
        let mut case = Case::new("linear", model(&[("w", &[4])], |p, x| p[0].dot(x)), loss, &[7, 4]);
        case.params.fill(0.0);
        let x = case.inputs.to_shape((7, 4)).unwrap();
        assert_close(&dense(case.point().hessian()), &(scale * x.t().dot(&x)), "XᵀX");
    }
}

#[test]
fn the_logistic_curvature_keeps_its_relative_accuracy_in_both_tails() {
    let logit = model(&[("f", &[])], |p, _| p[0]);
    for (f, target) in [(40.0, 0.0), (40.0, 1.0), (-40.0, 0.0), (-40.0, 1.0)] {
        let here = Problem::new(&logit, Loss::Logistic, &array![0.0], &array![target])
            .unwrap()
            .at(&array![f])
            .unwrap();
        for matrix in [here.hessian(), here.ggn()] {
            for found in [matrix.diagonal().unwrap(), matrix.apply(&array![1.0]).unwrap()] {
                assert_relative_eq!(found[0], 4.248_354_255_291_589e-18, epsilon = 0.0, max_relative = 1e-13);
            }
        }
    }
}

#[test]
fn saturated_logits_give_finite_matrices() {
    for loss in [Loss::Logistic, Loss::Softmax] {
        let case = Case::mlp(&[2, 4, 3], Activation::Softplus, loss, 5)
            .with("saturated", |case| case.params *= 100.0);
        assert!(case.point().outputs().unwrap().iter().any(|f| f.abs() > 1000.0));
        let [h, g, r, ..] = matrices(&case);
        assert_close(&(g + r), &h, "G + R");
    }
}

#[test]
fn the_residual_is_linear_in_the_residuals() {
    let case = Case::mlp(&[2, 4, 3], Activation::Tanh, Loss::Squared, 5);
    let outputs = case.point().outputs().unwrap();
    let scaled = |scale: f64| {
        let moved = case.with("moved", |moved| moved.targets = &outputs + scale * (&case.targets - &outputs));
        dense(moved.point().residual())
    };
    let residual = scaled(1.0);
    assert_within(&scaled(0.0), &(0.0 * &residual), norm(&residual), "R at zero residuals");
    assert_close(&scaled(-3.0), &(-3.0 * &residual), "R");
}

#[test]
fn a_relu_network_has_a_residual_only_between_layers() {
    let here = Case::mlp(&[3, 6, 5, 2], Activation::Relu, Loss::Softmax, 8).point();
    let (gap, blocks) = (dense(here.hessian()) - dense(here.ggn()), here.problem().blocks());
    assert_eq!(Vec::from_iter(blocks.iter().map(|block| &block.name)), ["linear0", "linear2", "linear4"]);
    for (one, other) in blocks.iter().flat_map(|one| blocks.iter().map(move |other| (one, other))) {
        let share = norm(&gap.slice(s![one.indices.clone(), other.indices.clone()])) / norm(&gap);
        assert!(if one == other { share < 1e-14 } else { share > 0.01 }, "{one:?} and {other:?}: {share}");
    }
}

#[test]
fn with_one_hidden_layer_each_term_is_a_block_of_the_residual() {
    let here = Case::mlp(&[2, 4, 3], Activation::Tanh, Loss::Softmax, 5).point();
    assert_eq!(here.problem().parts(), ["linear0", "tanh1", "linear2"]);
    let residual = dense(here.residual());
    let first =
        Array2::from_shape_fn(residual.dim(), |(i, j)| if i.max(j) < 12 { residual[[i, j]] } else { 0.0 });
    for (part, expected) in [("linear0", 0.0 * &residual), ("linear2", &residual - &first), ("tanh1", first)]
    {
        assert_within(&dense(here.residual_term(part).unwrap()), &expected, norm(&residual), part);
    }
}

#[test]
fn a_mean_divides_every_matrix_and_no_per_sample_gradient() {
    let sum = Case::mlp(&[2, 4, 3], Activation::Tanh, Loss::Squared, 9);
    let mean = sum.with("mean", |case| case.reduction = Reduction::Mean);
    for (found, whole) in matrices(&mean).iter().zip(matrices(&sum)) {
        assert_close(found, &(whole / 9.0), "the mean");
    }
    assert_eq!(mean.point().per_sample_gradients(), sum.point().per_sample_gradients());
}

#[test]
fn a_weight_of_two_is_that_sample_twice() {
    for reduction in [Reduction::Sum, Reduction::Mean] {
        let case = Case { reduction, ..Case::mlp(&[2, 3, 3], Activation::Tanh, Loss::Logistic, 7) };
        let weighted =
            case.with("weighted", |case| case.weights = Some(array![1.0, 2.0, 1.0, 0.0, 1.0, 1.0, 1.0]));
        for (found, expected) in matrices(&weighted).iter().zip(matrices(&case.rows(&[0, 1, 1, 2, 4, 5, 6])))
        {
            assert_close(found, &expected, "the weighted matrix");
        }
    }
}

#[test]
fn a_column_of_targets_is_never_broadcast_against_a_vector() {
    let (x, w) = (array![[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]], array![0.0, 1.0]);
    let number = model(&[("w", &[2])], |p, x| p[0].dot(x));
    let vector = model(&[("w", &[1, 2])], |p, x| p[0].matmul(x));
    let targets = array![1.0, 3.0, 5.0].into_dyn();
    for model in [number, vector] {
        for targets in [targets.view(), targets.view().insert_axis(Axis(1))] {
            let problem = Problem::new(&model, Loss::Squared, &x, &targets).unwrap();
            assert_eq!(problem.at(&w).unwrap().value_and_grad().unwrap(), (7.0, array![-6.0, -8.0]));
        }
    }
}

#[test]
fn the_monte_carlo_fisher_is_within_four_standard_errors_of_the_ggn() {
    const REPEATS: usize = 200;
    for loss in [Loss::Squared, Loss::Logistic, Loss::Softmax] {
        let mut case = Case::mlp(&[1, 2, 5], Activation::Tanh, loss, 4);
        (case.weights, case.reduction) = (Some(array![0.5, 1.0, 3.0, 2.0]), Reduction::Mean);
        let (here, rng) = (case.point(), &mut seeded(0));
        let draws = Vec::from_iter((0..REPEATS).map(|_| dense(here.monte_carlo_fisher(20, rng).unwrap())));
        let draws = stack(Axis(0), &Vec::from_iter(draws.iter().map(|draw| draw.view()))).unwrap();
        let errors = draws.std_axis(Axis(0), 1.0) / (REPEATS as f64).sqrt();
        let scores = (draws.mean_axis(Axis(0)).unwrap() - dense(here.ggn())) / errors;
        assert!(scores.iter().all(|score| score.abs() < 4.0), "{}: {scores:.1}", case.name);
    }
}

#[test]
fn the_empirical_fisher_grows_with_the_unmodelled_noise() {
    const ROWS: usize = 20_000;
    let rng = &mut seeded(0);
    let x: Array1<f64> = normal(ROWS, rng);
    let line = model(&[("w", &[2])], |p, x| p[0].at(0) + p[0].at(1) * x);
    let problem = Problem::new(&line, Loss::Squared, &x, &(1.0 + &x + 2.0 * normal(ROWS, rng))).unwrap();
    let start = problem.at(&Array1::zeros(2)).unwrap();
    let step = linalg::Cholesky::new(&dense(start.ggn())).unwrap().solve(&start.value_and_grad().unwrap().1);
    let optimum = problem.at(&-step.unwrap()).unwrap();
    // Of the entries of 4 (ε² − 1) a aᵀ, the slope's has the largest variance: 16 · 2 · 3.
    let gap = (dense(optimum.empirical_fisher()) - 4.0 * dense(optimum.ggn())) / ROWS as f64;
    assert!(gap.iter().all(|gap| gap.abs() < 4.0 * (96.0 / ROWS as f64).sqrt()), "{gap}");
}

#[test]
fn an_indefinite_loss_hessian_is_kept_and_never_given_a_root() {
    let head = model(&[("mean and log variance", &[2])], |p, _| p[0]);
    let problem = Problem::new(&head, gaussian_head(), &array![0.0], &array![[2.0]]).unwrap();
    let here = problem.at(&Array1::zeros(2)).unwrap();
    assert_close(&dense(here.ggn()), &array![[1.0, 2.0], [2.0, 2.0]], "G");
    let values = here.ggn().eigenpairs(2, &mut seeded(0)).unwrap().values;
    assert_close(&values, &(1.5 + array![0.5, -0.5] * 17f64.sqrt()), "the eigenvalues");
    assert_refused(here.monte_carlo_fisher(1, &mut seeded(0)), &["Λ", "square root"]);
}

#[test]
fn dense_matrices_of_wide_layers_agree_with_their_products() {
    // Between them, these form each kind of factor in several parts, with either factor's axis last.
    for widths in [&[47, 12, 30, 3][..], &[12, 90, 14, 2], &[140, 5, 2]] {
        let point = Case::mlp(widths, Activation::Tanh, Loss::Softmax, 150).point();
        for matrix in [point.hessian(), point.ggn()] {
            let vectors = normal((3, matrix.dim()), &mut seeded(0));
            let expected = matrix.apply_rows(&vectors).unwrap();
            assert_close(&vectors.dot(&dense(matrix)), &expected, &format!("{widths:?}"));
        }
    }
}

#[test]
fn every_matrix_has_the_same_bits_for_any_number_of_threads() {
    let case = Case::mlp(&[6, 12, 4], Activation::Tanh, Loss::Softmax, 1501);
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| matrices(&case))
    };
    let expected = on(1);
    assert!([2, 3, 8].into_iter().all(|threads| on(threads) == expected));
}

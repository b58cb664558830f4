//! Empty, mismatched, huge and non-finite input gets an error that names the cause.

use ad_core::ndarray::{Array1, Array2, Array3, ArrayD, array};
use ad_core::random::{normal, seeded};
use ad_core::{Function, LinearOperator, Var};
use curvature::nn::*;
use curvature::{Activation, Loss, Mlp, Model, Point, Problem, ggn_diagonal};

use crate::assert_refused;
use crate::cases::{Case, model};

const NAN: f64 = f64::NAN;

/// A problem with 2 inputs, 3 outputs, 27 parameters and 2 rows.
fn small(loss: Loss) -> Case {
    Case::mlp(&[2, 4, 3], Activation::Tanh, loss, 2)
}

#[test]
fn bad_data() {
    let Case { model, inputs, .. } = small(Loss::Squared);
    let with_inputs = |inputs: ArrayD<f64>| Problem::new(&model, Loss::Softmax, &inputs, &array![0.0, 1.0]);
    assert_refused(with_inputs(ArrayD::zeros(vec![0, 2])), &["inputs", "at least one row"]);
    assert_refused(with_inputs(ArrayD::zeros(vec![])), &["inputs", "at least one row"]);
    assert_refused(with_inputs(ArrayD::zeros(vec![3, 2])), &["2 rows", "3"]);
    assert_refused(with_inputs(ArrayD::zeros(vec![2, 5])), &["[4, 2]", "[5]"]);
    assert_refused(with_inputs(ArrayD::zeros(vec![2, 0])), &["[4, 2]", "[0]"]);
    assert_refused(with_inputs(array![[0.0, 0.0], [NAN, 0.0]].into_dyn()), &["row 1 of the inputs", "NaN"]);

    let with_targets = |loss: Loss, targets: Array2<f64>| Problem::new(&model, loss, &inputs, &targets);
    for loss in [Loss::Squared, Loss::Logistic, Loss::Softmax] {
        for width in [0, 2, 4] {
            assert_refused(with_targets(loss.clone(), Array2::zeros((2, width))), &["targets", "3 outputs"]);
        }
        assert_refused(
            with_targets(loss, Array2::from_elem((2, 3), f64::INFINITY)),
            &["row 0 of the targets"],
        );
    }
    assert_refused(with_targets(Loss::Squared, array![[0.0], [1.0]]), &["shape [1]", "3 outputs"]);
    for label in [3.0, -1.0, 0.5, 1e300] {
        assert_refused(with_targets(Loss::Softmax, array![[0.0], [label]]), &["row 1", "class index"]);
    }
    assert_refused(with_targets(Loss::Softmax, array![[0.0, 1.0, 0.0], [0.5, 0.5, 0.5]]), &["row 1", "1.5"]);
    assert_refused(
        with_targets(Loss::Logistic, array![[0.0, 1.0, 0.0], [-1.0, 1.0, 1.0]]),
        &["row 1", "0 and 1"],
    );
    assert_refused(with_targets(Loss::custom(|f, t| f - t), Array2::zeros((2, 3))), &["loss", "[3]"]);
    assert_refused(with_targets(Loss::custom(Var::dot), Array2::zeros((2, 2))), &["[3] and [2]"]);
}

#[test]
fn bad_models() {
    let problem =
        |model: Model, loss, width| Problem::new(&model, loss, &array![1.0], &Array2::zeros((1, width)));
    assert_refused(problem(model(&[], |_, x| x), Loss::Squared, 1), &["no parameters"]);
    assert_refused(problem(model(&[("w", &[1])], |p, _| p[0]), Loss::Softmax, 1), &["logistic"]);
    assert_refused(problem(model(&[("w", &[usize::MAX, 2])], |p, _| p[0]), Loss::Squared, 1), &["addressed"]);
    assert_refused(model(&[], |_, x| x).jacobians(&Array1::zeros(0), &array![1.0]), &["no parameters"]);
    for width in [1, 0] {
        assert_refused(
            problem(model(&[("w", &[1])], |p, _| p[0].slice(0, ..0)), Loss::Squared, width),
            &["no outputs"],
        );
    }
    for widths in [&[][..], &[3], &[3, 0, 1]] {
        assert_refused(Mlp::new(widths, Activation::Tanh), &["widths"]);
    }
    assert_refused(Mlp::new([usize::MAX, 2], Activation::Tanh), &["bytes"]);
    assert_refused("swish".parse::<Activation>(), &["swish", "gelu"]);
}

#[test]
fn bad_parameters_and_options() {
    let case = small(Loss::Softmax);
    let (here, model, rng) = (case.point(), &case.model, &mut seeded(0));
    let problem = || here.problem().clone();
    for (params, words) in
        [(Array1::zeros(0), ["[0]", "[27]"]), (Array1::from_elem(27, NAN), ["parameters", "NaN"])]
    {
        assert_refused(problem().at(&params), &words);
        assert_refused(problem().subset(&["2.bias"], &params), &words);
        assert_refused(model.predict(&params, &case.inputs), &words);
        assert_refused(model.jacobians(&params, &case.inputs), &words);
    }
    assert_refused(model.predict(&case.params, &array![[1.0, NAN]]), &["row 0"]);
    assert_refused(model.jacobians(&case.params, &array![[1.0]]), &["[4, 2]", "[1]"]);
    assert_refused(problem().subset(&["1.weight"], &case.params), &["1.weight", "0.weight"]);
    assert_refused(problem().subset(&[], &case.params), &["no parameters"]);
    for bad in [-1.0, NAN, f64::INFINITY] {
        assert_refused(problem().weight_decay(bad), &["weight decay"]);
        assert_refused(problem().sample_weights(&array![1.0, bad]), &["row 1 of the sample weights"]);
    }
    for weights in [array![1.0], array![0.0, 0.0], array![f64::MAX, f64::MAX]] {
        assert_refused(problem().sample_weights(&weights), &["sample weights"]);
    }
    assert_refused(here.residual_term("relu1"), &["relu1", "tanh1"]);
    assert_refused(here.monte_carlo_fisher(0, rng), &["samples"]);
    assert_refused(here.monte_carlo_fisher(usize::MAX, rng), &["bytes"]);
    assert_refused(here.hessian().kfac(), &["KFAC", "GGN"]);
    assert_refused(here.residual().ekfac(), &["EKFAC", "GGN"]);
    for count in [0, 28, usize::MAX] {
        assert_refused(here.ggn().eigenpairs(count, rng), &["count"]);
    }
    assert_refused(ggn_diagonal(&Array3::zeros((2, 3, 4)), Some(&Array3::zeros((2, 4, 4)))), &["[2, 3, 3]"]);
    assert_refused(ggn_diagonal(&array![[[1.0]], [[NAN]]], None), &["row 1"]);
    assert_eq!(ggn_diagonal(&Array3::zeros((0, 3, 2)), None), Ok(Array1::zeros(2)));
}

#[test]
fn bad_vectors() {
    let ggn = small(Loss::Squared).point().ggn();
    let operators: [&dyn LinearOperator; 4] =
        [&ggn, &ggn.block_diagonal().unwrap(), &ggn.kfac().unwrap(), &ggn.ekfac().unwrap()];
    for operator in operators {
        assert_refused(operator.apply(&Array1::zeros(0)), &["27"]);
        assert_refused(operator.apply_rows(&Array2::zeros((2, 28))), &["27", "28"]);
        assert_refused(operator.apply(&Array1::from_elem(27, NAN)), &["NaN"]);
        assert_eq!(operator.apply_rows(&Array2::zeros((0, 27))), Ok(Array2::zeros((0, 27))));
        assert!(operator.apply(&Array1::from_elem(27, f64::MAX)).is_err());
    }
}

/// Each quantity that involves the model's first derivative.
fn everything(here: &Point) -> Vec<ad_core::Result<()>> {
    let rng = &mut seeded(0);
    let mut results = vec![here.per_sample_gradients().map(drop), here.ggn_factors().map(drop)];
    results.extend([
        here.value_and_grad().map(drop),
        here.ggn().kfac().map(drop),
        here.ggn().ekfac().map(drop),
    ]);
    for matrix in [here.hessian(), here.ggn(), here.empirical_fisher()] {
        results.extend([
            matrix.to_dense().map(drop),
            matrix.diagonal().map(drop),
            matrix.block_diagonal().map(drop),
        ]);
        results.extend([
            matrix.apply(&Array1::ones(matrix.dim())).map(drop),
            matrix.eigenpairs(1, rng).map(drop),
        ]);
    }
    results
}

#[test]
fn a_nan_inside_the_model_is_named_with_its_line() {
    let (root, line) = (model(&[("w", &[2, 1])], |p, x| p[0].matmul(x).sqrt()), line!());
    for (loss, width) in [(Loss::Squared, 2), (Loss::Logistic, 2), (Loss::Softmax, 1)] {
        let problem = Problem::new(&root, loss, &array![[1.0], [-1.0]], &Array2::zeros((2, width))).unwrap();
        for result in everything(&problem.at(&array![1.0, 2.0]).unwrap()) {
            assert_refused(result, &["sqrt", &format!("bad_input.rs:{line}:")]);
        }
    }
}

#[test]
fn a_dense_matrix_of_a_million_parameters_is_refused() {
    let (mlp, rng) = (Mlp::new([999, 1000], Activation::Tanh).unwrap(), &mut seeded(0));
    let problem =
        Problem::new(&mlp.model(), Loss::Softmax, &normal((2, 999), rng), &array![0.0, 1.0]).unwrap();
    let here = problem.at(&mlp.init(rng)).unwrap();
    for matrix in [here.hessian(), here.empirical_fisher()] {
        assert_refused(matrix.to_dense(), &["8000000000000 bytes", "products"]);
    }
    assert_refused(here.ggn().block_diagonal(), &["8000000000000 bytes", "KFAC"]);
    assert_refused(here.jacobians(), &["16000000000 bytes"]);
}

#[test]
fn layers_name_the_shapes_that_do_not_fit_and_the_callers_line() {
    fn attend(x: Var, shape: [usize; 2], heads: usize) -> Var {
        let w = Var::ones(shape);
        self_attention(x, Attention { query: w, key: w, value: w, output: w.t(), heads })
    }
    let plain = Conv2d::default();
    let kernel = |shape: [usize; 4]| Var::ones(shape);
    let refused = |layer: &dyn Fn(Var) -> Var, words: &[&str]| {
        assert_refused(Function::trace([2, 4, 3], layer), &[words, &["bad_input.rs"]].concat());
    };
    refused(&|x| conv2d(x, kernel([1, 3, 2, 2]), None, plain), &["conv2d", "[2, 4, 3]", "[1, 3, 2, 2]"]);
    refused(&|x| conv2d(x.at(0), x, None, plain), &["conv2d", "[4, 3]"]);
    refused(&|x| conv2d(x, kernel([1, 2, 2, 4]), None, plain), &["conv2d", "[2, 4]"]);
    refused(&|x| conv2d(x, kernel([1, 2, 0, 1]), None, plain), &["conv2d", "[0, 1]"]);
    refused(&|x| conv2d(x, kernel([1, 2, 2, 2]), Var::ones([2]), plain), &["bias", "[2]"]);
    refused(&|x| conv2d(x, kernel([1, 2, 2, 2]), None, Conv2d { stride: 0, ..plain }), &["stride 0"]);
    refused(
        &|x| conv2d(x, kernel([1, 2, 2, 2]), None, Conv2d { padding: usize::MAX, ..plain }),
        &["addressed"],
    );
    refused(&|x| avg_pool2d(x, 4, 1), &["avg_pool2d", "[2, 4, 3]"]);
    refused(&|x| max_pool2d(x.flatten(), 2, 2), &["max_pool2d", "[24]"]);
    refused(&|x| layer_norm(x, Var::ones([4]), Var::ones([4])), &["layer_norm", "[4]", "[2, 4, 3]"]);
    refused(&|x| layer_norm(x.sum(), x.sum(), x.sum()), &["layer_norm", "[]"]);
    refused(&|x| attend(x, [4, 3], 2), &["self_attention", "[2, 4, 3]"]);
    refused(&|x| attend(x.at(0), [4, 2], 2), &["self_attention", "[4, 2]"]);
    refused(&|x| attend(x.at(0), [4, 3], 3), &["3 heads"]);
    refused(&|x| attend(x.at(0), [4, 3], 0), &["0 heads"]);
}

//! Agreement with PyTorch and curvlinops. `make_fixtures.py` writes `fixtures.json`.

use ad_core::LinearOperator;
use ad_core::ndarray::{Array1, ArrayD};
use curvature::nn::{Slide, conv};
use curvature::structure::{KroneckerOptions, Sharing};
use curvature::{Activation, ClassAxis, CrossEntropy, Loss, Mlp, Model, Problem, Reduction};
use serde_json::Value;

use crate::cases::{convolutional, model, transformer};
use crate::{assert_within, norm};

/// Compares the outputs, and each matrix's product with one random vector.
fn compare(name: &str, model: &Model, loss: Loss, row: &[usize]) {
    let fixture = &serde_json::from_str::<Value>(include_str!("fixtures.json")).unwrap()[name];
    let read = |value: &Value| Array1::from(serde_json::from_value::<Vec<f64>>(value.clone()).unwrap());
    let rows = fixture["rows"].as_u64().unwrap() as usize;
    let inputs = ArrayD::from_shape_vec([&[rows], row].concat(), read(&fixture["inputs"]).to_vec()).unwrap();
    let targets = read(&fixture["targets"]);
    let reduction =
        if matches!(loss, Loss::CrossEntropy(_)) { Reduction::MeanOfTerms } else { Reduction::Sum };
    let reduce = KroneckerOptions { sharing: Sharing::Reduce, ..KroneckerOptions::default() };
    let problem =
        Problem::new(model, loss, &inputs, &targets.to_shape((rows, targets.len() / rows)).unwrap());
    let (here, v) = (
        problem.unwrap().reduction(reduction).at(&read(&fixture["params"])).unwrap(),
        read(&fixture["vector"]),
    );
    for (what, expected) in fixture["results"].as_object().unwrap() {
        let found = match what.as_str() {
            "outputs" => here.outputs().map(Array1::from_iter),
            "hessian" => here.hessian().apply(&v),
            "ggn" => here.ggn().apply(&v),
            "empirical_fisher" => here.empirical_fisher().apply(&v),
            "kfac" => here.ggn().kfac().unwrap().apply(&v),
            "empirical_kfac" => here.empirical_fisher().kfac().unwrap().apply(&v),
            "reduced_kfac" => here.empirical_fisher().kfac_with(reduce).unwrap().apply(&v),
            "ekfac" => here.ggn().ekfac().unwrap().apply(&v),
            other => panic!("the fixture has an unknown result {other}"),
        };
        let expected = read(expected);
        assert_within(&found.unwrap(), &expected, norm(&expected), what);
    }
}

#[test]
fn a_perceptron_with_each_loss() {
    let model = Mlp::new([3, 4, 3], Activation::Gelu).unwrap().model();
    for (name, loss) in [("squared", Loss::Squared), ("logistic", Loss::Logistic), ("softmax", Loss::Softmax)]
    {
        compare(name, &model, loss, &[3]);
    }
}

#[test]
fn convolutions_and_pooling() {
    compare("convolutional", &convolutional(), Loss::Softmax, &[2, 5, 4]);
}

#[test]
fn attention_and_layer_norm() {
    compare("transformer", &transformer(), Loss::Softmax, &[4, 3]);
}

#[test]
fn grouped_convolutions_with_a_mean_over_pixels() {
    let grouped =
        model(&[("k1", &[4, 1, 2, 2]), ("b1", &[4]), ("k2", &[3, 4, 1, 1]), ("b2", &[3])], |p, x| {
            let slides = [Slide::default(); 2];
            conv(conv(x, p[0], p[1], &slides, 2).tanh(), p[2], p[3], &slides, 1)
        });
    compare("pixels", &grouped, Loss::CrossEntropy(CrossEntropy::new(ClassAxis::First)), &[2, 5, 4]);
}

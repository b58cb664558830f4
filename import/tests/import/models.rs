//! Imported models are PyTorch's, and keep its names.

use ad_core::ndarray::{Array1, Array2, ArrayD, ArrayRef1};
use ad_core::{LinearOperator, linalg::norm};
use curvature::{Batch, Loss, Point, Problem, Reduction};
use curvlab_import::{Kind, Program};
use serde::Deserialize;

use crate::{assert_mentions, fixture, program};

#[derive(Deserialize)]
struct Answers {
    inputs: Vec<(Vec<usize>, Vec<f64>)>,
    outputs: Vec<f64>,
    gradient: Vec<f64>,
    direction: Vec<f64>,
    product: Vec<f64>,
}

impl Answers {
    fn named(name: &str) -> Self {
        let all: serde_json::Value = serde_json::from_slice(&fixture("answers.json")).unwrap();
        Self::deserialize(&all[name]).unwrap()
    }

    fn inputs(&self) -> Vec<ArrayD<f64>> {
        let array =
            |(shape, entries): &(Vec<usize>, Vec<f64>)| ArrayD::from_shape_vec(&shape[..], entries.clone());
        self.inputs.iter().map(|input| array(input).unwrap()).collect()
    }

    /// ½ Σ f² at the saved parameters.
    fn point(&self, program: &Program) -> curvature::Result<Point> {
        let rows = self.inputs[0].0[0];
        let batch =
            Batch::from_arrays(self.inputs(), Array2::zeros((rows, self.outputs.len() / rows)).into_dyn())?;
        let loss = Loss::custom(|outputs, _| 0.5 * outputs.square().sum());
        Problem::from_batch(&program.model()?, loss, batch)?.reduction(Reduction::Sum).at(&program.values())
    }
}

#[track_caller]
fn assert_close(found: &ArrayRef1<f64>, expected: &[f64]) {
    let (found, expected) = (found.to_owned(), Array1::<f64>::from(expected.to_vec()));
    let gap: Array1<f64> = &found - &expected;
    assert!(norm(&gap) < 1e-12 * norm(&expected), "{found} is not {expected}");
}

fn assert_matches_pytorch(program: &Program, name: &str) {
    let answers = Answers::named(name);
    let point = answers.point(program).unwrap();
    assert_close(&point.outputs().unwrap().flatten(), &answers.outputs);
    assert_close(&point.value_and_grad().unwrap().1, &answers.gradient);
    assert_close(&point.hessian().apply(&Array1::from(answers.direction)).unwrap(), &answers.product);
}

#[test]
fn one_row_that_was_not_decomposed() {
    assert_matches_pytorch(&program("convolutional"), "convolutional");
}

#[test]
fn a_fixed_batch_of_several_rows() {
    assert_matches_pytorch(&program("decomposed"), "convolutional");
    assert_matches_pytorch(&program("recurrent"), "recurrent");
}

#[test]
fn dynamic_rows_and_lengths_within_their_range() {
    let decoder = program("decoder");
    assert_matches_pytorch(&decoder, "decoder");
    assert!(decoder.accepts(&[&[1], &[1]]) && decoder.accepts(&[&[8], &[8]]));
    assert!(!decoder.accepts(&[&[9], &[9]]) && !decoder.accepts(&[&[3], &[4]]) && !decoder.accepts(&[&[3]]));
}

#[test]
fn a_further_shape_needs_no_weights_and_reaches_earlier_clones() {
    let (first, answers) = (program("convolutional"), Answers::named("larger"));
    let clone = first.clone();
    assert_mentions(answers.point(&first).unwrap_err(), &["[2, 8, 7]", "`image` [2, 6, 6]"]);
    first.add_shapes(&fixture("larger.pt2")).unwrap();
    assert_matches_pytorch(&clone, "larger");
    assert_matches_pytorch(&clone, "convolutional");
    assert_mentions(first.add_shapes(&fixture("decoder.pt2")).unwrap_err(), &["tokens.weight"]);
}

#[test]
fn parameters_and_inputs_keep_their_names_order_and_ties() {
    let decoder = program("decoder");
    let names: Vec<_> = decoder.parameters().iter().map(|parameter| parameter.name.as_str()).collect();
    assert_eq!(names, ["tokens.weight", "norm.weight", "norm.bias", "qkv.weight", "qkv.bias"]);
    assert_eq!(decoder.parameters()[0].aliases, ["head.weight"]);
    assert!(decoder.layout().index("norm.bias").is_err(), "it does not require a gradient");
    let inputs: Vec<_> =
        decoder.inputs().into_iter().map(|input| (input.name, input.shape, input.kind)).collect();
    assert_eq!(
        inputs,
        [("tokens".into(), vec![None], Kind::Integer), ("mask".into(), vec![None], Kind::Boolean)]
    );
}

#[test]
fn any_subset_may_be_free() {
    let (whole, answers) = (program("convolutional"), Answers::named("convolutional"));
    let part = whole.with_free(|parameter| parameter.name == "mix.weight");
    let gradient = answers.point(&part).unwrap().value_and_grad().unwrap().1;
    assert_close(&gradient, &answers.gradient[whole.layout().range("mix.weight").unwrap()]);
    assert_mentions(whole.with_free(|_| false).model().unwrap_err(), &["no free parameters"]);
}

#[test]
fn modules_are_scopes_and_each_layer_is_one_block_with_its_bias() {
    for name in ["convolutional", "decomposed"] {
        let point = Answers::named("convolutional").point(&program(name)).unwrap();
        let blocks = point.problem().blocks();
        let sizes: Vec<_> = blocks.iter().map(|block| (block.name.as_str(), block.indices.len())).collect();
        assert!(sizes.contains(&("stem.0", 76)) && sizes.contains(&("head", 15)), "{sizes:?}");
        assert!(point.problem().parts().contains(&"stem.1".to_owned()));
    }
}

#[test]
fn a_failure_names_the_operator_the_module_and_the_python_line() {
    let chosen =
        program("convolutional").with_free(|free| ["mix.bias", "head.weight"].contains(&&*free.name));
    let (vast, images) = (Array1::from_elem(16, f64::MAX), ArrayD::zeros(vec![1, 2, 6, 6]));
    let error = chosen.model().unwrap().predict(&vast, &images).unwrap_err();
    assert_mentions(error, &["`aten.linear`", "module `head`", "generate.py:"]);
}

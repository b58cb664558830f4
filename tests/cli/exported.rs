//! `curvlab study --model`, on the programs that `pytorch/make_exported.py` saved.

use curvlab::ndarray::{Array1, ArrayD};
use ndarray_npy::read_npy;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

use crate::program::{Scratch, number};
use crate::study::{assert_agrees, checkpoints, with_pytorch_files};

const TOKENS: &str = "study t.safetensors --model tokens.pt2 --approximations ggn";

/// Writes `t.safetensors`, with each tensor filled with one value.
fn tensors(scratch: &Scratch, tensors: &[(&str, &[usize], f32)]) {
    let filled = |&(_, shape, value): &(_, &[usize], f32)| value.to_le_bytes().repeat(shape.iter().product());
    let bytes: Vec<_> = tensors.iter().map(filled).collect();
    let views = tensors
        .iter()
        .zip(&bytes)
        .map(|((name, shape, _), bytes)| (name, TensorView::new(Dtype::F32, shape.to_vec(), bytes).unwrap()));
    scratch.write("t.safetensors", safetensors::serialize(views, None).unwrap());
}

#[test]
fn matrices_agree_with_pytorch() {
    let scratch = with_pytorch_files();
    for case in scratch.json("exported.json").as_array().unwrap() {
        scratch.run(&format!("study {} --save-matrices", case["arguments"].as_str().unwrap()));
        assert_agrees(&scratch, case);
        let params: Array1<f64> = read_npy(scratch.path("curvlab-out/params.npy")).unwrap();
        assert_eq!(json!(params.to_vec()), case["params"]);
        assert!(!scratch.path("curvlab-out/weights.safetensors").exists());
    }
}

#[test]
fn single_precision_gives_about_six_digits() {
    let scratch = with_pytorch_files();
    let case = &scratch.json("exported.json")[0];
    scratch
        .run(&format!("study {} --approximations ggn --precision f32", case["arguments"].as_str().unwrap()));
    let error = (number(&checkpoints(&scratch)[0]["loss"]) / number(&case["loss"]) - 1.0).abs();
    assert!((1e-12..1e-5).contains(&error), "{error:e}");
}

#[test]
fn a_tables_rows_take_the_models_shape() {
    let scratch = with_pytorch_files();
    let command = "study images.csv --model images.pt2 --approximations ggn";
    scratch.run(&format!("{command} --target label --loss softmax --save-matrices"));
    let inputs: ArrayD<f64> = read_npy(scratch.path("curvlab-out/inputs.npy")).unwrap();
    assert_eq!(inputs.shape(), [6, 1, 3, 4]);
    scratch.refuses(&format!("{command} --target label"), &["--loss"]);
    scratch.refuses(
        &format!("{command} --target label --loss softmax --ignore p0"),
        &["takes 12 inputs", "gives 11"],
    );
    scratch.refuses(&format!("{command} --target label --loss mse"), &["3 outputs", "needs 1"]);
    scratch.refuses(
        &format!("{command} --target label --loss softmax --params body"),
        &["`body`", "`0.weight`"],
    );
    scratch.refuses(
        "study images.csv --model tokens.pt2 --target label --loss softmax",
        &["`ids`, `mask`", ".safetensors"],
    );
    scratch.refuses("study tokens.safetensors", &["--model"]);
}

#[test]
fn tensors_that_do_not_fit_are_refused() {
    let scratch = with_pytorch_files();
    let (ids, mask) = (("ids", &[2, 3][..], 1.0), ("mask", &[2, 3][..], 1.0));
    let labels = |shape: &'static [usize]| ("labels", shape, 0.0);
    for (file, loss, fragments) in [
        (&[ids, labels(&[2, 3])][..], "softmax", ["`mask`", "it holds `ids`, `labels`"]),
        (&[ids, mask], "softmax", ["--target", "`ids`, `mask`"]),
        (&[ids, mask, labels(&[3, 3])], "softmax", ["same rows", "[[2, 3], [3, 3]]"]),
        (&[ids, mask, labels(&[])], "softmax", ["same rows", "`labels`"]),
        (&[ids, mask, labels(&[2, 2])], "softmax", ["[3, 5]", "[2]"]),
        (&[ids, mask, labels(&[2, 5, 3])], "mse", ["[3, 5]", "[5, 3]"]),
        (&[ids, mask, ("labels", &[2, 3], 5.0)], "softmax", ["t.safetensors", "row 0"]),
        (&[("ids", &[2, 3], 0.5), mask, labels(&[2, 3])], "softmax", ["`ids`", "whole numbers"]),
        (&[("ids", &[2], 1.0), mask, labels(&[2, 3])], "softmax", ["t.safetensors", "exported"]),
        (
            &[("ids", &[2, 5], 1.0), ("mask", &[2, 5], 1.0), labels(&[2, 5])],
            "softmax",
            ["[5, 5]", "--class-axis"],
        ),
    ] {
        tensors(&scratch, file);
        scratch.refuses(&format!("{TOKENS} --loss {loss}"), &fragments);
    }
    assert!(!scratch.path("curvlab-out").exists());
}

#[test]
fn unshifted_labels_and_unused_tensors_are_remarked_on() {
    let scratch = with_pytorch_files();
    tensors(&scratch, &["ids", "mask", "labels", "weights"].map(|name| (name, &[2, 3][..], 1.0)));
    let printed = scratch.run(&format!("{TOKENS} --loss softmax"));
    assert!(printed.contains("not shifted") && printed.contains("takes no `weights`"), "{printed}");
}

#[test]
fn a_damaged_archive_is_refused_by_name() {
    let scratch = with_pytorch_files();
    let bytes = std::fs::read(scratch.path("tokens.pt2")).unwrap();
    scratch.write("cut.pt2", &bytes[..bytes.len() / 2]);
    for model in ["cut.pt2", "f32.safetensors", "absent.pt2"] {
        scratch.refuses(&format!("study tokens.safetensors --model {model} --loss softmax"), &[model]);
    }
}

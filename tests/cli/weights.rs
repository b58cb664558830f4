//! Reading and writing safetensors files, and each way that one can be the wrong file.

use std::collections::HashMap;

use curvlab::io::{Result, Standardizer, Weights};
use curvlab::ndarray::{Array1, array};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::assert_says;
use crate::program::{Scratch, number};

/// A file whose tensors are filled with one 32-bit value.
fn file(
    tensors: &[(&str, &[usize])],
    dtype: Dtype,
    value: f32,
    metadata: Option<HashMap<String, String>>,
) -> Vec<u8> {
    let bytes = value.to_le_bytes().repeat(100);
    let view =
        |shape: &[usize]| TensorView::new(dtype, shape.into(), &bytes[..4 * shape.iter().product::<usize>()]);
    let views = tensors.iter().map(|&(name, shape)| (name, view(shape).unwrap()));
    safetensors::serialize(views, metadata).unwrap()
}

fn parse(tensors: &[(&str, &[usize])], dtype: Dtype, value: f32) -> Result<Weights> {
    Weights::parse("w", &file(tensors, dtype, value, None))
}

pub fn small() -> Weights {
    Weights::new(&[2, 3, 1], &Array1::linspace(-1.0, 1.1, 13)).unwrap()
}

#[test]
fn a_written_file_reads_back() {
    let bytes = small().to_bytes().unwrap();
    let read = Weights::parse("w", &bytes).unwrap();
    assert_eq!((read.widths(), read.params()), (vec![2, 3, 1], Array1::linspace(-1.0, 1.1, 13)));
    for length in 0..bytes.len() {
        assert_says(Weights::parse("w", &bytes[..length]).unwrap_err(), &["cut short"]);
    }
}

#[test]
fn a_common_prefix_and_a_missing_bias() {
    let tensors: &[(&str, &[usize])] =
        &[("net.1.weight", &[2, 1]), ("net.4.weight", &[1, 2]), ("net.4.bias", &[1])];
    let weights = parse(tensors, Dtype::F32, 0.5).unwrap();
    assert_eq!(weights.biases(), [false, true]);
    assert_eq!(weights.params(), array![0.5, 0.5, 0.0, 0.0, 0.5, 0.5, 0.5]);
}

#[test]
fn layers_go_by_their_numbers_or_else_their_shapes() {
    let widths = |tensors: &[(&str, &[usize])]| parse(tensors, Dtype::F32, 1.0).unwrap().widths();
    assert_eq!(widths(&[("weight", &[1, 3]), ("bias", &[1])]), [3, 1]);
    assert_eq!(
        widths(&[("fc1.weight", &[4, 2]), ("fc2.weight", &[3, 4]), ("fc10.weight", &[2, 3])]),
        [2, 4, 3, 2]
    );
    assert_eq!(
        widths(&[("hidden.weight", &[4, 4]), ("input.weight", &[4, 2]), ("head.weight", &[1, 4])]),
        [2, 4, 4, 1]
    );
}

#[test]
fn a_layer_that_is_used_twice_is_refused() {
    let with = |key: &str, value: &str| {
        let tensors: &[(&str, &[usize])] = &[("0.weight", &[2, 2]), ("4.weight", &[1, 2])];
        Weights::parse("w", &file(tensors, Dtype::F32, 1.0, Some([(key.into(), value.into())].into())))
    };
    assert_says(with("2.weight", "0.weight").unwrap_err(), &["`0.weight` again as `2.weight`", "--model"]);
    assert_eq!(with("format", "pt").unwrap().widths(), [2, 2, 1]);
}

#[test]
fn the_run_says_what_it_assumed() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "x,y\n1,0.5\n2,1.5\n");
    let run = |first: &str, second: &str| {
        scratch.write("w", file(&[(first, &[2, 1]), (second, &[1, 2])], Dtype::F32, 1.0, None));
        scratch.run("study t.csv --target y --weights w --activation relu --loss mse --approximations ggn")
    };
    let plain = run("0.weight", "2.weight");
    let chain =
        "`0`: Linear(1, 2, bias=False) → relu → `2`: Linear(2, 1, bias=False), with no activation after";
    assert!(plain.contains(chain) && !plain.contains("change nothing"), "{plain}");
    let gapped = run("1.weight", "4.weight");
    assert!(
        gapped.contains("stands before `1`") && gapped.contains("of the 2 modules before `4`"),
        "{gapped}"
    );
    assert_eq!(scratch.json("curvlab-out/report.json")["network"]["notes"].as_array().unwrap().len(), 3);
}

/// Version 0.1.0 trained this network on this table, and reported this loss.
#[test]
fn weights_that_version_0_1_saved_mean_the_same() {
    let scratch = Scratch::new();
    scratch.write("w", include_bytes!("version-0.1/weights.safetensors"));
    scratch.write("t.csv", include_bytes!("version-0.1/data.csv"));
    scratch.run("study t.csv --target price --weights w --activation tanh --loss mse --approximations ggn");
    let loss = number(&scratch.json("curvlab-out/report.json")["checkpoints"][0]["loss"]);
    approx::assert_relative_eq!(loss, 2226999288.573572, max_relative = 1e-9);
}

#[test]
fn other_networks_are_refused() {
    let refused = |tensors: &[(&str, &[usize])], cause| {
        assert_says(parse(tensors, Dtype::F32, 1.0).unwrap_err(), &[cause])
    };
    refused(&[], "no tensors");
    refused(&[("encoder.weight", &[2, 4]), ("decoder.weight", &[4, 2])], "one order");
    refused(&[("0.weight", &[2, 2]), ("1.running_mean", &[2])], "`1.running_mean`");
    refused(&[("a.0.weight", &[2, 2]), ("b.2.weight", &[2, 2])], "one order");
    refused(&[("0.weight", &[2, 2]), ("00.weight", &[2, 2])], "same number");
    refused(&[("0.weight", &[2, 1, 3, 3])], "shape [2, 1, 3, 3]");
    refused(&[("0.weight", &[0, 2])], "shape [0, 2]");
    refused(&[("0.bias", &[2])], "no weight");
    refused(&[("0.weight", &[2, 2]), ("0.bias", &[3])], "expected [2]");
    refused(&[("0.weight", &[2, 2]), ("2.weight", &[1, 3])], "takes 3 inputs");
    refused(&[("0.weight", &[2, 2]), ("1.weight", &[1, 2])], "no activation");
    assert_says(parse(&[("0.weight", &[1, 1])], Dtype::I32, 1.0).unwrap_err(), &["I32"]);
    assert_says(parse(&[("0.weight", &[1, 1])], Dtype::F32, f32::NAN).unwrap_err(), &["`0.weight`", "NaN"]);
}

#[test]
fn folding_takes_raw_inputs_and_gives_raw_targets() {
    let standardizer = Standardizer::fit(&array![[1.0, 10.0], [3.0, 18.0]]).unwrap();
    let weights = Weights::new(&[2, 1], &array![3.0, 8.0, 1.0]).unwrap();
    // 3 (a − 2) + 8 (b − 14) / 4 + 1 = 3a + 2b − 33
    assert_eq!(weights.fold(&standardizer).unwrap().params(), array![3.0, 2.0, -33.0]);
    // 3 and 8 times a deviation of 4, and 1 × 4 + 14.
    let targets = Standardizer::fit(&array![[10.0], [18.0]]).unwrap();
    let weights = Weights::new(&[2, 1], &array![3.0, 8.0, 1.0]).unwrap();
    assert_eq!(weights.fold_targets(&targets).unwrap().params(), array![12.0, 32.0, 18.0]);
    assert!(small().fold_targets(&standardizer).is_err());
    assert!(small().fold(&Standardizer::fit(&array![[1.0]]).unwrap()).is_err());
}

#[test]
fn bad_parameters_are_refused() {
    assert!(Weights::new(&[], &array![]).is_err());
    assert!(Weights::new(&[1, 0], &array![]).is_err());
    assert!(Weights::new(&[1, 1], &array![1.0]).is_err());
    assert!(Weights::new(&[usize::MAX, 2], &array![1.0]).is_err());
    assert!(Weights::new(&[1, 1], &array![1.0, f64::NAN]).is_err());
}

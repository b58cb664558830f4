//! Reading and writing safetensors files, and each way that one can be the wrong file.

use curvlab::io::{Result, Standardizer, Weights};
use curvlab::ndarray::{Array1, array};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::assert_says;

/// Reads a file whose tensors are filled with one 32-bit value.
fn parse(tensors: &[(&str, &[usize])], dtype: Dtype, value: f32) -> Result<Weights> {
    let bytes = value.to_le_bytes().repeat(100);
    let view =
        |shape: &[usize]| TensorView::new(dtype, shape.into(), &bytes[..4 * shape.iter().product::<usize>()]);
    let views = tensors.iter().map(|&(name, shape)| (name, view(shape).unwrap()));
    Weights::parse("w", &safetensors::serialize(views, None).unwrap())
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
fn other_networks_are_refused() {
    let refused = |tensors: &[(&str, &[usize])], cause| {
        assert_says(parse(tensors, Dtype::F32, 1.0).unwrap_err(), &[cause])
    };
    refused(&[], "no tensors");
    refused(&[("fc1.weight", &[2, 2])], "`fc1.weight`");
    refused(&[("0.weight", &[2, 2]), ("1.running_mean", &[2])], "`1.running_mean`");
    refused(&[("a.0.weight", &[2, 2]), ("b.2.weight", &[2, 2])], "`b.2.weight`");
    refused(&[("0.weight", &[2, 2]), ("00.weight", &[2, 2])], "`00.weight`");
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
fn folding_takes_raw_inputs() {
    let standardizer = Standardizer::fit(&array![[1.0, 10.0], [3.0, 18.0]]).unwrap();
    let weights = Weights::new(&[2, 1], &array![3.0, 8.0, 1.0]).unwrap();
    // 3 (a − 2) + 8 (b − 14) / 4 + 1 = 3a + 2b − 33
    assert_eq!(weights.fold(&standardizer).unwrap().params(), array![3.0, 2.0, -33.0]);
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

//! `curvlab study`, from files to files.

use std::fs;
use std::path::Path;

use approx::assert_relative_eq;
use curvlab::ad_core::LinearOperator;
use curvlab::curvature::{Activation, Loss, Mlp, Problem};
use curvlab::io::{Standardizer, Table, Weights};
use curvlab::ndarray::{Array1, Array2, Array3, ArrayD, ArrayRef2, Axis};
use ndarray_npy::read_npy;
use serde_json::{Value, json};

use crate::program::{Scratch, number};

pub fn norm(matrix: &ArrayRef2<f64>) -> f64 {
    matrix.pow2().sum().sqrt()
}

pub fn checkpoints(scratch: &Scratch) -> Vec<Value> {
    scratch.json("curvlab-out/report.json")["checkpoints"].as_array().unwrap().clone()
}

/// A scratch folder that holds the files which the scripts in `pytorch` made.
pub fn with_pytorch_files() -> Scratch {
    let scratch = Scratch::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/pytorch")).unwrap() {
        let entry = entry.unwrap();
        if entry.path().is_file() {
            scratch.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
    }
    scratch
}

#[test]
fn matrices_agree_with_pytorch() {
    let scratch = with_pytorch_files();
    for case in scratch.json("cases.json").as_array().unwrap() {
        let (name, arguments) = (case["name"].as_str().unwrap(), case["arguments"].as_str().unwrap());
        scratch.run(&format!("study data.csv --weights {name}.safetensors --save-matrices {arguments}"));
        assert_agrees(&scratch, case);
    }
}

/// Compares the last run with the loss and the matrices that PyTorch saved for this case.
pub fn assert_agrees(scratch: &Scratch, case: &Value) {
    let name = case["name"].as_str().unwrap();
    let expected: Array3<f64> = read_npy(scratch.path(&format!("{name}.npy"))).unwrap();
    let [hessian, ggn] = [0, 1].map(|index| expected.index_axis(Axis(0), index));
    for (file, expected) in [("hessian", hessian), ("ggn", ggn)] {
        let found: Array2<f64> = read_npy(scratch.path(&format!("curvlab-out/{file}.npy"))).unwrap();
        let error = norm(&(found - expected)) / norm(&expected);
        assert!(error < 1e-12, "{name}, {file}: {error:e}");
    }
    let [checkpoint] = &checkpoints(scratch)[..] else { panic!("expected one checkpoint") };
    assert_relative_eq!(number(&checkpoint["loss"]), number(&case["loss"]), max_relative = 1e-12);
    let gap = number(&checkpoint["errors"]["ggn"]["relative_frobenius"]);
    assert_relative_eq!(gap, norm(&(&hessian - &ggn)) / norm(&hessian), max_relative = 1e-12);
}

#[test]
fn mismatched_weights_are_refused() {
    let scratch = with_pytorch_files();
    let refuses = |options: &str, fragments: &[&str]| {
        scratch.refuses(
            &format!("study data.csv --weights f64.safetensors --activation tanh {options}"),
            fragments,
        );
    };
    refuses("--target u,v --ignore flag,label", &["needs --activation and --loss"]);
    refuses("--target u,v --loss mse", &["takes 3 inputs", "gives 5", "--ignore"]);
    refuses("--target u --ignore v,flag,label --loss mse", &["2 outputs", "needs 1"]);
    refuses("--target label --ignore u,v,flag --loss softmax", &["line 3", "`label`", "`2`"]);
    refuses("--target u,v --ignore flag,label --loss mse --hidden 8", &["[3]", "--hidden"]);
    scratch.write("f64.safetensors", &fs::read(scratch.path("f64.safetensors")).unwrap()[..300]);
    refuses("--target u,v --ignore flag,label --loss mse", &["f64.safetensors", "cut short"]);
    assert!(!scratch.path("curvlab-out").exists());
}

#[test]
fn the_built_in_study_shows_the_gap_closing() {
    let scratch = Scratch::new();
    let printed = scratch.run("");
    let checkpoints = checkpoints(&scratch);
    let [first, last] = [&checkpoints[0], &checkpoints[checkpoints.len() - 1]];
    let gap = |checkpoint: &Value| number(&checkpoint["errors"]["ggn"]["relative_frobenius"]);
    assert!(number(&last["loss"]) < 0.05 * number(&first["loss"]), "{printed}");
    assert!(gap(last) < 0.1 * gap(first), "{printed}");
    for file in scratch.json("curvlab-out/report.json")["files"].as_array().unwrap() {
        assert!(scratch.path("curvlab-out").join(file.as_str().unwrap()).is_file());
    }
}

/// A table with large offsets, a constant, categories, and a target of each kind.
fn mixed_table(scratch: &Scratch) {
    scratch.table("t.csv", "x,fixed,soil,price,tiny,grade,kind", 30, |index, x| {
        let (soil, kind) = (["clay", "<b>sand"][index % 2], ["oak", "elm"][usize::from(x > 0.5)]);
        format!("{},0.1,{soil},{},{},{},{kind}", 1e3 + x, 3e5 + 1e5 * x, 1e-6 * x, 3 + index / 10)
    });
}

#[test]
fn saved_weights_give_the_same_loss() {
    let scratch = Scratch::new();
    mixed_table(&scratch);
    for (columns, loss) in [
        ("--target price --ignore tiny,grade,kind", "mse"),
        ("--target tiny --ignore price,grade,kind", "mse"),
        ("--target grade --ignore price,tiny,kind", "softmax"),
        ("--target kind --ignore price,tiny,grade", "logistic"),
    ] {
        let common = format!("study t.csv {columns} --loss {loss} --activation tanh --approximations ggn");
        let printed = scratch.run(&format!("{common} --hidden 4 --epochs 300 --checkpoints 2"));
        assert!(printed.contains("`soil` is one-hot encoded"), "{printed}");
        assert!(printed.contains("Epoch 0: loss") && printed.contains("Epoch 300: loss"), "{printed}");
        let [start, end] = [0, 1].map(|index| number(&checkpoints(&scratch)[index]["loss"]));
        assert!(end < 0.2 * start, "{columns}: the loss went from {start} to {end}");
        // The saved network gives raw targets, so its loss is in their units.
        let scale = scratch.json("curvlab-out/report.json")["network"]["target_scale"][0].as_f64();
        let end = end * scale.unwrap_or(1.0).powi(2);
        let other = common.replace("tanh", "relu");
        scratch
            .refuses(&format!("{other} --weights curvlab-out/weights.safetensors"), &["trained with `tanh`"]);
        scratch.run(&format!("{common} --weights curvlab-out/weights.safetensors"));
        // Folding in a mean that is 3,000 standard deviations loses four digits.
        assert_relative_eq!(
            number(&checkpoints(&scratch)[0]["loss"]),
            end,
            max_relative = 1e-9,
            epsilon = 0.0
        );
    }
    assert!(!scratch.read("curvlab-out/report.html").contains("<b>sand"));
}

#[test]
fn a_regressions_errors_do_not_depend_on_its_units() {
    let scratch = Scratch::new();
    let [plain, rescaled] = [(1.0, 0.0), (1e6, 3e7)].map(|(unit, offset)| {
        scratch.table("t.csv", "x,u,v", 20, |_, x| {
            format!("{x},{},{}", unit * (5.0 * x).sin() + offset, x * x / unit)
        });
        scratch
            .run("study t.csv --target u,v --hidden 3 --epochs 20 --checkpoints 2 --approximations ggn,kfac");
        checkpoints(&scratch)[1]["errors"].clone()
    });
    for name in ["ggn", "kfac"] {
        let [plain, rescaled] = [&plain, &rescaled].map(|errors| number(&errors[name]["relative_frobenius"]));
        assert_relative_eq!(plain, rescaled, max_relative = 1e-9);
    }
}

#[test]
fn saved_matrices_belong_to_the_parameters_and_data_beside_them() {
    let scratch = Scratch::new();
    mixed_table(&scratch);
    scratch.run("study t.csv --target price,tiny --ignore soil,grade,kind --hidden 3 --epochs 5 --checkpoints 2 --approximations ggn --save-matrices");
    let read =
        |name: &str| read_npy::<_, ArrayD<f64>>(scratch.path(&format!("curvlab-out/{name}.npy"))).unwrap();
    let model = Mlp::new([2, 3, 2], Activation::Tanh).unwrap().model();
    let params: Array1<f64> = read("params").into_iter().collect();
    let here =
        Problem::new(&model, Loss::Squared, &read("inputs"), &read("targets")).unwrap().at(&params).unwrap();
    for (name, matrix) in [("hessian", here.hessian()), ("ggn", here.ggn())] {
        let saved: Array2<f64> = read(name).into_dimensionality().unwrap();
        assert!(norm(&(matrix.to_dense().unwrap() - &saved)) < 1e-12 * norm(&saved), "{name}");
    }

    // The weights are the same network in the table's units.
    let weights = Weights::read(scratch.path("curvlab-out/weights.safetensors")).unwrap();
    let (encoding, table) = (weights.encoding.as_ref().unwrap(), Table::read(scratch.path("t.csv")).unwrap());
    let raw = model.predict(&weights.params(), &encoding.inputs(&table).unwrap()).unwrap();
    let units = Standardizer::fit(&encoding.targets(&table).unwrap()).unwrap();
    let gap = (raw - units.mean()) / units.scale() - model.predict(&params, &read("inputs")).unwrap();
    assert!(gap.iter().all(|gap| gap.abs() < 1e-10), "{gap}");
}

#[test]
fn the_loss_follows_from_the_target() {
    let scratch = Scratch::new();
    mixed_table(&scratch);
    for (target, loss) in [("PRICE", "mse"), ("kind", "logistic")] {
        scratch.run(&format!("study t.csv --target {target} --hidden none --epochs 0 --approximations ggn"));
        let report = scratch.json("curvlab-out/report.json");
        assert_eq!(report["network"]["loss"], json!(loss));
        assert_eq!(report["checkpoints"][0]["errors"].as_object().unwrap().len(), 1);
        // A model that is linear in its parameters has H = GGN.
        assert!(number(&report["checkpoints"][0]["errors"]["ggn"]["relative_frobenius"]) < 1e-14);
    }
    scratch.refuses(
        "study t.csv --target grade",
        &["3 different whole numbers", "--loss softmax", "--loss mse"],
    );
    scratch.refuses("study t.csv --target grade --loss logistic", &["3 classes"]);
    scratch.refuses("study t.csv --target kind --loss mse", &["line 2", "`oak` is not a number"]);
    scratch.refuses("study t.csv --target fixed --loss softmax", &["only one class"]);
    scratch.refuses("study t.csv", &["--target", "`price`"]);
}

#[test]
fn a_matrix_free_estimate_is_near_the_exact_figure() {
    let scratch = Scratch::new();
    let [exact, estimated] = [100, 10].map(|limit| {
        scratch.run(&format!(
            "study --hidden 8 --epochs 0 --approximations ggn --metrics spectral --dense-limit {limit}"
        ));
        checkpoints(&scratch)[0]["errors"]["ggn"].clone()
    });
    assert!(exact.get("relative_frobenius_standard_error").is_none());
    let miss = number(&estimated["relative_frobenius"]) - number(&exact["relative_frobenius"]);
    assert!(miss.abs() < 4.0 * number(&estimated["relative_frobenius_standard_error"]), "{estimated}");
}

#[test]
fn a_seed_fixes_the_results() {
    let scratch = Scratch::new();
    let results = [1, 1, 2].map(|seed| {
        scratch.run(&format!("--hidden 3 --epochs 5 --checkpoints 2 --seed {seed}"));
        fs::read(scratch.path("curvlab-out/weights.safetensors")).unwrap()
    });
    assert!(results[0] == results[1] && results[0] != results[2]);
}

#[test]
fn limits_are_refused_before_the_work() {
    let scratch = Scratch::new();
    scratch.refuses("study --hidden 300,300 --save-matrices", &["91201 parameters", "--save-matrices"]);
    scratch.refuses("study --hidden 100000,100000", &["parameters", "smaller network"]);
    scratch.refuses("study --hidden 18446744073709551615", &["smaller network"]);
}

//! `curvlab gp`, from files to files.

use approx::assert_relative_eq;
use curvlab::gp::Gp;
use curvlab::io::{Dataset, Table, Targets};
use curvlab::ndarray::Array1;
use serde_json::json;

use crate::program::{Scratch, number};

fn predictions(scratch: &Scratch) -> [Array1<f64>; 2] {
    assert!(scratch.read("curvlab-out/predictions.csv").starts_with("mean,variance\n"));
    let table = Table::read(scratch.path("curvlab-out/predictions.csv")).unwrap();
    ["mean", "variance"].map(|name| table.column(name).unwrap().numbers().unwrap())
}

/// 500 + 100 sin 6x, raised by 50 on sand, with a ripple of size 1 for noise.
fn height(index: usize, x: f64) -> (&'static str, f64) {
    let ripple = (index.pow(2) as f64).sin();
    (["clay", "sand"][index % 2], 500.0 + 100.0 * (6.0 * x).sin() + 50.0 * (index % 2) as f64 + ripple)
}

pub fn with_tables() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .table("train.csv", "x,soil,height", 40, |i, x| format!("{x},{},{}", height(i, x).0, height(i, x).1));
    scratch.table("new.csv", "Height;remark;soil;X", 7, |i, x| {
        format!("{};;{};{x}", height(i, x).1, height(i, x).0)
    });
    scratch
}

#[test]
fn each_model_predicts_new_rows_and_loads_again() {
    let scratch = with_tables();
    let truth = Table::read(scratch.path("new.csv")).unwrap().column("height").unwrap().numbers().unwrap();
    for model in ["exact", "sgpr --inducing 20", "svgp --inducing 20"] {
        let printed = scratch.run(&format!("gp train.csv --target height --model {model} --predict new.csv"));
        assert!(printed.contains("On 7 test rows: RMSE"), "{printed}");
        let fitted = predictions(&scratch);
        let rmse = (&fitted[0] - &truth).pow2().mean().unwrap().sqrt();
        assert!(rmse < 3.0 && fitted[1].iter().all(|&variance| variance > 0.0), "{model}: {rmse}");
        let report = scratch.json("curvlab-out/report.json");
        assert_relative_eq!(number(&report["test"]["metrics"]["rmse"]), rmse, max_relative = 1e-12);

        scratch.run("gp --load curvlab-out/model.json --predict new.csv");
        assert_eq!(predictions(&scratch), fitted);
    }
}

#[test]
fn the_program_is_the_library_and_loads_its_models() {
    let scratch = Scratch::new();
    scratch.table("train.csv", "x,y", 30, |i, x| format!("{x},{}", height(2 * i, x).1));
    scratch.table("inputs.csv", "x", 30, |_, x| x.to_string());
    let data = Dataset::read(scratch.path("train.csv"), "y", Targets::Numbers).unwrap();
    let model = Gp::default().inducing(8).fit(&data.inputs, &data.targets).unwrap();
    let expected = model.predict(&data.inputs).unwrap();
    model.save(scratch.path("script.json")).unwrap();
    for arguments in [
        "gp train.csv --target y --inducing 8",
        "gp train.csv --target y --inducing 8 --predict inputs.csv",
        "gp --load script.json --predict inputs.csv",
        "gp --load script.json --predict train.csv --target y",
    ] {
        scratch.run(arguments);
        assert_eq!(predictions(&scratch), [&expected.mean, &expected.variance]);
        assert!(scratch.path("curvlab-out/fit.svg").is_file());
    }
    scratch.refuses("gp --load script.json --predict train.csv", &["takes 1 input", "gives 2"]);
}

#[test]
fn two_labels_are_classified() {
    let scratch = Scratch::new();
    for labels in [["no", "yes"], ["0", "1"], ["-1", "1"]] {
        scratch.table("t.csv", "x,y", 30, |_, x| format!("{x},{}", labels[usize::from(x >= 0.5)]));
        scratch.run("gp t.csv --target y --inducing 6 --iterations 30");
        let [mean, _] = predictions(&scratch);
        assert!(mean[0] < 0.3 && mean[29] > 0.7, "{mean}");
        assert_eq!(scratch.json("curvlab-out/report.json")["training"]["classes"], json!(labels));
    }
}

#[test]
fn bad_rows_are_named_by_their_line() {
    let scratch = with_tables();
    scratch.write("counts.csv", "Counts\n\nx,y\n1,3\n2,-1\n3,4\n");
    scratch.refuses("gp counts.csv --target y --likelihood poisson", &["counts.csv, line 5", "count"]);
    scratch.refuses("gp train.csv --target height --predict counts.csv", &["counts.csv", "`soil`"]);
    scratch.write("good.csv", "x,y\n1,3\n2,0\n");
    scratch
        .refuses("gp good.csv --target y --likelihood poisson --predict counts.csv", &["counts.csv, line 5"]);
    scratch.write("partly.csv", "x,soil,height\n0.1,clay,550\n0.2,clay,\n");
    scratch.refuses(
        "gp train.csv --target height --predict partly.csv",
        &["line 3", "missing", "without scores"],
    );
    scratch.refuses("gp train.csv --target height,soil", &["`soil` holds classes"]);
    scratch.table("long.csv", "x,y", curvlab::gp::EXACT_ROW_LIMIT + 1, |i, x| format!("{x},{}", i % 7));
    scratch.refuses("gp long.csv --target y --model exact", &["rows"]);
    assert!(!scratch.path("curvlab-out").exists());
}

#[test]
fn damaged_and_newer_models_are_refused() {
    let scratch = with_tables();
    scratch.run("gp train.csv --target height --inducing 4 --iterations 2");
    let saved = scratch.read("curvlab-out/model.json");
    let mut newer = scratch.json("curvlab-out/model.json");
    newer["version"] = json!(999);
    let before = scratch.snapshot("curvlab-out");
    for (text, cause) in
        [(&saved[..saved.len() / 2], "truncated"), (&newer.to_string(), "999"), ("{}", "model")]
    {
        scratch.write("bad.json", text);
        scratch.refuses("gp --load bad.json --predict new.csv", &["bad.json", cause]);
    }
    scratch
        .refuses("gp --load curvlab-out/model.json --predict new.csv --ignore soil", &["`soil` as an input"]);
    assert_eq!(scratch.snapshot("curvlab-out"), before);
}

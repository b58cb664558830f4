//! `curvlab gp` beyond one target with one noise: classes, outputs, what is known of each row, and dates.

use std::f64::consts::TAU;

use approx::assert_relative_eq;
use curvlab::gp::{Classifier, Gp, Kernel, Likelihood, Model};
use curvlab::io::Table;
use curvlab::ndarray::{Array1, Array2, Axis, stack};

use crate::gp::with_tables;
use crate::program::{Scratch, number};

const PREDICTIONS: &str = "curvlab-out/predictions.csv";

fn column(scratch: &Scratch, file: &str, name: &str) -> Array1<f64> {
    Table::read(scratch.path(file)).unwrap().column(name).unwrap().numbers().unwrap()
}

fn inputs(scratch: &Scratch, file: &str, [first, second]: [&str; 2]) -> Array2<f64> {
    stack![Axis(1), column(scratch, file, first), column(scratch, file, second)]
}

fn ripple(index: usize) -> f64 {
    0.1 * (index.pow(2) as f64).sin()
}

#[test]
fn three_whole_numbers_or_words_are_classes() {
    let scratch = Scratch::new();
    for labels in [["0", "1", "2"], ["high", "low", "\"mid, wet\""]] {
        scratch.table("t.csv", "x,y", 30, |i, x| format!("{x},{}", labels[i / 10]));
        let printed = scratch.run("gp t.csv --target y --latent");
        assert!(
            printed.contains("accuracy 100.0%") && printed.contains("taken as classes") == (labels[0] == "0"),
            "{printed}"
        );
        let (written, middle) = (scratch.read(PREDICTIONS), format!("probability_{}", labels[1]));
        assert!(
            written.starts_with("class,probability_")
                && written.lines().last().unwrap().starts_with(labels[2])
        );
        let x = column(&scratch, "t.csv", "x").insert_axis(Axis(1));
        let saved = Classifier::load(scratch.path("curvlab-out/model.json")).unwrap();
        assert_eq!(column(&scratch, PREDICTIONS, &middle), saved.probabilities(&x).unwrap().column(1));
        scratch.run("gp --load curvlab-out/model.json --predict t.csv --latent");
        assert_eq!(scratch.read(PREDICTIONS), written);
    }
    scratch.table("t.csv", "x,y,z", 30, |i, x| format!("{x},{},{}", i / 10, ripple(i)));
    scratch.refuses("gp t.csv --target y,z", &["`y` holds a few whole numbers", "--likelihood gaussian"]);
    scratch.run("gp t.csv --target y --likelihood gaussian");
    assert!(scratch.read(PREDICTIONS).starts_with("mean,variance\n"));
}

#[test]
fn several_targets_with_gaps() {
    let scratch = Scratch::new();
    let second = |i: usize, x: f64| {
        if i < 25 { (-50.0 * ((9.0 * x).sin() + ripple(i + 50))).to_string() } else { String::new() }
    };
    scratch
        .table("t.csv", "x,a,b", 40, |i, x| format!("{x},{},{}", (9.0 * x).sin() + ripple(i), second(i, x)));
    let truth = -50.0 * (9.0 * column(&scratch, "t.csv", "x")).sin();
    for (outputs, worst) in [("independent", 10.0..500.0), ("coregionalised", 0.0..10.0)] {
        let printed = scratch.run(&format!("gp t.csv --target a,b --outputs {outputs}"));
        assert!(printed.contains("On 25 training rows of b"), "{printed}");
        let written = scratch.read(PREDICTIONS);
        assert!(
            written.starts_with("mean_a,variance_a,mean_b,variance_b\n")
                && scratch.path("curvlab-out/fit-2.svg").is_file()
        );
        let error = (column(&scratch, PREDICTIONS, "mean_b") - &truth)
            .abs()
            .fold(0.0, |most: f64, &error| most.max(error));
        assert!(worst.contains(&error), "{outputs}: {error}");
        scratch.run("gp --load curvlab-out/model.json --predict t.csv");
        assert_eq!(scratch.read(PREDICTIONS), written);
    }
    assert!(number(&scratch.json("curvlab-out/report.json")["model"]["correlations"][0][1]) < -0.9);
    scratch.refuses("gp t.csv --target b --ignore a", &["line 27", "missing"]);
}

#[test]
fn a_column_of_noise_or_exposure_goes_to_the_likelihood() {
    let scratch = Scratch::new();
    scratch
        .table("t.csv", "known,x,y", 30, |i, x| format!("{},{x},{}", 1 + i % 4, (1 + i % 4) * (2 + i / 2)));
    let (x, y) = (inputs(&scratch, "t.csv", ["x", "known"]), column(&scratch, "t.csv", "y"));
    for (option, likelihood) in
        [("--noise-column", Likelihood::known_noise()), ("--exposure", Likelihood::poisson_exposure())]
    {
        let expected = Gp::default().likelihood(likelihood).fit(&x, &y).unwrap().predict(&x).unwrap();
        for arguments in [
            &format!("gp t.csv --target y {option} known"),
            "gp --load curvlab-out/model.json --predict t.csv",
        ] {
            scratch.run(arguments);
            assert_eq!(column(&scratch, PREDICTIONS, "variance"), expected.variance);
        }
    }
    scratch.refuses("gp t.csv --target y --exposure x", &["line 2", "exposure is 0"]);
    scratch.refuses("gp t.csv --target y --exposure y", &["`y`", "is a target"]);
    scratch.refuses("gp t.csv --target y --exposure known --likelihood gaussian", &["--exposure cannot"]);
    scratch.refuses(
        "gp t.csv --target y --exposure known --kernel rbf[known]",
        &["`known` is not among the inputs"],
    );
}

#[test]
fn a_fixed_noise_an_isotropic_kernel_and_the_latent_variance() {
    let scratch = with_tables();
    scratch.run("gp train.csv --target height --noise 2.5 --isotropic --latent");
    let kernel: Kernel = Model::load(scratch.path("curvlab-out/model.json")).unwrap().kernel().clone();
    assert_eq!(kernel.get("length_scale").unwrap().len(), 1);
    for added in column(&scratch, PREDICTIONS, "variance") - column(&scratch, PREDICTIONS, "latent_variance")
    {
        assert_relative_eq!(added, 2.5, max_relative = 1e-9);
    }
    let printed = scratch.run("gp train.csv --target height --kernel rbf[X]+linear[soil]");
    assert!(printed.contains("kernel rbf[x]+linear[soil=clay,soil=sand]"), "{printed}");
}

#[test]
fn a_saved_model_takes_more_rows_and_rows_can_be_left_out() {
    let scratch = Scratch::new();
    scratch.table("t.csv", "x,y", 20, |i, x| format!("{x},{}", (5.0 * x).sin() + ripple(i)));
    scratch.run("gp t.csv --target y --leave-one-out");
    let load = || Model::load(scratch.path("curvlab-out/model.json")).unwrap();
    let (model, x, y) =
        (load(), column(&scratch, "t.csv", "x").insert_axis(Axis(1)), column(&scratch, "t.csv", "y"));
    assert_eq!(column(&scratch, PREDICTIONS, "mean"), model.leave_one_out(&x, &y).unwrap().mean);

    scratch.write("first.json", model.to_json().unwrap());
    scratch.run("gp --load first.json --condition t.csv");
    assert_eq!(load().predict(&x).unwrap(), model.condition(&x, &y).unwrap().predict(&x).unwrap());
}

#[test]
fn dates_are_days() {
    let scratch = Scratch::new();
    let row = |i: usize, _| {
        format!(
            "2024-01-{:02} {:02}:00,{}",
            1 + i / 2,
            12 * (i % 2),
            (TAU * i as f64 / 14.0).sin() + ripple(i)
        )
    };
    scratch.table("t.csv", "when,y", 62, row);
    scratch.run("gp t.csv --target y --kernel periodic[when]");
    let period =
        number(&scratch.json("curvlab-out/report.json")["model"]["hyperparameters"]["periodic.period"][0]);
    assert_relative_eq!(period, 7.0, max_relative = 0.01);
    scratch.table("t.csv", "when,y", 12, |i, _| format!("{:02}/03/2024,{}", 1 + i, ripple(i)));
    scratch.refuses("gp t.csv --target y", &["`when`", "month"]);
}

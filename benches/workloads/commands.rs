//! Both commands as whole processes, from reading the table to writing the report.

use std::fs;
use std::path::Path;
use std::process::Command;

use curvlab::ad_core::ndarray::{Array1, Array2};
use curvlab::ad_core::random::RngExt;
use curvlab::curvature::{Activation, Mlp};
use curvlab::io::Weights;
use serde_json::Value;

use crate::inputs::Inputs;
use crate::processes::sine;
use crate::suite::{Job, Result, Suite, call};

pub fn add(suite: &mut Suite) {
    suite.add("study_small", |i| study(i, 200, &[4, 16, 3]), &[COMMAND]);
    suite.add("study_large", |i| study(i, 1797, &[64, 16, 10]), &[COMMAND]);
    suite.add("gp_small", |i| gp(i, [200, 1, 15]), &[COMMAND]);
    suite.add("gp_large", |i| gp(i, [2000, 4, 100]), &[COMMAND]);
}

struct Invocation {
    arguments: String,
    /// Where report.json has the numbers that a peer must reproduce.
    pointers: Vec<String>,
}

const COMMAND: Job<Invocation> = ("command", |Invocation { arguments, pointers }, inputs| {
    let folder = inputs.folder()?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_curvlab"));
    command.current_dir(&folder).args(arguments.split(' ')).args(["--target", "y", "--out", "out"]);
    call(move || {
        let output = command.output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let report: Value = serde_json::from_slice(&fs::read(folder.join("out/report.json"))?)?;
        let number = |pointer: &String| {
            Ok(report
                .pointer(pointer)
                .and_then(Value::as_f64)
                .ok_or(format!("the report has no {pointer}"))?)
        };
        pointers.iter().map(number).collect::<Result<Vec<f64>>>()
    })
});

/// The GGN's error against the Hessian, for a saved classifier.
fn study(inputs: &mut Inputs, rows: usize, widths: &[usize]) -> Result<Invocation> {
    let params = inputs.parameters(Mlp::new(widths, Activation::Tanh)?.model().layout())?;
    let (x, classes) = (inputs.normal("x", (rows, widths[0]))?, widths[widths.len() - 1]);
    let y = inputs.draw("y", |rng| Ok((0..rows).map(|_| rng.random_range(0..classes) as f64).collect()))?;
    write_table(&inputs.folder()?.join("data.csv"), &(x, y))?;
    fs::write(inputs.folder()?.join("net.safetensors"), Weights::new(widths, &params)?.to_bytes()?)?;
    let arguments = "study data.csv --weights net.safetensors --activation tanh --loss softmax \
                     --approximations ggn --metrics spectral,diagonal";
    let pointer = |metric| format!("/checkpoints/0/errors/ggn/relative_{metric}");
    Ok(Invocation {
        arguments: arguments.into(),
        pointers: ["frobenius", "spectral", "diagonal"].map(pointer).into(),
    })
}

/// An SGPR fit, and its error on new rows.
fn gp(inputs: &mut Inputs, [rows, columns, points]: [usize; 3]) -> Result<Invocation> {
    inputs.draw("inducing", |_| Ok(Array1::from_elem(1, points as f64)))?;
    for name in ["data.csv", "new.csv"] {
        write_table(&inputs.folder()?.join(name), &sine(inputs, rows, columns, |y| y)?)?;
    }
    let arguments = format!("gp data.csv --predict new.csv --inducing {points}");
    Ok(Invocation { arguments, pointers: vec!["/test/metrics/rmse".into()] })
}

fn write_table(path: &Path, (x, y): &(Array2<f64>, Array1<f64>)) -> Result<()> {
    let mut table = csv::Writer::from_path(path)?;
    table.write_record((0..x.ncols()).map(|column| format!("x{column}")).chain(["y".into()]))?;
    for (row, y) in x.rows().into_iter().zip(y) {
        table.write_record(row.iter().chain([y]).map(f64::to_string))?;
    }
    Ok(table.flush()?)
}

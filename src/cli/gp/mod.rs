//! `curvlab gp`: fits or loads a Gaussian process, and predicts a table's rows.

mod fit;
mod summary;

use std::path::{Path, PathBuf};

use ad_core::ndarray::{Array1, Array2, Axis};
use gp::{Kernel, Likelihood, Method, Model, Prediction};
use serde_json::{Value, json};

use super::columns::{self, Columns, by_rows};
use super::{Result, results, terminal};
use crate::io::output::Contents;
use crate::io::{self, Encoding, Table, Targets};
use crate::plot::OUTPUT_FOLDER;
use crate::report;

const MODEL: &str = "model.json";
const PREDICTIONS: &str = "predictions.csv";
const ONE_TARGET: &str = "a Gaussian process predicts one column; give one --target";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The table to fit
    #[arg(value_name = "DATA.csv", required_unless_present = "load")]
    data: Option<PathBuf>,
    #[command(flatten)]
    columns: Columns,
    /// exact, sgpr, sgpr-tighter, svgp or svgp-unwhitened [default: sgpr if the likelihood is Gaussian, else svgp]
    #[arg(long)]
    model: Option<Method>,
    /// Sums and products of rbf, matern12, matern32, matern52, rational_quadratic, periodic, linear, constant and
    /// white, such as 'rbf + periodic(period=1) * rbf' [default: rbf]
    #[arg(long, value_name = "K")]
    kernel: Option<Kernel>,
    /// gaussian, bernoulli, probit, poisson or student-t [default: bernoulli for words or 0/1, else gaussian]
    #[arg(long, value_name = "L")]
    likelihood: Option<Likelihood>,
    /// The number of inducing points [default: up to 128]
    #[arg(long, value_name = "M")]
    inducing: Option<usize>,
    /// The most iterations that the fit may take
    #[arg(long, value_name = "N")]
    iterations: Option<usize>,
    /// Seeds the choice of inducing points and minibatches
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The rows to predict, with columns matched by name [default: those of DATA.csv]
    #[arg(long, value_name = "NEW.csv")]
    predict: Option<PathBuf>,
    /// Predicts with a saved model.json, in place of fitting
    #[arg(long, value_name = "MODEL", requires = "predict")]
    #[arg(conflicts_with_all = ["data", "model", "kernel", "likelihood", "inducing", "iterations", "seed"])]
    load: Option<PathBuf>,
    /// The folder for the results
    #[arg(long, value_name = "DIR", default_value = OUTPUT_FOLDER)]
    out: PathBuf,
}

/// A table as the model's arrays.
struct Rows {
    /// `"training"` or `"test"`.
    split: &'static str,
    table: Table,
    x: Array2<f64>,
    y: Option<Array1<f64>>,
    /// The table's part of the report.
    description: Value,
}

impl Rows {
    fn new(split: &'static str, table: Table, encoding: &Encoding) -> Result<Self> {
        let x = encoding.inputs(&table)?;
        let y = encoding.has_targets(&table).then(|| encoding.targets(&table)).transpose();
        let y = y.map_err(|error| format!("{error}, or remove the column to predict without scores"))?;
        let description = columns::describe(&table, encoding);
        Ok(Self { split, table, x, y: y.map(|y| y.remove_axis(Axis(1))), description })
    }

    fn predict(&self, model: &Model) -> Result<Prediction> {
        by_rows(&self.table, |rows| model.predict(&self.x.slice_axis(Axis(0), rows)))
    }

    /// Prints the model's scores, if the targets are known, and returns the description with them.
    fn score(&self, model: &Model) -> Result<Value> {
        let mut description = self.description.clone();
        if let Some(y) = &self.y {
            let metrics = by_rows(&self.table, |rows| {
                model.metrics(&self.x.slice_axis(Axis(0), rows), &y.slice_axis(Axis(0), rows))
            })?;
            terminal::say(format_args!("On {} {} rows: {}", y.len(), self.split, summary::metrics(&metrics)));
            description["metrics"] = json!(metrics);
        }
        Ok(description)
    }
}

/// A model, and the rows that it is applied to.
struct Run {
    model: Model,
    encoding: Encoding,
    /// The new rows, or else the training rows.
    predicted: Rows,
    /// The training rows, where other rows are predicted.
    training: Option<Rows>,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let names = if arguments.load.is_some() { &[PREDICTIONS][..] } else { &[PREDICTIONS, MODEL] };
    let inputs = [&arguments.data, &arguments.predict, &arguments.load].map(Option::as_deref);
    let folder = results::prepare(&arguments.out, names, &inputs)?;
    let run = match inputs {
        [Some(data), ..] => fit::fit(arguments, data)?,
        [_, Some(new), Some(saved)] => load(&arguments.columns, saved, new)?,
        _ => return Err("give DATA.csv, or --load with --predict".into()),
    };
    let model = &run.model;

    let settings = summary::settings(model);
    settings.iter().for_each(|(label, text)| terminal::say(format_args!("{label}: {text}")));
    let mut report = json!({ "model": summary::model(model), "fit": model.report() });
    for rows in run.training.iter().chain([&run.predicted]) {
        report[rows.split] = rows.score(model)?;
    }
    let prediction = run.predicted.predict(model)?;
    let mut files = vec![(PREDICTIONS, Contents::Bytes(csv(&prediction).into()))];
    if arguments.load.is_none() {
        files.push((MODEL, Contents::Bytes(model.to_json()?.into())));
    }
    let pages = report::gp_report(&summary::page(&run, prediction)?, &results::provenance(settings))?;
    results::write(&folder, report, pages, files)
}

fn load(columns: &Columns, saved: &Path, new: &Path) -> Result<Run> {
    let damaged = |reason: String| io::Error::file(saved, reason);
    let bytes = io::read_file(saved)?;
    let model =
        Model::from_json(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| damaged(error.to_string()))?;
    let table = columns.read_new(new)?;
    let encoding = match model.metadata.get(Encoding::METADATA_KEY) {
        Some(text) => columns.adopt(&table, &Encoding::from_json(text).map_err(damaged)?)?,
        // A model that a script saved has no column names, and takes the columns in order.
        None => columns.learn(&table, Targets::Numbers)?,
    };
    let (names, expected) = (encoding.input_names(), model.input_dim());
    if encoding.target_names().len() > 1 {
        return Err(ONE_TARGET.into());
    }
    if names.len() != expected {
        let (found, names) = (names.len(), io::listed(names));
        return Err(damaged(format!("takes {expected} inputs, but the table gives {found}: {names}")).into());
    }
    Ok(Run { predicted: Rows::new("test", table, &encoding)?, training: None, model, encoding })
}

/// `{:?}` gives the shortest text that reads back as the same number.
fn csv(Prediction { mean, variance }: &Prediction) -> String {
    let rows = mean.iter().zip(variance).map(|(mean, variance)| format!("{mean:?},{variance:?}\n"));
    std::iter::once("mean,variance\n".to_owned()).chain(rows).collect()
}

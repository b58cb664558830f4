//! `curvlab gp`: fits or loads a Gaussian process, and predicts a table's rows.

mod fit;
mod load;
mod options;
mod page;
mod predictions;
mod rows;
mod summary;

use std::path::PathBuf;

use gp::AnyModel;
use options::Options;
use rows::Rows;

use super::columns::Columns;
use super::{Result, results, terminal};
use crate::io::Encoding;
use crate::io::output::Contents;
use crate::plot::OUTPUT_FOLDER;
use crate::report;

const MODEL: &str = "model.json";
const PREDICTIONS: &str = "predictions.csv";

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("rows").args(["predict", "condition"]).multiple(true)))]
pub(super) struct Arguments {
    /// The table to fit
    #[arg(value_name = "DATA.csv", required_unless_present = "load")]
    data: Option<PathBuf>,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    options: Options,
    /// The rows to predict, with columns matched by name [default: those of DATA.csv]
    #[arg(long, value_name = "NEW.csv")]
    predict: Option<PathBuf>,
    /// Predicts each row of DATA.csv from the others
    #[arg(long, conflicts_with_all = ["predict", "load", "latent"])]
    leave_one_out: bool,
    /// Also writes the mean and the variance of the latent function, which has no noise
    #[arg(long)]
    latent: bool,
    /// Takes a saved model.json, in place of fitting
    #[arg(long, value_name = "MODEL", requires = "rows", conflicts_with_all = ["data", "fitting"])]
    load: Option<PathBuf>,
    /// Conditions the saved model on more rows, with no new fit, and saves the result
    #[arg(long, value_name = "MORE.csv", requires = "load", conflicts_with = "data")]
    condition: Option<PathBuf>,
    /// The folder for the results
    #[arg(long, value_name = "DIR", default_value = OUTPUT_FOLDER)]
    out: PathBuf,
}

/// A model, and the rows that it is applied to.
struct Run {
    model: AnyModel,
    encoding: Encoding,
    /// The new rows, or else the training rows.
    predicted: Rows,
    /// The training rows, where other rows are predicted.
    training: Option<Rows>,
}

impl Run {
    /// The name of each of the model's predictions: its targets or its classes, by number where it has no names.
    fn names(&self) -> Vec<String> {
        match (&self.model, self.encoding.classes(), self.encoding.target_names()) {
            (AnyModel::Classes(_), Some(classes), _) => classes.to_vec(),
            (AnyModel::Classes(model), ..) => model.classes().iter().map(f64::to_string).collect(),
            (.., names) if !names.is_empty() => names,
            (AnyModel::One(_), ..) => vec!["the target".into()],
            (model, ..) => (1..=model.target_dim()).map(|output| output.to_string()).collect(),
        }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let is_new = arguments.load.is_none() || arguments.condition.is_some();
    let names = if is_new { &[PREDICTIONS, MODEL][..] } else { &[PREDICTIONS] };
    let inputs =
        [&arguments.data, &arguments.load, &arguments.predict, &arguments.condition].map(Option::as_deref);
    let folder = results::prepare(&arguments.out, names, &inputs)?;
    let run = match inputs {
        [Some(data), ..] => fit::fit(arguments, data)?,
        [_, Some(saved), ..] => load::load(arguments, saved)?,
        _ => return Err("give DATA.csv, or --load with --predict".into()),
    };
    let model = &run.model;

    let settings = summary::settings(&run)?;
    settings.iter().for_each(|(label, text)| terminal::say(format_args!("{label}: {text}")));
    let mut report = summary::report(&run)?;
    for rows in run.training.iter().chain([&run.predicted]) {
        report[rows.split] = rows.score(model, &run.encoding)?;
    }
    let (split, observed) = match arguments.leave_one_out {
        true => ("left-out", run.predicted.leave_one_out(model)?),
        false => (run.predicted.split, run.predicted.predict(|x| model.predict(x))?),
    };
    let latent =
        if arguments.latent { run.predicted.predict(|x| model.predict_latent(x))? } else { Vec::new() };
    let mut files = vec![(PREDICTIONS, Contents::Bytes(predictions::csv(&run, &observed, &latent)?))];
    if is_new {
        files.push((MODEL, Contents::Bytes(model.to_json()?.into())));
    }
    let pages =
        report::gp_outputs_report(&page::results(&run, split, observed)?, &results::provenance(settings))?;
    results::write(&folder, report, pages, files)
}

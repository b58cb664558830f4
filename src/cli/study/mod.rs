//! `curvlab study`: how far each approximation is from a perceptron's exact Hessian.

mod data;
mod network;

use std::path::PathBuf;

use ad_core::{LinearOperator, validate};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use curvature::compare::Metric;
use curvature::study::{Approximation, Checkpoint, Progress, Study, StudyResults, Training};
use curvature::{Activation, Curvature, Point};
use data::{Data, LossName};
use network::{Hidden, Network};
use serde_json::json;

use super::columns::{self, Columns};
use super::{Result, results, terminal};
use crate::io::output::Contents;
use crate::io::{Weights, listed};
use crate::plot::{OUTPUT_FOLDER, significant};
use crate::report;

const TABLE_TITLE: &str = "The loss, and each approximation's error ‖H − A‖ / ‖H‖ in the Frobenius norm:";
const WEIGHTS: &str = "weights.safetensors";
const PARAMS: &str = "params.npy";
const INPUTS: &str = "inputs.npy";
const TARGETS: &str = "targets.npy";

type Matrix = fn(&Point) -> Curvature;
const MATRICES: [(&str, Matrix); 2] = [("hessian.npy", Point::hessian), ("ggn.npy", Point::ggn)];

const METRICS: [(&str, Metric); 7] = [
    ("spectral", Metric::Spectral),
    ("diagonal", Metric::Diagonal),
    ("block_frobenius", Metric::BlockFrobenius),
    ("block_spectral", Metric::BlockSpectral),
    ("top_eigenpairs", Metric::TopEigenpairs),
    ("negative_curvature", Metric::NegativeCurvature),
    ("newton_step", Metric::NewtonStep),
];

fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    let metric = |word| METRICS.iter().find(|(name, _)| *name == word).map(|known| known.1).ok_or("unknown");
    PossibleValuesParser::new(METRICS.map(|(name, _)| name)).try_map(metric)
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A table with one row for each sample [default: built-in data]
    #[arg(value_name = "DATA.csv")]
    data: Option<PathBuf>,
    #[command(flatten)]
    columns: Columns,
    /// The widths of the hidden layers, or `none` [default: 16,16]
    #[arg(long, value_name = "WIDTHS")]
    hidden: Option<Hidden>,
    /// tanh, relu, sigmoid, softplus or gelu [default: tanh]
    #[arg(long)]
    activation: Option<Activation>,
    /// mse (half the squared error), logistic or softmax, summed over the rows [default: from the target]
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    loss: Option<LossName>,
    /// Steps of Adam, each on all the rows
    #[arg(long, value_name = "N", default_value_t = Training::default().epochs)]
    epochs: usize,
    /// Adam's peak step size
    #[arg(long, value_name = "RATE", default_value_t = Training::default().learning_rate)]
    learning_rate: f64,
    /// How many times to measure, from initialisation to the end [default: from the network's size]
    #[arg(long, value_name = "N")]
    checkpoints: Option<usize>,
    /// Adds ½ λ ‖θ‖² to the loss
    #[arg(long, value_name = "λ", default_value_t = 0.0)]
    weight_decay: f64,
    /// Seeds the initial weights and the random probes
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Studies this state dict of a chain of PyTorch's Linear layers, with no training or standardising
    #[arg(long, value_name = "NET.safetensors", conflicts_with_all = ["epochs", "learning_rate", "checkpoints"])]
    weights: Option<PathBuf>,
    /// The approximations to measure, separated by commas [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    approximations: Option<Vec<Approximation>>,
    /// The comparisons to make, separated by commas [default: from the network's size]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = metric_parser())]
    metrics: Option<Vec<Metric>>,
    /// Past this many parameters, estimates the errors from products and holds no dense matrix
    #[arg(long, value_name = "P", default_value_t = Study::default().dense_limit)]
    dense_limit: usize,
    /// Also writes the last checkpoint's hessian.npy and ggn.npy, with the params.npy, inputs.npy and targets.npy
    /// that they belong to
    #[arg(long)]
    save_matrices: bool,
    /// The folder for the results
    #[arg(long, value_name = "DIR", default_value = OUTPUT_FOLDER)]
    out: PathBuf,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let trains = arguments.weights.is_none();
    if !trains && (arguments.activation.is_none() || arguments.loss.is_none()) {
        return Err("--weights needs --activation and --loss, which a state dict does not record".into());
    }
    let mut names = Vec::from_iter(trains.then_some(WEIGHTS));
    if arguments.save_matrices {
        names.extend(MATRICES.map(|(name, _)| name).into_iter().chain([PARAMS, INPUTS, TARGETS]));
    }
    let folder =
        results::prepare(&arguments.out, &names, &[arguments.data.as_deref(), arguments.weights.as_deref()])?;

    let weights = arguments.weights.as_ref().map(Weights::read).transpose()?;
    let data = Data::load(arguments, weights.as_ref())?;
    let network = match &weights {
        Some(weights) => Network::saved(arguments, &data, weights)?,
        None => Network::untrained(arguments, &data)?,
    };
    let dim = network.params.len();
    if arguments.save_matrices {
        let what = format!("a dense matrix for {dim} parameters");
        validate::fits(&what, &[dim, dim], "leave out --save-matrices, or use a smaller network")?;
    }
    let description = columns::describe(&data.table, &data.encoding);
    let settings = [
        ("Data", format!("{}, {} rows", data.table.path().display(), data.table.rows())),
        ("Target", format!("{}, with the {} loss", listed(data.encoding.target_names()), data.loss)),
        ("Network", format!("{network}, {dim} parameters")),
    ];
    settings.iter().for_each(|(label, text)| terminal::say(format_args!("{label}: {text}")));
    network.notes.iter().for_each(terminal::note);

    let measured = measure(arguments, &network)?;
    terminal::say(format_args!("\n{TABLE_TITLE}\n{}\n", report::checkpoint_table(&measured)));

    let mut report = report::study_json(&measured)?;
    report["data"] = description;
    report["network"] = network.describe();
    report["network"]["loss"] = json!(data.loss.to_string());
    let pages = report::study_report(&measured, &results::provenance(settings))?;
    let mut files = Vec::new();
    if let Some(mut weights) = network.trained(&measured.params)? {
        weights.encoding = Some(data.encoding);
        files.push((WEIGHTS, Contents::Bytes(weights.to_bytes()?)));
    }
    if arguments.save_matrices {
        for (name, matrix) in MATRICES {
            let point = network.problem.at(&measured.params)?;
            files.push((name, Contents::Array(Box::new(move || Ok(matrix(&point).to_dense()?.into_dyn())))));
        }
        let arrays = [(PARAMS, measured.params.into_dyn())].into_iter().chain(network.arrays);
        files.extend(arrays.map(|(name, array)| (name, Contents::Array(Box::new(|| Ok(array))))));
    }
    results::write(&folder, report, pages, files)
}

fn measure(arguments: &Arguments, network: &Network) -> Result<StudyResults> {
    let &Arguments { epochs, learning_rate, checkpoints, dense_limit, seed, .. } = arguments;
    let training = Training { epochs, learning_rate, checkpoints, ..Training::default() };
    let study = Study {
        training: arguments.weights.is_none().then_some(training),
        approximations: arguments.approximations.clone(),
        metrics: arguments.metrics.clone(),
        dense_limit,
        seed,
        ..Study::default()
    };
    let bar = terminal::progress_bar();
    Ok(study.run_with(&network.problem, &network.params, |progress| match progress {
        Progress::Trained { epoch, epochs, loss } => {
            bar.set_length(epochs as u64);
            bar.set_position(epoch as u64);
            bar.set_message(format!("training, loss {}", significant(loss, 5)));
        }
        Progress::Measuring { checkpoint, checkpoints, what } => {
            bar.set_message(format!("checkpoint {} of {checkpoints}: {what}", checkpoint + 1));
        }
        Progress::Measured(Checkpoint { epoch, loss, errors, .. }) => {
            let first = errors.first_key_value().map(|(approximation, error)| {
                format!(
                    ", {} error {}",
                    approximation.label(),
                    significant(error.relative_frobenius.value, 2)
                )
            });
            let line = format!("Epoch {epoch}: loss {}{}", significant(*loss, 5), first.unwrap_or_default());
            bar.suspend(|| terminal::say(line));
        }
    })?)
}

//! `curvlab study`: how far each approximation is from a network's exact Hessian.

mod data;
mod exported;
mod perceptron;
mod samples;
mod subject;

use std::path::PathBuf;

use ad_core::{LinearOperator, Precision, Watch, validate};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use curvature::compare::Metric;
use curvature::study::{Approximation, Checkpoint, Progress, Study, StudyResults, Training};
use curvature::{Activation, Curvature, Point};
use data::LossName;
use exported::ClassPlace;
use indicatif::HumanDuration;
use perceptron::Hidden;
use serde_json::json;
use subject::Subject;

use super::columns::Columns;
use super::{Result, results, terminal};
use crate::io::listed;
use crate::io::output::Contents;
use crate::plot::{OUTPUT_FOLDER, significant};
use crate::report;

const TABLE_TITLE: &str = "The loss, and each approximation's error ‖H − A‖ / ‖H‖ in the Frobenius norm:";
const WEIGHTS: &str = "weights.safetensors";
const PARAMS: &str = "params.npy";
const ARRAYS: [&str; 2] = ["inputs.npy", "targets.npy"];

type Matrix = fn(&Point) -> Curvature;
const MATRICES: [(&str, Matrix); 2] = [("hessian.npy", Point::hessian), ("ggn.npy", Point::ggn)];

fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    let metric =
        |word| Metric::NAMES.iter().find(|(name, _)| *name == word).map(|known| known.1).ok_or("unknown");
    PossibleValuesParser::new(Metric::NAMES.map(|(name, _)| name)).try_map(metric)
}

fn precision_parser() -> impl TypedValueParser<Value = Precision> {
    PossibleValuesParser::new(["f64", "f32"])
        .map(|word| if word == "f32" { Precision::Single } else { Precision::Double })
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A table with one row for each sample, or for --model a .safetensors file of inputs and targets
    /// [default: built-in data]
    #[arg(value_name = "DATA")]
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
    /// Studies any module that torch.export.save wrote, as it is
    #[arg(long, value_name = "NET.pt2")]
    #[arg(conflicts_with_all = ["weights", "hidden", "activation", "epochs", "learning_rate", "checkpoints"])]
    model: Option<PathBuf>,
    /// The model's parameters or modules to study, separated by commas; * stands for any text [default: those that
    /// require a gradient]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "model")]
    params: Vec<String>,
    /// Where the classes are in one row's outputs [default: from the targets' shape]
    #[arg(long, requires = "model")]
    class_axis: Option<ClassPlace>,
    /// The approximations to measure, separated by commas [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    approximations: Option<Vec<Approximation>>,
    /// The comparisons to make, separated by commas [default: from the network's size]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = metric_parser())]
    metrics: Option<Vec<Metric>>,
    /// Past this many parameters, estimates the errors from products and holds no dense matrix
    #[arg(long, value_name = "P", default_value_t = Study::default().dense_limit)]
    dense_limit: usize,
    /// The floating-point operations for each checkpoint, such as 1e13 [default: from the network's size]
    #[arg(long, value_name = "OPERATIONS")]
    budget: Option<f64>,
    /// The most bytes that an optional figure may hold
    #[arg(long, value_name = "BYTES", default_value_t = Study::default().memory)]
    memory: usize,
    /// The numbers to compute in; f32 is about twice as fast
    #[arg(long, default_value = "f64", value_parser = precision_parser())]
    precision: Precision,
    /// Also writes the last checkpoint's hessian.npy and ggn.npy, with the params.npy, inputs.npy and targets.npy
    /// that they belong to
    #[arg(long)]
    save_matrices: bool,
    /// The folder for the results
    #[arg(long, value_name = "DIR", default_value = OUTPUT_FOLDER)]
    out: PathBuf,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let inputs = [&arguments.data, &arguments.weights, &arguments.model].map(Option::as_deref);
    let mut names = Vec::from_iter(matches!(inputs, [_, None, None]).then_some(WEIGHTS));
    if arguments.save_matrices {
        names.extend(MATRICES.map(|(name, _)| name).into_iter().chain([PARAMS]).chain(ARRAYS));
    }
    let folder = results::prepare(&arguments.out, &names, &inputs)?;
    let mut subject = match inputs {
        [_, Some(weights), _] => perceptron::saved(arguments, weights)?,
        [_, _, Some(model)] => exported::subject(arguments, model)?,
        _ => perceptron::untrained(arguments)?,
    };
    subject.problem = subject.problem.weight_decay(arguments.weight_decay)?.precision(arguments.precision);
    let dim = subject.params.len();
    if arguments.save_matrices {
        let what = format!("a dense matrix for {dim} parameters");
        validate::fits(&what, &[dim, dim], "leave out --save-matrices, or study fewer")?;
    }
    let Subject { data, loss, network: (network, _), .. } = &subject;
    let settings = [
        ("Data", format!("{}, {} rows", data.file, subject.problem.rows())),
        ("Target", format!("{}, with the {loss} loss", listed(&data.targets))),
        ("Network", format!("{network}, {dim} parameters")),
    ];
    settings.iter().for_each(|(label, text)| terminal::say(format_args!("{label}: {text}")));

    let measured = measure(arguments, &subject)?;
    terminal::say(format_args!("\n{TABLE_TITLE}\n{}\n", report::checkpoint_table(&measured)));
    report::left_out_note(&measured).into_iter().for_each(terminal::note);

    let mut report = report::study_json(&measured)?;
    report["data"] = subject.data.description;
    report["network"] = subject.network.1;
    report["network"]["loss"] = json!(subject.loss.to_string());
    let pages = report::study_report(&measured, &results::provenance(settings))?;
    let mut files = Vec::new();
    if let Some(save) = subject.save {
        files.push((WEIGHTS, Contents::Bytes(save(&measured.params)?.to_bytes()?)));
    }
    if arguments.save_matrices {
        for (name, matrix) in MATRICES {
            let point = subject.problem.at(&measured.params)?;
            files.push((name, Contents::Array(Box::new(move || Ok(matrix(&point).to_dense()?.into_dyn())))));
        }
        let data = ARRAYS.into_iter().zip(subject.arrays.into_iter().flatten());
        let arrays = [(PARAMS, measured.params.into_dyn())].into_iter().chain(data);
        files.extend(arrays.map(|(name, array)| (name, Contents::Array(Box::new(|| Ok(array))))));
    }
    results::write(&folder, report, pages, files)
}

fn measure(arguments: &Arguments, subject: &Subject) -> Result<StudyResults> {
    let &Arguments { epochs, learning_rate, checkpoints, budget, memory, dense_limit, seed, .. } = arguments;
    let training = Training { epochs, learning_rate, checkpoints, ..Training::default() };
    let study = Study {
        training: subject.save.is_some().then_some(training),
        approximations: arguments.approximations.clone(),
        metrics: arguments.metrics.clone(),
        budget,
        memory,
        dense_limit,
        seed,
        ..Study::default()
    };
    let bar = terminal::progress_bar();
    Ok(study.run_with(&subject.problem, &subject.params, |progress| match progress {
        Progress::Trained { epoch, epochs, loss } => {
            bar.set_length(epochs as u64);
            bar.set_position(epoch as u64);
            bar.set_message(format!("training, loss {}", significant(loss, 5)));
        }
        Progress::Measuring { checkpoint, checkpoints, what } => {
            let now = Watch::current().progress();
            let left = now
                .and_then(|now| now.remaining())
                .map(|left| format!(", about {} left", HumanDuration(left)));
            bar.set_length(100);
            bar.set_position(now.map_or(0, |now| (100.0 * now.fraction) as u64));
            bar.set_message(format!(
                "checkpoint {} of {checkpoints}{}: {what}",
                checkpoint + 1,
                left.unwrap_or_default()
            ));
        }
        Progress::Measured(checkpoint @ Checkpoint { epoch, loss, errors, .. }) => {
            let first = errors.keys().find_map(|&kind| {
                Some(format!(", {} error {}", kind.label(), significant(checkpoint.error(kind)?.value, 2)))
            });
            let line = format!("Epoch {epoch}: loss {}{}", significant(*loss, 5), first.unwrap_or_default());
            bar.suspend(|| terminal::say(line));
        }
    })?)
}

//! A module that PyTorch exported, joined with a table or a file of tensors.

use std::path::Path;

use ad_core::ndarray::{ArrayD, Axis};
use clap::ValueEnum;
use curvature::{Batch, ClassAxis, CrossEntropy, Loss, Problem};
use serde_json::json;
use wildmatch::WildMatch;

use super::Arguments;
use super::data::LossName;
use super::samples::Samples;
use super::subject::{Subject, check_size};
use crate::cli::columns::locate;
use crate::cli::{Result, terminal};
use crate::import::{self, Parameter, Program};
use crate::io::{self, listed, quoted};

/// About how many vectors of parameters the least study holds. It plans the rest to fit `--memory`.
const VECTORS_HELD: usize = 8;

/// The label that PyTorch's cross-entropy leaves out.
const IGNORED_LABEL: i64 = -100;

/// Where the classes are among the axes of one row's outputs.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum ClassPlace {
    First,
    Last,
}

pub(super) fn subject(arguments: &Arguments, path: &Path) -> Result<Subject> {
    let (Some(data), Some(loss_name)) = (&arguments.data, arguments.loss) else {
        return Err("--model needs the data and --loss, which an exported program does not record".into());
    };
    let program = Program::open(path).map_err(|error| match error {
        import::Error::Io { source, .. } => io::Error::system("read", path, source),
        other => io::Error::file(path, other.to_string()),
    })?;
    let program = with_params(&program, &arguments.params)?;
    let (model, layout) = (program.model()?, program.layout());
    check_size(layout.len(), VECTORS_HELD, "choose some of them with --params")?;

    let samples = Samples::read(arguments, data, &program.inputs(), &model)?;
    let Samples { inputs, targets, outputs, source, table } = samples;
    let (loss, targets) = match loss_name {
        LossName::Mse => (Loss::Squared, like_outputs(targets, &outputs)?),
        LossName::Logistic => (Loss::Logistic, like_outputs(targets, &outputs)?),
        LossName::Softmax => {
            let is_counted = |(input, label): (&f64, &f64)| input == label || *label == IGNORED_LABEL as f64;
            if inputs
                .iter()
                .any(|input| input.shape() == targets.shape() && input.iter().zip(&targets).all(is_counted))
            {
                terminal::note(
                    "the targets repeat an input, and are not shifted: to predict the next token, shift them in the file",
                );
            }
            cross_entropy(targets, &outputs, arguments.class_axis)?
        }
    };
    let arrays = (arguments.save_matrices && table.is_some()).then(|| [inputs[0].clone(), targets.clone()]);
    let problem =
        Batch::from_arrays(inputs, targets).and_then(|batch| Problem::from_batch(&model, loss, batch));
    let problem = problem.map_err(|error| match &table {
        Some(table) => locate(table)(error),
        None => io::Error::file(data, error.to_string()),
    })?;

    let free: Vec<_> =
        layout.arrays().iter().map(|array| json!({ "name": array.name, "shape": array.shape })).collect();
    let summary = format!("{}, {} of its {} arrays", path.display(), free.len(), program.parameters().len());
    let description = json!({ "file": path.to_string_lossy(), "parameters": free, "outputs": outputs });
    Ok(Subject {
        problem,
        params: program.values(),
        loss: loss_name,
        data: source,
        network: (summary, description),
        arrays,
        save: None,
    })
}

/// The program with these parameters free, or else those that require a gradient. A module stands for all of its own.
fn with_params(program: &Program, patterns: &[String]) -> Result<Program> {
    let matches = |pattern: &String, parameter: &Parameter| {
        let patterns = [WildMatch::new(pattern), WildMatch::new(&format!("{pattern}.*"))];
        let mut names = std::iter::once(&parameter.name).chain(&parameter.aliases);
        names.any(|name| patterns.iter().any(|pattern| pattern.matches(name)))
    };
    let all = program.parameters();
    if let Some(unknown) =
        patterns.iter().find(|pattern| !all.iter().any(|parameter| matches(pattern, parameter)))
    {
        let names = listed(all.iter().map(|parameter| &parameter.name));
        return Err(format!("no parameter matches {}; the model has {names}", quoted(unknown)).into());
    }
    Ok(match patterns {
        [] => program.clone(),
        _ => program.with_free(|parameter| patterns.iter().any(|pattern| matches(pattern, parameter))),
    })
}

/// The lengths other than 1, which alone decide how the entries are arranged.
fn long_axes(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&length| length != 1).collect()
}

/// The targets with each row in this shape, if they have it but for axes of length 1.
fn reshaped(targets: &ArrayD<f64>, row: &[usize]) -> Option<ArrayD<f64>> {
    let shape = [&[targets.len_of(Axis(0))], row].concat();
    (long_axes(&targets.shape()[1..]) == long_axes(row))
        .then(|| targets.to_shape(shape).ok())?
        .map(|array| array.into_owned())
}

fn mismatch(targets: &ArrayD<f64>, outputs: &[usize], expected: &str) -> String {
    let found = &targets.shape()[1..];
    format!("one row's outputs have shape {outputs:?} and its targets {found:?}; expected {expected}")
}

fn like_outputs(targets: ArrayD<f64>, outputs: &[usize]) -> Result<ArrayD<f64>> {
    Ok(reshaped(&targets, outputs).ok_or_else(|| mismatch(&targets, outputs, "a target for each output"))?)
}

/// The loss over the one class axis that suits the targets, which are labels or probabilities.
fn cross_entropy(
    targets: ArrayD<f64>,
    outputs: &[usize],
    given: Option<ClassPlace>,
) -> Result<(Loss, ArrayD<f64>)> {
    let reading = |(classes, split): (ClassAxis, Option<(&usize, &[usize])>)| {
        let (_, positions) = split.filter(|(count, _)| **count > 1)?;
        let targets = reshaped(&targets, positions).or_else(|| reshaped(&targets, outputs))?;
        Some((
            Loss::CrossEntropy(CrossEntropy { ignored: Some(IGNORED_LABEL), ..CrossEntropy::new(classes) }),
            targets,
        ))
    };
    let [first, last] =
        [(ClassAxis::First, outputs.split_first()), (ClassAxis::Last, outputs.split_last())].map(reading);
    let chosen = match given {
        Some(ClassPlace::First) => first,
        Some(ClassPlace::Last) => last,
        None if outputs.len() > 1 && first.is_some() && last.is_some() => {
            let choice = "give --class-axis first, as for an image's pixels, or last, as for tokens";
            return Err(format!(
                "the classes may be on either end of one row's outputs, {outputs:?}; {choice}"
            )
            .into());
        }
        None => last.or(first),
    };
    let expected =
        "labels in the outputs' shape without its axis of two or more classes, or probabilities in all of it";
    Ok(chosen.ok_or_else(|| mismatch(&targets, outputs, expected))?)
}

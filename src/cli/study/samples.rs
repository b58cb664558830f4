//! The rows for an exported module, in the shapes that it takes.

use std::collections::BTreeMap;
use std::path::Path;

use ad_core::ndarray::{ArrayD, Axis};
use curvature::Model;
use serde_json::json;

use super::Arguments;
use super::data::{self, Data, LossName};
use super::subject::Source;
use crate::cli::columns::{Columns, locate};
use crate::cli::{Result, terminal};
use crate::import::{Input, Kind};
use crate::io::{Error, Table, Targets, listed, quoted, read_arrays};

/// The names that a file's targets are looked for under, without `--target`.
const TARGET_NAMES: [&str; 5] = ["targets", "target", "labels", "label", "y"];

pub(super) struct Samples {
    /// One array for each of the module's inputs. These and the targets have their rows on the first axis.
    pub inputs: Vec<ArrayD<f64>>,
    pub targets: ArrayD<f64>,
    /// The shape of one row's outputs.
    pub outputs: Vec<usize>,
    pub source: Source,
    pub table: Option<Table>,
}

impl Samples {
    pub fn read(arguments: &Arguments, path: &Path, expected: &[Input], model: &Model) -> Result<Self> {
        let samples = match expected {
            _ if data::is_tensors(path) => Self::from_tensors(&arguments.columns, path, expected, model)?,
            [input] => Self::from_table(arguments, path, input, model)?,
            _ => {
                let names = listed(expected.iter().map(|input| &input.name));
                return Err(format!(
                    "the model takes {names}, and a table is one input; give a .safetensors file"
                )
                .into());
            }
        };
        for (array, input) in samples.inputs.iter().zip(expected) {
            check_kind(array, input).map_err(|error| match &samples.table {
                Some(table) => locate(table)(error),
                None => Error::file(path, error.to_string()),
            })?;
        }
        Ok(samples)
    }

    /// A row's columns fill the input, last axis first, and so do several targets the outputs.
    fn from_table(arguments: &Arguments, path: &Path, input: &Input, model: &Model) -> Result<Self> {
        let columns = &arguments.columns;
        let table = columns.read(path)?;
        columns.targets(&table)?;
        let plain = columns.learn(&table, Targets::Numbers)?;
        let fixed: usize = input.shape.iter().flatten().product();
        let dynamic = plain.input_names().len().div_ceil(fixed.max(1));
        if input.shape.iter().filter(|length| length.is_none()).count() > 1 {
            return Err("the model's input has several dynamic lengths, which a table cannot give; use a .safetensors file".into());
        }
        let shape: Vec<usize> = input.shape.iter().map(|length| length.unwrap_or(dynamic)).collect();
        data::check_inputs(&table, &plain, shape.iter().product())?;

        let outputs = model.output_shape(&[&shape])?;
        let count = outputs.iter().product();
        if arguments.loss == Some(LossName::Softmax) && !outputs.contains(&count) && !outputs.is_empty() {
            return Err(format!(
                "one row's outputs, {outputs:?}, need a label for each position; give a .safetensors file"
            )
            .into());
        }
        let data = Data::encode(table, columns, arguments.loss, None, Some(count))?;
        data.check_outputs(count)?;
        let target_shape = if data.softmax_classes().is_some() { &[][..] } else { &outputs };
        let with_rows = |shape: &[usize]| [&[data.table.rows()], shape].concat();
        Ok(Self {
            inputs: vec![data.inputs.to_shape(with_rows(&shape))?.into_owned()],
            targets: data.targets.to_shape(with_rows(target_shape))?.into_owned(),
            outputs,
            source: data.source(),
            table: Some(data.table),
        })
    }

    /// Inputs go by the names of `forward`'s arguments. A sole input may have any name, if no other tensor is left.
    fn from_tensors(columns: &Columns, path: &Path, expected: &[Input], model: &Model) -> Result<Self> {
        let mut arrays: BTreeMap<String, ArrayD<f64>> = read_arrays(path)?;
        let held = listed(arrays.keys());
        let invalid = |reason: String| Error::file(path, reason);
        let lacks = |what: String| invalid(format!("has no tensor {what}; it holds {held}"));
        for name in columns.ignore.iter().flat_map(|list| list.split(',')) {
            arrays.remove(name).ok_or_else(|| lacks(quoted(name)))?;
        }
        let is_input = |name: &str| expected.iter().any(|input| input.name == name);
        let usual: Vec<_> =
            TARGET_NAMES.into_iter().filter(|name| arrays.contains_key(*name) && !is_input(name)).collect();
        let target = match (&columns.target[..], &usual[..]) {
            ([given], _) => given.as_str(),
            ([], [only]) => only,
            _ => {
                return Err(
                    invalid(format!("choose one tensor to predict with --target, from {held}")).into()
                );
            }
        };
        // An autoencoder's target is its input.
        let targets = arrays.get(target).cloned().ok_or_else(|| lacks(quoted(target)))?;
        let others: Vec<String> = arrays.keys().filter(|name| *name != target).cloned().collect();
        let names: Vec<&str> = match (expected, &others[..]) {
            ([input], [only]) if !arrays.contains_key(&input.name) => vec![only],
            ([_], []) => vec![target],
            _ => expected.iter().map(|input| &*input.name).collect(),
        };
        let take = |name: &&str| {
            arrays.remove(*name).ok_or_else(|| lacks(format!("for the model's input {}", quoted(name))))
        };
        let inputs = names.iter().map(take).collect::<Result<Vec<_>, _>>()?;

        let rows = targets.shape().first().copied().unwrap_or(0);
        if let Some((name, input)) =
            names.iter().zip(&inputs).find(|(_, input)| rows == 0 || input.shape().first() != Some(&rows))
        {
            let (name, target, shapes) = (quoted(name), quoted(target), [input.shape(), targets.shape()]);
            return Err(invalid(format!(
                "{name} and {target} need the same rows on their first axis, and have the shapes {shapes:?}"
            ))
            .into());
        }
        let shapes: Vec<&[usize]> = inputs.iter().map(|input| &input.shape()[1..]).collect();
        let outputs = model.output_shape(&shapes).map_err(|error| invalid(error.to_string()))?;
        let unused: Vec<_> = others.iter().filter(|name| !names.contains(&name.as_str())).collect();
        let notes =
            Vec::from_iter((!unused.is_empty()).then(|| format!("the model takes no {}", listed(unused))));
        let file = path.display().to_string();
        notes.iter().for_each(|note| terminal::note(format_args!("{file}: {note}")));
        let description =
            json!({ "file": file, "rows": rows, "inputs": names, "targets": [target], "notes": notes });
        Ok(Self {
            inputs,
            targets,
            outputs,
            source: Source { file, targets: vec![target.into()], description },
            table: None,
        })
    }
}

/// Refuses a value that the input's type in PyTorch could not hold.
fn check_kind(array: &ArrayD<f64>, input: &Input) -> ad_core::Result<()> {
    let (fits, what): (fn(f64) -> bool, _) = match input.kind {
        Kind::Real => return Ok(()),
        Kind::Integer => (|value| value.fract() == 0.0, "whole numbers"),
        Kind::Boolean => (|value| value == 0.0 || value == 1.0, "0 or 1"),
    };
    array.axis_iter(Axis(0)).enumerate().try_for_each(|(row, values)| {
        values.iter().find(|&&value| !fits(value)).map_or(Ok(()), |value| {
            let reason = format!("{} takes {what}, not {value}", quoted(&input.name));
            Err(ad_core::Error::InvalidRow { name: "inputs", row, reason })
        })
    })
}

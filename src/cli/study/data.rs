//! The study's table as arrays, and the loss that suits its target.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use ad_core::ndarray::{Array1, Array2};
use ad_core::random::{normal, seeded};
use clap::ValueEnum;

use super::Arguments;
use super::subject::Source;
use crate::cli::Result;
use crate::cli::columns::{Columns, describe};
use crate::io::{Column, Encoding, Table, Targets, listed, quoted};

/// Up to this many distinct whole numbers may be classes as well as measurements.
const FEW_VALUES: usize = 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum LossName {
    Mse,
    Logistic,
    Softmax,
}

impl fmt::Display for LossName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

pub(super) struct Data {
    pub table: Table,
    pub encoding: Encoding,
    pub loss: LossName,
    pub inputs: Array2<f64>,
    pub targets: Array2<f64>,
}

/// Whether the data are a file of tensors, and not a table.
pub(super) fn is_tensors(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"))
}

/// The table that was given or else the built-in one, and the choice of its columns.
pub(super) fn table(arguments: &Arguments) -> Result<(Table, Columns)> {
    let mut columns = arguments.columns.clone();
    let table = match &arguments.data {
        Some(path) if is_tensors(path) => {
            return Err("a .safetensors file of data needs --model; a state dict goes after --weights".into());
        }
        Some(path) => columns.read(path)?,
        None if !columns.target.is_empty() => {
            return Err("--target needs a table: curvlab study DATA.csv".into());
        }
        None => {
            columns.target = vec!["y".into()];
            built_in(arguments.loss)?
        }
    };
    Ok((table, columns))
}

/// Fails unless the table gives as many inputs as a saved network takes.
pub(super) fn check_inputs(table: &Table, encoding: &Encoding, inputs: usize) -> Result<()> {
    let (file, names) = (table.path().display(), encoding.input_names());
    if names.len() == inputs {
        return Ok(());
    }
    let (found, names) = (names.len(), listed(names));
    let remedy = if found > inputs { "; leave out the others with --ignore" } else { "" };
    Err(format!("the network takes {inputs} inputs, but {file} gives {found} ({names}){remedy}").into())
}

impl Data {
    /// `saved` and `outputs` are those of a saved network.
    pub fn encode(
        table: Table,
        columns: &Columns,
        loss: Option<LossName>,
        saved: Option<&Encoding>,
        outputs: Option<usize>,
    ) -> Result<Self> {
        let targets = columns.targets(&table)?;
        let encoding = match saved {
            Some(saved) => columns.adopt(&table, saved)?,
            None => columns.learn(&table, target_kind(loss, &targets, outputs)?)?,
        };
        let loss = loss.unwrap_or(match encoding.classes() {
            None => LossName::Mse,
            Some([_, _]) => LossName::Logistic,
            Some(_) => LossName::Softmax,
        });
        let name = quoted(targets[0].name());
        match encoding.classes() {
            Some([only]) => Err(format!("{name} has only one class, {}", quoted(only)).into()),
            Some(classes @ [_, _, _, ..]) if loss != LossName::Softmax => {
                let (count, classes) = (classes.len(), listed(classes));
                Err(format!(
                    "{name} has {count} classes ({classes}), too many for {loss}; use --loss softmax"
                )
                .into())
            }
            _ => Ok(Self {
                inputs: encoding.inputs(&table)?,
                targets: encoding.targets(&table)?,
                loss,
                encoding,
                table,
            }),
        }
    }

    /// The number of classes, if the one target column holds the index of an output.
    pub fn softmax_classes(&self) -> Option<usize> {
        self.encoding.classes().filter(|_| self.loss == LossName::Softmax).map(<[_]>::len)
    }

    /// The number of outputs that a network needs.
    pub fn outputs(&self) -> usize {
        self.softmax_classes().unwrap_or(self.targets.ncols())
    }

    /// Fails unless a saved network has that many.
    pub fn check_outputs(&self, outputs: usize) -> Result<()> {
        let (loss, names, needed) = (self.loss, listed(self.encoding.target_names()), self.outputs());
        match outputs == needed {
            true => Ok(()),
            false => {
                Err(format!("the network has {outputs} outputs, but --loss {loss} on {names} needs {needed}")
                    .into())
            }
        }
    }

    /// Also prints what was assumed in reading the table.
    pub fn source(&self) -> Source {
        Source {
            file: self.table.path().display().to_string(),
            targets: self.encoding.target_names(),
            description: describe(&self.table, &self.encoding),
        }
    }
}

/// `outputs` is that of a saved network.
fn target_kind(loss: Option<LossName>, targets: &[Column], outputs: Option<usize>) -> Result<Targets> {
    // Several columns are measurements, or probabilities.
    let &[target] = targets else { return Ok(Targets::Numbers) };
    if !target.has_numbers() && loss != Some(LossName::Mse) {
        return Ok(Targets::Classes);
    }
    let values = target.numbers()?;
    Ok(match loss {
        Some(LossName::Mse) => Targets::Numbers,
        Some(LossName::Logistic) if values.iter().all(|value| (0.0..=1.0).contains(value)) => {
            Targets::Numbers
        }
        Some(LossName::Logistic) => Targets::Classes,
        Some(LossName::Softmax) if outputs == Some(1) => {
            return Err(
                "the network has one output, and softmax needs one for each class; use --loss logistic"
                    .into(),
            );
        }
        Some(LossName::Softmax) => outputs.map_or(Targets::Classes, Targets::Indices),
        None => {
            let whole: Option<HashSet<i64>> =
                values.iter().map(|x| (x.fract() == 0.0).then_some(*x as i64)).collect();
            if let Some(count @ ..=FEW_VALUES) = whole.map(|distinct| distinct.len()) {
                let (name, classes) =
                    (quoted(target.name()), if count == 2 { "logistic" } else { "softmax" });
                let choice = format!("choose --loss {classes} for classes or --loss mse for measurements");
                return Err(format!("{name} holds only {count} different whole numbers; {choice}").into());
            }
            Targets::Numbers
        }
    })
}

/// 200 noisy points of sin 2x + 0.3 cos 5x. For a loss of classes, the label is the band that the value falls in.
fn built_in(loss: Option<LossName>) -> Result<Table> {
    const ROWS: usize = 200;
    let mut text = String::from("x,y\n");
    for (x, noise) in Array1::<f64>::linspace(-2.0, 2.0, ROWS).into_iter().zip(normal(ROWS, &mut seeded(0))) {
        let y = (2.0 * x).sin() + 0.3 * (5.0 * x).cos() + 0.05 * noise;
        let above = |edges: &[f64]| edges.iter().filter(|&&edge| y > edge).count() as f64;
        let target = match loss {
            None | Some(LossName::Mse) => y,
            Some(LossName::Logistic) => above(&[0.0]),
            Some(LossName::Softmax) => above(&[-0.5, 0.5]),
        };
        text += &format!("{x},{target}\n");
    }
    Ok(Table::parse("built-in", text.as_bytes())?)
}

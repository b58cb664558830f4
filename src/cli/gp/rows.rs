//! A table as a model's arrays, and a model's results for it.

use ad_core::ndarray::{Array2, ArrayRef2, Axis};
use gp::{AnyModel, Prediction};
use serde_json::{Map, Value, json};

use super::summary;
use crate::cli::columns::{self, by_rows, locate};
use crate::cli::{Result, terminal};
use crate::io::{Encoding, Table};

pub(super) struct Rows {
    /// `"training"` or `"test"`.
    pub split: &'static str,
    pub table: Table,
    pub x: Array2<f64>,
    pub y: Option<Array2<f64>>,
    /// The table's part of the report.
    description: Value,
}

impl Rows {
    pub fn new(split: &'static str, table: Table, encoding: &Encoding) -> Result<Self> {
        let x = encoding.inputs(&table)?;
        let y = encoding.has_targets(&table).then(|| Self::targets(&table, encoding)).transpose();
        let y = y.map_err(|error| format!("{error}, or remove the column to predict without scores"))?;
        let description = columns::describe(&table, encoding);
        Ok(Self { split, table, x, y, description })
    }

    /// Where there are several, a row may lack some of them.
    pub fn targets(table: &Table, encoding: &Encoding) -> Result<Array2<f64>> {
        Ok(if encoding.target_names().len() > 1 {
            encoding.targets_with_gaps(table)
        } else {
            encoding.targets(table)
        }?)
    }

    pub fn predict(
        &self,
        predict: impl Fn(&ArrayRef2<f64>) -> gp::Result<Vec<Prediction>>,
    ) -> Result<Vec<Prediction>> {
        by_rows(&self.table, |rows| predict(&self.x.slice_axis(Axis(0), rows)))
    }

    pub fn leave_one_out(&self, model: &AnyModel) -> Result<Vec<Prediction>> {
        let (AnyModel::One(model), Some(y)) = (model, &self.y) else {
            return Err("--leave-one-out needs one target, with Gaussian noise".into());
        };
        Ok(vec![model.leave_one_out(&self.x, &y.column(0)).map_err(locate(&self.table))?])
    }

    /// Prints the model's scores, if the targets are known, and returns the description with them.
    pub fn score(&self, model: &AnyModel, encoding: &Encoding) -> Result<Value> {
        let mut description = self.description.clone();
        let Some(y) = &self.y else { return Ok(description) };
        let each = by_rows(&self.table, |rows| {
            model.metrics(&self.x.slice_axis(Axis(0), rows), &y.slice_axis(Axis(0), rows))
        })?;
        let names = encoding.target_names();
        for ((name, metrics), y) in names.iter().zip(&each).zip(y.columns()) {
            let (rows, split) = (y.iter().filter(|y| !y.is_nan()).count(), self.split);
            let of = if each.len() > 1 { format!(" of {name}") } else { String::new() };
            terminal::say(format_args!("On {rows} {split} rows{of}: {}", summary::metrics(metrics)));
        }
        description["metrics"] = match &each[..] {
            [metrics] => json!(metrics),
            _ => {
                names.into_iter().zip(each.iter().map(|metrics| json!(metrics))).collect::<Map<_, _>>().into()
            }
        };
        Ok(description)
    }
}

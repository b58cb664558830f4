//! A table with one target column, as arrays.

use std::path::Path;

use ad_core::ndarray::{Array1, Array2, Axis};

use super::{Encoding, Result, Table, Targets};

/// One target column, and all the others as inputs. For more choice, use [`Encoding`].
#[derive(Clone, Debug)]
pub struct Dataset {
    /// One row for each of the table's, in its own units.
    pub inputs: Array2<f64>,
    /// Each row's number, or the index of its class.
    pub targets: Array1<f64>,
    /// The columns' names, categories and classes.
    pub encoding: Encoding,
}

impl Dataset {
    /// Reads a file as [`Table::read`] does. `target` is a column's name or number.
    pub fn read(path: impl AsRef<Path>, target: &str, kind: Targets) -> Result<Self> {
        Self::from_table(&Table::read(path)?, target, kind)
    }

    /// Encodes a table that has been read.
    pub fn from_table(table: &Table, target: &str, kind: Targets) -> Result<Self> {
        let encoding = Encoding::learn(table, &[target], kind, &[])?;
        let inputs = encoding.inputs(table)?;
        Ok(Self { inputs, targets: encoding.targets(table)?.remove_axis(Axis(1)), encoding })
    }
}

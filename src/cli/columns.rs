//! The options that choose a table's columns, and what both commands say about the table.

use serde_json::{Value, json};

use super::{Result, terminal};
use crate::io::{Column, Encoding, Table, Targets, quoted};

#[derive(Clone, clap::Args)]
pub(super) struct Columns {
    /// The column to predict, by name or by number from 1
    #[arg(long, value_name = "COLUMN")]
    pub target: Vec<String>,
    /// Columns to leave out, separated by commas
    #[arg(long, value_name = "COLUMNS")]
    pub ignore: Vec<String>,
}

impl Columns {
    /// The target columns, of which there is at least one.
    pub fn targets<'t>(&self, table: &'t Table) -> Result<Vec<Column<'t>>> {
        if self.target.is_empty() {
            let (path, names) = (table.path().display(), table.listed_names());
            return Err(format!("{path}: choose the column to predict with --target, from {names}").into());
        }
        Ok(split(&self.target, table).into_iter().map(|name| table.column(name)).collect::<Result<_, _>>()?)
    }

    pub fn learn(&self, table: &Table, kind: Targets) -> Result<Encoding> {
        Ok(Encoding::learn(table, &split(&self.target, table), kind, &split(&self.ignore, table))?)
    }

    /// The encoding that a model was saved with, under the target names that were given, if any were.
    pub fn adopt(&self, table: &Table, saved: &Encoding) -> Result<Encoding> {
        let mut encoding = saved.clone();
        let mut unused = split(&self.ignore, table)
            .into_iter()
            .map(|name| table.column(name))
            .collect::<Result<Vec<_>, _>>()?;
        if !self.target.is_empty() {
            let targets = self.targets(table)?;
            encoding.rename_targets(&targets)?;
            unused.extend(targets);
        }
        match unused.iter().find(|column| encoding.is_input(table, **column)) {
            Some(column) => Err(format!(
                "the saved model takes {} as an input, so it cannot be ignored or predicted",
                quoted(column.name())
            )
            .into()),
            None => Ok(encoding),
        }
    }
}

/// Splits each list at its commas, unless all of it is one column's name.
fn split<'a>(lists: &'a [String], table: &Table) -> Vec<&'a str> {
    let names =
        |list: &'a String| if table.column(list).is_ok() { vec![&**list] } else { list.split(',').collect() };
    lists.iter().flat_map(names).collect()
}

/// Prints what was assumed in reading the table, and returns its part of the report.
pub(super) fn describe(table: &Table, encoding: &Encoding) -> Value {
    let notes = [table.notes(), &encoding.notes()].concat();
    notes.iter().for_each(|note| terminal::note(format_args!("{}: {note}", table.path().display())));
    json!({
        "file": table.path().to_string_lossy(),
        "rows": table.rows(),
        "inputs": encoding.input_names(),
        "targets": encoding.target_names(),
        "classes": encoding.classes(),
        "notes": notes,
    })
}

/// Turns a library's complaint about a row of an array into one about that line of the file.
pub(super) fn locate(table: &Table) -> impl Fn(ad_core::Error) -> crate::io::Error {
    move |error| match error {
        ad_core::Error::InvalidRow { name, row, reason } if row < table.rows() => {
            table.row_error(row, format!("in the {name}: {reason}"))
        }
        other => other.into(),
    }
}

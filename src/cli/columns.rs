//! The options that read a table and choose its columns, and what both commands say about the table.

use std::path::Path;

use ad_core::ndarray::Slice;
use serde_json::{Value, json};

use super::{Result, terminal};
use crate::io::{Column, DecimalMark, Encoding, Format, Header, Meaning, Table, Targets, quoted};

#[derive(Clone, clap::Args)]
pub(super) struct Columns {
    /// The column to predict, by name or by number from 1
    #[arg(long, value_name = "COLUMN")]
    pub target: Vec<String>,
    /// Columns to leave out, separated by commas
    #[arg(long, value_name = "COLUMNS")]
    pub ignore: Vec<String>,
    /// Columns whose cells are labels as they are written, such as NA, `36 months` or a postcode
    #[arg(long, value_name = "COLUMNS")]
    categories: Vec<String>,
    /// Columns whose numbers are measurements, though they look like codes, row numbers or totals
    #[arg(long, value_name = "COLUMNS")]
    numbers: Vec<String>,
    /// The character between cells, or comma, semicolon, tab or space [default: from the file]
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    separator: Option<char>,
    /// point or comma; the other may then separate thousands [default: from the file]
    #[arg(long, value_name = "MARK", value_parser = decimal)]
    decimal: Option<DecimalMark>,
    /// The line that names the columns, from 1, or `none` [default: from the file]
    #[arg(long, value_name = "LINE", value_parser = header)]
    header: Option<Header>,
}

fn separator(text: &str) -> Result<char, &'static str> {
    match text {
        "comma" => Ok(','),
        "semicolon" => Ok(';'),
        "tab" | r"\t" => Ok('\t'),
        "space" => Ok(' '),
        _ => text.parse().map_err(|_| "expected one character, or comma, semicolon, tab or space"),
    }
}

fn decimal(text: &str) -> Result<DecimalMark, &'static str> {
    match text {
        "point" | "." => Ok(DecimalMark::Point),
        "comma" | "," => Ok(DecimalMark::Comma),
        _ => Err("expected point or comma"),
    }
}

fn header(text: &str) -> Result<Header, &'static str> {
    match text.parse() {
        Ok(line @ 1..) => Ok(Header::Line(line)),
        _ if text == "none" => Ok(Header::Absent),
        _ => Err("expected a line's number, from 1, or `none`"),
    }
}

impl Columns {
    /// The table that the options describe.
    pub fn read(&self, path: &Path) -> Result<Table> {
        self.read_declaring(path, |_, _| true)
    }

    /// A table of rows to predict, which need not have every column that the options name.
    pub fn read_new(&self, path: &Path) -> Result<Table> {
        self.read_declaring(path, |table, name| table.column(name).is_ok())
    }

    fn read_declaring(&self, path: &Path, applies: impl Fn(&Table, &str) -> bool) -> Result<Table> {
        let &Self { separator, decimal, header, .. } = self;
        let mut table = Table::read_as(path, &Format { separator, decimal, header })?;
        for (lists, meaning) in [(&self.categories, Meaning::Categories), (&self.numbers, Meaning::Numbers)] {
            for name in split(lists, &table) {
                if applies(&table, name) {
                    table.declare(name, meaning)?;
                }
            }
        }
        Ok(table)
    }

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
    let notes = [table.notes(), &encoding.notes(), &encoding.remarks(table)].concat();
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

/// Computes something of all the table's rows. If the arithmetic fails, names the first line at which it does.
pub(super) fn by_rows<T>(table: &Table, compute: impl Fn(Slice) -> ad_core::Result<T>) -> Result<T> {
    let compute = |rows: std::ops::Range<usize>| compute(rows.into());
    let mut rows = 0..table.rows();
    let error = match compute(rows.clone()) {
        Err(error @ ad_core::Error::NonFinite { .. }) => error,
        other => return Ok(other.map_err(locate(table))?),
    };
    while rows.len() > 1 {
        let middle = rows.start.midpoint(rows.end);
        rows = if compute(rows.start..middle).is_err() { rows.start..middle } else { middle..rows.end };
    }
    let reason = "the model's result for this row is not a finite number; its values may be too far from the training rows";
    Err(if compute(rows.clone()).is_err() {
        table.row_error(rows.start, reason).into()
    } else {
        error.into()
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

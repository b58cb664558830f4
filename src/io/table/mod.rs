//! A table of delimited text, read as people save it.

mod categories;
mod cell;
mod column;
mod date;
mod format;
mod header;
mod number;
mod records;
pub(super) mod suspects;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
pub use column::Column;
pub(super) use date::Calendar;
pub use format::{Format, Header, Meaning};
pub use number::DecimalMark;
use number::Notation;
use records::{Record, Records};

use super::{Error, Result, listed, quoted, read_file};

/// The cells of a delimited text file, by column.
///
/// The character encoding, the separator, the decimal mark and the header are found from the file, unless a [`Format`]
/// gives them. Blank rows are skipped. Lines above the header and an unnamed first column are left out, and
/// [`Table::notes`] says so. No other row is dropped, and no cell is interpreted until its column is used.
#[derive(Clone, Debug)]
pub struct Table {
    path: PathBuf,
    records: Records,
    /// The header's index in `records`.
    header: Option<usize>,
    first_row: usize,
    /// Each column's position in the file, from zero, and its name.
    columns: Vec<(usize, String)>,
    /// The indices in `columns` under each name's [`key`].
    by_name: HashMap<String, Vec<usize>>,
    notation: Notation,
    /// What the owner says that columns hold, by position in the file.
    meanings: HashMap<usize, Meaning>,
    notes: Vec<String>,
}

impl Table {
    /// Reads a file of at most [`FILE_LIMIT_BYTES`](super::FILE_LIMIT_BYTES).
    ///
    /// Fails if the file has no rows, or a row has too few or too many cells.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_as(path, &Format::default())
    }

    /// As [`Table::read`], with what is known of the file's format.
    pub fn read_as(path: impl AsRef<Path>, format: &Format) -> Result<Self> {
        Self::parse_as(&path, &read_file(path.as_ref())?, format)
    }

    /// Reads a file's contents. `path` only names it in messages.
    pub fn parse(path: impl AsRef<Path>, bytes: &[u8]) -> Result<Self> {
        Self::parse_as(path, bytes, &Format::default())
    }

    /// As [`Table::parse`], with what is known of the file's format.
    pub fn parse_as(path: impl AsRef<Path>, bytes: &[u8], format: &Format) -> Result<Self> {
        let path = path.as_ref();
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        let (text, _, _) = detector.guess(None, Utf8Detection::Allow).decode(bytes);
        if let Some(offset) = text.find('\0') {
            let reason = "holds a NUL byte, so this is not a table of text; save it as CSV in UTF-8";
            return Err(Error::line(path, 1 + records::line_breaks(&text[..offset]), reason));
        }
        let records = Records::split(path, &text, format)?;
        let header::Start { header, first_row, width } = header::find(&records, format.header)
            .map_err(|(line, reason)| Error::line(path, line, reason))?;
        if first_row >= records.len() {
            return Err(Error::file(path, "has no rows of data"));
        }
        let (header, names) =
            header.map_or((None, vec![String::new(); width]), |(at, names)| (Some(at), names));
        let (notation, assumption) = Notation::find(&records, first_row, format.decimal);
        let mut table = Self {
            path: path.into(),
            notation,
            meanings: HashMap::new(),
            records,
            header,
            first_row,
            columns: Vec::new(),
            by_name: HashMap::new(),
            notes: assumption.into_iter().collect(),
        };
        table.check_widths(&names)?;
        table.describe_start(&names);
        table.name_columns(names);
        Ok(table)
    }

    /// Says what a column holds, in place of what its cells suggest. It is given as to [`Table::column`].
    pub fn declare(&mut self, column: &str, meaning: Meaning) -> Result<()> {
        let position = self.column(column)?.number() - 1;
        if self.meanings.insert(position, meaning).is_some_and(|other| other != meaning) {
            return Err(Error::file(
                &self.path,
                format!("{} cannot hold both numbers and categories", quoted(column)),
            ));
        }
        Ok(())
    }

    fn check_widths(&self, names: &[String]) -> Result<()> {
        let expected = names.len();
        let Some(row) = self.body().find(|row| row.len() < expected || row.width() > expected) else {
            return Ok(());
        };
        let standard = match self.header_line() {
            Some(line) => format!("the header on line {line} has {expected}"),
            None => format!("most rows have {expected}"),
        };
        let reason = match names.get(row.len()) {
            Some(name) => format!(
                "the row ends before {}, where {standard} cells; complete the row or remove it",
                column::label(row.len(), name)
            ),
            None => format!(
                "the row has {} cells where {standard}; put quotation marks around a cell that holds the separator, or give --separator or --header",
                row.width()
            ),
        };
        Err(Error::line(&self.path, row.line, reason))
    }

    fn describe_start(&mut self, names: &[String]) {
        let first = self.header.unwrap_or(self.first_row);
        let line = self.records.get(first).line;
        if first > 0 {
            self.notes.push(format!("the table starts on line {line}; the text above it is left out"));
        }
        // In a single column, a missing value looks like a blank row.
        let gap = self.body().zip(self.body().skip(1)).find(|(upper, lower)| upper.line + 1 < lower.line);
        if let Some(line) = gap.map(|(upper, _)| upper.line + 1).filter(|_| names.len() == 1) {
            self.notes.push(format!("blank lines, such as line {line}, are not rows"));
        }
        if names.len() == 1 && self.notation.mark == DecimalMark::Comma {
            self.notes.push("there is one column, since the commas are read as decimal marks".into());
        }
        if self.header.is_none() {
            self.notes.push("there is no header, so the columns go by number, from 1".into());
        } else if names.iter().any(|name| cell::looks_numeric(name)) {
            self.notes.push(format!("line {line} is read as the header: {}", listed(names)));
        }
    }

    fn name_columns(&mut self, names: Vec<String>) {
        for (position, name) in names.into_iter().enumerate() {
            let unnamed = name.is_empty() || name.starts_with("Unnamed: ");
            if unnamed && self.body().all(|row| row.cell(position).is_empty()) {
                continue;
            }
            if unnamed && self.header.is_some() && self.columns.is_empty() {
                self.notes
                    .push(format!("column {} has no name, so it is left out as the index", position + 1));
                continue;
            }
            let name = if name.is_empty() { format!("column {}", position + 1) } else { name };
            self.by_name.entry(key(&name)).or_default().push(self.columns.len());
            self.columns.push((position, name));
        }
    }

    fn body(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        self.records.from(self.first_row)
    }

    /// The file that the table came from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of rows of data, which is at least one.
    pub fn rows(&self) -> usize {
        self.records.len() - self.first_row
    }

    /// The line that names the columns, from one, if there is one.
    pub fn header_line(&self) -> Option<usize> {
        self.header.map(|index| self.records.get(index).line)
    }

    /// What was left out or assumed in reading the file, one sentence each, for showing to its owner.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// An error that names the line of this row, counted from zero.
    pub(crate) fn row_error(&self, row: usize, reason: impl Into<String>) -> Error {
        Error::line(&self.path, self.records.get(self.first_row + row).line, reason)
    }

    /// The columns, in the file's order.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = Column<'_>> {
        (0..self.columns.len()).map(|index| Column::new(self, index))
    }

    /// The columns' names, for a message.
    pub(crate) fn listed_names(&self) -> String {
        listed(self.columns().map(Column::name))
    }

    /// The column with this name in any letter case, or else with this number in the file, from one.
    pub fn column(&self, name: &str) -> Result<Column<'_>> {
        let numbered = || self.columns().find(|column| name.trim().parse() == Ok(column.number()));
        self.find(name)?.or_else(numbered).ok_or_else(|| self.no_such_column(name))
    }

    /// The column with this name, if there is one. An exact match goes before one in another letter case.
    pub(crate) fn find(&self, name: &str) -> Result<Option<Column<'_>>> {
        let alike = self.by_name.get(&key(name)).into_iter().flatten();
        let (exact, alike): (Vec<_>, Vec<_>) =
            alike.map(|&index| Column::new(self, index)).partition(|column| column.name() == name);
        match if exact.is_empty() { &alike[..] } else { &exact[..] } {
            [] => Ok(None),
            [column] => Ok(Some(*column)),
            [first, second, ..] => {
                let (first, second, name) = (first.number(), second.number(), quoted(name));
                Err(Error::file(
                    &self.path,
                    format!("columns {first} and {second} are both named {name}; rename one"),
                ))
            }
        }
    }

    pub(crate) fn no_such_column(&self, name: &str) -> Error {
        let Some(header) = self.header else {
            let (name, last) = (quoted(name), self.columns().last().map_or(0, Column::number));
            let reason = format!(
                "has no header, so no column is named {name}; its columns are numbered 1 to {last}, unless --header gives the line of names"
            );
            return Error::file(&self.path, reason);
        };
        let folded = cell::folded(name);
        let mut above = self.records.from(0).take(header);
        let names = self.listed_names();
        let reason = match above.find(|record| record.cells().any(|cell| cell::folded(cell) == folded)) {
            Some(record) => format!(
                "this line ({names}) is read as the header, but {} is on line {}; keep one line of names above the rows",
                quoted(name),
                record.line
            ),
            None => format!("no column is named {}; the columns are {names}", quoted(name)),
        };
        Error::line(&self.path, self.records.get(header).line, reason)
    }
}

/// What a name is found by. MATLAB's `%` before the first one may be a comment's mark or a part of the name.
fn key(name: &str) -> String {
    cell::folded(name.trim_start_matches(['%', '/']))
}

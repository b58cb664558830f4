//! A table of delimited text, read as people save it.

mod cell;
mod column;
mod header;
mod records;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cell::DecimalMark;
pub use column::Column;
use records::{Record, Records};

use super::{Error, Result, listed, quoted, read_file};

/// The cells of a delimited text file, by column.
///
/// The separator (comma, semicolon, tab or spaces), the decimal mark and the header are found from the text, which is
/// UTF-8, or UTF-16 with a byte-order mark. Blank rows are skipped. Lines above the header and an unnamed first column
/// are left out, and [`Table::notes`] says so. No other row is dropped, and no cell is interpreted until its column is used.
#[derive(Clone, Debug)]
pub struct Table {
    path: PathBuf,
    records: Records,
    /// The header's index in `records`.
    header: Option<usize>,
    first_row: usize,
    /// Each column's position in the file, from zero, and its name.
    columns: Vec<(usize, String)>,
    /// The indices in `columns` of each folded name.
    by_name: HashMap<String, Vec<usize>>,
    mark: DecimalMark,
    notes: Vec<String>,
}

impl Table {
    /// Reads a file of at most [`FILE_LIMIT_BYTES`](super::FILE_LIMIT_BYTES).
    ///
    /// Fails if the file has no rows, or a row has too few or too many cells.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(&path, &read_file(path.as_ref())?)
    }

    /// Reads a file's contents. `path` only names it in messages.
    pub fn parse(path: impl AsRef<Path>, bytes: &[u8]) -> Result<Self> {
        let path = path.as_ref();
        let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
        if let Some(offset) = text.find('\0') {
            let reason = "holds a NUL byte, so this is not a table of text; save it as CSV in UTF-8";
            return Err(Error::line(path, 1 + records::line_breaks(&text[..offset]), reason));
        }
        let records = Records::split(path, &text)?;
        let header::Start { header, first_row, width } = header::find(&records);
        if first_row >= records.len() {
            return Err(Error::file(path, "has no rows of data"));
        }
        let (header, names) =
            header.map_or((None, vec![String::new(); width]), |(at, names)| (Some(at), names));
        let mut table = Self {
            path: path.into(),
            mark: decimal_mark(&records, first_row),
            records,
            header,
            first_row,
            columns: Vec::new(),
            by_name: HashMap::new(),
            notes: Vec::new(),
        };
        table.check_widths(&names)?;
        table.describe_start(&names);
        table.name_columns(names);
        Ok(table)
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
                "the row has {} cells where {standard}; put quotation marks around a cell that holds the separator",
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
            self.by_name.entry(cell::folded(&name)).or_default().push(self.columns.len());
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
        let alike = self.by_name.get(&cell::folded(name)).into_iter().flatten();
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
            let reason =
                format!("has no header, so no column is named {name}; its columns are numbered 1 to {last}");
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

/// The mark that most numbers prove: `0,5` does, where `1,500` may be a whole number.
fn decimal_mark(records: &Records, first_row: usize) -> DecimalMark {
    use DecimalMark::{Comma, Point};
    let cells = || records.from(first_row).flat_map(Record::cells);
    let marked = |mark: DecimalMark| {
        cells().filter(move |cell| cell.contains(mark.character()) && mark.parse(cell).is_some())
    };
    let proofs = |mark: DecimalMark| marked(mark).filter(move |cell| !mark.may_group(cell));
    let commas = proofs(Comma).count();
    let points = proofs(Point).take(commas + 1).count();
    if commas + points > 0 || records.separator != b';' {
        return if commas > points { Comma } else { Point };
    }
    // Semicolons go with decimal commas, and so `1.500` next to `999` is refused as ambiguous.
    let rows = || records.from(first_row).zip(records.from(first_row + 1));
    let mixes = |(a, b): (&str, &str)| Point.may_group(a) != Point.may_group(b);
    let grouped = rows().any(|(upper, lower)| upper.cells().zip(lower.cells()).any(mixes));
    if grouped || marked(Comma).next().is_some() { Comma } else { Point }
}

//! One column of a table, and its cells as numbers, with a message for each way that one can fail to be.

use ad_core::ndarray::Array1;

use super::{DecimalMark, Meaning, Table, cell};
use crate::io::{Error, Result, quoted};

/// One column of a [`Table`].
#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    pub(super) table: &'a Table,
    position: usize,
    name: &'a str,
    /// Whether a message may suggest leaving the column out, or reading it as categories.
    optional: bool,
    /// Whether the first cell is a percentage, as all must then be.
    pub(in crate::io) has_percentages: bool,
}

/// How a message names a column.
pub(super) fn label(position: usize, name: &str) -> String {
    let number = format!("column {}", position + 1);
    if name.is_empty() || name == number { number } else { format!("{number} ({})", quoted(name)) }
}

impl<'a> Column<'a> {
    pub(super) fn new(table: &'a Table, index: usize) -> Self {
        let (position, name) = &table.columns[index];
        let has_percentages = table.records.get(table.first_row).cell(*position).ends_with('%');
        Self { table, position: *position, name, optional: false, has_percentages }
    }

    /// The same column, with messages that offer `--ignore` and `--categories`.
    pub(crate) fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// The name in the header, or `column 3` for a third column that has none.
    pub fn name(self) -> &'a str {
        self.name
    }

    /// The position in the file, from one.
    pub fn number(self) -> usize {
        self.position + 1
    }

    /// Each row's text, without padding or quotation marks.
    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        self.table.body().map(move |row| row.cell(self.position))
    }

    pub(super) fn meaning(self) -> Option<Meaning> {
        self.table.meanings.get(&self.position).copied()
    }

    /// Whether any cell is a number, unless the column was [declared](Table::declare) to hold one thing or the other.
    pub fn has_numbers(self) -> bool {
        let any_parses = || self.cells().any(|cell| self.table.notation.parse(cell).is_some());
        self.meaning().map_or_else(any_parses, |meaning| meaning == Meaning::Numbers)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.cells().all(cell::is_missing)
    }

    /// Each row's number. Fails at the first cell that is not a finite number.
    pub fn numbers(self) -> Result<Array1<f64>> {
        (0..self.table.rows()).map(|row| self.number_at(row)).collect()
    }

    /// The same, with NaN for each missing value.
    pub(crate) fn numbers_with_gaps(self) -> Result<Array1<f64>> {
        let number = |row| if cell::is_missing(self.cell(row)) { Ok(f64::NAN) } else { self.number_at(row) };
        (0..self.table.rows()).map(number).collect()
    }

    pub(crate) fn number_at(self, row: usize) -> Result<f64> {
        let text = self.cell(row);
        let value = self.table.notation.parse(text).ok_or_else(|| self.not_a_number(row))?;
        if text.ends_with('%') != self.has_percentages {
            let problem =
                format!("only one of {} and {} is a percentage", quoted(text), quoted(self.cell(0)));
            return Err(self.error(row, &problem, "write them alike"));
        }
        Ok(value)
    }

    pub(super) fn cell(self, row: usize) -> &'a str {
        self.table.records.get(self.table.first_row + row).cell(self.position)
    }

    /// How an option names the column.
    fn argument(self) -> String {
        let is_word =
            self.table.header.is_some() && self.name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_word { self.name.into() } else { self.number().to_string() }
    }

    /// The end of a remedy, which offers the option that declares this meaning where that would be heeded.
    pub(super) fn offer(self, meaning: Meaning) -> String {
        match meaning {
            Meaning::Numbers => format!(", or keep it with --numbers {}", self.argument()),
            Meaning::Categories if self.optional && self.meaning().is_none() => {
                format!(", or take the cells as labels with --categories {}", self.argument())
            }
            Meaning::Categories => String::new(),
        }
    }

    /// An error at this row, counted from zero.
    pub(crate) fn error(self, row: usize, problem: &str, remedy: &str) -> Error {
        let alternative =
            self.optional.then(|| format!(", or leave the column out with --ignore {}", self.argument()));
        Error::Cell {
            path: self.table.path.clone(),
            line: self.table.records.get(self.table.first_row + row).line,
            column: label(self.position, self.name),
            reason: format!("{problem}; {remedy}{}", alternative.unwrap_or_default()),
        }
    }

    pub(super) fn not_a_number(self, row: usize) -> Error {
        const FILL: &str = "fill it in or remove the row";
        const CORRECT: &str = "correct it or remove the row";
        let text = self.cell(row);
        let mark = self.table.notation.mark;
        // Labels are no remedy for a gap, nor for a number in another spelling.
        let or_labels = |remedy: &str| format!("{remedy}{}", self.offer(Meaning::Categories));
        let (problem, remedy): (String, String) = if text.is_empty() {
            return self.error(row, "the value is missing", FILL);
        } else if cell::is_missing(text) {
            ("is a missing value".into(), if self.has_numbers() { FILL.into() } else { or_labels(FILL) })
        } else if cell::is_spreadsheet_error(text) {
            (
                "is a spreadsheet's error".into(),
                if self.has_numbers() { CORRECT.into() } else { or_labels(CORRECT) },
            )
        } else if text.parse::<f64>().is_ok_and(|value| !value.is_finite()) {
            ("is not a finite number".into(), CORRECT.into())
        } else if cell::is_date(text) {
            ("is a date or a time".into(), or_labels("turn it into a number, such as days from the start"))
        } else if mark.other().may_group(text) {
            let problem = "may have a decimal mark or a thousands separator";
            (
                problem.into(),
                "say which mark is the decimal one with --decimal point or --decimal comma".into(),
            )
        } else if cell::looks_numeric(&cell::folded(text).replace(' ', "")) {
            let example = if mark == DecimalMark::Point { "-1234.5" } else { "-1234,5" };
            ("is not a plain number".into(), format!("write it like {example}"))
        } else if let Some(unit) = cell::unit(text) {
            (format!("has {} beside the number", quoted(unit)), or_labels("keep only the number"))
        } else {
            ("is not a number".into(), or_labels(CORRECT))
        };
        self.error(row, &format!("{} {problem}", quoted(text)), &remedy)
    }
}

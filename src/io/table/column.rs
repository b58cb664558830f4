//! One column of a table, as numbers or as categories, with a message for each way that it can be neither.

use std::collections::{HashMap, HashSet};

use ad_core::ndarray::Array1;
use unicode_normalization::UnicodeNormalization;

use super::Table;
use super::cell::{self, DecimalMark};
use crate::io::{Error, Result, listed, quoted};

/// The most categories that one column may have.
const CATEGORY_LIMIT: usize = 10_000;

/// One column of a [`Table`].
#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    table: &'a Table,
    position: usize,
    name: &'a str,
    /// Whether a message may suggest leaving the column out.
    optional: bool,
}

/// How a message names a column.
pub(super) fn label(position: usize, name: &str) -> String {
    let number = format!("column {}", position + 1);
    if name.is_empty() || name == number { number } else { format!("{number} ({})", quoted(name)) }
}

impl<'a> Column<'a> {
    pub(super) fn new(table: &'a Table, index: usize) -> Self {
        let (position, name) = &table.columns[index];
        Self { table, position: *position, name, optional: false }
    }

    /// The same column, with messages that offer `--ignore`.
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

    /// Whether any cell is a number.
    pub fn has_numbers(self) -> bool {
        self.cells().any(|cell| self.table.mark.parse(cell).is_some())
    }

    pub(crate) fn is_empty(self) -> bool {
        self.cells().all(cell::is_missing)
    }

    /// Each row's number. Fails at the first cell that is not a finite number.
    pub fn numbers(self) -> Result<Array1<f64>> {
        (0..self.table.rows()).map(|row| self.number_at(row)).collect()
    }

    pub(crate) fn number_at(self, row: usize) -> Result<f64> {
        self.table.mark.parse(self.cell(row)).ok_or_else(|| self.not_a_number(row))
    }

    fn cell(self, row: usize) -> &'a str {
        self.table.records.get(self.table.first_row + row).cell(self.position)
    }

    /// An error at this row, counted from zero.
    pub(crate) fn error(self, row: usize, problem: &str, remedy: &str) -> Error {
        let alternative = match self.table.header {
            _ if !self.optional => String::new(),
            Some(_) if self.name.chars().all(|c| c.is_alphanumeric() || c == '_') => {
                format!(", or leave the column out with --ignore {}", self.name)
            }
            _ => format!(", or leave the column out with --ignore {}", self.number()),
        };
        Error::Cell {
            path: self.table.path.clone(),
            line: self.table.records.get(self.table.first_row + row).line,
            column: label(self.position, self.name),
            reason: format!("{problem}; {remedy}{alternative}"),
        }
    }

    fn date(self, row: usize) -> Error {
        let problem = format!("{} is a date or a time", quoted(self.cell(row)));
        self.error(row, &problem, "turn it into a number, such as days from the start")
    }

    fn not_a_number(self, row: usize) -> Error {
        let text = self.cell(row);
        let shown = quoted(text);
        let (problem, remedy) = if text.is_empty() {
            ("the value is missing".into(), "fill it in or remove the row")
        } else if cell::is_missing(text) {
            (format!("{shown} is a missing value"), "fill it in or remove the row")
        } else if text.parse::<f64>().is_ok_and(|value| !value.is_finite()) {
            (format!("{shown} is not a finite number"), "correct it or remove the row")
        } else if cell::is_date(text) {
            return self.date(row);
        } else if cell::looks_numeric(&cell::folded(text).replace(' ', "")) {
            let remedy = match self.table.mark {
                DecimalMark::Point => "write it like -1234.5, with no thousands separator",
                DecimalMark::Comma => "write it like -1234,5, with no thousands separator",
            };
            (format!("{shown} is not a plain number"), remedy)
        } else if let Some(unit) = cell::unit(text) {
            (format!("{shown} has {} beside the number", quoted(unit)), "keep only the number")
        } else {
            (format!("{shown} is not a number"), "correct it or remove the row")
        };
        self.error(row, &problem, remedy)
    }

    /// Refuses whole numbers that measure nothing: dates such as 20240131, and a column of row numbers by its name.
    pub(crate) fn refuse_codes(self) -> Result<()> {
        if self.table.rows() > 2 && self.cells().all(cell::is_compact_date) {
            return Err(self.date(0));
        }
        let name = cell::folded(self.name);
        let last_word = name.rsplit(|c: char| !c.is_alphanumeric()).next();
        let named = matches!(&*name, "index" | "idx" | "row" | "no" | "rowid")
            || last_word == Some("id")
            || self
                .name
                .strip_suffix("Id")
                .or(self.name.strip_suffix("ID"))
                .is_some_and(|stem| stem.ends_with(char::is_lowercase));
        let mut seen = HashSet::new();
        if named
            && self.table.rows() > 2
            && self.cells().all(|cell| cell::is_digits(cell) && seen.insert(cell))
        {
            let problem = "this is an identifier, with a different number in every row";
            return Err(self.error(0, problem, "rename it if it is a measurement"));
        }
        Ok(())
    }

    /// A cell as a category: `1.0` is `1`, and an accent has one form.
    fn category(self, text: &str) -> String {
        self.table.mark.parse(text).map_or_else(|| text.nfc().collect(), |number| (number + 0.0).to_string())
    }

    /// The distinct values, in numeric order for numbers and in code-point order for words.
    ///
    /// Fails on gaps, dates, quantities with a unit, identifiers, and two spellings of one word.
    pub(crate) fn categories(self) -> Result<Vec<String>> {
        let mut seen = HashSet::new();
        let firsts = self.cells().enumerate().filter(|&(_, text)| seen.insert(text));
        let mut firsts: Vec<(usize, &str)> = firsts.take(2 * CATEGORY_LIMIT).collect();
        if self.has_numbers() {
            let numbers = self.numbers()?;
            firsts.sort_by(|a, b| numbers[a.0].total_cmp(&numbers[b.0]));
        } else {
            self.check_words(&firsts)?;
            firsts.sort_by_cached_key(|&(_, text)| self.category(text));
        }
        let mut categories: Vec<String> = firsts.iter().map(|&(_, text)| self.category(text)).collect();
        categories.dedup();

        let (count, rows) = (categories.len(), self.table.rows());
        if count > CATEGORY_LIMIT || (count == rows && rows > 4) || (count > 20 && 2 * count > rows) {
            let count =
                if count > CATEGORY_LIMIT { format!("over {CATEGORY_LIMIT}") } else { count.to_string() };
            let kind = if self.has_numbers() { "a measurement" } else { "an identifier or free text" };
            let first = quoted(self.cell(0));
            let problem = format!("{count} different values in {rows} rows, such as {first}, are {kind}");
            return Err(self.error(0, &problem, "group them into a few categories"));
        }
        Ok(categories)
    }

    /// Checks each distinct word, given with the row where it first stands.
    fn check_words(self, firsts: &[(usize, &str)]) -> Result<()> {
        let unit = cell::unit(firsts[0].1);
        let quantities = firsts.len() > 1 && firsts.iter().all(|(_, text)| cell::unit(text) == unit);
        let mut spellings = HashMap::new();
        for &(row, text) in firsts {
            let numeric = cell::looks_numeric(&text.replace(' ', "")) || (quantities && unit.is_some());
            if numeric || cell::is_missing(text) || cell::is_date(text) {
                return Err(self.not_a_number(row));
            }
            if text.contains(char::REPLACEMENT_CHARACTER) {
                return Err(self.error(
                    row,
                    &format!("{} is not UTF-8", quoted(text)),
                    "save the file as UTF-8",
                ));
            }
            // Single letters are symbols, whose case counts.
            let other = *spellings.entry(cell::folded(text)).or_insert(text);
            if text.chars().count() > 1 && self.category(other) != self.category(text) {
                let problem = format!("{} is another spelling of {}", quoted(text), quoted(other));
                return Err(self.error(row, &problem, "write them alike, or give them distinct names"));
            }
        }
        Ok(())
    }

    /// Each row's position in `categories`. Fails at the first cell that is none of them.
    pub(crate) fn indices(self, categories: &[String]) -> Result<Vec<usize>> {
        let positions: HashMap<&str, usize> = categories.iter().map(String::as_str).zip(0..).collect();
        let index = |(row, text): (usize, &str)| {
            let found = positions.get(text).or_else(|| positions.get(&*self.category(text)));
            found.copied().ok_or_else(|| {
                if cell::is_missing(text) {
                    return self.not_a_number(row);
                }
                let problem = format!("{} is not one of the model's {}", quoted(text), listed(categories));
                self.error(row, &problem, "correct it or remove the row")
            })
        };
        self.cells().enumerate().map(index).collect()
    }
}

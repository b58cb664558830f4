//! Numbers that measure nothing: identifiers, codes for a missing value, and a row of totals.
//!
//! Each rule asks for two signs, so that honest data seldom meets it, and [`Meaning::Numbers`] lifts it.

use std::collections::{HashMap, HashSet};

use ad_core::ndarray::{ArrayRef1, ArrayView1};

use super::{Column, Meaning, cell};
use crate::io::{Result, quoted};

/// The fewest ordinary values against which another can stand out.
const FEWEST_OTHERS: usize = 5;

/// Past this size the square of a number, or a sum of such squares, is infinite.
const LARGEST: f64 = 1e150;

impl Column<'_> {
    /// Whether the cells are 0, 1, 2, … or 1, 2, 3, ….
    pub(in crate::io) fn counts_rows(self) -> bool {
        let counts =
            |first: usize| self.cells().zip(first..).all(|(cell, number)| cell.parse() == Ok(number));
        self.meaning().is_none() && self.table.rows() > 2 && (counts(0) || counts(1))
    }

    /// Refuses whole numbers that all differ, under a name that identifiers have.
    pub(in crate::io) fn refuse_identifier(self, inputs: usize) -> Result<()> {
        let name = cell::folded(self.name());
        let stem = self.name().strip_suffix("Id").or(self.name().strip_suffix("ID"));
        let named = matches!(&*name, "index" | "idx" | "row" | "no" | "rowid" | "level_0")
            || name.rsplit(|c: char| !c.is_alphanumeric()).next() == Some("id")
            || stem.is_some_and(|stem| stem.ends_with(char::is_lowercase));
        // R reads an unnamed index back as `X`, `X.1` or `...1`. A sole `X` is the abscissa.
        let is_placeholder =
            matches!(self.name().trim_end_matches(|c: char| c.is_ascii_digit()), "X." | "...")
                || self.name() == "X";
        let follows_index = self.table.columns[0].0 > 0 && self.table.columns[0].0 == self.number() - 1;
        let was_index = is_placeholder && inputs > 1 && (follows_index || self.counts_rows());
        let mut seen = HashSet::new();
        if (named || was_index)
            && self.meaning().is_none()
            && self.table.rows() > 2
            && self.cells().all(|cell| cell::is_digits(cell) && seen.insert(cell))
        {
            return Err(self.suspect(
                0,
                "this is an identifier, with a different number in every row",
                "remove it",
            ));
        }
        Ok(())
    }

    /// Refuses a number too large to compute with, and one such as −999 or 9999 that stands apart from the column.
    pub(in crate::io) fn refuse_codes(self, values: &ArrayRef1<f64>) -> Result<()> {
        let (mut least, mut greatest, mut others) = (f64::INFINITY, f64::NEG_INFINITY, 0);
        let mut suspects = Vec::new();
        for (row, &value) in values.iter().enumerate() {
            if value.abs() > LARGEST || is_nines(value) {
                suspects.push((row, value));
            } else {
                (least, greatest, others) = (least.min(value), greatest.max(value), others + 1);
            }
        }
        let stands_apart = |value: f64| {
            let gap = (least - value).max(value - greatest);
            others >= FEWEST_OTHERS
                && least < greatest
                && (gap > 5.0 * (greatest - least) || (value < 0.0 && least >= 0.0))
        };
        let found = suspects.into_iter().find(|&(_, value)| value.abs() > LARGEST || stands_apart(value));
        let Some((row, value)) = found.filter(|_| self.meaning().is_none()) else { return Ok(()) };
        let problem = match quoted(self.cell(row)) {
            shown if value.abs() > LARGEST => format!("{shown} is too large to compute with"),
            shown => format!(
                "{shown} looks like a code for a missing value, as the others run from {least} to {greatest}"
            ),
        };
        Err(self.suspect(row, &problem, "correct it or remove the row"))
    }

    fn suspect(self, row: usize, problem: &str, remedy: &str) -> crate::io::Error {
        self.error(row, problem, &format!("{remedy}{}", self.offer(Meaning::Numbers)))
    }
}

/// Whether the number is written with nines alone, from 99 up: 999, −99.99, 9999.9.
fn is_nines(value: f64) -> bool {
    let size = value.abs();
    // The remainder spares nearly every number from being written out.
    size >= 99.0
        && size as u64 % 100 == 99
        && size.to_string().bytes().all(|byte| matches!(byte, b'9' | b'.'))
}

/// Refuses a row that holds the sums of the others: in two columns or as the last row, and in a third of the columns
/// where a sum would stand out.
pub(in crate::io) fn refuse_totals(columns: &[(Column, ArrayView1<f64>)]) -> Result<()> {
    let mut sums: HashMap<usize, Vec<Column>> = HashMap::new();
    let mut telling = 0;
    for (column, values) in columns.iter().filter(|(column, _)| column.meaning().is_none()) {
        let (mut top, mut largest, mut second, mut others) = (0, 0f64, 0f64, 0.0);
        for (row, &value) in values.iter().enumerate() {
            let lesser = if value.abs() > largest.abs() {
                top = row;
                std::mem::replace(&mut largest, value)
            } else {
                value
            };
            (second, others) = (second.max(lesser.abs()), others + lesser);
        }
        // In a series that doubles, the last is about the sum of the others, and twice the greatest of them.
        if values.len() > FEWEST_OTHERS && others.abs() > 2.5 * second {
            telling += 1;
            // A spreadsheet adds the numbers up before it rounds them.
            if (largest - others).abs() <= 2e-3 * largest.abs() {
                sums.entry(top).or_default().push(*column);
            }
        }
    }
    match sums.into_iter().max_by_key(|(row, found)| (found.len(), *row)) {
        Some((row, found))
            if 3 * found.len() >= telling && (found.len() > 1 || row + 1 == found[0].table.rows()) =>
        {
            let names = crate::io::listed(found.iter().map(|column| column.name()));
            let reason = format!(
                "this is a row of totals: it holds the sum of the other rows in {names}; remove it, or name those columns in --numbers if it is data"
            );
            Err(found[0].table.row_error(row, reason))
        }
        _ => Ok(()),
    }
}

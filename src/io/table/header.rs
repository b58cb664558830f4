//! Tells a table's title, its header and its rows apart.
//!
//! The first complete row anchors the search. The header is the last line above it that has words where the rows
//! have numbers, and all that follows the header is data, so a damaged first row is reported and never skipped.

use std::collections::HashSet;

use super::Header;
use super::cell::{COMMENT_MARKS, is_digits, is_missing, looks_numeric};
use super::number::DecimalMark;
use super::records::{Record, Records, SAMPLE, most_common};

/// Where the table starts.
pub(super) struct Start {
    /// The header's index among the records, and its names.
    pub(super) header: Option<(usize, Vec<String>)>,
    /// The first row's index among the records.
    pub(super) first_row: usize,
    /// The usual number of cells in a row.
    pub(super) width: usize,
}

/// Where the table starts, or the line that leaves it in doubt and why.
pub(super) fn find(records: &Records, given: Option<Header>) -> Result<Start, (usize, String)> {
    if let Some(Header::Line(line)) = given {
        let first = records.from(0).next().filter(|record| record.line == line);
        let first = first.ok_or((line, "holds no names; --header counts the file's lines from 1".into()))?;
        let sample = Sample::new(records, 1);
        return Ok(Start {
            header: Some((0, sample.cells_as_names(first))),
            first_row: 1,
            width: sample.numeric.len(),
        });
    }
    let sample = Sample::new(records, 0);
    let width = sample.numeric.len();
    let top = || records.from(0).enumerate();
    let anchor = top().find(|(_, record)| sample.is_complete(*record)).map(|(index, _)| index);
    let first_wide = top().find(|(_, record)| !record.is_comment() && sample.names(*record).is_some());
    let above = || top().take(anchor.unwrap_or(SAMPLE));
    let named = |(index, record): (usize, Record)| Some((index, sample.names(record)?));

    let header = if given == Some(Header::Absent) {
        None
    } else if sample.numeric.contains(&true) {
        let last = |comment: bool| {
            let lines = above().filter(|(_, record)| record.is_comment() == comment).filter_map(named);
            lines.filter(|(_, names)| sample.is_wordy(names)).last()
        };
        // A comment right above the rows may be the header, as NumPy writes it.
        let commented = || last(true).filter(|(index, _)| !records.get(index + 1).is_comment());
        let numbered = || first_wide.and_then(named).filter(|(_, names)| sample.is_numbered(names));
        last(false).or_else(numbered).or_else(|| anchor.and_then(|_| commented()))
    } else {
        first_wide.and_then(named).filter(|(_, names)| sample.repeats(names) < width)
    };
    let first_row = match &header {
        Some((index, _)) => index + 1,
        // With no header above it, only a line that could not be a damaged row is a title.
        None => {
            let is_row = |record: Record| record.width() >= width || record.cells().any(looks_numeric);
            top().position(|(_, record)| !record.is_comment() && is_row(record)).unwrap_or(0)
        }
    };
    if given.is_none() && header.is_none() && first_row + 1 < records.len() && may_count(records, first_row) {
        let line = records.get(first_row).line;
        let choice = format!("give --header {line} if it is the header, or --header none if it is a row");
        return Err((
            line,
            format!("this may be a row of data, or pandas' numbers for the columns; {choice}"),
        ));
    }
    Ok(Start { header, first_row, width })
}

/// Whether this record is `0` or `0,1` above columns as pandas writes them: with a fraction in every row, or in none.
fn may_count(records: &Records, index: usize) -> bool {
    let first = records.get(index);
    let is_uniform = |column| {
        let has_fraction = |row: Record| row.cell(column).contains(['.', ',', 'e']);
        let mut rows = records.from(index + 1).take(SAMPLE).filter(|row| looks_numeric(row.cell(column)));
        rows.next().is_none_or(|top| rows.all(|row| has_fraction(row) == has_fraction(top)))
    };
    first.width() <= 2
        && (0..first.width()).all(|column| first.cell(column) == column.to_string() && is_uniform(column))
}

/// What the first records say of each column.
struct Sample<'a> {
    rows: Vec<Record<'a>>,
    /// Whether each column holds numbers.
    numeric: Vec<bool>,
}

impl<'a> Sample<'a> {
    /// Looks at the records from this index on.
    fn new(records: &'a Records, first: usize) -> Self {
        let uncommented = || records.from(first).filter(|record| !record.is_comment()).take(SAMPLE);
        let width = most_common(uncommented().map(Record::width));
        let rows: Vec<_> = uncommented().filter(|record| record.width() >= width).collect();
        let numeric = (0..width).map(|column| {
            let numbers = rows.iter().filter(|row| looks_numeric(row.cell(column))).count();
            numbers > 0 && 2 * numbers + 1 >= rows.len()
        });
        Self { numeric: numeric.collect(), rows }
    }

    fn is_complete(&self, record: Record) -> bool {
        let mut columns = self.numeric.iter().zip(record.cells());
        !record.is_comment()
            && record.width() >= self.numeric.len()
            && columns.all(|(&numeric, cell)| !numeric || looks_numeric(cell))
    }

    fn cells_as_names(&self, record: Record) -> Vec<String> {
        let width = self.numeric.len();
        let mut names: Vec<String> = record.cells().take(record.width()).map(str::to_owned).collect();
        // A mark or a label such as `Data:` may stand before the names.
        if (COMMENT_MARKS.contains(&record.cell(0)) || record.cell(0).ends_with(':')) && names.len() > width {
            names.remove(0);
        } else if let Some(rest) = record.cell(0).strip_prefix('#') {
            names[0] = rest.trim_start().to_owned();
        }
        // R leaves out the cell above its row names.
        if names.len() + 1 == width && !record.is_comment() && self.starts_with_row_names() {
            names.insert(0, String::new());
        }
        names
    }

    /// The record's cells as names, if it has about one for each column.
    fn names(&self, record: Record) -> Option<Vec<String>> {
        let (names, width) = (self.cells_as_names(record), self.numeric.len());
        let filled = names.iter().filter(|name| !name.is_empty()).count();
        let fits = if record.is_comment() { names.len() == width } else { names.len() + 1 >= width };
        (fits && 2 * filled > width).then_some(names)
    }

    fn starts_with_row_names(&self) -> bool {
        let mut seen = HashSet::new();
        let mut firsts = self.rows.iter().map(|row| row.cell(0));
        firsts.all(|cell| (is_digits(cell) || !looks_numeric(cell)) && seen.insert(cell))
    }

    /// How many of the names are also values of their own column of words.
    fn repeats(&self, names: &[String]) -> usize {
        let repeats =
            |column: usize| self.rows.iter().filter(|row| row.cell(column) == names[column]).count() > 1;
        (0..names.len().min(self.numeric.len()))
            .filter(|&column| !self.numeric[column] && repeats(column))
            .count()
    }

    /// The names that stand above columns of numbers.
    fn above_numbers<'n>(&self, names: &'n [String]) -> impl Iterator<Item = &'n str> {
        let columns = names.iter().zip(&self.numeric);
        columns.filter(|(name, numeric)| **numeric && !is_missing(name)).map(|(name, _)| name.as_str())
    }

    /// Whether the line is more like a header than like a row.
    fn is_wordy(&self, names: &[String]) -> bool {
        let (numbers, words): (Vec<_>, Vec<_>) =
            self.above_numbers(names).partition(|name| looks_numeric(name));
        // One repeat is no evidence against several words: joined files repeat their header.
        words.len() > numbers.len() + self.repeats(names).min(1)
    }

    /// Whether the line is a header of numbers: pandas' 0, 1, 2, …, or rising years or wavelengths beside a word.
    fn is_numbered(&self, names: &[String]) -> bool {
        let numbers: Vec<f64> = names.iter().filter_map(|name| DecimalMark::Point.parse(name)).collect();
        let counts = numbers.iter().enumerate().all(|(index, &number)| number == index as f64);
        // A row of data seldom runs one way for long, so a long run needs less other evidence.
        let is_word = |name: &str| !is_missing(name) && !looks_numeric(name);
        let rises = numbers.is_sorted_by(|a, b| a < b);
        let labels = if numbers.len() > 5 {
            (rises || numbers.is_sorted_by(|a, b| a > b)) && names.iter().any(|name| is_word(name))
        } else {
            rises
                && numbers.iter().all(|number| number.fract() == 0.0)
                && self.above_numbers(names).any(is_word)
        };
        names.len() > 2 && numbers.len() > 1 && self.repeats(names) == 0 && (counts || labels)
    }
}

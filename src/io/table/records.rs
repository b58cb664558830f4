//! Splits text into records of trimmed cells, and finds the separator that does so best.

use std::collections::BTreeMap;
use std::path::Path;

use super::cell::{COMMENT_MARKS, is_missing, is_spreadsheet_error, looks_numeric};
use super::number::DecimalMark;
use super::{Format, Header};
use crate::io::{Error, Result};

/// How many records decide the separator and the header.
pub(super) const SAMPLE: usize = 200;

/// The records that hold any text, with all their cells in one buffer.
#[derive(Clone, Debug)]
pub(super) struct Records {
    text: String,
    /// Cell `i` is `text[cell_bounds[i]..cell_bounds[i + 1]]`.
    cell_bounds: Vec<u32>,
    /// Record `i` has the cells `record_bounds[i]..record_bounds[i + 1]`.
    record_bounds: Vec<u32>,
    lines: Vec<u32>,
    pub(super) separator: u8,
}

/// One record that is not blank.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    text: &'a str,
    bounds: &'a [u32],
    /// The line of the file on which it starts, from one.
    pub(super) line: usize,
}

impl<'a> Record<'a> {
    pub(super) fn len(self) -> usize {
        self.bounds.len() - 1
    }

    /// The length without the empty cells at the end.
    pub(super) fn width(self) -> usize {
        (0..self.len()).rfind(|&index| !self.cell(index).is_empty()).map_or(0, |index| index + 1)
    }

    /// A cell's text, which is empty past the end.
    pub(super) fn cell(self, index: usize) -> &'a str {
        self.bounds.get(index..index + 2).map_or("", |ends| &self.text[ends[0] as usize..ends[1] as usize])
    }

    pub(super) fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.len()).map(move |index| self.cell(index))
    }

    pub(super) fn is_comment(self) -> bool {
        let first = self.cell(0);
        // `#TITLE` has the shape of `#NV`, but no numbers beside it.
        let is_error =
            is_spreadsheet_error(first) && (first.ends_with(['!', '?']) || self.cells().any(looks_numeric));
        COMMENT_MARKS.iter().any(|mark| first.starts_with(mark)) && !is_missing(first) && !is_error
    }
}

impl Records {
    /// Splits `text` at the format's separator, or else at the one that yields the most numbers.
    pub(super) fn split(path: &Path, text: &str, format: &Format) -> Result<Self> {
        if u32::try_from(text.len() + 1).is_err() {
            return Err(Error::file(path, "holds more than 4 GiB of text"));
        }
        // What stands above a header that was given has no say in how the rest is read.
        let first_line = if let Some(Header::Line(line)) = format.header { line } else { 1 };
        let text = from_line(text, first_line);
        let separator = match format.separator {
            None => Self::likeliest_separator(path, text, format.decimal),
            Some(given) if given.is_ascii() && !"\"\r\n".contains(given) => given as u8,
            Some(given) => return Err(Error::file(path, format!("{given:?} cannot separate cells"))),
        };
        Self::split_at(path, text, first_line, separator, Extent::All)
    }

    fn likeliest_separator(path: &Path, text: &str, decimal: Option<DecimalMark>) -> u8 {
        let head =
            &text[..(0..=text.len().min(4 << 20)).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0)];
        let sample = |separator| Self::split_at(path, head, 1, separator, Extent::Sample).ok();
        // R's `"1",5` is a row's name and a number.
        if !head.contains("\",") && sample(b';').is_some_and(|lines| lines.is_one_column(decimal)) {
            return b';';
        }
        let score = |separator| {
            let sample = sample(separator)?;
            let numeric =
                sample.uncommented().flat_map(Record::cells).filter(|cell| looks_numeric(cell)).count();
            (most_common(sample.uncommented().map(Record::len)) > 1).then_some((numeric, separator))
        };
        // The last wins a tie: decimal commas between semicolons split into numbers too.
        // Spaces pad cells and join words, so they separate only where nothing else does.
        let best = b",;\t|".iter().copied().filter_map(score).max_by_key(|&(numeric, _)| numeric);
        best.or_else(|| score(b' ')).map_or(b',', |(_, separator)| separator)
    }

    /// Whether the lines are mostly numbers with a decimal comma, under a single name or by the user's word.
    fn is_one_column(&self, decimal: Option<DecimalMark>) -> bool {
        let lines = || self.uncommented().map(|line| line.cell(0));
        let is_number = |line: &&str| line.contains(',') && DecimalMark::Comma.parse(line).is_some();
        let numbers = lines().filter(is_number).count();
        let above = lines().take_while(|line| !looks_numeric(line)).last();
        let is_named = above.is_some_and(|name| !name.contains(','));
        self.uncommented().all(|line| line.len() == 1)
            && 2 * numbers > lines().filter(|line| line.contains(',')).count()
            && decimal.map_or(is_named, |mark| mark == DecimalMark::Comma)
    }

    fn split_at(path: &Path, text: &str, first_line: usize, separator: u8, extent: Extent) -> Result<Self> {
        let mut records = Self {
            text: String::new(),
            cell_bounds: vec![0],
            record_bounds: vec![0],
            lines: vec![],
            separator,
        };
        records.text.try_reserve_exact(text.len()).map_err(|_| Error::out_of_memory(path))?;
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let mut record = csv::StringRecord::new();
        let (mut counted, mut line, mut sampled) = (0, first_line, 0);
        while extent == Extent::All || sampled < SAMPLE {
            let start = reader.position().byte() as usize;
            if !reader.read_record(&mut record).map_err(|error| Error::line(path, line, error.to_string()))? {
                break;
            }
            // The reader's own count of lines misses blank ones and bare carriage returns.
            let end = reader.position().byte() as usize;
            let source = text[start..end].trim_start_matches(['\r', '\n']);
            line += line_breaks(&text[counted..end - source.len()]);
            counted = end - source.len();
            let unclosed = source.matches('"').count() % 2 == 1 && line_breaks(source.trim_end()) > 0;
            if unclosed && extent == Extent::All {
                return Err(Error::line(
                    path,
                    line,
                    "a quotation mark is never closed; close it or remove it",
                ));
            }
            // In a table of one column, pandas writes a missing value as a pair of quotation marks.
            let is_missing_value = source.trim_end() == "\"\""
                && records.len().checked_sub(1).is_some_and(|last| records.get(last).len() == 1);
            let is_blank = record.iter().all(|cell| unpadded(cell).is_empty()) && !is_missing_value;
            // Text that was copied from Markdown has a fence around it.
            if is_blank || record.as_slice().starts_with("```") {
                continue;
            }
            let added = records.push(&record, line).map_err(|_| Error::out_of_memory(path))?;
            sampled += usize::from(!added.is_comment());
        }
        Ok(records)
    }

    fn push(
        &mut self,
        record: &csv::StringRecord,
        line: usize,
    ) -> Result<Record<'_>, std::collections::TryReserveError> {
        self.cell_bounds.try_reserve(record.len())?;
        self.record_bounds.try_reserve(1)?;
        self.lines.try_reserve(1)?;
        for cell in record.iter().map(unpadded).filter(|cell| self.separator != b' ' || !cell.is_empty()) {
            self.text.push_str(cell);
            self.cell_bounds.push(self.text.len() as u32);
        }
        self.record_bounds.push(self.cell_bounds.len() as u32 - 1);
        self.lines.push(line as u32);
        Ok(self.get(self.len() - 1))
    }

    pub(super) fn len(&self) -> usize {
        self.lines.len()
    }

    /// Whether any cell holds this character.
    pub(super) fn contains(&self, character: char) -> bool {
        self.text.contains(character)
    }

    pub(super) fn get(&self, index: usize) -> Record<'_> {
        let cells = self.record_bounds[index] as usize..=self.record_bounds[index + 1] as usize;
        Record { text: &self.text, bounds: &self.cell_bounds[cells], line: self.lines[index] as usize }
    }

    /// The records from this index on.
    pub(super) fn from(&self, first: usize) -> impl Iterator<Item = Record<'_>> + Clone {
        (first..self.len()).map(|index| self.get(index))
    }

    /// The first records that are not comments.
    pub(super) fn uncommented(&self) -> impl Iterator<Item = Record<'_>> {
        self.from(0).filter(|record| !record.is_comment()).take(SAMPLE)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Sample,
    All,
}

/// The cell without padding. The `csv` crate leaves the quotation marks on a cell that starts with a space.
fn unpadded(cell: &str) -> &str {
    let trimmed = cell.trim();
    match trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if !cell.starts_with('"') => inner.trim(),
        _ => trimmed,
    }
}

/// The text from the start of this line, counted from one.
fn from_line(text: &str, line: usize) -> &str {
    let ends = text.match_indices(['\r', '\n']).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
    let mut starts = std::iter::once(0).chain(ends.map(|(at, _)| at + 1));
    starts.nth(line.saturating_sub(1)).map_or("", |start| &text[start..])
}

/// The number of line ends, in any system's spelling.
pub(super) fn line_breaks(text: &str) -> usize {
    let bytes = text.as_bytes();
    let pairs = bytes.windows(2).filter(|pair| pair == b"\r\n").count();
    bytes.iter().filter(|byte| matches!(byte, b'\r' | b'\n')).count() - pairs
}

/// The most frequent value, the greatest among equals, or zero of none.
pub(super) fn most_common(values: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0usize) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(value, _)| value)
}

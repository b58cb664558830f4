//! How a table writes its numbers, and which way its cells prove.

use std::borrow::Cow;

use DecimalMark::{Comma, Point};

use super::cell::is_digits;
use super::records::{Record, Records};

const SIGNS: [char; 3] = ['-', '+', '−'];

/// What separates thousands in any locale that uses it at all.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// As in `1.5`.
    Point,
    /// As in `1,5`.
    Comma,
}

impl DecimalMark {
    pub(super) fn character(self) -> char {
        match self {
            Point => '.',
            Comma => ',',
        }
    }

    pub(super) fn other(self) -> Self {
        match self {
            Point => Comma,
            Comma => Point,
        }
    }

    /// The cell's value, if it is a finite number that holds no mark but this one.
    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        Notation { mark: self, thousands: None }.parse(cell)
    }

    /// Whether the mark could as well separate thousands, as in `1,234`.
    pub(super) fn may_group(self, cell: &str) -> bool {
        let digits = cell.trim_start_matches(SIGNS);
        digits.contains(self.character()) && is_grouped(digits, &[self.character()])
    }
}

/// Whether these are digits in groups of three, after a first group of up to three.
fn is_grouped(digits: &str, separators: &[char]) -> bool {
    let mut groups = digits.split(separators);
    groups.next().is_some_and(|head| is_digits(head) && head.len() <= 3 && !head.starts_with('0'))
        && groups.all(|group| is_digits(group) && group.len() == 3)
}

/// A table's way of writing numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Notation {
    pub(super) mark: DecimalMark,
    /// The other mark, where it is known to separate thousands.
    thousands: Option<char>,
}

impl Notation {
    fn grouped(mark: DecimalMark) -> Self {
        Self { mark, thousands: Some(mark.other().character()) }
    }

    /// The cell's value, if it is a finite number.
    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        let pointed = match self.mark {
            Point => Cow::Borrowed(cell),
            // Swapped, so that a point cannot pass for the decimal mark.
            Comma => cell
                .chars()
                .map(|c| {
                    if c == ',' {
                        '.'
                    } else if c == '.' {
                        ','
                    } else {
                        c
                    }
                })
                .collect(),
        };
        let value: f64 = pointed.parse().ok().or_else(|| self.respelled(&pointed)?.parse().ok())?;
        value.is_finite().then_some(value)
    }

    /// Rust's spelling of a number with a typographic minus, grouped digits, a percent sign or Fortran's exponent.
    fn respelled(self, pointed: &str) -> Option<String> {
        let body = pointed.trim_start_matches(SIGNS);
        body.strip_prefix(|c: char| c.is_ascii_digit() || c == '.')?;
        let end = body.find(['.', '%']).unwrap_or(body.len());
        let whole = body[..end].trim_end();
        let is_grouped = is_grouped(whole, &GAPS) || (self.thousands.is_some() && is_grouped(whole, &[',']));
        let digits = if is_grouped { whole.replace(|c: char| !c.is_ascii_digit(), "") } else { whole.into() };
        let text = [&pointed[..pointed.len() - body.len()], &digits, &body[end..]].concat().replace('−', "-");
        Some(match text.strip_suffix('%') {
            Some(amount) => format!("{}e-2", amount.trim_end()),
            // `1D2` is more likely a code.
            None if text.contains('.') || text.contains('+') => text.replace(['D', 'd'], "e"),
            None => text,
        })
    }

    /// The notation of the rows from `first_row` on, with a note if it had to be assumed.
    ///
    /// `0,5` and `1.234,5` prove a decimal comma, and `1,500` proves nothing. Where a table leaves that in doubt, this
    /// takes the other mark, so that such a cell is refused if its column is ever used.
    pub(super) fn find(
        records: &Records,
        first_row: usize,
        given: Option<DecimalMark>,
    ) -> (Self, Option<String>) {
        if let Some(mark) = given {
            return (Self::grouped(mark), None);
        }
        let cells = || records.from(first_row).flat_map(Record::cells);
        let marked = |mark: DecimalMark| {
            let cells = records.contains(mark.character()).then(cells).into_iter().flatten();
            cells.filter(move |cell| {
                cell.contains(mark.character()) && Self::grouped(mark).parse(cell).is_some()
            })
        };
        let proofs = |mark: DecimalMark| marked(mark).filter(move |cell| !mark.may_group(cell));
        let commas = proofs(Comma).count();
        let points = proofs(Point).take(commas + 1).count();
        let plain = |mark| Self { mark, thousands: None };
        if commas + points > 0 {
            let mark = if commas > points { Comma } else { Point };
            let other = mark.other().character();
            let has_both = records.contains(other) && marked(mark).any(|cell| cell.contains(other));
            return (if has_both { Self::grouped(mark) } else { plain(mark) }, None);
        }

        // Only spreadsheets group digits, and they write commas between cells only with decimal points.
        let example =
            marked(Comma).next().map(|cell| (Comma, cell)).or_else(|| Some((Point, marked(Point).next()?)));
        let Some((mark, example)) = example.filter(|_| !b", ".contains(&records.separator)) else {
            return (plain(Point), None);
        };
        // A fixed number of places gives every cell of a column its mark, where grouping leaves `999` bare.
        let is_bare = |cell: &str| is_digits(cell.trim_start_matches(SIGNS));
        let mixes =
            |(a, b): (&str, &str)| (is_bare(a) && mark.may_group(b)) || (mark.may_group(a) && is_bare(b));
        let mut rows = records.from(first_row).zip(records.from(first_row + 1));
        let is_usual = (mark == Comma) == (records.separator == b';');
        let in_doubt = match is_usual {
            true => rows.any(|(upper, lower)| upper.cells().zip(lower.cells()).any(mixes)),
            false => cells().any(is_bare),
        };
        let note = format!(
            "`{example}` is read with three decimal places; if it is in the thousands, give --decimal"
        );
        if in_doubt { (plain(mark.other()), None) } else { (plain(mark), Some(note)) }
    }
}

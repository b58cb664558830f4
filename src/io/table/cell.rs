//! What one cell's text says: a number, a gap, a date, or a word.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub(super) fn character(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    /// The cell's value, if it is a finite number written with this mark.
    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        let plain = match self {
            Self::Point => Cow::Borrowed(cell),
            Self::Comma if cell.contains('.') => return None,
            Self::Comma => Cow::Owned(cell.replace(',', ".")),
        };
        let value: f64 = plain.parse().or_else(|_| plain.replace('−', "-").parse()).ok()?;
        value.is_finite().then_some(value)
    }

    /// Whether the mark could as well separate thousands, as in `1,234`.
    pub(super) fn may_group(self, cell: &str) -> bool {
        cell.trim_start_matches(['-', '+', '−']).split_once(self.character()).is_some_and(|(head, tail)| {
            (1..=3).contains(&head.len())
                && !head.starts_with('0')
                && tail.len() == 3
                && is_digits(head)
                && is_digits(tail)
        })
    }
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the cell is empty, or is how R, pandas, NumPy, SQL, Excel or Weka write a missing value.
pub(super) fn is_missing(cell: &str) -> bool {
    matches!(cell, "" | "NA" | "N/A" | "n/a" | "#N/A" | "<NA>" | "NaN" | "nan" | "NULL" | "null" | "?")
}

/// Whether the cell is a number in some locale's spelling, whether or not this file's spelling reads it.
pub(super) fn looks_numeric(cell: &str) -> bool {
    let body = cell.trim_start_matches(['-', '+', '−', '(']).trim_end_matches(['-', ')']);
    let bare: String =
        body.chars().filter(|c| !matches!(c, '.' | ',' | '\'' | '\u{a0}' | '\u{202f}')).collect();
    !body.ends_with(',') && bare.starts_with(|c: char| c.is_ascii_digit()) && bare.parse::<f64>().is_ok()
}

/// The unit of a quantity such as `12 kg`, `5%` or `$3.50`.
pub(super) fn unit(cell: &str) -> Option<&str> {
    let amount = cell.trim_start_matches(['$', '€', '£', '¥']);
    if amount.len() < cell.len() {
        return looks_numeric(amount.trim_start()).then(|| &cell[..cell.len() - amount.len()]);
    }
    let end = cell.find(|c: char| !c.is_ascii_digit() && !"+-−., ".contains(c))?;
    looks_numeric(cell[..end].trim_end()).then(|| &cell[end..])
}

/// Whether the cell starts like `2024-03`, `31.12.2024` or `12:30`, or has a month's name beside a number.
pub(super) fn is_date(cell: &str) -> bool {
    const MONTHS: [&str; 12] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
    ];
    let start = cell.split([' ', 'T']).next().unwrap_or(cell);
    let numeric = ['-', '/', '.', ':'].into_iter().any(|separator| {
        let lengths: Option<Vec<_>> =
            start.split(separator).map(|x| is_digits(x).then_some(x.len())).collect();
        matches!(
            (separator, lengths.as_deref()),
            (_, Some([1 | 2 | 4, 1 | 2, 1 | 2] | [1 | 2, 1 | 2, 4]))
                | ('-' | '/', Some([4, 2] | [1 | 2, 4]))
                | (':', Some([1 | 2, 2]))
        )
    });
    let words = || cell.split(|c: char| !c.is_alphanumeric());
    let is_month = |word: &str| word.len() >= 3 && MONTHS.iter().any(|m| m.starts_with(&word.to_lowercase()));
    numeric || (words().any(is_digits) && words().any(is_month))
}

/// Whether the cell is a year from 1900 to 2099, a month and a day, as in `20240131`.
pub(super) fn is_compact_date(cell: &str) -> bool {
    let parts = |date: u32| (date / 10_000, date / 100 % 100, date % 100);
    matches!(cell.parse().map(parts), Ok((1900..=2099, 1..=12, 1..=31)))
}

/// The text without what a reader would overlook: letter case, Unicode form, doubled spaces and a final period.
pub(super) fn folded(text: &str) -> String {
    let text = text.nfkc().collect::<String>().to_lowercase();
    text.trim_end_matches('.').split_whitespace().collect::<Vec<_>>().join(" ")
}

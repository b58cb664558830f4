//! What one cell's text looks like: a number, a gap, a date, or a word.

use unicode_normalization::UnicodeNormalization;

use super::number::DecimalMark;

/// What starts a comment in Python and R, in MATLAB, and in C.
pub(super) const COMMENT_MARKS: [&str; 3] = ["#", "%", "//"];

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the cell is empty, or is how R, pandas, NumPy, SQL, Excel or Weka write a missing value.
pub(super) fn is_missing(cell: &str) -> bool {
    matches!(cell, "" | "NA" | "N/A" | "n/a" | "#N/A" | "<NA>" | "NaN" | "nan" | "NULL" | "null" | "?")
}

/// Whether the cell is shaped like a spreadsheet's error in any language: `#DIV/0!`, `#NV`, `#¡VALOR!`, `####`.
pub(super) fn is_spreadsheet_error(cell: &str) -> bool {
    cell.strip_prefix('#').is_some_and(|rest| {
        rest.starts_with(|c: char| !c.is_ascii_digit())
            && !rest.contains(|c: char| c == ' ' || c.is_lowercase())
    })
}

/// Whether the cell is a number in some locale's spelling, whether or not this file's spelling reads it.
pub(super) fn looks_numeric(cell: &str) -> bool {
    let body = cell.trim_start_matches(['-', '+', '−', '(']).trim_end_matches(['-', ')']);
    let bare: String =
        body.chars().filter(|c| !matches!(c, '.' | ',' | '\'' | '\u{a0}' | '\u{202f}')).collect();
    (!body.ends_with(',') && bare.starts_with(|c: char| c.is_ascii_digit()) && bare.parse::<f64>().is_ok())
        || [DecimalMark::Point, DecimalMark::Comma].iter().any(|mark| mark.parse(cell).is_some())
}

/// The unit of a quantity such as `12 kg` or `$3.50`.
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
    numeric || (words().any(is_digits) && words().any(is_month))
}

/// Whether the word is an English month's name, or at least three letters of one.
pub(super) fn is_month(word: &str) -> bool {
    const MONTHS: &str =
        "january february march april may june july august september october november december";
    word.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(&word.to_lowercase()))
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

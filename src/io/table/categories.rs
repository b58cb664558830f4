//! A column as categories, with a message for each kind of text that is not a set of them.

use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::{Column, Meaning, cell};
use crate::io::{Result, listed, quoted};

/// The most categories that one column may have.
const CATEGORY_LIMIT: usize = 10_000;

impl Column<'_> {
    /// A cell as a category: `1.0` is `1`, and an accent has one form.
    fn category(self, text: &str) -> String {
        let number = self.table.notation.parse(text).filter(|_| !text.ends_with('%'));
        number.map_or_else(|| text.nfc().collect(), |number| (number + 0.0).to_string())
    }

    /// The distinct values, in numeric order for numbers and in code-point order for words.
    ///
    /// Fails on gaps, dates, quantities with a unit, identifiers, and two spellings of one word, unless the
    /// column was declared to hold categories.
    pub(crate) fn categories(self) -> Result<Vec<String>> {
        let mut seen = HashSet::new();
        let firsts = self.cells().enumerate().filter(|&(_, text)| seen.insert(text));
        let firsts: Vec<(usize, &str)> = firsts.take(2 * CATEGORY_LIMIT).collect();
        let declared = self.meaning() == Some(Meaning::Categories);
        if self.has_numbers() {
            self.numbers()?;
        } else if !declared {
            self.check_words(&firsts)?;
        } else if let Some(&(row, _)) = firsts.iter().find(|(_, text)| text.is_empty()) {
            return Err(self.not_a_number(row));
        }
        let label = |text: &str| if declared { text.nfc().collect() } else { self.category(text) };
        let number = |text| self.table.notation.parse(text).unwrap_or(f64::INFINITY);
        let mut sorted: Vec<(f64, String)> =
            firsts.iter().map(|&(_, text)| (number(text), label(text))).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
        let mut categories: Vec<String> = sorted.into_iter().map(|(_, label)| label).collect();
        categories.dedup();

        let (count, rows) = (categories.len(), self.table.rows());
        let mostly_differ = (count == rows && rows > 4) || (count > 20 && 2 * count > rows);
        if count > CATEGORY_LIMIT || (mostly_differ && !declared) {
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
        // Colours and channels all start with `#`, where a spreadsheet's errors stand among other words.
        let all_marked = firsts.iter().all(|(_, text)| text.starts_with('#'));
        let mut spellings = HashMap::new();
        for &(row, text) in firsts {
            let numeric = cell::looks_numeric(&text.replace(' ', "")) || (quantities && unit.is_some());
            let is_error = cell::is_spreadsheet_error(text) && !all_marked;
            if numeric || is_error || cell::is_missing(text) || cell::is_date(text) {
                return Err(self.not_a_number(row));
            }
            // Single letters are symbols, whose case counts.
            let other = *spellings.entry(cell::folded(text)).or_insert(text);
            if text.chars().count() > 1 && self.category(other) != self.category(text) {
                let problem = format!("{} is another spelling of {}", quoted(text), quoted(other));
                return Err(self.error(
                    row,
                    &problem,
                    &format!("write them alike{}", self.offer(Meaning::Categories)),
                ));
            }
        }
        Ok(())
    }

    /// Each row's position in `categories`. Fails at the first cell that is none of them.
    pub(crate) fn indices(self, categories: &[String]) -> Result<Vec<usize>> {
        let positions: HashMap<&str, usize> = categories.iter().map(String::as_str).zip(0..).collect();
        let index = |(row, text): (usize, &str)| {
            let found = positions
                .get(text)
                .or_else(|| positions.get(&*text.nfc().collect::<String>()))
                .or_else(|| positions.get(&*self.category(text)));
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

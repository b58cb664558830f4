//! Tables of text and numbers.

use std::fmt;

use maud::{Markup, Render, html};

/// A number to this many significant digits: a plain decimal from 0.001 up to a million, and otherwise `1.23e-7`.
///
/// ```
/// use curvlab::plot::significant;
/// assert_eq!([0.012345, 1234.5, 4e-9].map(|x| significant(x, 3)), ["0.0123", "1234", "4.00e-9"]);
/// ```
pub fn significant(value: f64, digits: usize) -> String {
    let decimals = digits.clamp(1, 17) - 1;
    let scientific = format!("{value:.decimals$e}");
    // The exponent is read after rounding, since 9.9996 has one more digit before the point by then.
    match scientific.split_once('e').and_then(|(_, exponent)| exponent.parse::<isize>().ok()) {
        _ if value == 0.0 => "0".into(),
        Some(exponent @ -3..=5) => format!("{value:.*}", decimals.saturating_add_signed(-exponent)),
        _ => scientific,
    }
}

/// One entry of a [`Table`]. Text and whole numbers appear as they are, and an `f64` to four significant digits.
#[derive(Clone, Debug)]
pub struct Cell(String);

impl From<f64> for Cell {
    fn from(value: f64) -> Self {
        Self(significant(value, 4))
    }
}

impl From<&f64> for Cell {
    fn from(value: &f64) -> Self {
        Self::from(*value)
    }
}

macro_rules! cell_from_display {
    ($($source:ty),*) => {$(
        impl From<$source> for Cell {
            /// Control characters would break the line, or drive the terminal, so they become spaces.
            fn from(value: $source) -> Self {
                Self(value.to_string().replace(char::is_control, " "))
            }
        }
    )*};
}
cell_from_display!(&str, String, &String, usize, u64, i32);

/// Rows under a header. It displays as aligned text: the first column to the left, the others to the right.
#[derive(Clone, Debug)]
pub struct Table {
    /// The header comes first.
    rows: Vec<Vec<Cell>>,
}

/// The row of a [`Table`] that is being filled.
#[derive(Debug)]
pub struct Row<'a>(&'a mut Vec<Cell>);

impl Row<'_> {
    /// Appends a cell.
    pub fn cell(self, cell: impl Into<Cell>) -> Self {
        self.cells([cell])
    }

    /// Appends several cells.
    pub fn cells(self, cells: impl IntoIterator<Item = impl Into<Cell>>) -> Self {
        self.0.extend(cells.into_iter().map(Into::into));
        self
    }
}

impl Table {
    /// A table with these column headings and no rows.
    pub fn new(header: impl IntoIterator<Item = impl Into<Cell>>) -> Self {
        Self { rows: vec![header.into_iter().map(Into::into).collect()] }
    }

    /// Starts a row with its first cell.
    pub fn row(&mut self, first: impl Into<Cell>) -> Row<'_> {
        let index = self.rows.len();
        self.rows.push(vec![first.into()]);
        Row(&mut self.rows[index])
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let width = |column| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell: &Cell| cell.0.chars().count()).max()
        };
        let widths: Vec<usize> = (0..columns).filter_map(width).collect();
        let rule: Vec<Cell> = widths.iter().map(|&width| Cell("-".repeat(width))).collect();
        for (index, row) in [&self.rows[0], &rule].into_iter().chain(&self.rows[1..]).enumerate() {
            f.write_str(if index > 0 { "\n" } else { "" })?;
            for (column, (Cell(cell), width)) in row.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width - cell.chars().count());
                if column == 0 { write!(f, "{cell}{padding}")? } else { write!(f, "  {padding}{cell}")? }
            }
        }
        Ok(())
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        html! {
            table {
                thead { tr { @for Cell(cell) in &self.rows[0] { th { (cell) } } } }
                tbody { @for row in &self.rows[1..] { tr { @for Cell(cell) in row { td { (cell) } } } } }
            }
        }
    }
}

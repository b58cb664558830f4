//! What a table's owner may say about it, in place of what would be found from its text.

use super::DecimalMark;

/// How a table is written. Whatever is `None` is found from the text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Format {
    /// The ASCII character between cells. A space stands for any number of them.
    pub separator: Option<char>,
    /// The decimal mark. The other mark may then separate thousands.
    pub decimal: Option<DecimalMark>,
    /// Where the columns' names are.
    pub header: Option<Header>,
}

/// Where a table names its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    /// On this line of the file, from one. All that follows is data.
    Line(usize),
    /// Nowhere, so the columns go by number.
    Absent,
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// Each text is a label as it is written, though it be `NA`, `36 months`, a date or a number.
    Categories,
    /// Each number is a measurement, though it looks like a code, a row's number or a total.
    Numbers,
}

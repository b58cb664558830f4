//! Dates and times become days, and those that could be read two ways are refused.

use approx::assert_abs_diff_eq;
use curvlab::io::{Encoding, Result, Table, Targets};

use crate::assert_says;

/// 2024-01-01 is 54 years after 1970-01-01, of which 13 are leap years.
const NEW_YEAR: f64 = 54.0 * 365.0 + 13.0;

fn table(cells: &[&str]) -> Table {
    let rows: String = cells.iter().map(|cell| format!("{cell};0.5\n")).collect();
    Table::parse("t.csv", format!("when;y\n{rows}").as_bytes()).unwrap()
}

/// The days of `new`, by an encoding that was learned from `training`, saved and read back.
fn days(training: &[&str], new: &[&str]) -> Result<Vec<f64>> {
    let learned = Encoding::learn(&table(training), &["y"], Targets::Numbers, &[])?;
    let encoding: Encoding = serde_json::from_str(&serde_json::to_string(&learned).unwrap()).unwrap();
    assert_eq!(encoding, learned);
    Ok(encoding.inputs(&table(new))?.into_iter().collect())
}

#[test]
fn every_unambiguous_form_gives_the_same_days() {
    for cells in [
        ["2024-01-02", "2024-01-31", "2024-03-01"],
        ["2024/1/2", "2024/1/31", "2024/3/1"],
        ["20240102", "20240131", "20240301"],
        ["02/01/2024", "31/01/2024", "01/03/2024"],
        ["1/2/2024", "1/31/2024", "3/1/2024"],
        ["2.1.2024", "31.1.2024", "1.3.2024"],
        ["2 Jan 2024", "31-JAN-2024", "1 March 2024"],
        ["January 2, 2024", "Jan 31, 2024", "Mar 2024"],
        ["2024-01-02T00:00:00Z", "2024-01-31T05:30:00+05:30", "2024-02-29 19:00-0500"],
        ["2024-01-02 00:00:00.000", "2024-01-31 12:00 AM", "2024-03"],
    ] {
        assert_eq!(days(&cells, &cells).unwrap(), [1.0, 30.0, 60.0].map(|day| NEW_YEAR + day), "{cells:?}");
    }
    assert_eq!(days(&["01.02.2024"], &["1969-12-31"]).unwrap(), [-1.0]);
}

#[test]
fn times_are_fractions_of_a_day() {
    let cells = ["2024-01-01 06:00", "2024-01-01 6:00:00 PM", "2024-01-01T00:00:01.5"];
    for (found, expected) in days(&cells, &cells).unwrap().into_iter().zip([0.25, 0.75, 1.5 / 86_400.0]) {
        assert_abs_diff_eq!(found - NEW_YEAR, expected, epsilon = 1e-11);
    }
    assert_eq!(days(&["06:00"], &["12:00", "18:00:00"]).unwrap(), [0.5, 0.75]);
    assert_says(days(&["06:00"], &["2024-01-01 06:00"]).unwrap_err(), &["line 2", "time of day"]);
}

#[test]
fn new_rows_keep_the_order_of_the_training_rows() {
    assert_eq!(days(&["31/01/2024"], &["01/02/2024"]).unwrap(), [NEW_YEAR + 31.0]);
    assert_eq!(days(&["01/31/2024"], &["01/02/2024"]).unwrap(), [NEW_YEAR + 1.0]);
    assert_says(days(&["2024-01-31"], &["01/02/2024"]).unwrap_err(), &["day or the month first"]);
    assert_says(days(&["2024-01-31"], &["45322"]).unwrap_err(), &["line 2", "`45322`", "date"]);
}

#[test]
fn doubtful_dates_are_refused_by_their_line() {
    for (cells, line, cause) in [
        (["01/01/2024", "01/02/2024"], "line 3", "day or the month first"),
        (["31/01/2024", "01/31/2024"], "line 3", "order of the others"),
        (["31/01/58", "28/02/58"], "line 2", "full year"),
        (["2023-02-28", "2023-02-29"], "line 3", "not a valid date"),
        (["2024-01-01", ""], "line 3", "missing"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], "line 3", "time zone"),
    ] {
        assert_says(days(&cells, &cells).unwrap_err(), &[line, cause]);
    }
}

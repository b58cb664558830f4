//! Numbers that measure nothing are refused by their line, and honest ones that resemble them are read.

use curvlab::ad_core::random::{RngExt, normal, seeded};
use curvlab::io::{Dataset, Meaning, Result, Table, Targets};

use crate::assert_says;
use crate::formats::{row, text};
use crate::program::Scratch;

fn read(text: &str, numbers: &[&str]) -> Result<Dataset> {
    let mut table = Table::parse("t.csv", text.as_bytes())?;
    numbers.iter().try_for_each(|name| table.declare(name, Meaning::Numbers))?;
    Dataset::from_table(&table, "y", Targets::Numbers)
}

#[test]
fn a_row_of_totals() {
    let (a, b, y) = (0..30).map(row).fold((0, 0.0, 0.0), |sum, (a, b, y)| (sum.0 + a, sum.1 + b, sum.2 + y));
    let rows = text("site,a,b,y", |i, (a, b, y)| format!("{},{a},{b},{y}", ["N", "S"][i % 2]));
    let totals = format!("Total,{a},{b:.3},{y:.1}\r\n");
    assert_says(read(&(rows.clone() + &totals), &[]).unwrap_err(), &["line 32", "totals", "`a`, `b`, `y`"]);
    assert_says(
        read(&rows.replacen('\n', &format!("\n{totals}"), 1), &[]).unwrap_err(),
        &["line 2", "totals"],
    );
    assert_says(read(&format!("{rows}All,1500,5,{y}\n"), &[]).unwrap_err(), &["line 32", "totals"]);
    assert_eq!(read(&(rows + &totals), &["a", "b", "y"]).unwrap().targets.len(), 31);
}

#[test]
fn codes_for_a_missing_value() {
    for code in ["-999", "-99.99", "9999", "999.9", "1e308"] {
        let cell = |i, value: f64| if i == 4 || i == 17 { code.into() } else { value.to_string() };
        let in_target = text("b,y", |i, (_, b, y)| format!("{b},{}", cell(i, y)));
        assert_says(read(&in_target, &[]).unwrap_err(), &["line 6", "(`y`)", code, "--numbers y"]);
        assert_eq!(read(&in_target, &["y"]).unwrap().targets[4], code.parse::<f64>().unwrap());
        let in_input = text("b,y", |i, (_, b, y)| format!("{},{y}", cell(i, b)));
        assert_says(read(&in_input, &[]).unwrap_err(), &["line 6", "(`b`)", code]);
    }
    let only_negative = text("a,y", |i, (a, _, y)| format!("{},{y}", if i == 9 { -99 } else { a as i64 }));
    assert_says(read(&only_negative, &[]).unwrap_err(), &["line 11", "missing value"]);
}

#[test]
fn a_spreadsheets_error_among_words() {
    for error in ["#NV", "#WERT!", "#¡VALOR!", "#ЗНАЧ!", "#N/D", "#####"] {
        let soil = |i: usize| if i == 4 { error } else { ["clay", "sand"][i % 2] };
        let file = text("a;soil;y", |i, (a, _, y)| format!("{a};{};{y}", soil(i)));
        assert_says(read(&file, &[]).unwrap_err(), &["line 6", error, "spreadsheet"]);
    }
    let headless = Table::parse("t.csv", b"#NV;1\n2;3\n4;5\n").unwrap();
    assert_says(headless.column("1").unwrap().numbers().unwrap_err(), &["line 1"]);
}

#[test]
fn row_numbers_that_r_saved_twice() {
    let twice = text(r#""","X","a","y""#, |i, (a, ..)| format!("\"{}\",{},{a},{i}.5", i + 1, 2 * i + 1));
    assert_says(read(&twice, &[]).unwrap_err(), &["(`X`)", "identifier", "--ignore X"]);
    assert_eq!(read(&twice, &["X"]).unwrap().inputs.ncols(), 2);
    for name in ["X", "X.1", "...1"] {
        let file = text(&format!("{name},a,y"), |i, (a, _, y)| format!("{},{a},{y}", i + 1));
        assert_says(read(&file, &[]).unwrap_err(), &[name, "identifier"]);
    }
    let scratch = Scratch::new();
    scratch.write("t.csv", text("Nr,a,y", |i, (a, _, y)| format!("{},{a},{y}", i + 1)));
    let printed = scratch.run("study t.csv --target y --hidden none --epochs 0 --approximations ggn");
    assert!(printed.contains("`Nr` is an input, though it only counts the rows"), "{printed}");
}

#[test]
fn honest_columns_are_read() {
    type Cell = fn(usize) -> String;
    let columns: [(&str, Cell); 8] = [
        ("X", |i| (i + 1).to_string()),
        ("dose", |i| (1u64 << i).to_string()),
        ("price", |i| ["199", "499", "999", "649.5"][i % 4].into()),
        ("percentile", |i| (99 - 3 * i).to_string()),
        ("level", |i| ["0", "99"][i % 2].into()),
        ("balance", |i| (i as i64 * 37 - 99 - 74).to_string()),
        ("rare", |i| usize::from(i == 3 || i == 29).to_string()),
        ("colour", |i| ["#FF0000", "#00FFAA"][i % 2].into()),
    ];
    for (name, cell) in columns {
        read(&text(&format!("{name},y"), |i, (.., y)| format!("{},{y}", cell(i))), &[]).unwrap();
    }
}

/// The rules are heuristics, so this bounds how often they are wrong: on small tables of counts and heavy tails.
#[test]
fn random_tables_are_seldom_refused() {
    const TABLES: usize = 2000;
    let rng = &mut seeded(0);
    let mut is_refused = |index: usize| {
        let (rows, columns) = (rng.random_range(6..40), rng.random_range(2..7));
        let values = normal((rows, columns), rng).mapv(|z| [z, (2.0 * z).exp(), z.exp().round()][index % 3]);
        let line = |row: &[f64]| row.iter().map(|value| format!("{value:.2}")).collect::<Vec<_>>().join(",");
        let lines: Vec<String> = values.as_slice().unwrap().chunks(columns).map(line).collect();
        read(&format!("{}\n{}", &"y,a,b,c,d,e"[..2 * columns - 1], lines.join("\n")), &[]).is_err()
    };
    let refused = (0..TABLES).filter(|&index| is_refused(index)).count();
    assert!(refused <= TABLES / 500, "{refused} of {TABLES} were refused");
}

#[test]
fn a_fault_in_new_rows_names_their_line_and_offers_only_what_works() {
    let scratch = Scratch::new();
    scratch.write("t.csv", text("b,y", |_, (_, b, y)| format!("{b},{}", y.round())));
    scratch.run("gp t.csv --target y --likelihood poisson --kernel linear --inducing 2 --iterations 2");
    for (cell, cause) in [("1e308", "too large"), ("1e20", "not a finite number"), ("oops", "not a number")] {
        scratch.write("new.csv", format!("b\n1\n2\n{cell}\n3\n"));
        let output = scratch.command("gp --load curvlab-out/model.json --predict new.csv").output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_says(&message, &["new.csv, line 4", cause]);
        assert!(["--ignore", "--categories", ".rs"].iter().all(|text| !message.contains(text)), "{message}");
    }
}

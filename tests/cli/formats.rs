//! Tables from other programs and locales, and the options that have the last word on them.

use curvlab::io::{Dataset, DecimalMark, Encoding, Format, Header, Meaning, Result, Table, Targets};
use curvlab::ndarray::{Array1, array};
use serde_json::json;

use crate::assert_says;
use crate::program::Scratch;

const ROWS: usize = 30;

/// A whole number from 300 to 3000, and two numbers from 1 to 9 with three places.
pub fn row(index: usize) -> (usize, f64, f64) {
    let thousandths = |step: usize| (1001 + (index + 1).pow(2) * step % 7993) as f64 / 1000.0;
    (300 + index * index * 733 % 2701, thousandths(1237), thousandths(3571))
}

pub fn text(header: &str, line: impl Fn(usize, (usize, f64, f64)) -> String) -> String {
    (0..ROWS).fold(format!("{header}\r\n"), |text, index| text + &line(index, row(index)) + "\r\n")
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn parse(text: impl AsRef<[u8]>, format: &Format) -> Result<Table> {
    Table::parse_as("t.csv", text.as_ref(), format)
}

fn column(text: impl AsRef<[u8]>, format: &Format, name: &str) -> Result<Array1<f64>> {
    parse(text, format)?.column(name)?.numbers()
}

fn decimal(mark: DecimalMark) -> Format {
    Format { decimal: Some(mark), ..Format::default() }
}

#[track_caller]
fn assert_clean(bytes: impl AsRef<[u8]>, target: &str) {
    let data =
        Dataset::from_table(&parse(bytes, &Format::default()).unwrap(), target, Targets::Numbers).unwrap();
    assert_eq!(data.inputs.dim(), (ROWS, 2));
    for (index, (a, b, y)) in (0..ROWS).map(row).enumerate() {
        assert_eq!((data.inputs.row(index), data.targets[index]), (array![a as f64, b].view(), y));
    }
}

#[test]
fn the_encodings_that_spreadsheets_save() {
    for (encoding, header, target) in [
        (encoding_rs::WINDOWS_1252, "Länge;Maß;Größe", "Größe"),
        (encoding_rs::WINDOWS_1251, "Длина;Ширина;Урожайность", "урожайность"),
        (encoding_rs::SHIFT_JIS, "長さ;重さ;収穫量の合計", "収穫量の合計"),
        (encoding_rs::UTF_8, "Länge;Maß;Größe", "Größe"),
    ] {
        assert_clean(
            encoding.encode(&text(header, |_, (a, b, y)| format!("{a};{b};{y}").replace('.', ","))).0,
            target,
        );
    }
}

#[test]
fn names_that_version_0_1_could_not_decode_still_match() {
    let saved = json!({ "inputs": [{ "name": "L\u{fffd}nge" }], "targets": [{ "name": "y" }] });
    let encoding: Encoding = serde_json::from_value(saved).unwrap();
    let table = parse(b"y,Lunge,L\xe4nge\n1,2,3\n", &Format::default()).unwrap();
    assert_eq!(encoding.inputs(&table).unwrap(), array![[3.0]]);
}

#[test]
fn percentages_fortran_and_matlab() {
    assert_clean(text("a,b,y", |_, (a, b, y)| format!("{a},{:.1}%,{y}", 100.0 * b)), "y");
    assert_clean(text("a;b;y", |_, (a, b, y)| format!("{a};{:.1} %;{y}", 100.0 * b).replace('.', ",")), "y");
    assert_clean(text("a b y", |_, (a, b, y)| format!("{a}.0D+00 {:.1}D-02 {y:.3}d0", 100.0 * b)), "y");
    for header in ["% a b y", "%a b y", "// a b y"] {
        let matlab = text(header, |_, (a, b, y)| format!("  {:.7e}  {b:.7e}  {y:.7e}", a as f64));
        assert_clean(&matlab, "y");
        assert_eq!(column(&matlab, &Format::default(), "a").unwrap()[0], 300.0);
    }
    assert_eq!(column("% fat,fat\n1,2\n3,4\n", &Format::default(), "% fat").unwrap(), array![1.0, 3.0]);
    assert_says(column("x,y\n5%,1\n7,2\n", &Format::default(), "x").unwrap_err(), &["line 3", "percentage"]);
    assert_says(column("x,y\n1D2,1\n7,2\n", &Format::default(), "x").unwrap_err(), &["line 2", "`1D2`"]);
}

#[test]
fn thousands_are_read_where_they_are_proved_and_asked_about_elsewhere() {
    let grouped =
        |a: usize, mark| if a < 1000 { a.to_string() } else { format!("{}{mark}{:03}", a / 1000, a % 1000) };
    let expected: Array1<f64> = (0..ROWS).map(|index| row(index).0 as f64).collect();
    for (separator, thousands, mark) in [
        ('\t', '.', DecimalMark::Comma),
        ('\t', ',', DecimalMark::Point),
        (';', '.', DecimalMark::Comma),
        (';', ',', DecimalMark::Point),
    ] {
        let file = utf16(&text(&format!("a{separator}y"), |i, (a, ..)| {
            format!("{}{separator}{i}", grouped(a, thousands))
        }));
        assert_says(
            column(&file, &Format::default(), "a").unwrap_err(),
            &["line 3", "thousands", "--decimal"],
        );
        assert_eq!(column(&file, &decimal(mark), "a").unwrap(), expected);
    }
    for file in [
        "x;y\n1.234,5;1\n-2.000;2\n999;3\n",
        "x;y\n1 234,5;1\n-2\u{a0}000;2\n999;3\n",
        "x;y\n1'234.5;1\n-2'000;2\n999;3\n",
        "x,y\n\"1,234.5\",1\n\"-2,000\",2\n999,3\n",
    ] {
        assert_eq!(column(file, &Format::default(), "x").unwrap(), array![1234.5, -2000.0, 999.0], "{file}");
    }
    assert!(column("x;y\n12.34,5;1\n", &decimal(DecimalMark::Comma), "x").is_err());
    assert_eq!(column("x,y\n1.125,1\n2,2\n", &Format::default(), "x").unwrap(), array![1.125, 2.0]);
}

#[test]
fn decimal_commas_that_all_have_three_places() {
    let file = utf16(&text("b\ty", |_, (_, b, y)| format!("{b:.3}\t{y:.3}").replace('.', ",")));
    let expected: Array1<f64> = (0..ROWS).map(|index| row(index).2).collect();
    assert_eq!(column(&file, &Format::default(), "y").unwrap(), expected);
    assert_says(parse(&file, &Format::default()).unwrap().notes().join(" "), &["three decimal places"]);
}

#[test]
fn one_column_with_decimal_commas() {
    for file in ["x\n1,5\n2\n-3,25\n", "Doses\n\nx\n1,5\n2,0\n-3,25\n", "x\n\"1,5\"\n2\n\"-3,25\"\n"] {
        assert_eq!(column(file, &Format::default(), "x").unwrap(), array![1.5, 2.0, -3.25], "{file}");
    }
    assert_eq!(column("1,5\n2,5\n", &decimal(DecimalMark::Comma), "1").unwrap(), array![1.5, 2.5]);
    assert_eq!(column("1,5\n2,5\n", &Format::default(), "1").unwrap(), array![1.0, 2.0]);
    // R's row names are no whole parts.
    assert!(column("\"x\"\n\"1\",5\n\"2\",7\n", &Format::default(), "x").is_err());
}

#[test]
fn a_first_line_that_may_be_pandas_header_is_asked_about() {
    let file = text("0,1", |_, (_, b, y)| format!("{b:?},{y:?}"));
    let with = |header| parse(&file, &Format { header, ..Format::default() });
    assert_says(with(None).unwrap_err(), &["line 1", "--header 1", "--header none"]);
    assert_eq!(with(Some(Header::Line(1))).unwrap().rows(), ROWS);
    assert_eq!(with(Some(Header::Absent)).unwrap().rows(), ROWS + 1);
    assert_says(with(Some(Header::Line(99))).unwrap_err(), &["line 99"]);
    assert_says(parse("0\n0.5\n1.0\n", &Format::default()).unwrap_err(), &["--header 1"]);
}

#[test]
fn nothing_above_a_given_header_counts() {
    let prose = "A 5\" pipe, measured; twice,\r\n1,2,3\r".repeat(40);
    let file = format!("{prose}{}", text("Data:  b  y", |_, (_, b, y)| format!("  {b}  {y}")));
    let table = parse(
        file.replace(&row(1).2.to_string(), "?"),
        &Format { header: Some(Header::Line(81)), ..Format::default() },
    )
    .unwrap();
    assert_eq!(table.column("b").unwrap().numbers().unwrap()[0], row(0).1);
    assert_says(table.column("y").unwrap().numbers().unwrap_err(), &["line 83,"]);
}

#[test]
fn declared_categories_are_taken_as_written() {
    for (labels, cause) in [
        (["EU", "NA"], "missing"),
        (["36 months", "60 months"], "`months` beside"),
        (["1", "none"], "not a number"),
        (["Mg", "mg"], "another spelling"),
    ] {
        let mut table =
            parse(text("c,y", |i, (.., y)| format!("{},{y}", labels[i % 2])), &Format::default()).unwrap();
        assert_says(
            Dataset::from_table(&table, "y", Targets::Numbers).unwrap_err(),
            &[cause, "--categories c"],
        );
        table.declare("c", Meaning::Categories).unwrap();
        let data = Dataset::from_table(&table, "y", Targets::Numbers).unwrap();
        assert_eq!(data.encoding.input_names(), labels.map(|label| format!("c={label}")));
        assert_eq!(data.inputs.row(1), array![0.0, 1.0]);
        assert!(table.declare("c", Meaning::Numbers).is_err());
    }
}

#[test]
fn both_commands_take_the_options() {
    let scratch = Scratch::new();
    let line = |i: usize, (_, b, y): (usize, f64, f64)| {
        format!("{b:.3}:{}:{y:.3}", ["01067", "9"][i % 2]).replace('.', ",")
    };
    scratch.write("t.csv", format!("a:b:c\n{}", text("1:2:3", line)));
    let options = "t.csv --target 3 --separator : --decimal comma --header 2 --categories 2";
    for (command, part) in [
        ("study --hidden none --epochs 0 --approximations ggn", "data"),
        ("gp --iterations 1 --predict t.csv", "test"),
    ] {
        scratch.run(&format!("{command} {options}"));
        let report = &scratch.json("curvlab-out/report.json")[part];
        assert_eq!((&report["rows"], &report["inputs"]), (&json!(ROWS), &json!(["1", "2=9", "2=01067"])));
        scratch.refuses(&format!("{command} {options},soil"), &["`soil`"]);
    }
}

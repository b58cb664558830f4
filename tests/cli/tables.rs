//! A table as people save it reads as the clean one does, or is refused with its line and the cause.

use curvlab::io::{Dataset, Result, Table, Targets};
use curvlab::ndarray::array;

use crate::assert_says;

pub const CLEAN: &str = "mass kg,site,y\n-1.5,north,10\n1234.25,far east,20\n0.5,north,30\n4,far east,40.5\n";

fn read(text: impl AsRef<[u8]>, target: &str) -> Result<Dataset> {
    Dataset::from_table(&Table::parse("t.csv", text.as_ref())?, target, Targets::Numbers)
}

#[track_caller]
fn assert_clean(text: impl AsRef<[u8]>, target: &str) {
    let shown = String::from_utf8_lossy(text.as_ref()).into_owned();
    let data = read(text, target).unwrap_or_else(|error| panic!("{error}\n{shown}"));
    let inputs = array![[-1.5, 0.0, 1.0], [1234.25, 1.0, 0.0], [0.5, 0.0, 1.0], [4.0, 1.0, 0.0]];
    assert_eq!((data.inputs, data.targets), (inputs, array![10.0, 20.0, 30.0, 40.5]), "{shown}");
}

#[track_caller]
fn assert_refused(text: &str, fragments: &[&str]) {
    assert_says(read(text, "y").expect_err(text), fragments);
}

/// The clean table with each line, and its index, rewritten.
fn lines(rewrite: impl Fn(usize, &str) -> String) -> String {
    CLEAN.lines().enumerate().map(|(index, line)| rewrite(index, line) + "\n").collect()
}

fn quoted(separator: &str) -> String {
    lines(|_, line| line.split(',').map(|cell| format!("\"{cell}\"")).collect::<Vec<_>>().join(separator))
}

#[test]
fn separators_padding_and_quotes() {
    for separator in [",", ";", "\t", ", ", " , ", ",\t", "; "] {
        assert_clean(CLEAN.replace(',', separator), "y");
        assert_clean(quoted(separator), "y");
    }
    assert_clean(quoted(" "), "y");
    assert_clean(quoted("   "), "y");
    assert_clean(lines(|_, line| format!("  {}  ", line.replace(' ', "_").replace(',', "   "))), "y");
    assert_clean(lines(|_, line| format!("{line},")), "y");
    assert_clean(lines(|_, line| format!(",{}", line.replacen(',', ",,", 1))), "y");
}

#[test]
fn spellings_of_numbers() {
    assert_clean(CLEAN.replace(',', ";").replace('.', ","), "y");
    assert_clean(CLEAN.replace(',', "\t").replace('.', ","), "y");
    assert_clean(quoted(",").replace('.', ","), "y");
    assert_clean(CLEAN.replace('-', "−").replace("0.5,", "+5E-1,"), "y");
    assert_eq!(read("x;y\n1,125;2,250\n3,375;4,500\n", "y").unwrap().targets, array![2.25, 4.5]);
    assert_eq!(read("x;y\n1.125;2.250\n3.375;4.500\n", "y").unwrap().targets, array![2.25, 4.5]);
}

#[test]
fn thousands_separators_are_never_read_as_decimals() {
    assert_refused("x,y\n\"1,234\",1\n999,2\n", &["line 2", "`1,234`", "thousands"]);
    assert_refused("x\ty\n999\t1\n1,234\t2\n", &["line 3", "`1,234`", "thousands"]);
    assert_refused("x;y\n999;1\n1.234;2\n", &["line 3", "`1.234`", "thousands"]);
    assert_refused("x;y\n0,5;1\n1.234;2\n", &["line 3", "`1.234`", "thousands"]);
}

#[test]
fn encodings_and_line_ends() {
    assert_clean(format!("\u{feff}{CLEAN}"), "y");
    let units = || format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().collect::<Vec<_>>();
    assert_clean(units().into_iter().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), "y");
    assert_clean(units().into_iter().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), "y");
    for end in ["\r\n", "\r", "\n\n", "\n  \n,,\n"] {
        assert_clean(CLEAN.replace('\n', end), "y");
        let line = if end.starts_with('\r') { 4 } else { 1 + 3 * end.matches('\n').count() };
        assert_refused(&CLEAN.replace(",30", ",").replace('\n', end), &[&format!("line {line},")]);
    }
    assert_says(Table::parse("t.csv", b"x\n1\n\n2\n").unwrap().notes().join(" "), &["line 3"]);
    let from_pandas = Table::parse("t.csv", b"x\n1\n\"\"\n2\n").unwrap();
    assert_says(from_pandas.column("x").unwrap().numbers().unwrap_err(), &["line 3", "missing"]);
    assert_clean(CLEAN.trim_end(), "y");
    assert_clean([b"\xb0", CLEAN.as_bytes()].concat(), "y");
    assert_eq!(read(b"s,y\nM\xe8re,1\nM\xe4re,2\n", "y").unwrap().inputs.ncols(), 2);
    assert_refused("PK\x03\x04\0\0", &["not a table"]);
}

#[test]
fn text_above_the_header() {
    let titles = [
        "Field trial\n\n",
        "Field trial,,\n,,\n",
        "# a, b, c\n# 1,2,3\n",
        "Exported,2024-01-05\nRows,4\n",
        "Trial one, north and east, final\n",
        "Inputs,,Output\n",
        "sep=,\n",
        "```csv\n",
    ];
    for title in titles {
        assert_clean(format!("{title}{CLEAN}"), "y");
    }
    assert_clean("# a comment\n".repeat(500) + CLEAN, "y");
    assert_clean(format!("# {CLEAN}"), "y");
    assert_eq!(read("My data\nx y\n1 2\n3 4\n", "y").unwrap().targets, array![2.0, 4.0]);
    assert_eq!(read("# x y\n1 2\n3 4\n", "y").unwrap().targets, array![2.0, 4.0]);
    let table = Table::parse("t.csv", format!("Field trial\n\n{CLEAN}").as_bytes()).unwrap();
    assert_says(table.notes().join(" "), &["starts on line 3"]);
    assert_refused(&CLEAN.replacen('\n', "\nkg,name,EUR\n", 1), &["line 2", "`y` is on line 1"]);
}

#[test]
fn naming_the_target() {
    for target in ["y", "Y", " y ", "3"] {
        assert_clean(CLEAN, target);
    }
    assert_says(read(CLEAN, "z").unwrap_err(), &["`z`", "`mass kg`, `site`, `y`"]);
    assert_says(read(CLEAN, "4").unwrap_err(), &["`4`"]);
    assert_eq!(read("Y,y\n1,2\n3,4\n", "y").unwrap().targets, array![2.0, 4.0]);
    assert_refused("y,y\n1,2\n3,4\n", &["columns 1 and 2"]);
}

#[test]
fn the_index_of_pandas_and_r() {
    let indexed = |corner: &'static str, prefix: &'static str| {
        lines(
            move |index, line| {
                if index == 0 { format!("{corner}{line}") } else { format!("{prefix}{index},{line}") }
            },
        )
    };
    for corner in [",", "\"\",", "", "Unnamed: 0,"] {
        assert_clean(indexed(corner, ""), "y");
        assert_clean(indexed(corner, "car"), "y");
    }
    assert_refused("x,y\n1.5,2,3\n2.5,3,4\n", &["line 2", "3 cells"]);
    assert_refused(&indexed("id,", ""), &["column 1 (`id`)", "identifier", "--ignore id"]);
    assert_refused(&indexed("name,", "car").replace("40.5\n", "40.5\ncar5,1,north,2\n"), &["identifier"]);
}

#[test]
fn no_header_or_a_header_of_numbers() {
    let rows = CLEAN.split_once('\n').unwrap().1;
    assert_clean(rows, "3");
    assert_clean(format!("Field trial\n# by hand\n{rows}"), "3");
    assert_refused(rows, &["no header", "1 to 3"]);
    assert_clean(format!("0,1,2\n{rows}"), "2");
    assert_clean(format!("0,1,y\n{rows}"), "y");
    assert_clean(format!("1990,2000,y\n{rows}"), "y");
    let spectra = "400.5,401,401.5,402,402.5,403,y\n3,1,4,1,5,9,oak\n2,7,1,8,2,8,elm\n1,4,1,4,2,1,oak\n";
    assert_eq!(Table::parse("t.csv", spectra.as_bytes()).unwrap().header_line(), Some(1));
    assert_eq!(read("0,1\n0.5,1.6\n1,2.7\n", "2").unwrap().targets, array![1.0, 1.6, 2.7]);
}

#[test]
fn a_damaged_first_row_is_not_taken_for_a_title_or_a_header() {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    for first in
        ["oops,north,10", ",north,10", "NA,north,NA", "1.5,north", "#N/A,north,10", "#DIV/0!,north,10"]
    {
        assert_refused(&format!("{header}\n{first}\n{rows}"), &["line 2"]);
        assert_says(read(format!("{first}\n{rows}"), "3").unwrap_err(), &["line 1"]);
    }
    assert_refused("site,y\nnorth,oops\nnorth,1\neast,2\neast,3\n", &["line 2", "`oops`"]);
}

#[test]
fn a_bad_cell_is_named_with_its_line_column_and_remedy() {
    let causes = [
        ("", "missing"),
        ("NA", "missing"),
        ("nan", "missing"),
        ("-inf", "not a finite"),
        ("1e999", "not a finite"),
        ("about 3", "not a number"),
        ("#DIV/0!", "spreadsheet's error"),
        ("(3.5)", "not a plain number"),
        ("３．５", "not a plain number"),
        ("3 kg", "`kg` beside"),
        ("2024-01-05", "date"),
    ];
    for (cell, cause) in causes {
        let text = CLEAN.replace("0.5,north", &format!("{cell},north"));
        assert_refused(&text, &["t.csv, line 4, column 1 (`mass kg`)", cause, "--ignore 1"]);
    }
    assert_refused(&CLEAN.replace("north,30", "north"), &["line 4", "column 3 (`y`)"]);
    assert_refused(&CLEAN.replace("north,30", "north,30,7"), &["line 4", "4 cells"]);
    assert_refused(&CLEAN.replace("north,30", "\"north,30"), &["line 4", "never closed"]);
    assert_refused(&CLEAN.replace("0.5,north", "\x1b[31m\t1,north"), &["`\\u{1b}[31m\\t1`"]);
}

#[test]
fn words_that_are_not_categories() {
    let columns = [
        (["north", "2024-01-06"], "date"),
        (["$5", "$7"], "`$` beside"),
        (["north", "North"], "another spelling"),
        (["north", ""], "missing"),
        (["north", "7"], "not a number"),
    ];
    for ([a, b], cause) in columns {
        assert_refused(&format!("c,x,y\n{a},1,2\n{b},3,4\n{a},5,6\n"), &["(`c`)", cause]);
    }
    for [a, b] in [["1st", "2nd"], ["10-19", "20-29"], ["a", "A"], ["May", "June"], ["+", "-"], ["Q1", "Q2"]]
    {
        let data = read(format!("c,y\n{a},1\n{b},2\n{a},3\n"), "y").unwrap();
        assert_eq!(data.inputs.ncols(), 2, "{a} {b}");
    }
    assert_eq!(read("c,y\ncaf\u{e9},1\ncafe\u{301},2\n", "y").unwrap().inputs, array![[1.0], [1.0]]);
}

#[test]
fn files_with_no_rows() {
    for text in ["", "\n\n", "x,y\n", ",,\n", "# nothing\n"] {
        assert_refused(text, &["t.csv"]);
    }
    assert_refused("y\n1\n2\n", &["no column is left"]);
    assert_says(Table::read("no/such.csv").unwrap_err(), &["cannot read no/such.csv"]);
}

#[test]
fn a_question_mark_in_main_prints_the_message() {
    let errors: [Box<dyn std::error::Error>; 2] =
        [read("", "y").unwrap_err().into(), curvlab::ad_core::Error::invalid("rate", "is negative").into()];
    assert_eq!(errors.map(|error| format!("{error:?}")), ["t.csv: has no rows of data", "rate: is negative"]);
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(curvlab::io::FILE_LIMIT_BYTES + 1).unwrap();
    assert_says(Table::read(file.path()).unwrap_err(), &["limit of 2 GiB"]);
}

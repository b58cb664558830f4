//! Randomly damaged files give finite arrays or a one-line error, and never a panic.
//!
//! `CURVLAB_MUTATIONS=1000000 cargo test --test cli mutation` runs for longer.

use curvlab::ad_core::random::{RngExt, seeded};
use curvlab::gp::{Gp, Model};
use curvlab::io::{Dataset, Result, Table, Targets, Weights};

use crate::{assert_says, tables, weights};

const FRAGMENTS: [&str; 29] = [
    ",",
    ";",
    "\t",
    " ",
    "\n",
    "\r",
    "\"",
    "\"\"",
    "#",
    "# ",
    ".",
    "-",
    "−",
    "0",
    "1e308",
    "NA",
    "\u{feff}",
    "é",
    "2024-01-05",
    "$",
    "%",
    ":",
    "-999",
    "```",
    "[",
    "]",
    "18446744073709551615",
    "F4",
    "bias",
];

/// Calls `read` on files made from the samples by a few insertions, deletions, copies and changed bytes.
fn mutate(samples: &[Vec<u8>], default_count: u64, read: impl Fn(&[u8]) -> Result<()>) {
    let count = std::env::var("CURVLAB_MUTATIONS").map_or(default_count, |count| count.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..count {
        let mut rng = seeded(seed);
        let mut bytes = samples[rng.random_range(0..samples.len())].clone();
        for _ in 0..rng.random_range(1..6) {
            let start = rng.random_range(0..=bytes.len());
            let reach = [0, 1, 1, 4, 60][rng.random_range(0..5)];
            let end = bytes.len().min(start + reach);
            let replacement = match rng.random_range(0..5) {
                0 => vec![],
                1 => vec![rng.random()],
                2 => bytes[start..end].repeat(2),
                _ => FRAGMENTS[rng.random_range(0..FRAGMENTS.len())].into(),
            };
            bytes.splice(start..end, replacement);
        }
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read(&bytes))) {
            Ok(Ok(())) => accepted += 1,
            Ok(Err(error)) => assert_says(error, &[]),
            Err(_) => panic!("seed {seed}: b\"{}\"", bytes.escape_ascii()),
        }
    }
    assert!(0 < accepted && accepted < count, "{accepted} of {count} files were accepted");
}

#[test]
fn damaged_tables() {
    let samples = [
        tables::CLEAN,
        "Title\r\n\r\n;a;b;c\r\n0;1,5;\"x; y\";2\r\n1;2,5;z;2\r\n2;3;z;1\r\n",
        "a;b;c\n31/01/2024 6:00 PM;1.234,5;5%\n1 Feb 2024 10:00;2;7%\n",
        "a,b,c\n2024-01-31T10:00:00+01:00,12:30,1.0D+2\n2024-02-01 10:00Z,13:00,2\n",
        "# a b c\n1 2 3\n 4  5  6\n",
        "a\tb\tc\nred\tsmall\tyes\nred\tbig\tno\nblue\tbig\tno\n",
    ];
    mutate(&samples.map(Vec::from), 5_000, |bytes| {
        let table = Table::parse("t", bytes)?;
        let data = Dataset::from_table(&table, "3", Targets::Numbers)
            .or_else(|_| Dataset::from_table(&table, "c", Targets::Classes))?;
        assert_eq!(data.inputs.dim(), (table.rows(), data.encoding.input_names().len()));
        assert!(data.inputs.iter().chain(&data.targets).all(|value| value.is_finite()));
        Ok(())
    });
}

#[test]
fn damaged_weights() {
    let table = Table::parse("t", tables::CLEAN.as_bytes()).unwrap();
    let mut described = weights::small();
    described.encoding = Some(Dataset::from_table(&table, "y", Targets::Numbers).unwrap().encoding);
    let samples = [weights::small(), described].map(|weights| weights.to_bytes().unwrap());
    mutate(&samples, 20_000, |bytes| {
        // Keeping the header's length right lets the damage reach the checks that follow.
        let mut bytes = bytes.to_vec();
        if let Some(length) = bytes.len().checked_sub(8 + 8 * weights::small().params().len()) {
            bytes[..8].copy_from_slice(&(length as u64).to_le_bytes());
        }
        let weights = Weights::parse("w", &bytes)?;
        Weights::new(&weights.widths(), &weights.params())?;
        assert_eq!(Weights::parse("w", &weights.to_bytes()?)?, weights);
        weights.encoding.map_or(Ok(()), |encoding| encoding.inputs(&table).map(drop))
    });
}

#[test]
fn damaged_models() {
    let data =
        Dataset::from_table(&Table::parse("t", tables::CLEAN.as_bytes()).unwrap(), "y", Targets::Numbers)
            .unwrap();
    let saved = |method: &str| {
        let gp = Gp::default().method(method.parse().unwrap()).kernel("rbf+linear".parse().unwrap());
        gp.max_iterations(1).fit(&data.inputs, &data.targets).unwrap().to_json().unwrap().into_bytes()
    };
    mutate(&["exact", "svgp"].map(saved), 5_000, |bytes| {
        let prediction = Model::from_json(&String::from_utf8_lossy(bytes))?.predict(&data.inputs)?;
        assert!(prediction.mean.iter().chain(&prediction.variance).all(|value| value.is_finite()));
        Ok(())
    });
}

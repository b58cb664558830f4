//! Figures, tables and the HTML reports.
#![cfg(feature = "cli")]

mod gp;
mod plot;
mod study;

use curvlab::report::Provenance;

/// A user's text that would run if it were not escaped.
const MARKUP: &str = "</svg><script>alert(1)</script>";

fn provenance() -> Provenance {
    Provenance { command: MARKUP.into(), settings: vec![(MARKUP.into(), MARKUP.into())] }
}

/// The files are a page and these figures, all small, with users' text escaped and nothing to fetch.
fn assert_self_contained(files: &[(String, String)], figures: &[&str]) {
    let expected =
        ["report.html".to_string()].into_iter().chain(figures.iter().map(|name| format!("{name}.svg")));
    assert_eq!(files.iter().map(|file| file.0.clone()).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    assert!(files[0].1.contains("&lt;script&gt;"));
    for (name, contents) in files {
        let contents = contents.replace("xmlns=\"http://www.w3.org/2000/svg\"", "");
        assert!(contents.len() < 1_500_000, "{name} has {} bytes", contents.len());
        for forbidden in ["<script", "://", "src=", "url(", "NaN", "no place on these axes"] {
            assert!(!contents.contains(forbidden), "{name} holds {forbidden}");
        }
    }
}

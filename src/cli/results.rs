//! The files of a run: `report.json`, the page with its figures, and whatever else the command adds.

use std::path::Path;

use serde_json::{Value, json};

use super::{Result, terminal};
use crate::io::output::{Contents, OutputFolder};
use crate::report::Provenance;

const REPORT: &str = "report.json";
const PAGE: &str = "report.html";

/// Checks the output folder for the reports and these other files.
pub(super) fn prepare(out: &Path, others: &[&str], inputs: &[Option<&Path>]) -> Result<OutputFolder> {
    let inputs: Vec<&Path> = inputs.iter().flatten().copied().collect();
    Ok(OutputFolder::check(out, &[&[REPORT, PAGE], others].concat(), &inputs)?)
}

pub(super) fn provenance(settings: impl IntoIterator<Item = (impl Into<String>, String)>) -> Provenance {
    Provenance {
        command: command(),
        settings: settings.into_iter().map(|(label, text)| (label.into(), text)).collect(),
    }
}

/// The command line, as a POSIX shell would take it back.
fn command() -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./,=+:@".contains(c));
    let words = std::env::args_os().skip(1).map(|word| match word.to_string_lossy() {
        word if is_plain(&word) => format!(" {word}"),
        word => format!(" '{}'", word.replace('\'', r"'\''")),
    });
    std::iter::once("curvlab".to_owned()).chain(words).collect()
}

pub(super) fn write(
    folder: &OutputFolder,
    mut report: Value,
    pages: Vec<(String, String)>,
    others: Vec<(&str, Contents)>,
) -> Result<()> {
    let main_files =
        [PAGE, REPORT].into_iter().chain(others.iter().map(|(name, _)| *name)).collect::<Vec<_>>().join(", ");
    let pages = pages.into_iter().map(|(name, text)| (name, Contents::Bytes(text.into())));
    let mut files: Vec<_> =
        others.into_iter().map(|(name, contents)| (name.to_owned(), contents)).chain(pages).collect();
    report["version"] = json!(env!("CARGO_PKG_VERSION"));
    report["command"] = json!(command());
    report["files"] = files.iter().map(|(name, _)| name.as_str()).collect();
    files.push((REPORT.into(), Contents::Bytes(format!("{report:#}\n").into())));

    let (moved, earlier) = folder.write(files)?;
    terminal::say(format_args!("Wrote to {}: {main_files}", folder.path().display()));
    if !moved.is_empty() {
        terminal::note(format_args!("moved an earlier run's {} to {}", moved.join(", "), earlier.display()));
    }
    Ok(())
}

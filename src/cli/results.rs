//! The files of a run: `report.json`, the page with its figures, and whatever else the command adds.

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::{Result, signals, terminal};
use crate::io::output::{Contents, OutputFolder, REPORT, in_memory};
use crate::report::Provenance;

const PAGE: &str = "report.html";

/// The command line, as a POSIX shell would take it back.
static COMMAND: OnceLock<String> = OnceLock::new();

/// Keeps the words after the program's name for the reports.
pub(super) fn record_command(words: &[OsString]) {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./,=+:@".contains(c));
    let words = words.iter().skip(1).map(|word| match word.to_string_lossy() {
        word if is_plain(&word) => format!(" {word}"),
        word => format!(" '{}'", word.replace('\'', r"'\''")),
    });
    COMMAND.get_or_init(|| std::iter::once("curvlab".to_owned()).chain(words).collect());
}

/// Checks the output folder for the reports and these other files.
pub(super) fn prepare(out: &Path, others: &[&str], inputs: &[Option<&Path>]) -> Result<OutputFolder> {
    let folder = OutputFolder::new(out, &inputs.iter().flatten().copied().collect::<Vec<_>>());
    folder.check(&[&[REPORT, PAGE], others].concat())?;
    Ok(folder)
}

pub(super) fn provenance(settings: impl IntoIterator<Item = (impl Into<String>, String)>) -> Provenance {
    Provenance {
        command: COMMAND.get().cloned().unwrap_or_default(),
        settings: settings.into_iter().map(|(label, text)| (label.into(), text)).collect(),
    }
}

pub(super) fn write(
    folder: &OutputFolder,
    mut report: Value,
    pages: Vec<(String, String)>,
    others: Vec<(&str, Contents)>,
) -> Result<()> {
    let main_files =
        [PAGE, REPORT].into_iter().chain(others.iter().map(|(name, _)| *name)).collect::<Vec<_>>().join(", ");
    let others = others.into_iter().map(|(name, contents)| (name.to_owned(), contents));
    report["command"] = json!(COMMAND.get());
    signals::catch_termination();
    let saved = folder.write_report(report, others.chain(in_memory(pages)).collect())?;
    terminal::say(format_args!("Wrote to {}: {main_files}", folder.path().display()));
    saved.note().into_iter().for_each(terminal::note);
    Ok(())
}

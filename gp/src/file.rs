//! Models as JSON files. Numbers keep every bit, so a loaded model predicts exactly as the saved one did.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, process};

use ad_core::ndarray::{Array2, ArrayRef2};
use ad_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A kind of file, and the version of it that is written. Every earlier one is read.
pub(crate) struct Format {
    pub name: &'static str,
    pub version: u64,
}

/// What every version has, read first so that a newer file is named as such.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize)]
struct Headed<T> {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    body: T,
}

pub(crate) fn encode(format: Format, body: impl Serialize) -> Result<String> {
    let headed = Headed { header: Header { format: format.name.into(), version: format.version }, body };
    serde_json::to_string(&headed).map_err(|error| Error::invalid("model", error.to_string()))
}

/// The name of the format, if the text has one.
pub(crate) fn format_of(text: &str) -> Option<String> {
    serde_json::from_str(trimmed(text)).ok().map(|header: Header| header.format)
}

/// An editor on Windows may have added a byte-order mark.
fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_end()
}

/// Checks the header, then reads the body and builds a model from it and its version.
pub(crate) fn decode<B: DeserializeOwned, T>(
    text: &str,
    Format { name: expected, version: newest }: Format,
    build: fn(B, u64) -> Result<T>,
) -> Result<T> {
    let refuse = |reason: String| Error::invalid("saved model", reason);
    let text = trimmed(text);
    // A cut inside a number is a syntax error to the parser.
    let is_open = text.starts_with('{') && !text.ends_with('}');
    let unreadable = |error: serde_json::Error| match error.is_eof() || is_open {
        true => refuse(format!("is truncated, or damaged at its end: {error}")),
        false => refuse(format!("is not a {expected} model: {error}")),
    };
    let Header { format, version } = serde_json::from_str(text).map_err(unreadable)?;
    if format != expected {
        return Err(refuse(format!("has the format {format:?}, expected {expected:?}")));
    }
    if !(1..=newest).contains(&version) {
        let advice = if version > newest { "; it was saved by a newer curvlab" } else { "" };
        return Err(refuse(format!(
            "has format version {version}, and the newest that this reads is {newest}{advice}"
        )));
    }
    build(serde_json::from_str(text).map_err(unreadable)?, version).map_err(|error| refuse(error.to_string()))
}

/// Writes beside the file and then renames, so that a failure leaves any earlier file as it was.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    static WRITES: AtomicUsize = AtomicUsize::new(0);
    let mut partial = path.as_os_str().to_owned();
    partial.push(format!(".{}-{}.partial", process::id(), WRITES.fetch_add(1, Ordering::Relaxed)));
    fs::write(&partial, text).and_then(|()| fs::rename(&partial, path)).map_err(|error| {
        // There may be nothing to remove, and the first error is the one to report.
        let _ = fs::remove_file(&partial);
        Error::invalid(path.display().to_string(), format!("cannot be written: {error}"))
    })
}

pub(crate) fn read<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T> {
    let refuse = |reason: String| Error::invalid(path.display().to_string(), reason);
    let text = fs::read_to_string(path).map_err(|error| refuse(format!("cannot be read: {error}")))?;
    parse(&text).map_err(|error| refuse(error.to_string()))
}

/// The first `length(i)` entries of each row i.
pub(crate) fn to_rows(matrix: &ArrayRef2<f64>, length: impl Fn(usize) -> usize) -> Vec<Vec<f64>> {
    (0..matrix.nrows()).map(|i| matrix.row(i).iter().take(length(i)).copied().collect()).collect()
}

/// The inverse of [`to_rows`], with zeros elsewhere. Every length is checked before the matrix is allocated.
pub(crate) fn from_rows(
    name: &str,
    rows: &[Vec<f64>],
    shape: [usize; 2],
    length: impl Fn(usize) -> usize,
) -> Result<Array2<f64>> {
    if rows.len() != shape[0] {
        return Err(Error::invalid(name, format!("has {} rows, expected {}", rows.len(), shape[0])));
    }
    if let Some((i, row)) = rows.iter().enumerate().find(|(i, row)| row.len() != length(*i)) {
        return Err(Error::invalid(
            name,
            format!("row {i} has {} entries, expected {}", row.len(), length(i)),
        ));
    }
    let mut matrix = Array2::zeros(shape);
    for (mut target, row) in matrix.rows_mut().into_iter().zip(rows) {
        target.iter_mut().zip(row).for_each(|(entry, value)| *entry = *value);
    }
    Ok(matrix)
}

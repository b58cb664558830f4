//! What can be wrong with a file, and how its text is shown in a message.

use std::fmt;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be used. Each message is one line.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused.
    #[error("cannot {action} {}: {source}", path.display())]
    System {
        /// What was tried, such as `"read"`.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },
    /// The file as a whole is unusable.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong, and what to do.
        reason: String,
    },
    /// One line of a table is unusable.
    #[error("{}, line {line}: {reason}", path.display())]
    Line {
        /// The file.
        path: PathBuf,
        /// The line, from one.
        line: usize,
        /// What is wrong, and what to do.
        reason: String,
    },
    /// One cell of a table is unusable.
    #[error("{}, line {line}, {column}: {reason}", path.display())]
    Cell {
        /// The file.
        path: PathBuf,
        /// The line, from one.
        line: usize,
        /// The column's number and name, such as ``column 3 (`mass`)``.
        column: String,
        /// What is wrong, and what to do.
        reason: String,
    },
    /// An array has the wrong shape or values, or is too large.
    #[error(transparent)]
    Array(#[from] ad_core::Error),
}

/// The message, since this is what `?` in `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    pub(crate) fn system(action: &'static str, path: &Path, source: std::io::Error) -> Self {
        Self::System { action, path: path.into(), source }
    }

    pub(crate) fn out_of_memory(path: &Path) -> Self {
        Self::system("read", path, std::io::ErrorKind::OutOfMemory.into())
    }

    pub(crate) fn file(path: &Path, reason: impl Into<String>) -> Self {
        Self::File { path: path.into(), reason: reason.into() }
    }

    pub(crate) fn line(path: &Path, line: usize, reason: impl Into<String>) -> Self {
        Self::Line { path: path.into(), line, reason: reason.into() }
    }
}

/// A user's text in backticks: short, on one line, and unable to steer a terminal.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 40;
    let mut shown = String::new();
    for character in text.chars().take(SHOWN) {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    let rest = if text.chars().nth(SHOWN).is_some() { "…" } else { "" };
    format!("`{shown}{rest}`")
}

/// The first few and the last of `items`, each [`quoted`].
pub(crate) fn listed(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 12;
    let mut items: Vec<String> = items.into_iter().map(|item| quoted(item.as_ref())).collect();
    if items.len() > SHOWN {
        items.splice(SHOWN - 2..items.len() - 1, ["…".to_owned()]);
    }
    items.join(", ")
}

//! Why a program cannot be imported.

use std::fmt;
use std::path::PathBuf;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a program cannot be imported.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read.
    #[error("cannot read {}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },
    /// The archive is cut short, altered, or contradicts itself.
    #[error("the archive is damaged: {0}")]
    Damaged(String),
    /// The file has another format, or a version that this reader does not know.
    #[error(
        "{0}; write it with `torch.export.save(torch.export.export(model, example), path)` in PyTorch 2.9 or later"
    )]
    Schema(String),
    /// These operations have no rule. Each is listed with its module and Python line.
    #[error(
        "the program has operations that cannot be imported:\n  {}\nIf it was saved without `run_decompositions()`, \
         call that first; otherwise write these with other operators",
        .0.join("\n  ")
    )]
    Unsupported(Vec<String>),
    /// The program is not one fixed function of one sample. The text names the cause and the remedy.
    #[error("{0}")]
    Refused(String),
    /// An operation cannot be recorded with its arguments.
    #[error(transparent)]
    Engine(#[from] ad_core::Error),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Error> for ad_core::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Engine(error) => error,
            other => Self::invalid("model", other.to_string()),
        }
    }
}

pub(crate) fn damaged(reason: impl fmt::Display) -> Error {
    Error::Damaged(reason.to_string())
}

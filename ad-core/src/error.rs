//! The error type that all three libraries return.

use std::fmt;
use std::panic::Location;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a computation was refused, or failed.
#[derive(Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An operation on the tape cannot take arrays of these shapes.
    #[error("`{operation}` at {location}: {detail}")]
    Shape {
        /// The operation's name.
        operation: String,
        /// The shapes, and what was expected of them.
        detail: String,
        /// The line that recorded the operation.
        location: String,
    },
    /// A `Var` was used outside the trace that made it.
    #[error(
        "the `Var` used at {location} belongs to another trace; pass its value in as an input or a constant"
    )]
    ForeignVar {
        /// The line that used it.
        location: &'static Location<'static>,
    },
    /// A result holds a NaN or an infinity.
    #[error("`{operation}` at {location} produced {value}")]
    NonFinite {
        /// The operation that first produced it.
        operation: String,
        /// `"NaN"` or `"an infinity"`.
        value: &'static str,
        /// The line that recorded the operation.
        location: String,
    },
    /// A Cholesky factorisation met a pivot that is not positive.
    #[error(
        "the matrix is not positive definite: pivot {pivot} of its Cholesky factorisation is not positive"
    )]
    NotPositiveDefinite {
        /// The pivot's index, from zero.
        pivot: usize,
    },
    /// A matrix that must be positive (semi-)definite has a negative eigenvalue.
    #[error("{what} is not positive definite: its least eigenvalue is {least_eigenvalue:e}")]
    Indefinite {
        /// The matrix, and what needed it to be definite.
        what: String,
        /// Its least eigenvalue.
        least_eigenvalue: f64,
    },
    /// An argument has the wrong shape or value.
    #[error("{name}: {reason}")]
    InvalidArgument {
        /// The argument's name.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// One row of the data is unusable.
    #[error("row {row} of the {name}: {reason}")]
    InvalidRow {
        /// The array's name, such as `"inputs"`.
        name: &'static str,
        /// The row's index, from zero.
        row: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// A result would pass a stated limit on memory. Nothing was allocated.
    #[error("{what} needs {bytes} bytes, over the limit of {limit}; {alternatives}")]
    TooLarge {
        /// What was asked for.
        what: String,
        /// The memory that it needs.
        bytes: u128,
        /// The limit, in bytes.
        limit: u128,
        /// What to use in its place.
        alternatives: &'static str,
    },
    /// The derivative checker found a disagreement.
    #[error(
        "the derivative check `{check}` failed: the error is {error:e}, over the tolerance {tolerance:e}"
    )]
    CheckFailed {
        /// What was compared.
        check: String,
        /// The relative error.
        error: f64,
        /// The most that rounding or differencing explains.
        tolerance: f64,
    },
    /// An iteration whose result is unusable unless it converges did not.
    #[error("{what} did not converge: {detail}")]
    NotConverged {
        /// The iteration.
        what: &'static str,
        /// How far it got.
        detail: String,
    },
    /// The [`Watch`](crate::Watch) over the computation was stopped.
    #[error("the computation was interrupted")]
    Interrupted,
}

/// The message, since this is what `?` in `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// An [`Error::InvalidArgument`].
    pub fn invalid(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::InvalidArgument { name: name.into(), reason: reason.into() }
    }

    /// Whether the arithmetic failed at this point, so that another point may succeed.
    pub fn is_numerical(&self) -> bool {
        matches!(self, Self::NonFinite { .. } | Self::NotPositiveDefinite { .. } | Self::Indefinite { .. })
    }
}

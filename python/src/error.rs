//! The libraries' errors as Python's exceptions, and a callback's exception on its way through the libraries.

use std::sync::{Mutex, PoisonError};

use curvlab::{ad_core, import};
use pyo3::exceptions::{
    PyFloatingPointError, PyKeyboardInterrupt, PyMemoryError, PyNotImplementedError, PyOSError,
    PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;

pyo3::import_exception!(numpy.linalg, LinAlgError);

/// An exception that `?` can make of any error.
pub struct Error(PyErr);

pub type Result<T> = std::result::Result<T, Error>;

/// The latest exception from a callback, with the error that stands for it.
static RAISED: Mutex<Option<(ad_core::Error, PyErr)>> = Mutex::new(None);

impl Error {
    /// An error that the libraries can pass on, and that converts back to this exception.
    pub fn disguise(self) -> ad_core::Error {
        let error = ad_core::Error::invalid("Python code raised", self.0.to_string());
        let _earlier = RAISED.lock().unwrap_or_else(PoisonError::into_inner).replace((error.clone(), self.0));
        error
    }
}

impl From<ad_core::Error> for Error {
    fn from(error: ad_core::Error) -> Self {
        use ad_core::Error::*;
        let raised =
            RAISED.lock().unwrap_or_else(PoisonError::into_inner).take_if(|raised| raised.0 == error);
        if let Some((_, exception)) = raised {
            return Self(exception);
        }
        let message = error.to_string();
        Self(match error {
            Shape { .. } | InvalidArgument { .. } | InvalidRow { .. } => PyValueError::new_err(message),
            NonFinite { .. } => PyFloatingPointError::new_err(message),
            NotPositiveDefinite { .. } | Indefinite { .. } => LinAlgError::new_err(message),
            TooLarge { .. } => PyMemoryError::new_err(message),
            Interrupted => PyKeyboardInterrupt::new_err(message),
            _ => PyRuntimeError::new_err(message),
        })
    }
}

impl From<curvlab::io::Error> for Error {
    fn from(error: curvlab::io::Error) -> Self {
        Self(PyOSError::new_err(error.to_string()))
    }
}

impl From<import::Error> for Error {
    fn from(error: import::Error) -> Self {
        match error {
            import::Error::Engine(error) => error.into(),
            // Its own advice is to decompose the program, which the package has tried.
            import::Error::Unsupported(lines) => Self(PyNotImplementedError::new_err(format!(
                "these operations cannot be imported; write them with other operators:\n  {}",
                lines.join("\n  ")
            ))),
            _ => Self(PyValueError::new_err(error.to_string())),
        }
    }
}

impl From<PyErr> for Error {
    fn from(exception: PyErr) -> Self {
        Self(exception)
    }
}

impl From<Error> for PyErr {
    fn from(Error(exception): Error) -> Self {
        exception
    }
}

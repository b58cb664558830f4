//! Measure curvature.
#![forbid(unsafe_code)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
pub mod io;
#[cfg(doctest)]
mod manual;
#[cfg(feature = "cli")]
pub mod plot;
#[cfg(feature = "cli")]
pub mod report;

pub use ad_core::{self, ndarray};
pub use curvature;
pub use gp;

//! Gaussian processes.
#![forbid(unsafe_code)]

pub use ad_core::{self, ndarray};

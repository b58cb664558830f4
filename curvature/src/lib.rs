//! Curvature matrices of a model's loss.
#![forbid(unsafe_code)]

pub mod compare;
pub mod estimate;
pub mod laplace;
pub mod structure;
pub mod study;

pub use ad_core::{self, Error, Result, ndarray};

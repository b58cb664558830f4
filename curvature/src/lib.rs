//! Curvature matrices of a model's loss.
#![deny(unsafe_code)]

pub mod compare;
pub mod estimate;
pub mod laplace;
pub mod structure;
pub mod study;

pub use ad_core::{self, Error, Result, ndarray};

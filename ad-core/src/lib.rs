//! Automatic differentiation on a flat tape.

mod error;
pub mod linalg;
pub mod operator;
pub mod optim;
pub mod random;
pub mod validate;

pub use error::{Error, Result};
pub use ndarray;
pub use operator::LinearOperator;

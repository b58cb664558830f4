//! Symmetric linear operators, and solvers that need only their products.

mod interface;

pub use interface::LinearOperator;

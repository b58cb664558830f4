//! Symmetric linear operators, and solvers that need only their products.
//!
//! ```
//! use ad_core::ndarray::array;
//! use ad_core::operator::{SolveOptions, conjugate_gradient, shifted};
//!
//! let a = array![[2.0, 1.0], [1.0, 2.0]];
//! let solution = conjugate_gradient(&shifted(&a, 1.0)?, &array![4.0, 4.0], &SolveOptions::default())?;
//! assert!(solution.converged && (solution.x[0] - 1.0).abs() < 1e-12);
//! # Ok::<(), ad_core::Error>(())
//! ```

mod combine;
mod conjugate_gradient;
mod diagonal;
mod interface;
mod low_rank;
mod minres;
mod solve;

pub use combine::{difference, from_fn, scaled, shifted, sum};
pub use conjugate_gradient::conjugate_gradient;
pub use diagonal::Diagonal;
pub use interface::{LinearOperator, checked_product, checked_products, dense_zeros, require_dense_fits};
pub use low_rank::LowRank;
pub use minres::minres;
pub use solve::{Solution, SolveOptions};

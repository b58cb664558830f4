//! Dense linear algebra on plain arrays.
//!
//! Large problems are cut into blocks whose edges depend on the shapes alone, and the blocks are shared between
//! rayon's threads. So every result has the same bits for any number of threads.
//!
//! ```
//! use ad_core::linalg::{Cholesky, gram, symmetric_eigenvalues};
//! use ad_core::ndarray::array;
//!
//! let a = gram(&array![[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])?;
//! let log_determinant = symmetric_eigenvalues(&a)?.ln().sum();
//! assert!((Cholesky::new(&a)?.log_determinant() - log_determinant).abs() < 1e-14);
//! # Ok::<(), ad_core::Error>(())
//! ```

pub(crate) mod cholesky;
mod eigen;
pub(crate) mod mirror;
mod norm;
pub(crate) mod product;
mod qr;
pub(crate) mod symmetry;
pub(crate) mod view;

pub use cholesky::Cholesky;
pub use eigen::{Eigen, symmetric_eigen, symmetric_eigenvalues};
pub use mirror::mirror;
pub use norm::norm;
pub use product::{add_product, gram, matmul, matvec, reserve_workspace};
pub use qr::{Qr, qr};
pub use symmetry::{require_symmetric, symmetrize};

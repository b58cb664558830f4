//! The error of one matrix as an approximation of another.
//!
//! [`compare`] answers for one pair. A [`Reference`] takes the caller's choice of metrics, and does the work on
//! the reference once for any number of approximations. Figures are exact where [`Method`] finds that affordable,
//! and otherwise estimated from products; each [`Measurement`] says which.
//!
//! ```
//! use curvature::compare::compare;
//! use curvature::ndarray::array;
//!
//! let gap = compare(&array![[4.0, 0.0], [0.0, 3.0]], &array![[4.0, 0.0], [0.0, 2.0]])?;
//! assert_eq!(gap.relative_frobenius.value, 0.2);
//! assert!(gap.relative_frobenius.is_exact());
//! # Ok::<(), curvature::Error>(())
//! ```

mod entries;
mod matrix;
mod newton;
mod options;
mod reference;
mod results;
mod spectrum;

pub(crate) use entries::Rows;
pub use options::{CompareOptions, Method, Metric};
pub use reference::{Reference, compare};
pub use results::{
    Attribution, BlockError, Comparison, Extremes, Measurement, NegativeCurvature, NewtonStep, Pair,
    TopEigenpairs,
};

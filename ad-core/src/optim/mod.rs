//! Minimisers. An objective is a closure that returns the value and the gradient at a point, or for
//! [`GaussNewton`] a [`SecondOrder`], such as a `Problem`.
//!
//! ```
//! use ad_core::ndarray::array;
//! use ad_core::optim::Lbfgs;
//!
//! let target = array![1.0, -2.0];
//! let minimum = Lbfgs::default().minimize(
//!     |x| {
//!         let gap = &x.view() - &target;
//!         Ok((0.5 * gap.dot(&gap), gap))
//!     },
//!     &array![0.0, 0.0],
//! )?;
//! assert!(minimum.converged() && minimum.value < 1e-20);
//! # Ok::<(), ad_core::Error>(())
//! ```

mod adam;
mod gauss_newton;
mod lbfgs;
mod line_search;
mod memory;
mod run;

pub use adam::{Adam, AdamState};
pub use gauss_newton::{GaussNewton, SecondOrder};
pub use lbfgs::Lbfgs;
pub use run::{Minimum, Progress, Stop};

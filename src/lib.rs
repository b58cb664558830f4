//! Measure curvature: exact Hessians, their approximations and the error of each, and Gaussian processes.
//!
//! ```
//! use curvlab::ad_core::random;
//! use curvlab::curvature::{Activation, Loss, Mlp, Problem, compare::compare};
//!
//! // A linear model has no curvature of its own, so its GGN is its Hessian.
//! let (linear, rng) = (Mlp::new([3, 1], Activation::Tanh)?, &mut random::seeded(0));
//! let (x, y) = (random::normal((50, 3), rng), random::normal(50, rng));
//! let here = Problem::new(&linear.model(), Loss::Squared, &x, &y)?.at(&linear.init(rng))?;
//! assert!(compare(&here.hessian(), &here.ggn())?.relative_frobenius.value < 1e-12);
//! # Ok::<(), curvlab::ad_core::Error>(())
//! ```
//!
//! | Module | Job |
//! | --- | --- |
//! | [`ad_core`] | automatic differentiation, operators, solvers and minimisers |
//! | [`curvature`] | curvature matrices, estimators, comparisons and the Laplace approximation |
//! | [`gp`] | Gaussian processes and Bayesian linear regression |
//! | [`import`] | exported PyTorch programs as models |
//! | `plot`, `report` | with the `report` feature: SVG figures and HTML reports |
//! | `io` | with the `cli` feature, which adds the program: tables and weights |
#![forbid(unsafe_code)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
pub mod io;
#[cfg(doctest)]
mod manual;
#[cfg(feature = "report")]
pub mod plot;
#[cfg(feature = "report")]
pub mod report;

pub use ad_core::{self, ndarray};
pub use curvature;
pub use curvlab_import as import;
pub use gp;

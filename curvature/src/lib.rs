//! Exact Hessians, their Gauss-Newton and Fisher approximations, and the error of each.
//!
//! A model is written once, for one sample. Every matrix comes from that one recording, so the difference between
//! two of them is the approximation's error and nothing else.
//!
//! ```
//! use curvature::ad_core::{LinearOperator, random};
//! use curvature::{Activation, Loss, Mlp, Problem};
//!
//! let rng = &mut random::seeded(0);
//! let (mlp, inputs) = (Mlp::new([3, 8, 1], Activation::Tanh)?, random::normal((50, 3), rng));
//! let params = mlp.init(rng);
//!
//! // With no residuals, the Hessian is the Gauss-Newton matrix.
//! let targets = mlp.model().predict(&params, &inputs)?;
//! let here = Problem::new(&mlp.model(), Loss::Squared, &inputs, &targets)?.at(&params)?;
//! let gap = here.hessian().to_dense()? - here.ggn().to_dense()?;
//! assert!(gap.iter().all(|entry| entry.abs() < 1e-12));
//! # Ok::<(), curvature::Error>(())
//! ```
//!
//! | For | Use |
//! | --- | --- |
//! | Models | [`Model`], [`Mlp`], [`nn`] |
//! | Data in batches | [`Batch`], [`Source`] |
//! | The objective, and its derivatives at a point | [`Loss`], [`Problem`], [`Point`], [`Curvature`] |
//! | Blocks, KFAC and EKFAC | [`structure`] |
//! | Traces, diagonals and spectra from products | [`estimate`] |
//! | The error of an approximation | [`mod@compare`], and [`study`] for all of them along training |
//! | Which training rows move a test row | [`influence`] |
//! | Posteriors and evidence | [`laplace`] |
// Not `forbid`, which ndarray's `s!` macro conflicts with.
#![deny(unsafe_code)]

pub mod compare;
mod data;
pub mod estimate;
pub mod influence;
mod jacobian;
mod kind;
pub mod laplace;
mod layer;
mod loss;
mod matrix;
mod minimize;
mod mlp;
mod model;
pub mod nn;
mod part;
mod problem;
mod recorder;
pub mod structure;
pub mod study;

pub use ad_core::{self, Error, Result, ndarray};
pub use data::{Batch, Source};
pub use layer::Block;
pub use loss::{BinaryCrossEntropy, ClassAxis, CrossEntropy, Loss};
pub use matrix::{Curvature, ggn_diagonal};
pub use mlp::{Activation, Mlp};
pub use model::Model;
pub use problem::{GgnFactors, Point, Problem, Reduction};

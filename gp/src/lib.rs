//! Exact and sparse variational Gaussian processes, and Bayesian linear regression. Every gradient comes from
//! [`ad_core`].
//!
//! | Items | Job |
//! | --- | --- |
//! | [`Gp`], [`Method`], [`Training`] | describe a model and fit it |
//! | [`Kernel`], [`Mean`], [`Likelihood`], [`Prior`] | its parts |
//! | [`Model`] | predict, score, condition, save and load |
//! | [`Classifier`], [`MultiOutput`] | several classes, and several outputs |
//! | [`AnyModel`] | whichever of those three a file holds |
//! | [`Objective`] | the evidence or its bound as a traced function, with natural-gradient steps |
//! | [`whitened_svgp_predict`], [`svgp_variance_adjustment`], [`trace_correction`], [`variational_elbo_gaussian`], [`dist_kl_divergence`] | building blocks on plain arrays |
//! | [`tape`] | those blocks inside a trace |
//! | [`LinearRegression`], [`FourierFeatures`], [`blr_full_update`], [`blr_diag_update`] | linear models in natural parameters |
//!
//! ```
//! use gp::Gp;
//! use gp::ad_core::random::{normal, seeded};
//! use gp::ndarray::array;
//!
//! let rng = &mut seeded(0);
//! let x = normal((200, 1), rng);
//! let y = (2.0 * &x.column(0)).sin() + 0.1 * normal(200, rng);
//!
//! let model = Gp::default().fit(&x, &y)?;
//! assert!(model.report().converged);
//! let prediction = model.predict(&array![[0.5]])?;
//! assert!((prediction.mean[0] - 1f64.sin()).abs() < 0.05);
//! # Ok::<(), gp::Error>(())
//! ```
#![forbid(unsafe_code)]

mod any;
mod blocks;
mod classifier;
mod data;
mod file;
mod fit;
mod kernel;
mod likelihood;
mod linear;
mod mean;
mod model;
mod normal;
mod objective;
mod options;
mod outputs;
mod parameter;
mod report;
mod state;

pub use ad_core::{self, Error, Result, ndarray};
pub use any::AnyModel;
pub use blocks::{
    VarianceAdjustment, dist_kl_divergence, svgp_variance_adjustment, tape, trace_correction,
    variational_elbo_gaussian, whitened_svgp_predict,
};
pub use classifier::Classifier;
pub use fit::{Gp, Progress, looks_like_classes};
pub use kernel::Kernel;
pub use likelihood::{Calibration, Likelihood, Metrics, Output};
pub use linear::{
    DiagonalNatural, DiagonalUpdate, FourierFeatures, FullNatural, LinearRegression, blr_diag_update,
    blr_full_update,
};
pub use mean::Mean;
pub use model::Model;
pub use normal::{Normal, Prediction};
pub use objective::{NaturalStep, Objective};
pub use options::{Bound, EXACT_ROW_LIMIT, Estimate, Form, Jitter, Method, Training};
pub use outputs::{MultiOutput, Outputs};
pub use parameter::{Domain, Hyperparameters, Prior};
pub use report::{FitReport, Growth};

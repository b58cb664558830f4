//! The Laplace approximation: a Gaussian posterior over the parameters, from any curvature.
//!
//! With the prior N(0, I/τ), noise variance σ², and a curvature A of the summed loss at θ, the posterior is
//!
//! ```text
//! N(θ, P⁻¹)        P = A / σ² + τ I
//! ```
//!
//! [`Laplace`] gives its evidence, samples and linearised [`Predictive`], and tunes τ and σ². For a subset of the
//! parameters, start from [`Problem::subset`](crate::Problem::subset).
//!
//! ```
//! use curvature::ad_core::Layout;
//! use curvature::laplace::{Laplace, Structure};
//! use curvature::{Loss, Model, Problem, ndarray::array};
//!
//! // For y = w x the approximation is exact: the precision is 1² + 2² + τ.
//! let line = Model::new(Layout::new().with("w", []), |p, x| p.get("w") * x);
//! let here = Problem::new(&line, Loss::Squared, &array![1.0, 2.0], &array![2.0, 3.0])?.at(&array![1.0])?;
//! let laplace = Laplace::new(&here.ggn(), Structure::Dense, 3.0)?;
//! assert!((laplace.predict(&array![4.0])?.variance()[[0, 0]] - 16.0 / 8.0).abs() < 1e-14);
//! # Ok::<(), curvature::Error>(())
//! ```

mod divergence;
mod held_out;
mod hyperparameters;
mod layer_priors;
mod linearised;
mod posterior;
mod precision;
mod predictive;
mod structure;

pub use divergence::Divergence;
pub use held_out::Scores;
pub use hyperparameters::{Hyperparameters, Tune};
pub use posterior::Laplace;
pub use predictive::{Marginals, Predictive};
pub use structure::Structure;

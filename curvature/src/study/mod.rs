//! The study: train a model, and measure every approximation of its Hessian along the way.
//!
//! At each checkpoint a [`Study`] compares each [`Approximation`] with the exact Hessian H, and splits the residual
//! H − GGN between the model's parts, which [`attribute`] also does at any one point. The figures
//! are exact where [`Study::budget`] affords that. Otherwise they come from products, with standard errors.
//!
//! ```
//! use curvature::ad_core::random::{normal, seeded};
//! use curvature::study::{Approximation, Study, Training};
//! use curvature::{Activation, Loss, Mlp, Problem};
//!
//! let rng = &mut seeded(0);
//! let inputs = normal((40, 1), rng);
//! let mlp = Mlp::new([1, 6, 1], Activation::Tanh)?;
//! let problem = Problem::new(&mlp.model(), Loss::Squared, &inputs, &inputs.sin())?;
//!
//! let study = Study { training: Some(Training::default()), ..Study::default() };
//! let results = study.run(&problem, &mlp.init(rng))?;
//! let gap = |index: usize| results.checkpoints[index].errors[&Approximation::Ggn].relative_frobenius.value;
//! assert!(gap(7) < 0.1 * gap(0)); // the residual shrinks with the fit's errors
//! # Ok::<(), curvature::Error>(())
//! ```

mod approximation;
mod attribution;
mod blocks;
mod candidates;
mod checkpoint;
mod cost;
mod details;
mod inverse;
mod layers;
mod modules;
mod options;
mod prices;
mod results;
mod run;
mod samples;
mod training;
mod work;

pub use approximation::Approximation;
pub use attribution::{Module, ResidualSplit, attribute};
pub use details::{Details, Diagonals, EigenvalueCounts, Matrices, Spectrum};
pub use inverse::{InverseError, Inverses};
pub use layers::LayerSummary;
pub use options::{Study, Training};
pub use results::{Checkpoint, Draws, Progress, Rung, StudyResults, Summary};
pub use work::{Cost, LeftOut};

//! Reads a program that PyTorch exported, as a [`Model`](curvature::Model). It needs no Python, and unpickles nothing.
//!
//! ```python
//! torch.export.save(torch.export.export(net.eval(), (inputs[:1],)), "net.pt2")
//! ```
//!
//! ```
//! use curvature::ad_core::{LinearOperator, random};
//! use curvature::{Loss, Problem, ndarray::array};
//! use curvlab_import::Program;
//!
//! let program = Program::open("tests/fixtures/convolutional.pt2")?;
//! let images = random::normal((2, 2, 6, 6), &mut random::seeded(0));
//! let problem = Problem::new(&program.model()?, Loss::Softmax, &images, &array![0.0, 2.0])?;
//! let hessian = problem.at(&program.values())?.hessian().to_dense()?;
//! assert_eq!(hessian.nrows(), program.layout().len());
//! # Ok::<(), curvlab_import::Error>(())
//! ```
//!
//! | Folder | Job |
//! | --- | --- |
//! | `archive` | the zip file, its JSON and its raw tensors |
//! | `graph` | the steps that the output needs, what is refused among them, and their replay on the tape |
//! | `rules` | a table with a rule for each operator |
#![forbid(unsafe_code)]

mod archive;
mod error;
mod export;
mod graph;
mod program;
mod rules;

pub use archive::Kind;
pub use error::{Error, Result};
pub use program::{Input, Parameter, Program};
pub use rules::operators;

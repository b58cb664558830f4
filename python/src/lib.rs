//! `curvlab._native`: the libraries as the Python package calls them. That package has the types and the docstrings.
//!
//! | Module | Job |
//! | --- | --- |
//! | `call` | runs work without the GIL, with progress and Ctrl-C |
//! | `convert`, `error` | arrays, options and results; exceptions |
//! | `program` | exported modules and losses |
//! | the others | the Python module of the same name |
#![forbid(unsafe_code)]

mod call;
mod compare;
mod convert;
mod error;
mod estimate;
mod gp;
mod influence;
mod laplace;
mod operator;
mod problem;
mod program;
mod study;

#[pyo3::pymodule(name = "_native")]
mod native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        compare::Reference,
        estimate::{eigenpairs, extreme_eigenvalues, lanczos, solve, spectral_density, stochastic},
        gp::Process,
        influence::{agreement, iterative_inverse, scores},
        laplace::Laplace,
        operator::Operator,
        problem::Problem,
        program::{Loss, Program, operators},
        study::{StudyResults, attribute},
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const version: &str = env!("CARGO_PKG_VERSION");

    /// The `curvlab` program, on these words. Returns its exit code.
    #[pyfunction]
    fn run(py: Python, words: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| curvlab::cli::run(words))
    }
}

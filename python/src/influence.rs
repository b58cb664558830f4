//! Influence scores.

use curvlab::curvature::influence;
use curvlab::ndarray::Ix2;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{Doubles, Object, Options, plain};
use crate::error::Result;
use crate::estimate::solve_options;
use crate::operator::Operator;
use crate::problem::Point;

#[pyfunction]
pub fn scores(py: Python, inverse: Operator, train: Point, test: Point) -> Result<Doubles<Ix2>> {
    inverse.call(py, "influence", move |inverse| influence::scores(inverse, &train.0, &test.0).map(Doubles))
}

#[pyfunction]
pub fn iterative_inverse(operator: Operator, options: &Bound<PyDict>) -> Result<Operator> {
    Ok(Operator::new(influence::iterative_inverse(operator.0, Options::read(options, solve_options)?)))
}

#[pyfunction]
pub fn agreement(py: Python, reference: Doubles<Ix2>, approximation: Doubles<Ix2>) -> Result<Object> {
    plain(py, &py.detach(|| influence::agreement(&reference.0, &approximation.0))?)
}

//! A problem as the objective of the Gauss-Newton method.

use ad_core::ndarray::{Array1, ArrayRef1};
use ad_core::optim::SecondOrder;
use ad_core::{LinearOperator, Result};

use crate::Problem;

/// The loss with its GGN, for [`GaussNewton`](ad_core::optim::GaussNewton).
impl SecondOrder for Problem {
    fn value_and_grad(&self, params: &ArrayRef1<f64>) -> Result<(f64, Array1<f64>)> {
        self.at(params)?.value_and_grad()
    }

    fn curvature(&self, params: &ArrayRef1<f64>) -> Result<impl LinearOperator> {
        Ok(self.at(params)?.ggn())
    }
}

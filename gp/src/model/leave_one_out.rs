//! Leave-one-out predictions in closed form.

use ad_core::ndarray::{ArrayRef1, ArrayRef2};
use ad_core::{Error, Result, Var};

use super::Model;
use crate::data::ranges;
use crate::state::Formulas;
use crate::tape::unexplained;
use crate::{Method, Prediction, tape};

impl Model {
    /// For each row, the prediction of its observation from the other rows, with this model's hyperparameters and
    /// inducing points. Give it the training rows to cross-validate the fit. The likelihood must be Gaussian.
    pub fn leave_one_out(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Prediction> {
        if !self.likelihood().is_gaussian() {
            let reason = format!("has a closed form only for Gaussian noise, not for {}", self.likelihood());
            return Err(Error::invalid("leave-one-out", reason));
        }
        let (data, is_exact) = (self.checked(x, y)?, self.state.method == Method::Exact);
        if is_exact {
            Method::Exact.check_size(data.rows())?;
        }
        let ranges = ranges(&data.inputs);
        Prediction::compute(|| {
            let (x, y) = data.on_tape();
            self.mixed(
                |model, _| if is_exact { exact(model.within(&ranges), x, y) } else { sparse(model, x, y) },
            )
        })
    }
}

/// With C = K + σ²I, the variance is 1 / (C⁻¹)ₙₙ, and the mean falls short of yₙ by that times (C⁻¹r)ₙ.
fn exact(model: Formulas, x: Var, y: Var) -> tape::Prediction {
    let root = model.noisy_covariance(x).cholesky().solve_lower(Var::eye(x.dim(1)));
    let variance = root.square().sum_axis(0).recip();
    tape::Prediction { mean: y - variance * root.matmul(y - model.mean(x)).matmul(root), variance }
}

/// A linear regression on the features A, with B = I + AAᵀ/σ² and the leverage hₙ = A_nᵀB⁻¹A_n / σ². Leaving a row
/// out divides its residual and its noise by 1 − hₙ.
fn sparse(model: Formulas, x: Var, y: Var) -> tape::Prediction {
    let (rows, a, noise) = (model.evened(x, y), model.whitened_cross(x), model.likelihood.noise(x));
    let moments = rows.moments(model.inducing_factor());
    let b = Var::eye(a.dim(0)) + moments.gram / rows.noise;
    let residual = y - model.mean(x) - b.solve_spd(moments.projected / rows.noise).matmul(a);
    let kept = 1.0 - b.cholesky().solve_lower(a).square().sum_axis(0) / noise;
    let variance = noise / kept + unexplained(a, model.diagonal(x)).maximum(0.0);
    tape::Prediction { mean: y - residual / kept, variance }
}

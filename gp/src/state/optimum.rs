//! The q that a Gaussian likelihood gives in closed form.

use ad_core::{Result, evaluate};

use super::State;
use crate::data::{Data, typed};
use crate::{FullNatural, Normal, blr_full_update};

/// The best whitened q under a Gaussian likelihood, whose precision is I + AAᵀ/σ²: one whole step from the prior.
pub(crate) fn gaussian_optimum(state: &State, data: &Data) -> Result<Normal> {
    let [gradient, hessian] = evaluate(|| {
        let (values, (x, y)) = (state.constants(), data.on_tape());
        let model = state.bind(&values);
        let rows = model.evened(x, y);
        let moments = rows.moments(model.inducing_factor());
        [moments.projected / rows.noise, -moments.gram / rows.noise]
    })?;
    let prior = FullNatural::isotropic(gradient.len(), 1.0)?;
    blr_full_update(&prior, &prior, &typed(gradient)?, &typed(hessian)?, 1.0)?.to_normal()
}

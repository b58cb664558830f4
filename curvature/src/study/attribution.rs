//! Which parts of a model keep its GGN from being its Hessian.

use serde::Serialize;

use super::results::as_map;
use crate::compare::{Attribution, CompareOptions, Measurement, Reference};
use crate::{Point, Result};

/// The residual R = H − GGN, as one term for each named part of the model.
#[derive(Clone, Debug, Serialize)]
pub struct ResidualSplit {
    /// ‖R‖_F.
    #[serde(rename = "residual_frobenius")]
    pub frobenius: Measurement,
    /// Each part's name and the figures of its term, in the model's order. The shares sum to one unless R is zero.
    #[serde(rename = "attribution", serialize_with = "as_map")]
    pub parts: Vec<(String, Attribution)>,
}

/// Measures each part's term T of the residual R = H − GGN: ‖T‖_F, its signed share ⟨T, R⟩ / ‖R‖², and its least
/// and greatest eigenvalue. The options decide whether these are exact or estimated from shared probes.
///
/// ```
/// use curvature::ad_core::random::{normal, seeded};
/// use curvature::{Activation, Loss, Mlp, Problem, study::attribute};
///
/// let rng = &mut seeded(0);
/// let mlp = Mlp::new([2, 4, 1], Activation::Relu)?;
/// let problem = Problem::new(&mlp.model(), Loss::Squared, &normal((20, 2), rng), &normal((20, 1), rng))?;
/// let split = attribute(&problem.at(&mlp.init(rng))?, Default::default())?;
/// // A ReLU has no curvature, so the whole gap comes from the product of the last weights with the hidden units.
/// let (name, term) = &split.parts[2];
/// assert!(name == "linear2" && (term.share.value - 1.0).abs() < 1e-12);
/// # Ok::<(), curvature::Error>(())
/// ```
pub fn attribute(point: &Point, options: CompareOptions) -> Result<ResidualSplit> {
    let residual = point.residual();
    let reference = Reference::new(&residual, options)?;
    let measure = |name: &String| Ok((name.clone(), reference.attribute(&point.residual_term(name)?)?));
    let parts = point.problem().parts().iter().map(measure).collect::<Result<_>>()?;
    Ok(ResidualSplit { frobenius: reference.frobenius()?, parts })
}

//! The difference between two Laplace approximations.

use ad_core::ndarray::{Array2, ArrayRef2, Axis, s};
use ad_core::random::Rng;

use super::Laplace;
use super::precision::Root;
use crate::compare::Measurement;
use crate::estimate::Probes;
use crate::estimate::probes::batch_rows;
use crate::estimate::statistics::Mean;
use crate::{Error, Result};

/// The most floating-point operations for an exact divergence: two dense posteriors of about 4,600 parameters.
const EXACT_FLOPS: f64 = 2e11;
/// What moving one entry of a vector through both roots costs beside the arithmetic, in the same units.
const ENTRY_FLOPS: f64 = 500.0;
/// The probes for an estimated divergence.
const PROBES: usize = 64;

/// How far one posterior is from another.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Divergence {
    /// KL(first ‖ second) = ½ (tr P₂P₁⁻¹ − n + Δθᵀ P₂ Δθ + log det P₁ − log det P₂), in nats.
    pub kl: Measurement,
    /// The first's log evidence minus the second's.
    pub log_evidence_difference: f64,
}

impl Laplace {
    /// Compares this posterior, as the first, with another over the same parameters.
    ///
    /// The trace in the KL divergence is exact when that is affordable. Otherwise it is estimated from 64 probes
    /// drawn with `rng`, and has a standard error.
    pub fn divergence(&self, second: &Laplace, rng: &mut impl Rng) -> Result<Divergence> {
        let kl = kl(self, second, rng)?;
        Ok(Divergence { kl, log_evidence_difference: self.log_evidence() - second.log_evidence() })
    }
}

/// With roots C Cᵀ = P⁻¹, the trace is ‖C₂⁻¹ C₁‖²_F: a sum over unit vectors, or a mean over probes.
fn kl(first: &Laplace, second: &Laplace, rng: &mut dyn Rng) -> Result<Measurement> {
    let [own, other] = [first, second].map(|laplace| {
        let arrays = laplace.point.problem().model().layout().arrays();
        arrays.iter().map(|array| (&array.name, &array.shape)).collect::<Vec<_>>()
    });
    if own != other {
        return Err(Error::invalid(
            "the second posterior",
            format!("is over {other:?}, and the first over {own:?}"),
        ));
    }
    let (root, root_flops) = first.precision.root(Root::Plain)?;
    let (whiten, whiten_flops) = second.precision.root(Root::Inverse)?;
    let squares =
        |rows: &ArrayRef2<f64>| whiten(rows).map(|rows| rows.map_axis(Axis(1), |row| row.dot(&row)));

    let dim = first.mean().len();
    let exact = dim as f64 * (root_flops + whiten_flops + ENTRY_FLOPS * dim as f64) <= EXACT_FLOPS;
    let (count, batch) = if exact { (dim, 8 * batch_rows(8 * dim)) } else { (PROBES, batch_rows(dim)) };
    let mut terms = Vec::with_capacity(count);
    for start in (0..count).step_by(batch) {
        let rows = batch.min(count - start);
        let vectors = if exact {
            let mut units = Array2::zeros((rows, dim));
            units.slice_mut(s![.., start..]).diag_mut().fill(1.0);
            units
        } else {
            Probes::Rademacher.draw(rows, dim, rng)?
        };
        terms.extend(squares(&root(&vectors)?)?);
    }
    let trace = Mean::of(&ad_core::ndarray::aview1(&terms));
    let shift = squares(&(first.mean() - second.mean()).insert_axis(Axis(0)))?[0];
    let rest = shift - dim as f64 + first.precision.log_determinant - second.precision.log_determinant;
    Ok(match exact {
        true => Measurement::exact(0.5 * (dim as f64 * trace.value + rest).max(0.0)),
        false => Measurement::sampled(Mean { value: 0.5 * (trace.value + rest), error: 0.5 * trace.error }),
    })
}

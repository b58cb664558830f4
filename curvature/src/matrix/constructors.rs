//! The matrices that a point has.

use ad_core::random::Rng;
use ad_core::{Error, Result, validate};

use super::{Curvature, Kind};
use crate::data::Draws;
use crate::{Loss, Point, part};

/// An unknown name is shown with at most this many of the known ones.
const LISTED_PARTS: usize = 24;

impl Point {
    /// The exact Hessian H = ∇²L.
    pub fn hessian(&self) -> Curvature {
        Curvature::new(self, Kind::Hessian, None)
    }

    /// The generalised Gauss-Newton matrix G. It is positive semi-definite where the loss is convex in f.
    pub fn ggn(&self) -> Curvature {
        Curvature::new(self, Kind::Ggn, None)
    }

    /// R = H − G, computed directly and so without cancellation.
    pub fn residual(&self) -> Curvature {
        Curvature::new(self, Kind::Residual, None)
    }

    /// The term of R that the curvature of one of the model's [parts](crate::Problem::parts) causes; or of all the
    /// parts inside a scope, as `block` holds `block.norm`. The parts' terms sum to R.
    pub fn residual_term(&self, part: &str) -> Result<Curvature> {
        let (name, parts) = (part::dotted(part), self.problem().parts());
        if !parts.iter().any(|known| part::covers(&name, known)) {
            let (shown, rest) = parts.split_at(parts.len().min(LISTED_PARTS));
            let rest = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            return Err(Error::invalid(format!("part {part:?}"), format!("is not among {shown:?}{rest}")));
        }
        Ok(Curvature::new(self, Kind::Term(name), None))
    }

    /// The empirical Fisher matrix: the sum of the per-sample gradients' outer products.
    pub fn empirical_fisher(&self) -> Curvature {
        Curvature::new(self, Kind::EmpiricalFisher, None)
    }

    /// The Fisher matrix estimated from `samples` targets for each row, drawn from the model. Its mean is G.
    ///
    /// It is one fixed matrix. `rng` gives a seed, and a row's draws depend on that and on what the row holds, so
    /// batching and shuffling do not change them. Identical rows get independent draws.
    pub fn monte_carlo_fisher(&self, samples: usize, rng: &mut impl Rng) -> Result<Curvature> {
        validate::positive("samples", samples as f64)?;
        if matches!(self.problem().loss(), Loss::Custom(_)) {
            return Err(Loss::no_distribution());
        }
        let shape = [self.problem().outputs(), samples];
        validate::fits("one row's sampled targets", &shape, "use fewer samples, or the GGN")?;
        Ok(Curvature::new(self, Kind::MonteCarloFisher(samples), Some(Draws::new(rng.next_u64(), samples))))
    }
}

//! The matrices that a point has.

use ad_core::ndarray::{Array3, s};
use ad_core::random::Rng;
use ad_core::{Error, Result, validate};

use super::{Curvature, Kind};
use crate::Point;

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

    /// The term of R that the curvature of one of the model's [parts](crate::Problem::parts) causes.
    /// The terms sum to R.
    pub fn residual_term(&self, part: &str) -> Result<Curvature> {
        let parts = self.problem().parts();
        if !parts.iter().any(|known| known == part) {
            return Err(Error::invalid(format!("part {part:?}"), format!("is not among {parts:?}")));
        }
        Ok(Curvature::new(self, Kind::Term(part.to_owned()), None))
    }

    /// The empirical Fisher matrix: the sum of the per-sample gradients' outer products.
    pub fn empirical_fisher(&self) -> Curvature {
        Curvature::new(self, Kind::EmpiricalFisher, None)
    }

    /// The Fisher matrix estimated from `samples` targets for each row, drawn now from the model. Its mean is G.
    pub fn monte_carlo_fisher(&self, samples: usize, rng: &mut impl Rng) -> Result<Curvature> {
        validate::positive("samples", samples as f64)?;
        let shape = [self.problem().outputs(), samples, self.problem().rows()];
        validate::fits("the sampled targets", &shape, "use fewer samples, or the GGN")?;
        let mut drawn = Array3::zeros(shape);
        for (row, outputs) in self.outputs()?.rows().into_iter().enumerate() {
            for sample in 0..samples {
                self.problem().loss().sample_gradient(&outputs, drawn.slice_mut(s![.., sample, row]), rng)?;
            }
        }
        drawn /= (samples as f64).sqrt();
        Ok(Curvature::new(self, Kind::MonteCarloFisher(samples), Some(drawn.into_dyn().into_shared())))
    }
}

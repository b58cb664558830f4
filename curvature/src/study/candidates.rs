//! Builds each approximation at one point.

use std::ops::Range;

use ad_core::LinearOperator;
use ad_core::ndarray::Array1;
use ad_core::operator::{Diagonal, shifted};
use ad_core::random::{Rng, seeded};

use super::blocks::LazyBlocks;
use super::{Approximation, Study};
use crate::compare::Reference;
use crate::estimate::{End, LanczosOptions, hutchinson_hessian_diag, lanczos};
use crate::structure::KroneckerOptions;
use crate::{Error, Point, Result};

/// A low-rank approximation's eigenpairs must have residuals under this fraction of the greatest.
const LOW_RANK_TOLERANCE: f64 = 1e-2;

/// H or the GGN, with what is known of it so far.
pub(super) struct Known<'a> {
    pub source: &'a dyn LinearOperator,
    pub reference: Reference<'a>,
}

impl Known<'_> {
    /// The dense matrix if there is one, since its products are the cheaper.
    pub fn operator(&self) -> &dyn LinearOperator {
        self.reference.dense().map_or(self.source, |dense| dense)
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        self.reference.diagonal()?.map_or_else(|| self.source.diagonal(), |diagonal| Ok(diagonal.clone()))
    }
}

/// What the approximations at one point are made from.
pub(super) struct Candidates<'a> {
    pub study: &'a Study,
    pub point: &'a Point,
    pub blocks: &'a [Range<usize>],
    pub hessian: Known<'a>,
    pub ggn: Known<'a>,
}

/// An approximation, and the count of numbers that hold it.
type Built<'a> = (Box<dyn LinearOperator + 'a>, usize);

fn triangle(side: usize) -> usize {
    side.saturating_mul(side + 1) / 2
}

impl Candidates<'_> {
    /// The generator of one draw of an approximation. So it is the same whichever others are measured, and independent of the
    /// probes that measure it.
    pub fn rng(&self, approximation: Approximation, draw: usize) -> impl Rng + use<> {
        let mut rng = seeded(self.study.seed);
        rng.set_stream(1 + approximation as u64 + (Approximation::ALL.len() * draw) as u64);
        rng
    }

    pub fn build(&self, approximation: Approximation, draw: usize) -> Result<Built<'_>> {
        let (point, problem, rng) = (self.point, self.point.problem(), &mut self.rng(approximation, draw));
        let (hessian, ggn, dim) = (self.hessian.operator(), self.ggn.operator(), problem.dim());
        let factors =
            |each_row: usize| triangle(dim).min(problem.rows().saturating_mul(each_row).saturating_mul(dim));
        let blocks = |source| -> Built {
            let stored = self.blocks.iter().map(|block| triangle(block.len())).sum();
            (Box::new(LazyBlocks { source, blocks: self.blocks }), stored)
        };
        let diagonal = |entries| -> Result<Built> { Ok((Box::new(Diagonal::new(entries)?), dim)) };
        // Both kinds of factor take the same draw, so that the ladder's step between them is not noise.
        let kronecker =
            KroneckerOptions { seed: self.rng(Approximation::Kfac, draw).next_u64(), ..Default::default() };
        Ok(match approximation {
            Approximation::Ggn => (Box::new(ggn), factors(problem.outputs())),
            Approximation::MonteCarloFisher => (Box::new(point.monte_carlo_fisher(1, rng)?), factors(1)),
            Approximation::EmpiricalFisher => (Box::new(point.empirical_fisher()), factors(1)),
            Approximation::HessianBlocks => blocks(hessian),
            Approximation::GgnBlocks => blocks(ggn),
            Approximation::Ekfac => {
                let ekfac = point.ggn().ekfac_with(kronecker)?;
                let stored = ekfac.stored();
                (Box::new(ekfac), stored)
            }
            Approximation::Kfac => {
                let kfac = point.ggn().kfac_with(kronecker)?;
                let stored = kfac.stored();
                (Box::new(kfac), stored)
            }
            Approximation::GgnLowRank => {
                let rank = self.study.rank.min(dim);
                let is_dense = self.ggn.reference.dense().is_some();
                let limits = LanczosOptions {
                    tolerance: if is_dense { 1e-8 } else { LOW_RANK_TOLERANCE },
                    max_steps: if is_dense || self.study.approximations.is_some() { 100 } else { 16 },
                };
                // Weight decay belongs to every approximation, in all directions.
                let top = lanczos(&shifted(ggn, -problem.decay())?, rank, End::Largest, limits, rng)?;
                let greatest = top.values.fold(0.0, |greatest, value| value.abs().max(greatest));
                if !top.converged
                    && top.residuals.iter().any(|&residual| residual > LOW_RANK_TOLERANCE * greatest)
                {
                    let detail =
                        format!("the top of the GGN's spectrum is too flat for {} steps", limits.max_steps);
                    return Err(Error::NotConverged { what: "Lanczos iteration", detail });
                }
                (Box::new(shifted(top.low_rank()?, problem.decay())?), rank * (dim + 1))
            }
            Approximation::HessianDiagonal => diagonal(self.hessian.diagonal()?)?,
            Approximation::GgnDiagonal => diagonal(self.ggn.diagonal()?)?,
            Approximation::HutchinsonDiagonal => {
                diagonal(hutchinson_hessian_diag(hessian, self.study.probes, rng)?.value)?
            }
        })
    }
}

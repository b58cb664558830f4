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
use crate::{Error, Point, Result};

/// Kronecker factors of more rows are built only on request: a side of 4,096 takes 134 MB, and its eigenvectors more.
const FACTOR_LIMIT: usize = 4096;

/// The most that an exact diagonal may cost in a large matrix-free study, counted in products with H.
pub(super) const DIAGONAL_PRODUCTS: usize = 600;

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
        let too_costly = || {
            Error::invalid("the exact diagonal", format!("would cost more than {DIAGONAL_PRODUCTS} products"))
        };
        self.reference.diagonal()?.cloned().ok_or_else(too_costly)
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
    /// An approximation's own generator. So it is the same whichever others are measured, and independent of the
    /// probes that measure it.
    pub fn rng(&self, approximation: Approximation) -> impl Rng + use<> {
        let mut rng = seeded(self.study.seed);
        rng.set_stream(1 + approximation as u64);
        rng
    }

    pub fn build(&self, approximation: Approximation) -> Result<Built<'_>> {
        let (point, problem, rng) = (self.point, self.point.problem(), &mut self.rng(approximation));
        let (hessian, ggn, dim) = (self.hessian.operator(), self.ggn.operator(), problem.dim());
        let factors = |each_row: usize| triangle(dim).min((problem.rows() * each_row).saturating_mul(dim));
        let blocks = |source| -> Built {
            let stored = self.blocks.iter().map(|block| triangle(block.len())).sum();
            (Box::new(LazyBlocks { source, blocks: self.blocks }), stored)
        };
        let diagonal = |entries| -> Result<Built> { Ok((Box::new(Diagonal::new(entries)?), dim)) };
        Ok(match approximation {
            Approximation::Ggn => (Box::new(ggn), factors(problem.outputs())),
            Approximation::MonteCarloFisher => (Box::new(point.monte_carlo_fisher(1, rng)?), factors(1)),
            Approximation::EmpiricalFisher => (Box::new(point.empirical_fisher()), factors(1)),
            Approximation::HessianBlocks => blocks(hessian),
            Approximation::GgnBlocks => blocks(ggn),
            Approximation::Ekfac => {
                self.require_small_factors()?;
                let ekfac = point.ggn().ekfac()?;
                let stored = ekfac.stored();
                (Box::new(ekfac), stored)
            }
            Approximation::Kfac => {
                self.require_small_factors()?;
                let kfac = point.ggn().kfac()?;
                let stored = kfac.stored();
                (Box::new(kfac), stored)
            }
            Approximation::GgnLowRank => {
                let rank = self.study.rank.min(dim);
                let max_steps = if self.ggn.reference.dense().is_some() { 100 } else { 6 };
                let limits = LanczosOptions { max_steps, ..LanczosOptions::default() };
                // Weight decay belongs to every approximation, in all directions.
                let top = lanczos(&shifted(ggn, -problem.decay())?, rank, End::Largest, limits, rng)?;
                (Box::new(shifted(top.low_rank()?, problem.decay())?), rank * (dim + 1))
            }
            Approximation::HessianDiagonal => diagonal(self.hessian.diagonal()?)?,
            Approximation::GgnDiagonal => diagonal(self.ggn.diagonal()?)?,
            Approximation::HutchinsonDiagonal => {
                diagonal(hutchinson_hessian_diag(hessian, self.study.probes, rng)?.value)?
            }
        })
    }

    fn require_small_factors(&self) -> Result<()> {
        let layers = self.point.problem().layers().iter();
        let sides = layers.map(|layer| (layer.rows.max(layer.columns()), &layer.block.name));
        match sides.max() {
            Some((side, name)) if side > FACTOR_LIMIT && self.study.approximations.is_none() => {
                Err(Error::invalid(
                    "its Kronecker factors",
                    format!(
                        "`{name}` needs one of {side} rows, and those over {FACTOR_LIMIT} are built only on request"
                    ),
                ))
            }
            _ => Ok(()),
        }
    }
}

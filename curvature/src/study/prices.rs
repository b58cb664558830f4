//! What a study's work costs, in the operations of a large matrix product. Work that is bound by memory counts as
//! many as would take as long.

use ad_core::LinearOperator;

use super::{Approximation, Study};
use crate::Point;
use crate::structure::KroneckerOptions;

/// What drawing, checking, copying and summing cost for each entry of a vector, and of a dense matrix.
pub(super) const VECTOR_ENTRY: f64 = 600.0;
pub(super) const DENSE_ENTRY: f64 = 3000.0;
/// What starting a plan costs.
const START: f64 = 5e6;
/// What a Lanczos step costs for each entry of its basis.
const BASIS_ENTRY: f64 = 150.0;
/// Over dim³: all eigenvalues, all eigenvectors too, and the default metrics of one approximation.
const VALUES: f64 = 6.0;
pub(super) const VECTORS: f64 = 14.0;
pub(super) const METRICS: f64 = 3.0;

/// What the pieces of work cost on one problem.
pub(super) struct Prices<'a> {
    pub study: &'a Study,
    pub point: &'a Point,
    pub dim: f64,
    /// One product with H.
    pub product: f64,
}

impl<'a> Prices<'a> {
    pub fn new(study: &'a Study, point: &'a Point) -> Self {
        let dim = point.problem().dim() as f64;
        Self { study, point, dim, product: point.hessian().product_flops() + VECTOR_ENTRY * dim + START }
    }

    pub fn lanczos(&self, runs: usize, steps: usize, product: f64) -> f64 {
        (runs * steps) as f64 * (product + BASIS_ENTRY * steps as f64 * self.dim)
    }

    /// H and the GGN as dense matrices, with their eigenvalues.
    pub fn dense_hessian(&self) -> f64 {
        2.0 * (self.point.hessian().dense_flops()
            + DENSE_ENTRY * self.dim.powi(2)
            + VALUES * self.dim.powi(3))
    }

    pub fn dense_error(&self, kind: Approximation) -> f64 {
        use Approximation::*;
        let build = match kind {
            MonteCarloFisher | EmpiricalFisher => self.point.empirical_fisher().dense_flops(),
            Kfac | Ekfac => self.approximation(kind).0 + self.dim * self.approximation(kind).1,
            _ => 0.0,
        };
        build + DENSE_ENTRY * self.dim.powi(2) + METRICS * self.dim.powi(3)
    }

    /// Without dense matrices: the operations to build it, those of a product, and the vectors that it holds.
    pub fn approximation(&self, kind: Approximation) -> (f64, f64, f64) {
        use Approximation::*;
        let (&Self { study, point, dim, product }, entries) = (self, VECTOR_ENTRY * self.dim);
        match kind {
            Ggn | MonteCarloFisher | EmpiricalFisher => (0.0, product, 0.0),
            HessianBlocks | GgnBlocks => (0.0, point.problem().blocks().len() as f64 * product, 0.0),
            Kfac | Ekfac => {
                let sides = || {
                    let both = point
                        .problem()
                        .layers()
                        .iter()
                        .flat_map(|layer| [layer.rows, layer.columns()].map(|side| (layer, side)));
                    let dense = both.filter(|&(_, side)| side <= KroneckerOptions::default().widest_factor);
                    dense.map(|(layer, side)| (layer.block.indices.len() as f64, side as f64))
                };
                let stored: f64 = sides().map(|(_, side)| side * side).sum();
                // Factors that cannot be priced cannot be built either, and that gives the reason.
                let [factors, bases] =
                    point.ggn().kronecker_flops(&KroneckerOptions::default()).unwrap_or_default();
                let each: f64 = sides().map(|(size, side)| 2.0 * size * side + 10.0 * side * side).sum();
                if kind == Kfac {
                    return (factors, entries + each, stored / dim);
                }
                (factors + bases, entries + 2.0 * each, 3.0 * stored / dim)
            }
            GgnLowRank => {
                let rank = study.rank as f64;
                (self.lanczos(1, 6 * study.rank, product), entries + 4.0 * rank * dim, 6.0 * rank)
            }
            HessianDiagonal => (point.hessian().diagonal_flops(), entries, 1.0),
            GgnDiagonal => (point.ggn().diagonal_flops(), entries, 1.0),
            HutchinsonDiagonal => (study.probes as f64 * product, entries, 4.0),
        }
    }
}

//! Finds the Kronecker factors of a matrix.

use ad_core::ndarray::{ArrayD, Ix2};
use ad_core::random::seeded;
use ad_core::{LinearOperator, Result, Var, einsum};

use super::{Factor, Kfac, KroneckerFactors};
use crate::Curvature;
use crate::kind::Kind;
use crate::layer::{Factors, Layer, Role, Term};
use crate::problem::Trace;

/// An array with no Kronecker structure gets its exact block up to this many entries, 32 MiB, and else its diagonal.
const LARGEST_EXACT_BLOCK: usize = 2048;
/// An eigendecomposition of n rows takes about as long as this many times n³ operations of a matrix product.
const EIGEN_FLOPS: f64 = 20.0;

/// How a weight that meets several vectors in one sample, as in a convolution or a transformer, gets its factors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sharing {
    /// Its positions count as samples. This suits a loss at each position.
    #[default]
    Expand,
    /// Each sample's inputs are averaged over the positions, and its adjoints summed. This suits a model that pools
    /// its positions.
    Reduce,
}

/// Choices for [`Curvature::kfac_with`] and [`Curvature::ekfac_with`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KroneckerOptions {
    /// [`Sharing::Expand`] by default.
    pub sharing: Sharing,
    /// The GGN's factors take a backward pass for each output. Past this many outputs, 128 by default, they come
    /// from one draw of the Monte Carlo Fisher. A custom loss has none, and stays exact.
    pub most_exact_outputs: usize,
    /// Of a factor with more rows than this, 8,192 by default, only the diagonal is kept.
    pub widest_factor: usize,
    /// The seed of that Monte Carlo draw.
    pub seed: u64,
}

impl Default for KroneckerOptions {
    fn default() -> Self {
        Self { sharing: Sharing::Expand, most_exact_outputs: 128, widest_factor: 8192, seed: 0 }
    }
}

impl KroneckerOptions {
    /// Whether a layer's factor of this many rows is small enough to be dense.
    fn is_dense(&self, layer: &Layer, side: usize) -> bool {
        side <= self.widest_factor && (layer.role != Role::Plain || side <= LARGEST_EXACT_BLOCK)
    }
}

/// Sums over one batch for the factors on the rows and on the columns, for each of a layer's terms.
fn record(trace: &Trace, factors: &Factors, passes: usize, options: &KroneckerOptions) -> Vec<Var> {
    let Factors { layer, terms, .. } = factors;
    let is_one_hot =
        |side: usize| terms.iter().all(|term| term.lookup && side == usize::from(!term.transposed));
    let is_dense =
        [0, 1].map(|side| !is_one_hot(side) && options.is_dense(layer, [layer.rows, layer.columns()][side]));
    let both = |term: &Term| {
        let mean =
            |x: Var, axis: usize| if x.dim(axis) > 1 { x.mean_axis(axis) } else { x.remove_axis(axis) };
        let (mut input, mut adjoints) = (mean(term.input_by_group(), 2), term.adjoints);
        if options.sharing == Sharing::Reduce {
            input = mean(input, 1).insert_axis(1);
            adjoints = adjoints.map(|adjoint| adjoint.sum_axis(1).insert_axis(1));
        }
        let (input, [left, right]) = (layer.augmented(input), adjoints);
        let input = trace.weights().map_or(input, |weights| weights.sqrt() * input);
        let side = usize::from(term.transposed);
        let a = einsum(if is_dense[1 - side] { "isn,jsn->ij" } else { "isn,isn->i" }, input, input);
        let b = match is_dense[side] {
            true => {
                let b = einsum("oskn,pskn->op", left, right);
                0.5 * (b + b.t())
            }
            false => einsum("oskn,oskn->o", left, right),
        };
        // Every pass adds the same A.
        let a = a / (input.dim(1) * passes) as f64;
        if term.transposed { [a, b] } else { [b, a] }
    };
    terms.iter().flat_map(both).collect()
}

/// One Kronecker product for a sum of several, Σ Lₜ ⊗ Rₜ: the one with the same two partial traces.
fn combined(mut terms: Vec<[ArrayD<f64>; 2]>) -> [ArrayD<f64>; 2] {
    if terms.len() == 1 {
        return terms.swap_remove(0);
    }
    let trace = |factor: &ArrayD<f64>| {
        factor
            .view()
            .into_dimensionality::<Ix2>()
            .map_or_else(|_| factor.sum(), |matrix| matrix.diag().sum())
            .abs()
    };
    let total: f64 = terms.iter().map(|[left, right]| trace(left) * trace(right)).sum();
    let [left, right] = [0, 1].map(|side| {
        let zeros = ArrayD::zeros(terms[0][side].shape());
        terms.iter().fold(zeros, |sum, term| sum + trace(&term[1 - side]) * &term[side])
    });
    [left, right / total.max(f64::MIN_POSITIVE)]
}

impl Curvature {
    /// KFAC of the GGN or of a Fisher matrix, with the default [options](KroneckerOptions).
    pub fn kfac(&self) -> Result<Kfac> {
        self.kfac_with(KroneckerOptions::default())
    }

    /// KFAC of the GGN or of a Fisher matrix.
    pub fn kfac_with(&self, options: KroneckerOptions) -> Result<Kfac> {
        self.require_factored("KFAC")?;
        if let Some(fisher) = self.stand_in(&options)? {
            return Ok(Kfac { sampled: true, ..fisher.kfac_with(options)? });
        }
        let (problem, name) =
            (self.problem(), ("kfac", [options.sharing as usize, options.widest_factor, 0, 0]));
        let sums = self.run_on_factors(name, &[], |trace, factors| {
            let passes = self.kind.passes(trace.shapes.outputs());
            factors.iter().flat_map(|own| record(trace, own, passes, &options)).collect()
        })?;
        let (mut sums, weight) = (sums.into_iter(), problem.census().weight * problem.scale());
        let factors = |layer: &Layer| {
            let terms = (0..layer.terms()).filter_map(|_| Some([sums.next()?, sums.next()? / weight]));
            let [output, input] = combined(terms.collect()).map(Factor::of);
            KroneckerFactors { input, output, layer: layer.clone() }
        };
        Ok(Kfac {
            factors: problem.layers().iter().map(factors).collect(),
            decay: self.decay(),
            sampled: false,
            precision: problem.computes_in(),
            semidefinite: self.has_root(),
        })
    }

    /// Roughly the floating-point operations of [`kfac_with`](Self::kfac_with), and those that
    /// [`ekfac_with`](Self::ekfac_with) adds to them.
    pub(crate) fn kronecker_flops(&self, options: &KroneckerOptions) -> Result<[f64; 2]> {
        let (problem, stand_in) = (self.problem(), self.stand_in(options)?);
        let rank = stand_in.as_ref().unwrap_or(self).kind.rank(problem.outputs()) as f64;
        let outline = problem.model().outline(&problem.census().inputs[0])?;
        let passes = (1.0 + 0.25 * rank) * self.product_flops();
        Ok(outline.layers.iter().zip(&outline.positions).fold(
            [passes; 2],
            |[kfac, ekfac], (layer, &positions)| {
                let [outputs, inputs] = [layer.rows, layer.columns()]
                    .map(|side| if options.is_dense(layer, side) { side as f64 } else { 0.0 });
                let (vectors, size) = ((problem.rows() * positions) as f64, layer.block.indices.len() as f64);
                let factors = vectors * (rank * outputs * outputs + inputs * inputs);
                let squares = 2.0 * vectors * size * if layer.role == Role::Single { 1.0 } else { rank };
                [
                    kfac + factors,
                    ekfac + 2.0 * factors + squares + EIGEN_FLOPS * (outputs.powi(3) + inputs.powi(3)),
                ]
            },
        ))
    }

    /// The Monte Carlo Fisher that gives this matrix's factors, if it has too many outputs to give its own.
    pub(super) fn stand_in(&self, options: &KroneckerOptions) -> Result<Option<Self>> {
        let is_wide = self.kind == Kind::Ggn
            && self.has_root()
            && self.problem().outputs() > options.most_exact_outputs;
        is_wide.then(|| self.point().monte_carlo_fisher(1, &mut seeded(options.seed))).transpose()
    }
}

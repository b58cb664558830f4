//! Kronecker-factored approximate curvature.

use ad_core::linalg::matmul;
use ad_core::ndarray::{Array1, Array2, ArrayRef1, Axis};
use ad_core::operator::dense_zeros;
use ad_core::{LinearOperator, Result, einsum};

use super::{apply_by_layer, two_sided_flops};
use crate::layer::Layer;
use crate::matrix::{Factors, Recording};
use crate::model::with_rank;
use crate::{Block, Curvature};

/// One layer's block as B ⊗ A, acting on the layer's matrix \[W | b\] as V ↦ B V A.
#[derive(Clone, Debug)]
pub struct KroneckerFactors {
    /// A, the mean of a aᵀ over samples and positions. A bias adds a last entry of 1 to a.
    pub input: Array2<f64>,
    /// B, the sum of (∂f/∂z)ᵀ W (∂f/∂z) over samples and positions, where W is Λ for the GGN.
    pub output: Array2<f64>,
    pub(crate) layer: Layer,
}

impl KroneckerFactors {
    /// The layer's name and parameters.
    pub fn block(&self) -> &Block {
        &self.layer.block
    }

    /// Whether the array has no Kronecker structure, so that A is `[[1]]` and B is its exact block.
    pub fn is_exact(&self) -> bool {
        self.layer.positions == 0
    }
}

/// KFAC: a Kronecker product for each layer, plus weight decay.
///
/// A shared weight, as in a convolution, takes the *expand* form, which treats its positions like samples. An
/// array that is not the weight or bias of a matrix product gets its exact block.
#[derive(Clone, Debug)]
pub struct Kfac {
    /// In the order of the problem's layers.
    factors: Vec<KroneckerFactors>,
    pub(crate) decay: f64,
}

impl Curvature {
    /// KFAC of the GGN or of a Fisher matrix.
    pub fn kfac(&self) -> Result<Kfac> {
        self.require_factored("KFAC")?;
        let problem = self.problem();
        let record = |recording: &Recording| {
            let factors =
                recording.factors(|sample, layer| sample.head.weight.sqrt() * layer.augmented_input());
            let both = |Factors { adjoints: [left, right], input }| {
                let count = problem.total_weight() * problem.scale() * input.dim(1) as f64;
                let output = einsum("oskn,pskn->op", left, right);
                [einsum("isn,jsn->ij", input, input) / count, 0.5 * (output + output.t())]
            };
            factors.into_iter().flat_map(both).collect()
        };
        let mut matrices = self.run(("kfac", [0; 3]), &[], record)?.into_iter().map(with_rank);
        let factors = |layer: &Layer| {
            Some(KroneckerFactors { input: matrices.next()?, output: matrices.next()?, layer: layer.clone() })
        };
        Ok(Kfac { factors: problem.layers().iter().filter_map(factors).collect(), decay: self.decay() })
    }
}

impl Kfac {
    /// Each layer's factors. They do not hold the weight decay.
    pub fn factors(&self) -> &[KroneckerFactors] {
        &self.factors
    }

    /// The arrays that have no Kronecker structure, and so got their exact blocks.
    pub fn exact_blocks(&self) -> Vec<&Block> {
        self.factors.iter().filter(|factors| factors.is_exact()).map(KroneckerFactors::block).collect()
    }

    /// How many numbers it holds.
    pub fn stored(&self) -> usize {
        self.factors.iter().map(|factors| factors.input.len() + factors.output.len()).sum()
    }
}

impl LinearOperator for Kfac {
    fn dim(&self) -> usize {
        self.factors.iter().map(|factors| factors.block().indices.len()).sum()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        let blocks = self.factors.iter().map(|factors| (&factors.layer, factors));
        apply_by_layer(blocks, (self.dim(), self.decay), v, |own, v| {
            matmul(&matmul(&own.output, &v)?, &own.input)
        })
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        let mut dense = dense_zeros(self.dim())?;
        dense.diag_mut().fill(self.decay);
        for KroneckerFactors { input, output, layer } in &self.factors {
            for ((i, k), b) in output.indexed_iter() {
                input
                    .indexed_iter()
                    .for_each(|((j, l), a)| dense[[layer.index(i, j), layer.index(k, l)]] += b * a);
            }
        }
        Ok(dense)
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        let mut diagonal = Array1::from_elem(self.dim(), self.decay);
        for KroneckerFactors { input, output, layer } in &self.factors {
            layer.add_to(&mut diagonal, &(&output.diag().insert_axis(Axis(1)) * &input.diag()));
        }
        Ok(diagonal)
    }

    fn product_flops(&self) -> f64 {
        two_sided_flops(self.factors.iter().map(|factors| &factors.layer))
    }

    fn dense_flops(&self) -> f64 {
        (self.dim() as f64).powi(2)
    }

    fn diagonal_flops(&self) -> f64 {
        self.dim() as f64
    }
}

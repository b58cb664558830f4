//! Kronecker-factored approximate curvature.

use ad_core::ndarray::{Array1, Array2, ArrayRef1, Axis};
use ad_core::operator::dense_zeros;
use ad_core::{LinearOperator, Precision, Result};

use super::{Factor, apply_by_layer, two_sided_flops};
use crate::Block;
use crate::layer::{Layer, Role};

/// One layer's block as B ⊗ A, acting on the layer's matrix \[W | b\] as V ↦ B V A.
///
/// An embedding's W is the transpose of its table.
#[derive(Clone, Debug)]
pub struct KroneckerFactors {
    /// A, the mean of a aᵀ over samples and positions. A bias adds a last entry of 1 to a.
    pub input: Factor,
    /// B, the sum of (∂f/∂z)ᵀ W (∂f/∂z) over samples and positions, where W is Λ for the GGN.
    pub output: Factor,
    pub(crate) layer: Layer,
}

impl KroneckerFactors {
    /// The layer's name and parameters.
    pub fn block(&self) -> &Block {
        &self.layer.block
    }

    /// Whether the weight is used in several ways, as an embedding that is also the head is. Each has its own B ⊗ A,
    /// and these factors give the one Kronecker product with the same partial traces as their sum.
    pub fn is_mixed(&self) -> bool {
        self.layer.terms() > 1
    }

    /// Whether the array has no Kronecker structure, so that A is `[[1]]` and B is its exact block.
    pub fn is_exact(&self) -> bool {
        self.layer.role == Role::Plain && matches!(self.output, Factor::Dense(_))
    }
}

/// KFAC: a Kronecker product for each layer, plus weight decay.
///
/// An array that is not an embedding, or the weight or bias of a matrix product, gets its exact block, or its exact
/// diagonal if it has more than 2,048 entries. See [`KroneckerOptions`](super::KroneckerOptions) for the rest.
#[derive(Clone, Debug)]
pub struct Kfac {
    /// In the order of the problem's layers.
    pub(super) factors: Vec<KroneckerFactors>,
    pub(super) decay: f64,
    pub(super) sampled: bool,
    pub(super) precision: Precision,
    /// Whether the factors are Gram matrices, so that a negative eigenvalue is a rounded zero.
    pub(super) semidefinite: bool,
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

    /// The arrays that have no Kronecker structure and are large, and so got their diagonals.
    pub fn diagonal_blocks(&self) -> Vec<&Block> {
        let is_diagonal = |own: &&KroneckerFactors| own.layer.role == Role::Plain && !own.is_exact();
        self.factors.iter().filter(is_diagonal).map(KroneckerFactors::block).collect()
    }

    /// Whether the GGN had too many outputs, so that these are the factors of one draw of the Monte Carlo Fisher.
    pub fn is_sampled(&self) -> bool {
        self.sampled
    }

    /// How many numbers it holds.
    pub fn stored(&self) -> usize {
        self.factors.iter().map(|factors| factors.input.stored() + factors.output.stored()).sum()
    }
}

impl LinearOperator for Kfac {
    fn dim(&self) -> usize {
        self.factors.iter().map(|factors| factors.block().indices.len()).sum()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        let blocks = self.factors.iter().map(|factors| (&factors.layer, factors));
        apply_by_layer(blocks, (self.dim(), self.decay), v, |own, v| {
            own.input.times(own.output.times(v, Axis(0))?, Axis(1))
        })
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        let mut dense = dense_zeros(self.dim())?;
        dense.diag_mut().fill(self.decay);
        for KroneckerFactors { input, output, layer } in &self.factors {
            let input = input.to_dense()?;
            for ((i, k), b) in output.to_dense()?.indexed_iter() {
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
            layer.add_to(&mut diagonal, &(output.diagonal().insert_axis(Axis(1)) * input.diagonal()));
        }
        Ok(diagonal)
    }

    fn product_flops(&self) -> f64 {
        self.factors
            .iter()
            .map(|own| two_sided_flops(&own.layer, [own.output.stored(), own.input.stored()]))
            .sum()
    }

    fn dense_flops(&self) -> f64 {
        (self.dim() as f64).powi(2)
    }

    fn diagonal_flops(&self) -> f64 {
        self.dim() as f64
    }
}

//! KFAC with corrected eigenvalues.

use ad_core::linalg::{matmul, symmetric_eigen};
use ad_core::ndarray::{Array1, Array2, ArrayRef1};
use ad_core::{Error, LinearOperator, Result, Var, einsum, validate};

use super::{Kfac, KroneckerFactors, apply_by_layer, two_sided_flops};
use crate::layer::Layer;
use crate::matrix::{Factors, Recording, squares};
use crate::model::with_rank;
use crate::{Block, Curvature};

/// One layer's block, which is diagonal in the basis U ⊗ V: it maps the layer's matrix X to U (S ∘ Uᵀ X V) Vᵀ.
#[derive(Clone, Debug)]
pub(crate) struct EigenBlock {
    pub layer: Layer,
    /// U.
    pub output_basis: Array2<f64>,
    /// V.
    pub input_basis: Array2<f64>,
    /// S, as rows × columns.
    pub values: Array2<f64>,
}

impl Kfac {
    /// Each layer's block, in its own eigenvectors.
    pub(crate) fn eigen_blocks(&self) -> Result<Vec<EigenBlock>> {
        self.factors().iter().map(EigenBlock::of).collect()
    }

    /// (K + damping · I)⁻¹, where K is this matrix with its weight decay. The damping is added to the Kronecker
    /// product itself, and not to its factors. A sum that is singular up to rounding is an error.
    pub fn inverse(&self, damping: f64) -> Result<Ekfac> {
        Ekfac { blocks: self.eigen_blocks()?, decay: self.decay }.inverse(damping)
    }
}

impl EigenBlock {
    /// The eigendecomposition of a Kronecker product.
    fn of(factors: &KroneckerFactors) -> Result<Self> {
        let (output, input) = (symmetric_eigen(&factors.output)?, symmetric_eigen(&factors.input)?);
        let shape = (output.values.len(), input.values.len());
        let values = Array2::from_shape_fn(shape, |(i, j)| output.values[i] * input.values[j]);
        Ok(Self {
            layer: factors.layer.clone(),
            output_basis: output.vectors,
            input_basis: input.vectors,
            values,
        })
    }
}

/// EKFAC: the eigenvectors of [`Kfac`], with the exact matrix's diagonal in that basis as
/// eigenvalues, plus weight decay. In Frobenius norm it is never further from the exact blocks than KFAC is.
#[derive(Clone, Debug)]
pub struct Ekfac {
    pub(crate) blocks: Vec<EigenBlock>,
    pub(crate) decay: f64,
}

impl Curvature {
    /// EKFAC of the GGN or of a Fisher matrix.
    pub fn ekfac(&self) -> Result<Ekfac> {
        self.require_factored("EKFAC")?;
        let mut blocks = self.kfac()?.eigen_blocks()?;
        let record = |recording: &Recording| {
            let factors = recording.factors(|_, layer| layer.augmented_input());
            let rotated = |(own, bases): (Factors, &[Var])| {
                let adjoints = own.adjoints.map(|adjoint| einsum("op,oskn->pskn", bases[0], adjoint));
                squares(adjoints, einsum("ij,isn->jsn", bases[1], own.input))
            };
            factors.into_iter().zip(recording.extra.chunks(2)).map(rotated).collect()
        };
        let bases = blocks.iter().flat_map(|block| [&block.output_basis, &block.input_basis]);
        let bases: Vec<_> = bases.map(|basis| basis.view().into_dyn()).collect();
        let values = self.run(("ekfac", [0; 3]), &bases, record)?;
        blocks.iter_mut().zip(values).for_each(|(block, values)| block.values = with_rank(values));
        Ok(Ekfac { blocks, decay: self.decay() })
    }
}

impl Ekfac {
    /// (E + damping · I)⁻¹, where E is this matrix with its weight decay. It has the same eigenvectors. A sum that
    /// is singular up to rounding is an error.
    pub fn inverse(&self, damping: f64) -> Result<Self> {
        validate::non_negative("damping", damping)?;
        let mut blocks = self.blocks.clone();
        for EigenBlock { layer, values, .. } in &mut blocks {
            *values += self.decay + damping;
            let least = values.fold(f64::INFINITY, |least, &value| least.min(value));
            let greatest = values.fold(0.0, |greatest, &value| value.max(greatest));
            let rounding = f64::EPSILON * (values.nrows() + values.ncols()) as f64 * greatest;
            if least <= rounding.max(f64::MIN_POSITIVE) {
                let what =
                    format!("the block of {:?}, up to rounding (raise the damping),", layer.block.name);
                return Err(Error::Indefinite { what, least_eigenvalue: least });
            }
            values.mapv_inplace(f64::recip);
        }
        Ok(Self { blocks, decay: 0.0 })
    }

    /// The arrays that have no Kronecker structure, and so got their exact blocks.
    pub fn exact_blocks(&self) -> Vec<&Block> {
        self.layers().filter(|layer| layer.positions == 0).map(|layer| &layer.block).collect()
    }

    /// How many numbers it holds.
    pub fn stored(&self) -> usize {
        self.blocks.iter().map(|own| own.output_basis.len() + own.input_basis.len() + own.values.len()).sum()
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.blocks.iter().map(|block| &block.layer)
    }
}

impl LinearOperator for Ekfac {
    fn dim(&self) -> usize {
        self.blocks.iter().map(|block| block.values.len()).sum()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        apply_by_layer(self.layers().zip(&self.blocks), (self.dim(), self.decay), v, |own, v| {
            let rotated = matmul(&matmul(&own.output_basis.t(), &v)?, &own.input_basis)? * &own.values;
            matmul(&matmul(&own.output_basis, &rotated)?, &own.input_basis.t())
        })
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        let mut diagonal = Array1::from_elem(self.dim(), self.decay);
        for own in &self.blocks {
            let spread = matmul(&own.output_basis.pow2(), &own.values)?;
            own.layer.add_to(&mut diagonal, &matmul(&spread, &own.input_basis.pow2().t())?);
        }
        Ok(diagonal)
    }

    fn product_flops(&self) -> f64 {
        2.0 * two_sided_flops(self.layers())
    }

    fn diagonal_flops(&self) -> f64 {
        two_sided_flops(self.layers())
    }
}

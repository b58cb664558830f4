//! KFAC with corrected eigenvalues.

use ad_core::linalg::matmul;
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayView2, Axis};
use ad_core::{LinearOperator, Precision, Result, Task, validate};

use super::{Kfac, KroneckerFactors, KroneckerOptions, apply_by_layer, rounding, singular, two_sided_flops};
use crate::layer::{Factors, Layer, Role};
use crate::model::with_rank;
use crate::{Block, Curvature};

/// One layer's block, which is diagonal in the basis U ⊗ V: it maps the layer's matrix X to U (S ∘ Uᵀ X V) Vᵀ.
#[derive(Clone, Debug)]
pub(crate) struct EigenBlock {
    pub layer: Layer,
    /// U and V. That of a diagonal factor is the identity, and is `None`.
    pub bases: [Option<Array2<f64>>; 2],
    /// S, as rows × columns.
    pub values: Array2<f64>,
}

/// Uᵀ X V.
fn rotated(x: Array2<f64>, [left, right]: [Option<ArrayView2<f64>>; 2]) -> Result<Array2<f64>> {
    let x = if let Some(left) = left { matmul(&left.t(), &x)? } else { x };
    if let Some(right) = right { matmul(&x, &right) } else { Ok(x) }
}

impl Kfac {
    /// The same matrix, in each layer's eigenvectors.
    pub(crate) fn decomposed(&self) -> Result<Ekfac> {
        let floor = if self.semidefinite { 0.0 } else { f64::NEG_INFINITY };
        let task = Task::start("eigendecompositions", self.stored());
        let block = |own: &KroneckerFactors| {
            task.next(own.input.stored() + own.output.stored()).and_then(|()| EigenBlock::of(own, floor))
        };
        let blocks = self.factors().iter().map(block).collect::<Result<_>>()?;
        Ok(Ekfac { blocks, decay: self.decay, sampled: self.sampled, precision: self.precision })
    }

    /// (K + damping · I)⁻¹, where K is this matrix with its weight decay. The damping is added to the Kronecker
    /// product itself, and not to its factors. A sum that is singular up to rounding is an error.
    pub fn inverse(&self, damping: f64) -> Result<Ekfac> {
        self.decomposed()?.inverse(damping)
    }
}

impl EigenBlock {
    /// The eigendecomposition of a Kronecker product, whose factors have no eigenvalue below `floor`.
    fn of(factors: &KroneckerFactors, floor: f64) -> Result<Self> {
        let ((output, left), (input, right)) = (factors.output.eigen()?, factors.input.eigen()?);
        let [output, input] = [output, input].map(|values| values.mapv(|value| value.max(floor)));
        let values = &output.insert_axis(Axis(1)) * &input;
        Ok(Self { layer: factors.layer.clone(), bases: [left, right], values })
    }

    fn stored_bases(&self) -> [usize; 2] {
        self.bases.each_ref().map(|basis| basis.as_ref().map_or(0, |basis| basis.len()))
    }
}

/// EKFAC: the eigenvectors of [`Kfac`], with the exact matrix's diagonal in that basis as
/// eigenvalues, plus weight decay. In Frobenius norm it is never further from the exact blocks than KFAC is.
#[derive(Clone, Debug)]
pub struct Ekfac {
    pub(crate) blocks: Vec<EigenBlock>,
    pub(crate) decay: f64,
    pub(crate) sampled: bool,
    pub(crate) precision: Precision,
}

impl Curvature {
    /// EKFAC of the GGN or of a Fisher matrix, with the default [options](KroneckerOptions).
    pub fn ekfac(&self) -> Result<Ekfac> {
        self.ekfac_with(KroneckerOptions::default())
    }

    /// EKFAC of the GGN or of a Fisher matrix.
    pub fn ekfac_with(&self, options: KroneckerOptions) -> Result<Ekfac> {
        self.require_factored("EKFAC")?;
        if let Some(fisher) = self.stand_in(&options)? {
            return Ok(Ekfac { sampled: true, ..fisher.ekfac_with(options)? });
        }
        let task = Task::start("EKFAC", 3);
        let kfac = task.next(1).and_then(|()| self.kfac_with(options))?;
        let mut ekfac = task.next(1).and_then(|()| kfac.decomposed())?;
        drop(kfac);
        task.next(1)?;
        let bases = ekfac.blocks.iter().flat_map(|block| &block.bases).flatten();
        let bases: Vec<_> = bases.map(|basis| basis.view().into_dyn()).collect();
        let values =
            self.run_on_factors(("ekfac", [options.widest_factor, 0, 0, 0]), &bases, |trace, factors| {
                let mut given = trace.extra.iter().copied();
                let squares = |(own, block): (&Factors, &EigenBlock)| {
                    let bases = block.bases.each_ref().map(|basis| basis.as_ref().and_then(|_| given.next()));
                    own.augmented().rotated(bases).squares()
                };
                factors.iter().zip(&ekfac.blocks).map(squares).collect()
            })?;
        ekfac.blocks.iter_mut().zip(values).for_each(|(block, values)| block.values = with_rank(values));
        Ok(ekfac)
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
            let zero =
                rounding(self.precision, self.decay + damping, values.nrows() + values.ncols()) * greatest;
            if least <= zero.max(f64::MIN_POSITIVE) {
                return Err(singular(&layer.block, least));
            }
            values.mapv_inplace(f64::recip);
        }
        Ok(Self { blocks, decay: 0.0, ..*self })
    }

    /// The arrays that have no Kronecker structure, and so got their exact blocks.
    pub fn exact_blocks(&self) -> Vec<&Block> {
        self.plain().filter(|own| own.bases[0].is_some()).map(|own| &own.layer.block).collect()
    }

    /// The arrays that have no Kronecker structure and are large, and so got their diagonals.
    pub fn diagonal_blocks(&self) -> Vec<&Block> {
        self.plain().filter(|own| own.bases[0].is_none()).map(|own| &own.layer.block).collect()
    }

    /// Whether the GGN had too many outputs, so that this is EKFAC of one draw of the Monte Carlo Fisher.
    pub fn is_sampled(&self) -> bool {
        self.sampled
    }

    /// How many numbers it holds.
    pub fn stored(&self) -> usize {
        self.blocks.iter().map(|own| own.stored_bases().iter().sum::<usize>() + own.values.len()).sum()
    }

    fn plain(&self) -> impl Iterator<Item = &EigenBlock> {
        self.blocks.iter().filter(|block| block.layer.role == Role::Plain)
    }
}

impl LinearOperator for Ekfac {
    fn dim(&self) -> usize {
        self.blocks.iter().map(|block| block.values.len()).sum()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        apply_by_layer(
            self.blocks.iter().map(|own| (&own.layer, own)),
            (self.dim(), self.decay),
            v,
            |own, v| {
                let bases = own.bases.each_ref().map(|basis| basis.as_ref().map(|basis| basis.view()));
                rotated(
                    rotated(v, bases)? * &own.values,
                    bases.map(|basis| basis.map(ArrayView2::reversed_axes)),
                )
            },
        )
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        let mut diagonal = Array1::from_elem(self.dim(), self.decay);
        for own in &self.blocks {
            let squares = own.bases.each_ref().map(|basis| basis.as_ref().map(|basis| basis.pow2()));
            let transposed = squares.each_ref().map(|square| square.as_ref().map(|square| square.t()));
            own.layer.add_to(&mut diagonal, &rotated(own.values.clone(), transposed)?);
        }
        Ok(diagonal)
    }

    fn product_flops(&self) -> f64 {
        2.0 * self.diagonal_flops()
    }

    fn diagonal_flops(&self) -> f64 {
        self.blocks
            .iter()
            .map(|own| two_sided_flops(&own.layer, own.stored_bases()) + own.values.len() as f64)
            .sum()
    }
}

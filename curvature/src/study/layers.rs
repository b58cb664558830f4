//! Norms, traces and spectra layer by layer. Only a few numbers are kept of each product, so any size of model fits.

use std::ops::Range;

use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, s};
use ad_core::operator::{checked_product, from_fn};
use ad_core::random::seeded;
use ad_core::{LinearOperator, Task};
use serde::Serialize;

use super::candidates::Known;
use crate::Result;
use crate::compare::{CompareOptions, Extremes, Measurement, Reference, Rows};
use crate::estimate::Probes;
use crate::estimate::statistics::Mean;

/// One layer's part in H and in the residual R = H − GGN.
#[derive(Clone, Debug, Serialize)]
pub struct LayerSummary {
    /// The Frobenius norm of the layer's rows of H. The squares of all layers' sum to ‖H‖².
    pub frobenius: Measurement,
    /// The same for R.
    pub residual_frobenius: Measurement,
    /// The trace of the layer's diagonal block of H.
    pub trace: Measurement,
    /// That block's least eigenvalue, at the last checkpoint, if it was affordable and was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub least_eigenvalue: Option<Measurement>,
    /// Its greatest, likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub greatest_eigenvalue: Option<Measurement>,
}

/// For each probe z and each layer, the length of the layer's part of A z and its inner product with z. A dense
/// matrix has one row, of its layers' norms and traces.
pub(super) struct Profile<'a> {
    rows: Rows,
    blocks: &'a [Range<usize>],
    lengths: Array2<f64>,
    forms: Array2<f64>,
}

impl<'a> Profile<'a> {
    /// One with no probes yet.
    pub fn new(blocks: &'a [Range<usize>]) -> Self {
        let empty = Array2::zeros((0, blocks.len()));
        Self { rows: Rows::Probed, blocks, lengths: empty.clone(), forms: empty }
    }

    pub fn dense(matrix: &ArrayRef2<f64>, blocks: &'a [Range<usize>]) -> Self {
        let mut profile = Self { rows: Rows::Dense, ..Self::new(blocks) };
        profile.push(|own| [norm(&matrix.slice(s![own.clone(), ..])), matrix.diag().slice(s![own]).sum()]);
        profile
    }

    /// From the shared probes, one at a time. `kept` has their products, if those are at hand.
    pub fn probed(
        operator: &dyn LinearOperator,
        kept: Option<&Array2<f64>>,
        blocks: &'a [Range<usize>],
        options: &CompareOptions,
    ) -> Result<Self> {
        let (mut profile, mut rng) = (Self::new(blocks), seeded(options.seed));
        let task = Task::start("probes", options.probes);
        for index in 0..options.probes {
            task.next(1)?;
            let z = Probes::Rademacher.draw(1, operator.dim(), &mut rng)?.remove_axis(Axis(0));
            match kept {
                Some(products) => profile.add(&z, &products.row(index)),
                None => profile.add(&z, &checked_product(operator, &z)?),
            }
        }
        Ok(profile)
    }

    pub fn add(&mut self, probe: &ArrayRef1<f64>, product: &ArrayRef1<f64>) {
        self.push(|own| {
            let part = product.slice(s![own.clone()]);
            [norm(&part), probe.slice(s![own]).dot(&part)]
        });
    }

    fn push(&mut self, of_block: impl Fn(Range<usize>) -> [f64; 2]) {
        let figures: Array2<f64> = self.blocks.iter().cloned().map(of_block).collect::<Vec<_>>().into();
        for (array, row) in [&mut self.lengths, &mut self.forms].into_iter().zip(figures.columns()) {
            array.push_row(row).expect("a row has one figure for each layer");
        }
    }

    pub fn frobenius(&self) -> Measurement {
        self.rows.norm(&self.lengths)
    }

    /// This matrix's Frobenius norm over another's.
    pub fn relative_to(&self, other: &Self) -> Measurement {
        self.rows.relative_norm(&self.lengths, &other.lengths)
    }

    pub fn trace(&self) -> Measurement {
        self.rows.measured(Mean::of(&self.forms.sum_axis(Axis(1))))
    }

    /// The trace of this matrix less another.
    pub fn trace_without(&self, other: &Self) -> Measurement {
        self.rows.measured(Mean::of(&(&self.forms - &other.forms).sum_axis(Axis(1))))
    }

    /// Each layer's figures, with this as H's profile.
    pub fn layers(&self, residual: &Self) -> Vec<LayerSummary> {
        let summary = |layer: usize| LayerSummary {
            frobenius: self.rows.norm(&self.lengths.slice(s![.., layer..=layer])),
            residual_frobenius: self.rows.norm(&residual.lengths.slice(s![.., layer..=layer])),
            trace: self.rows.measured(Mean::of(&self.forms.column(layer))),
            least_eigenvalue: None,
            greatest_eigenvalue: None,
        };
        (0..self.blocks.len()).map(summary).collect()
    }
}

impl LayerSummary {
    /// Finds the ends of the spectrum of the layer's diagonal block.
    pub(super) fn find_ends(
        &mut self,
        hessian: &Known,
        own: &Range<usize>,
        options: &CompareOptions,
    ) -> Result<()> {
        let ends = |block: &dyn LinearOperator| Reference::new(block, options.clone())?.extremes();
        let Extremes { least, greatest } = match hessian.reference.dense() {
            Some(dense) => ends(&dense.slice(s![own.clone(), own.clone()]))?,
            None => ends(&from_fn(own.len(), |v| {
                let mut whole = Array1::zeros(hessian.source.dim());
                whole.slice_mut(s![own.clone()]).assign(v);
                Ok(hessian.source.apply(&whole)?.slice(s![own.clone()]).to_owned())
            }))?,
        };
        [self.least_eigenvalue, self.greatest_eigenvalue] = [least, greatest].map(Measurement::if_converged);
        Ok(())
    }
}

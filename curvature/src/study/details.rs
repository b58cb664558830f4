//! The arrays behind a report's figures.

use std::ops::Range;

use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, Array2, Axis};
use ad_core::random::seeded;

use super::Approximation;
use super::candidates::{Candidates, Known};
use super::work::Work;
use crate::Result;
use crate::compare::Measurement;
use crate::estimate::statistics::quotient;
use crate::estimate::{Estimate, Probes, QuadratureOptions, hutchinson_hessian_diag, spectral_density};

/// A matrix-free study finds this many rows of H and of the GGN, at one product each.
pub(super) const SAMPLED_ROWS: usize = 48;
pub(super) const QUADRATURE: QuadratureOptions =
    QuadratureOptions { probes: 4, steps: 24, distribution: Probes::Rademacher };

/// H and the GGN at the last checkpoint, in the forms that figures need. What the budget left out is `None`.
#[derive(Clone, Debug, Default)]
pub struct Details {
    /// Their entries.
    pub matrices: Option<Matrices>,
    /// Their eigenvalues: H's, and then the GGN's.
    pub spectra: Option<[Spectrum; 2]>,
    /// Their diagonals, and Hutchinson's estimate of H's.
    pub diagonals: Option<Diagonals>,
}

/// Exact entries: all of them, or in a matrix-free study those of a few evenly spaced parameters from each layer.
#[derive(Clone, Debug)]
pub struct Matrices {
    /// H's.
    pub hessian: Array2<f64>,
    /// The GGN's.
    pub ggn: Array2<f64>,
    /// Each layer's rows in these two arrays, in the order of [`StudyResults::blocks`](super::StudyResults::blocks).
    pub blocks: Vec<Range<usize>>,
}

/// The eigenvalues of a matrix.
#[derive(Clone, Debug)]
pub enum Spectrum {
    /// Every eigenvalue, in ascending order.
    Exact(Array1<f64>),
    /// Counts from stochastic Lanczos quadrature, from the largest magnitude down to the least that it resolves.
    Estimated(Vec<EigenvalueCounts>),
}

/// How many eigenvalues lie beyond a magnitude t. A quadrature needs a smooth step, so λ counts as λ⁸ / (λ⁸ + t⁸).
#[derive(Clone, Copy, Debug)]
pub struct EigenvalueCounts {
    /// t.
    pub magnitude: f64,
    /// Those above t.
    pub positive: Measurement,
    /// Those below −t.
    pub negative: Measurement,
}

/// Three diagonals. An exact one is `None` where a matrix-free study cannot afford it.
#[derive(Clone, Debug)]
pub struct Diagonals {
    /// H's exact diagonal d.
    pub hessian: Option<Array1<f64>>,
    /// The GGN's exact diagonal.
    pub ggn: Option<Array1<f64>>,
    /// Hutchinson's estimate of d.
    pub hutchinson: Estimate<Array1<f64>>,
    /// Numbers of probes m, each with the error ‖d̂ − d‖ / ‖d‖ of an estimate from that many. It is empty without d.
    pub errors_by_probes: Vec<(usize, f64)>,
}

impl Candidates<'_> {
    pub(super) fn details(&self, begin: &mut dyn FnMut(Work) -> Result<bool>) -> Result<Details> {
        let spectra = || -> Result<_> { Ok([self.spectrum(&self.hessian)?, self.spectrum(&self.ggn)?]) };
        Ok(Details {
            matrices: begin(Work::Entries)?.then(|| self.matrices()).transpose()?,
            spectra: begin(Work::Spectra)?.then(spectra).transpose()?,
            diagonals: begin(Work::Diagonals)?.then(|| self.diagonals()).transpose()?,
        })
    }

    fn matrices(&self) -> Result<Matrices> {
        if let (Some(hessian), Some(ggn)) = (self.hessian.reference.dense(), self.ggn.reference.dense()) {
            return Ok(Matrices { hessian: hessian.clone(), ggn: ggn.clone(), blocks: self.blocks.to_vec() });
        }
        let (mut indices, mut blocks) = (Vec::new(), Vec::new());
        for (position, block) in self.blocks.iter().enumerate() {
            let start = indices.len();
            let count = (SAMPLED_ROWS * (position + 1) / self.blocks.len() - start).min(block.len());
            indices.extend((0..count).map(|index| block.start + (2 * index + 1) * block.len() / (2 * count)));
            blocks.push(start..indices.len());
        }
        let mut units = Array2::zeros((indices.len(), self.hessian.source.dim()));
        for (row, &index) in indices.iter().enumerate() {
            units[[row, index]] = 1.0;
        }
        let entries =
            |known: &Known| known.source.apply_rows(&units).map(|rows| rows.select(Axis(1), &indices));
        Ok(Matrices { hessian: entries(&self.hessian)?, ggn: entries(&self.ggn)?, blocks })
    }

    fn spectrum(&self, known: &Known) -> Result<Spectrum> {
        if let Some(values) = known.reference.eigenvalues()? {
            return Ok(Spectrum::Exact(values.clone()));
        }
        let density = spectral_density(known.source, QUADRATURE, &mut seeded(self.study.seed))?;
        let count = |threshold: f64| -> Result<Measurement> {
            let step = |x: f64| 1.0 - (1.0 + (x / threshold).max(0.0).powi(8)).recip();
            let Estimate { value, standard_error, residual, converged, .. } = density.trace_of(step)?;
            let count = Measurement { value, standard_error: Some(standard_error), residual, converged };
            // With no node on one side of zero, the probes agree on a count that none of them has measured.
            Ok(count.resting_on(Measurement { converged: value > 0.0, ..count }))
        };
        let (least, greatest) = density.range();
        let magnitudes = Array1::logspace(10.0, 0.0, -3.0, 25) * greatest.max(-least);
        let mut counts = Vec::new();
        for magnitude in magnitudes.into_iter().take_while(|magnitude| magnitude.is_normal()) {
            let (positive, negative) = (count(magnitude)?, count(-magnitude)?);
            // Near zero, one node stands for the whole bulk. There the counts move with the number of steps.
            let moved: f64 = positive.residual.into_iter().chain(negative.residual).sum();
            if moved > 1.0 + 0.1 * (positive.value + negative.value) {
                break;
            }
            counts.push(EigenvalueCounts { magnitude, positive, negative });
        }
        Ok(Spectrum::Estimated(counts))
    }

    fn diagonals(&self) -> Result<Diagonals> {
        let (operator, rng) = (self.hessian.operator(), &mut self.rng(Approximation::HutchinsonDiagonal, 0));
        let hutchinson = hutchinson_hessian_diag(operator, self.study.probes, rng)?;
        let exact = self.hessian.reference.diagonal()?;
        let mut errors_by_probes = Vec::new();
        if let Some(exact) = exact {
            let most = if self.hessian.reference.dense().is_some() { 1024 } else { 16 };
            let counts = std::iter::successors(Some(1), |&count| (count < most).then_some(2 * count));
            for count in counts {
                let estimate = hutchinson_hessian_diag(operator, count, rng)?.value;
                errors_by_probes.push((count, quotient(norm(&(estimate - exact)), norm(exact))));
            }
        }
        let ggn = self.ggn.reference.diagonal()?.cloned();
        Ok(Diagonals { hessian: exact.cloned(), ggn, hutchinson, errors_by_probes })
    }
}

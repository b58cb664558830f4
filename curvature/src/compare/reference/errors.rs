//! Another matrix measured against the reference.

use std::borrow::Cow;

use ad_core::linalg::symmetrize;
use ad_core::ndarray::{Array2, s};
use ad_core::operator::difference;
use ad_core::{LinearOperator, validate};

use super::{Reference, Region, block_pairs};
use crate::Result;
use crate::compare::entries::{DiagonalSamples, Rows, probe, relative_diagonal};
use crate::compare::matrix::{Matrix, cached};
use crate::compare::newton::Step;
use crate::compare::spectrum::{self, Top};
use crate::compare::{Attribution, BlockError, Comparison, Extremes, Measurement, Method, Metric, Pair};

type CowMatrix<'a> = Cow<'a, Array2<f64>>;

/// A and B − A, as dense matrices or as products with the same probes.
struct Gap<'a> {
    rows: Rows,
    reference: &'a Array2<f64>,
    error: Array2<f64>,
}

impl Reference<'_> {
    /// Measures an approximation B against A.
    pub fn compare(&self, approximation: &dyn LinearOperator) -> Result<Comparison> {
        Ok(self.compare_keeping(approximation)?.0)
    }

    /// The comparison, and B in the form that it was compared in: dense, or its products with the shared probes.
    pub(crate) fn compare_keeping(
        &self,
        approximation: &dyn LinearOperator,
    ) -> Result<(Comparison, Array2<f64>)> {
        let (before, options) = (self.products(), &self.options);
        let other = self.other("approximation", approximation)?;
        let gap = self.gap(&other, 0)?;
        let wanted = |metric| options.wants(metric).then_some(());
        let negative_curvature = wanted(Metric::NegativeCurvature).map(|()| -> Result<_> {
            let approximation =
                spectrum::negative_curvature(&other, || spectrum::extremes(&other, options), options)?;
            Ok(Pair { reference: self.negative_curvature()?, approximation })
        });
        let spectral = wanted(Metric::Spectral).map(|()| self.spectral(&self.regions[0], &other, &gap));
        let diagonal = wanted(Metric::Diagonal).map(|()| self.diagonal_error(&other, &gap));
        let blocks = options.wants_blocks().then(|| self.blocks(&other, &gap));
        let (frobenius, relative_frobenius) =
            (gap.rows.norm(&gap.error), gap.rows.relative_norm(&gap.error, gap.reference));
        let Gap { error, reference, .. } = gap;
        let probed = other.dense.is_none().then(move || error + reference);

        let top = wanted(Metric::TopEigenpairs).map(|()| self.top()?.against(Top::of(&other, options)?));
        let newton_step = wanted(Metric::NewtonStep).map(|()| -> Result<_> {
            let step = self.step()?;
            Ok(step.against(&Step::of(&other, step.damping, options)?))
        });
        let comparison = Comparison {
            relative_frobenius,
            frobenius,
            relative_spectral: spectral.transpose()?,
            relative_diagonal: diagonal.transpose()?,
            blocks: blocks.transpose()?,
            top_eigenpairs: top.transpose()?,
            negative_curvature: negative_curvature.transpose()?,
            newton_step: newton_step.transpose()?,
            products: self.products() - before + other.products(),
        };
        Ok((comparison, other.dense.or(probed).unwrap_or_default()))
    }

    /// ‖A − B‖_F / ‖A‖_F alone.
    pub(crate) fn relative_frobenius(&self, approximation: &dyn LinearOperator) -> Result<Measurement> {
        let gap = self.gap(&self.other("approximation", approximation)?, 0)?;
        Ok(gap.rows.relative_norm(&gap.error, gap.reference))
    }

    /// Measures one term T of A, such as the part of the residual that one layer causes.
    pub fn attribute(&self, term: &dyn LinearOperator) -> Result<Attribution> {
        let before = self.products();
        let term = self.other("term", term)?;
        let (rows, whole, part) = self.alike(&term, 0)?;
        let (frobenius, share) = (rows.norm(&part), rows.share(&part, whole));
        drop(part);
        let Extremes { least, greatest } = spectrum::extremes(&term, &self.options)?;
        let products = self.products() - before + term.products();
        Ok(Attribution {
            frobenius,
            share,
            least_eigenvalue: least.if_converged(),
            greatest_eigenvalue: greatest.if_converged(),
            products,
        })
    }

    /// The other side of a comparison, which is worth making dense only if A is.
    fn other<'b>(&self, name: &str, operator: &'b dyn LinearOperator) -> Result<Matrix<'b>> {
        validate::shape(name, &[operator.dim(); 2], &[self.matrix.dim(); 2])?;
        let method = if self.dense().is_some() { self.options.method } else { Method::Estimated };
        Matrix::new(name, operator, method, self.options.probes)
    }

    /// A and another matrix in the same form: dense if both are, and otherwise on a set of probes.
    fn alike<'b>(&self, other: &'b Matrix, set: usize) -> Result<(Rows, &Array2<f64>, CowMatrix<'b>)> {
        if let (Some(a), Some(b)) = (self.dense(), &other.dense) {
            return Ok((Rows::Dense, a, Cow::Borrowed(b)));
        }
        Ok((Rows::Probed, self.probed(set)?, Cow::Owned(probe(other, self.columns(set), &self.options)?)))
    }

    fn gap(&self, other: &Matrix, set: usize) -> Result<Gap<'_>> {
        let (rows, reference, approximation) = self.alike(other, set)?;
        let error = approximation.into_owned() - reference;
        // A difference of two close matrices is mostly their rounding, which need not be symmetric.
        let error = if matches!(rows, Rows::Dense) { symmetrize(error)? } else { error };
        Ok(Gap { rows, reference, error })
    }

    fn spectral(&self, region: &Region, other: &Matrix, gap: &Gap) -> Result<Measurement> {
        let (Region { rows, columns, spectral_norm }, options) = (region, &self.options);
        let scale = cached(spectral_norm, || match self.dense() {
            Some(dense) => spectrum::dense_norm(dense, rows, columns, options),
            None => spectrum::iterated_norm(&self.matrix, rows, columns, options),
        })?;
        let error = match gap.rows {
            Rows::Dense => spectrum::dense_norm(&gap.error, rows, columns, options)?,
            Rows::Probed => {
                spectrum::iterated_norm(&difference(&self.matrix, other)?, rows, columns, options)?
            }
        };
        Ok(error.over(*scale))
    }

    fn diagonal_error(&self, other: &Matrix, gap: &Gap) -> Result<Measurement> {
        let (exact_a, exact_b) = (self.diagonal()?, other.exact_diagonal(&self.options)?);
        // A matrix with no exact diagonal is not dense, so the gap holds products.
        let products = if exact_b.is_none() { &gap.error + gap.reference } else { Array2::zeros((0, 0)) };
        let a = exact_a.map_or(DiagonalSamples::Probed(gap.reference.view()), DiagonalSamples::Exact);
        let b = exact_b.as_ref().map_or(DiagonalSamples::Probed(products.view()), DiagonalSamples::Exact);
        relative_diagonal(a, b, &self.options)
    }

    fn blocks(&self, other: &Matrix, whole: &Gap) -> Result<Vec<BlockError>> {
        let mut errors = Vec::new();
        let mut probed = None;
        for ((row, column), region) in block_pairs(self.options.blocks.len()).zip(&self.regions[1..]) {
            if row == 0 && matches!(whole.rows, Rows::Probed) {
                probed = Some(self.gap(other, column + 1)?);
            }
            // A dense matrix's rows are its products with unit vectors, of which the column's block is wanted.
            let gap = probed.as_ref().unwrap_or(whole);
            let vectors = if probed.is_some() { 0..self.options.probes } else { region.columns.clone() };
            let [error, reference] =
                [&gap.error, gap.reference].map(|a| a.slice(s![vectors.clone(), region.rows.clone()]));
            let spectral =
                self.options.wants(Metric::BlockSpectral).then(|| self.spectral(region, other, whole));
            errors.push(BlockError {
                row,
                column,
                frobenius: gap.rows.norm(&error),
                relative_frobenius: gap.rows.relative_norm(&error, &reference),
                relative_spectral: spectral.transpose()?,
            });
        }
        Ok(errors)
    }
}

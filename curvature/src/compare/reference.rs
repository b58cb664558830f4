//! A reference matrix, with the work on it that many comparisons share.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use ad_core::linalg::{symmetric_eigenvalues, symmetrize};
use ad_core::ndarray::{Array1, Array2, Axis, s};
use ad_core::operator::difference;
use ad_core::{LinearOperator, validate};

use super::entries::{DiagonalSamples, Rows, probe, probes, relative_diagonal};
use super::matrix::{Matrix, cached};
use super::newton::{Step, default_damping};
use super::spectrum::{self, EIGENVALUE_CUBES, Top};
use super::{
    Attribution, BlockError, CompareOptions, Comparison, Extremes, Measurement, Method, Metric,
    NegativeCurvature, Pair,
};
use crate::Result;
use crate::estimate::statistics::Mean;

/// The relative Frobenius, spectral and diagonal error of an approximation. [`Reference`] offers more.
pub fn compare(reference: &dyn LinearOperator, approximation: &dyn LinearOperator) -> Result<Comparison> {
    validate::shape("approximation", &[approximation.dim(); 2], &[reference.dim(); 2])?;
    Reference::new(reference, CompareOptions::default())?.compare(approximation)
}

/// A matrix A that others are measured against. Whatever a comparison finds out about A is kept for the next.
///
/// ```
/// use curvature::compare::{CompareOptions, Metric, Reference};
/// use curvature::ndarray::array;
///
/// let hessian = array![[2.0, 1.0], [1.0, 2.0]];
/// let options = CompareOptions {
///     metrics: vec![Metric::NewtonStep],
///     gradient: Some(array![1.0, 1.0]),
///     damping: Some(1.0),
///     ..Default::default()
/// };
/// let reference = Reference::new(&hessian, options)?;
/// let step = reference.compare(&array![[2.0, 0.0], [0.0, 2.0]])?.newton_step.unwrap();
/// assert!((step.relative_error.value - 1.0 / 3.0).abs() < 1e-14);
/// # Ok::<(), curvature::Error>(())
/// ```
pub struct Reference<'a> {
    matrix: Matrix<'a>,
    options: CompareOptions,
    /// The whole matrix, then each block on or above the diagonal, column by column.
    regions: Vec<Region>,
    /// The products with the shared probes: whole, then cut to each block.
    probed: Vec<OnceCell<Array2<f64>>>,
    diagonal: OnceCell<Option<Array1<f64>>>,
    eigenvalues: OnceCell<Array1<f64>>,
    extremes: OnceCell<Extremes>,
    top: OnceCell<Top>,
    negative: OnceCell<NegativeCurvature>,
    step: OnceCell<Step>,
}

/// A rectangle of the matrix, with the reference's spectral norm on it.
struct Region {
    rows: Range<usize>,
    columns: Range<usize>,
    spectral_norm: OnceCell<Measurement>,
}

type CowMatrix<'a> = Cow<'a, Array2<f64>>;

/// A and B − A, as dense matrices or as products with the same probes.
struct Gap<'a> {
    rows: Rows,
    reference: &'a Array2<f64>,
    error: Array2<f64>,
}

impl<'a> Reference<'a> {
    /// Checks the options, and makes the operator dense if they find that affordable.
    pub fn new(operator: &'a dyn LinearOperator, options: CompareOptions) -> Result<Self> {
        options.validate(operator.dim())?;
        let whole = 0..operator.dim();
        let blocks = if options.wants_blocks() { &options.blocks[..] } else { &[] };
        let pairs = block_pairs(blocks.len()).map(|(i, j)| (&blocks[i], &blocks[j]));
        let regions = std::iter::once((&whole, &whole)).chain(pairs).map(|(rows, columns)| Region {
            rows: rows.clone(),
            columns: columns.clone(),
            spectral_norm: OnceCell::new(),
        });
        Ok(Self {
            matrix: Matrix::new("reference", operator, options.method, options.probes)?,
            regions: regions.collect(),
            probed: vec![OnceCell::new(); 1 + blocks.len()],
            diagonal: OnceCell::new(),
            eigenvalues: OnceCell::new(),
            extremes: OnceCell::new(),
            top: OnceCell::new(),
            negative: OnceCell::new(),
            step: OnceCell::new(),
            options,
        })
    }

    /// Starts the search for A's least eigenvalue from this guess at its eigenvector, such as the residual's
    /// for a Hessian: the GGN has no negative curvature, and its outliers slow a search from a random vector.
    #[must_use]
    pub fn least_near(mut self, guess: Array1<f64>) -> Self {
        self.matrix.descent = Some(guess);
        self
    }

    /// The dense matrix, if it was affordable. Without it, every figure but the diagonal's is an estimate.
    pub fn dense(&self) -> Option<&Array2<f64>> {
        self.matrix.dense.as_ref()
    }

    /// The matrix-free products taken with A so far.
    pub fn products(&self) -> usize {
        self.matrix.products()
    }

    /// ‖A‖_F.
    pub fn frobenius(&self) -> Result<Measurement> {
        Ok(match self.dense() {
            Some(dense) => Rows::Dense.norm(dense),
            None => Rows::Probed.norm(self.probed(0)?),
        })
    }

    /// A's exact diagonal, if it is affordable.
    pub fn diagonal(&self) -> Result<Option<&Array1<f64>>> {
        Ok(cached(&self.diagonal, || self.matrix.exact_diagonal(&self.options))?.as_ref())
    }

    /// All of A's eigenvalues in ascending order, if they are affordable.
    pub fn eigenvalues(&self) -> Result<Option<&Array1<f64>>> {
        let dense = self.matrix.dense_for(EIGENVALUE_CUBES, &self.options);
        dense.map(|dense| cached(&self.eigenvalues, || symmetric_eigenvalues(dense))).transpose()
    }

    /// A's least and greatest eigenvalue.
    pub fn extremes(&self) -> Result<Extremes> {
        let find = || match self.eigenvalues.get() {
            Some(values) => Ok(spectrum::ends(values)),
            None => spectrum::extremes(&self.matrix, &self.options),
        };
        cached(&self.extremes, find).copied()
    }

    /// A's negative curvature.
    pub fn negative_curvature(&self) -> Result<NegativeCurvature> {
        let find = || match self.eigenvalues()? {
            Some(values) => Ok(spectrum::negative_part(&self.matrix, values)),
            None => spectrum::negative_curvature(&self.matrix, || self.extremes(), &self.options),
        };
        cached(&self.negative, find).copied()
    }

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

    /// A in that form.
    pub(crate) fn image(&self) -> Result<&Array2<f64>> {
        self.dense().map_or_else(|| self.probed(0), Ok)
    }

    /// The trace of a matrix in A's form.
    pub(crate) fn trace_of(&self, image: &Array2<f64>) -> Result<Measurement> {
        if self.dense().is_some() {
            return Ok(Measurement::exact(image.diag().sum()));
        }
        Ok(Measurement::sampled(Mean::of(&(probes(image.ncols(), &self.options)? * image).sum_axis(Axis(1)))))
    }

    /// ‖A − B‖_F / ‖A‖_F alone.
    pub(crate) fn relative_frobenius(&self, approximation: &dyn LinearOperator) -> Result<Measurement> {
        let gap = self.gap(&self.other("approximation", approximation)?, 0)?;
        Ok(gap.rows.relative_norm(&gap.error, gap.reference))
    }

    /// A's [`top_k`](CompareOptions::top_k) greatest eigenvalues, in descending order.
    pub fn top_eigenvalues(&self) -> Result<&[Measurement]> {
        Ok(&self.top()?.values)
    }

    fn top(&self) -> Result<&Top> {
        cached(&self.top, || Top::of(&self.matrix, &self.options))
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

    /// The columns that a set of probes covers: all for set 0, and block j for set j + 1.
    fn columns(&self, set: usize) -> &Range<usize> {
        set.checked_sub(1).map_or(&self.regions[0].columns, |block| &self.options.blocks[block])
    }

    fn probed(&self, set: usize) -> Result<&Array2<f64>> {
        cached(&self.probed[set], || probe(&self.matrix, self.columns(set), &self.options))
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

    fn step(&self) -> Result<&Step> {
        cached(&self.step, || {
            let given = self.options.damping.map(Measurement::exact);
            let damping = given.map_or_else(|| self.extremes().map(default_damping), Ok)?;
            Step::of(&self.matrix, damping, &self.options)
        })
    }
}

/// Each (i, j) with i ≤ j, column by column.
fn block_pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(|j| (0..=j).map(move |i| (i, j)))
}

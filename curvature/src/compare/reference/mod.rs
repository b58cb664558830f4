//! A reference matrix, with the work on it that many comparisons share.

mod errors;

use std::cell::OnceCell;
use std::ops::Range;

use ad_core::linalg::symmetric_eigenvalues;
use ad_core::ndarray::{Array1, Array2, Axis};
use ad_core::{LinearOperator, validate};

use super::entries::{Rows, probe, probes};
use super::matrix::{Matrix, cached};
use super::newton::{Step, default_damping};
use super::spectrum::{self, EIGENVALUE_CUBES, Top};
use super::{CompareOptions, Comparison, Extremes, Measurement, NegativeCurvature};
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

    /// A's [`top_k`](CompareOptions::top_k) greatest eigenvalues, in descending order.
    pub fn top_eigenvalues(&self) -> Result<&[Measurement]> {
        Ok(&self.top()?.values)
    }

    fn top(&self) -> Result<&Top> {
        cached(&self.top, || Top::of(&self.matrix, &self.options))
    }

    /// The columns that a set of probes covers: all for set 0, and block j for set j + 1.
    fn columns(&self, set: usize) -> &Range<usize> {
        set.checked_sub(1).map_or(&self.regions[0].columns, |block| &self.options.blocks[block])
    }

    fn probed(&self, set: usize) -> Result<&Array2<f64>> {
        cached(&self.probed[set], || probe(&self.matrix, self.columns(set), &self.options))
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

//! Runs a study.

use std::collections::BTreeMap;
use std::ops::Range;

use ad_core::LinearOperator;
use ad_core::linalg::norm;
use ad_core::ndarray::ArrayRef1;
use ad_core::random::seeded;

use super::candidates::{Candidates, DIAGONAL_PRODUCTS, Known};
use super::{
    Approximation, Checkpoint, Details, Progress, Study, StudyResults, Summary, Training, attribute,
};
use crate::compare::{CompareOptions, Extremes, Method, Metric, Reference};
use crate::estimate::{End, LanczosOptions, lanczos};
use crate::{Error, Point, Problem, Result};

const DENSE_METRICS: [Metric; 5] =
    [Metric::Spectral, Metric::Diagonal, Metric::BlockFrobenius, Metric::TopEigenpairs, Metric::NewtonStep];
/// A dense checkpoint takes time as the cube of the parameters, and past this many, several seconds.
const QUICK_PARAMETERS: usize = 2048;
/// The products that a matrix-free attribution aims to share between the parts, half of them as probes.
const ATTRIBUTION_PRODUCTS: usize = 400;

impl Study {
    /// Runs the study from these parameters.
    ///
    /// Training that diverges is [`Error::NotConverged`], with the epoch and the cause.
    pub fn run(&self, problem: &Problem, params: &ArrayRef1<f64>) -> Result<StudyResults> {
        self.run_with(problem, params, |_| {})
    }

    /// [`run`](Self::run), with a callback that sees its progress.
    pub fn run_with(
        &self,
        problem: &Problem,
        params: &ArrayRef1<f64>,
        mut progress: impl FnMut(Progress),
    ) -> Result<StudyResults> {
        self.conduct(problem, params, &mut progress)
    }

    fn conduct(
        &self,
        problem: &Problem,
        start: &ArrayRef1<f64>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<StudyResults> {
        for (name, value, least) in [("probes", self.probes, 4), ("rank", self.rank, 1)] {
            if value < least {
                return Err(Error::invalid(name, format!("must be at least {least}, found {value}")));
            }
        }
        let matrix_free = problem.dim() > self.dense_limit;
        let is_costly = problem.dim() > self.dense_limit.min(QUICK_PARAMETERS);
        let mut trajectory = match &self.training {
            Some(training) => training.run(problem, start, if is_costly { 3 } else { 8 }, progress)?,
            None => Training { epochs: 0, ..Training::default() }.run(problem, start, 1, &mut |_| {})?,
        };
        let (blocks, ranges): (Vec<_>, Vec<_>) = problem
            .blocks()
            .into_iter()
            .map(|block| ((block.name, block.indices.clone()), block.indices))
            .unzip();

        let (mut checkpoints, mut details) = (Vec::new(), None);
        let count = trajectory.stops.len();
        for (index, (epoch, params)) in trajectory.stops.iter().enumerate() {
            let announce = &mut |what: &str| {
                progress(Progress::Measuring { checkpoint: index, checkpoints: count, what })
            };
            let wanted = (index + 1 == count).then_some(&mut details);
            let checkpoint = self.measure(&problem.at(params)?, *epoch, &ranges, wanted, announce)?;
            progress(Progress::Measured(&checkpoint));
            checkpoints.push(checkpoint);
        }
        let ((_, params), details) =
            trajectory.stops.pop().zip(details).expect("a schedule has a last checkpoint");
        Ok(StudyResults {
            rows: problem.rows(),
            parameters: problem.dim(),
            outputs: problem.outputs(),
            matrix_free,
            blocks,
            study: self.clone(),
            checkpoints,
            params,
            losses: trajectory.losses,
            details,
        })
    }

    /// One checkpoint. If there is a place for them, it also finds the details while the matrices are at hand.
    fn measure(
        &self,
        point: &Point,
        epoch: usize,
        blocks: &[Range<usize>],
        details: Option<&mut Option<Details>>,
        announce: &mut dyn FnMut(&str),
    ) -> Result<Checkpoint> {
        let (loss, gradient) = point.value_and_grad()?;
        let gradient_norm = norm(&gradient);
        let is_dense = gradient.len() <= self.dense_limit;
        let (hessian, ggn) = (point.hessian(), point.ggn());
        let method = if is_dense { Method::Exact } else { without_matrices(&hessian) };
        let common =
            CompareOptions { method, probes: self.probes, seed: self.seed, ..CompareOptions::default() };

        announce("attribution");
        let each = ATTRIBUTION_PRODUCTS / 2 / point.problem().parts().len().max(1);
        let limits = LanczosOptions { max_steps: each.clamp(8, common.lanczos.max_steps), ..common.lanczos };
        let probes = self.probes.min((each * self.probes / 32).max(8));
        let residual = attribute(point, CompareOptions { probes, lanczos: limits, ..common.clone() })?;

        announce("Hessian");
        let metrics = self
            .metrics
            .clone()
            .unwrap_or_else(|| if is_dense { DENSE_METRICS.to_vec() } else { Vec::new() });
        let limits = LanczosOptions { max_steps: 120, ..common.lanczos };
        let options = CompareOptions {
            metrics,
            blocks: blocks.to_vec(),
            gradient: Some(gradient),
            lanczos: limits,
            ..common.clone()
        };
        let mut reference = Reference::new(&hessian, options)?;
        if !is_dense {
            let limits = LanczosOptions { tolerance: 0.02, max_steps: 20 };
            let descent = lanczos(&point.residual(), 1, End::Smallest, limits, &mut seeded(self.seed))?;
            reference = reference.least_near(descent.vectors.column(0).to_owned());
        }
        let hessian = Known { source: &hessian, reference };
        let ggn = Known { source: &ggn, reference: Reference::new(&ggn, common)? };
        let candidates = Candidates { study: self, point, blocks, hessian, ggn };
        let reference = &candidates.hessian.reference;

        let mut checkpoint = Checkpoint {
            epoch,
            loss,
            gradient_norm,
            hessian: summarise(reference)?,
            errors: BTreeMap::new(),
            numbers_stored: BTreeMap::new(),
            unavailable: BTreeMap::new(),
            residual,
        };
        for &approximation in self.approximations.as_deref().unwrap_or(&Approximation::ALL) {
            announce(approximation.label());
            match candidates.build(approximation) {
                Ok((operator, stored)) => {
                    checkpoint.errors.insert(approximation, reference.compare(&operator)?);
                    checkpoint.numbers_stored.insert(approximation, stored);
                }
                Err(
                    refusal @ (Error::InvalidArgument { .. }
                    | Error::Indefinite { .. }
                    | Error::TooLarge { .. }),
                ) => {
                    if self.approximations.is_some() {
                        return Err(Error::invalid(
                            approximation.name(),
                            format!("is not available: {refusal}"),
                        ));
                    }
                    checkpoint.unavailable.insert(approximation, refusal.to_string());
                }
                Err(failure) => return Err(failure),
            }
        }
        if let Some(details) = details {
            announce("spectra and diagonals");
            *details = Some(candidates.details()?);
        }
        Ok(checkpoint)
    }
}

/// Allows no dense matrix, but an exact diagonal that is quick or costs no more than the other measurements.
fn without_matrices(hessian: &dyn LinearOperator) -> Method {
    Method::Affordable { bytes: 0, flops: (DIAGONAL_PRODUCTS as f64 * hessian.product_flops()).max(2e11) }
}

fn summarise(reference: &Reference) -> Result<Summary> {
    // This finds every eigenvalue, after which the extremes are free.
    let negative_curvature = reference.dense().map(|_| reference.negative_curvature()).transpose()?;
    let Extremes { least, greatest } = reference.extremes()?;
    let frobenius = reference.frobenius()?;
    Ok(Summary {
        frobenius,
        least_eigenvalue: Some(least).filter(|least| least.converged),
        least_eigenvalue_at_most: (!least.converged).then_some(least.value),
        greatest_eigenvalue: greatest,
        negative_curvature,
    })
}

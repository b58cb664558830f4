//! Influence scores gᵀ(A + λI)⁻¹ g′ of training rows on test rows, with any curvature A.
//!
//! [`scores`] takes the inverse as an operator: that of a [structure](crate::structure), or an [`iterative_inverse`].
//! [`agreement`] says how well a cheap curvature's scores follow those of an exact solve.

use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, Zip};
use ad_core::operator::{SolveOptions, checked_products, from_fn, minres};
use ad_core::transform::pushforward;
use ad_core::{Layout, LinearOperator, Task, Var, gradients, select, validate};
use serde::Serialize;

use crate::compare::Measurement;
use crate::data::Feed;
use crate::estimate::probes::batch_rows;
use crate::estimate::statistics::{Mean, quotient, unit};
use crate::model::with_rank;
use crate::problem::{Job, Runs, Trace};
use crate::{Error, Point, Result};

/// The score gₜᵀ B gₙ of each training row n on each test row t, as test rows × training rows. B is `inverse`, such
/// as (A + λI)⁻¹, and each g is the gradient of a row's own loss, with no weight, reduction or weight decay.
///
/// A positive score means that more weight on the training row lowers the test row's loss. Each test row takes one
/// product with B and one forward-mode pass over the training rows, whose gradients are never formed.
pub fn scores(inverse: &dyn LinearOperator, train: &Point, test: &Point) -> Result<Array2<f64>> {
    let (dim, rows) = (train.problem().dim(), train.problem().rows());
    if test.params() != train.params() {
        return Err(Error::invalid("test", "must be at the same parameters as `train`"));
    }
    validate::shape("inverse", &[inverse.dim(); 2], &[dim; 2])?;
    validate::fits("the scores", &[test.problem().rows(), rows], "take fewer test rows at a time")?;
    let (task, mut first_losses) = (Task::start("test rows", test.problem().rows()), None);
    let mut all = test.problem().list(|batch| {
        let mut scores = Array2::zeros((batch.batch.rows(), rows));
        let together = batch_rows(dim);
        for (chunk, mut scores) in scores.axis_chunks_iter_mut(Axis(0), together).enumerate() {
            task.next(scores.nrows())?;
            let mut gradients = Array2::zeros((scores.nrows(), dim));
            for (offset, mut gradient) in gradients.rows_mut().into_iter().enumerate() {
                gradient.assign(&test.row_gradient(&batch.given, chunk * together + offset)?);
            }
            let (losses, slopes) = train.slopes(&checked_products(inverse, &gradients)?)?;
            if *first_losses.get_or_insert_with(|| losses.clone()) != losses {
                return Err(Error::invalid(
                    "train",
                    "gives its rows in another order on each pass; do not shuffle it",
                ));
            }
            scores.assign(&slopes.t());
        }
        Ok(vec![scores.into_dyn()])
    })?;
    Ok(with_rank(all.swap_remove(0)))
}

/// (A + damping · I)⁻¹ as an operator, whose products are solves by MINRES. One that misses the tolerance is an error.
pub fn iterative_inverse(operator: impl LinearOperator, options: SolveOptions) -> impl LinearOperator {
    from_fn(operator.dim(), move |v| {
        let solution = minres(&operator, v, &options)?;
        if solution.converged {
            return Ok(solution.x);
        }
        let (residual, products) = (solution.relative_residual, solution.products);
        let detail = format!(
            "its residual is {residual:.1e} after {products} products; raise the damping or `max_products`"
        );
        Err(Error::NotConverged { what: "the solve", detail })
    })
}

/// How well one set of scores agrees with another. Each figure is a mean over the test rows, with its standard error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Agreement {
    /// Pearson's correlation over the training rows. A test row whose scores are all equal counts as zero.
    pub correlation: Measurement,
    /// Spearman's: that of their ranks, with ties given their mean rank.
    pub rank_correlation: Measurement,
    /// The length of the difference, over that of the reference's scores.
    pub relative_error: Measurement,
}

/// Compares the [`scores`] of an approximation with those of a reference, such as an exact solve.
pub fn agreement(reference: &ArrayRef2<f64>, approximation: &ArrayRef2<f64>) -> Result<Agreement> {
    validate::shape("approximation", approximation.shape(), reference.shape())?;
    validate::finite("reference", reference)?;
    validate::finite("approximation", approximation)?;
    if reference.nrows() == 0 || reference.ncols() < 2 {
        return Err(Error::invalid("reference", "needs a test row, and two or more training rows"));
    }
    let mean = |figure: fn(&ArrayRef1<f64>, &ArrayRef1<f64>) -> f64| {
        let rows = Zip::from(reference.rows()).and(approximation.rows());
        Measurement::sampled(Mean::of(&rows.map_collect(|a, b| figure(&a, &b))))
    };
    Ok(Agreement {
        correlation: mean(correlation),
        rank_correlation: mean(|a, b| correlation(&ranks(a), &ranks(b))),
        relative_error: mean(|a, b| quotient(norm(&(a - b)), norm(a))),
    })
}

fn correlation(a: &ArrayRef1<f64>, b: &ArrayRef1<f64>) -> f64 {
    let [a, b] = [a, b].map(|x| x - x.sum() / x.len() as f64).map(|centred| &centred / unit(&centred));
    a.dot(&b)
}

fn ranks(values: &ArrayRef1<f64>) -> Array1<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    values.mapv(|x| 0.5 * (sorted.partition_point(|&y| y < x) + sorted.partition_point(|&y| y <= x)) as f64)
}

fn row_losses(trace: &Trace) -> Var {
    trace.samples(|head| vec![head.loss.value(head.output, head.target)])[0]
}

impl Point {
    /// The gradient of one row of a batch.
    fn row_gradient(&self, feed: &Feed, row: usize) -> Result<Array1<f64>> {
        let record = |trace: &Trace| {
            let chosen = select(trace.extra[0], row_losses(trace), 0.0).sum();
            vec![Layout::flatten(&gradients(chosen, trace.params.vars()))]
        };
        let mut choice = Array1::zeros(feed.shapes.rows());
        choice[row] = 1.0;
        let job = Job { kind: None, name: "one row's gradient", piece: [0; 4] };
        Ok(with_rank(self.run(&job, (feed, None), &[choice.view().into_dyn()], record)?.swap_remove(0)))
    }

    /// Each row's loss, and its slope along each of these directions, as rows × directions.
    fn slopes(&self, directions: &ArrayRef2<f64>) -> Result<(Array1<f64>, Array2<f64>)> {
        let record = |trace: &Trace| {
            let direction = trace.params.layout().split(trace.extra[0]);
            let seeds: Vec<_> =
                trace.params.vars().iter().copied().zip(direction.vars().iter().copied()).collect();
            pushforward(&seeds, &[row_losses(trace)])
        };
        let [slopes, losses] =
            ["rows' slopes", "rows' losses"].map(|name| Job { kind: None, name, piece: [0; 4] });
        let mut both = self.problem().list(|rows| {
            let plan = self.problem().plan(
                &slopes,
                &rows.given.shapes,
                (&[&[directions.ncols()]], Runs::AtPoint),
                record,
            )?;
            let held = plan.hold(
                [self.params().clone().into_dyn()]
                    .into_iter()
                    .chain(rows.given.arrays.iter().cloned())
                    .collect(),
            )?;
            let mut both = self.run(&losses, (&rows.given, None), &[], |trace| vec![row_losses(trace)])?;
            both.push(held.run_rows(directions)?.reversed_axes().into_dyn());
            Ok(both)
        })?;
        let slopes = with_rank(both.swap_remove(1));
        Ok((with_rank(both.swap_remove(0)), slopes))
    }
}

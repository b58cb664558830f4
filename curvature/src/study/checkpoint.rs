//! Measures one checkpoint.

use std::collections::BTreeMap;
use std::ops::Range;

use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, Array2};
use ad_core::operator::Diagonal;
use ad_core::random::seeded;
use ad_core::{LinearOperator, Task};

use super::attribution::split;
use super::candidates::{Candidates, Known};
use super::cost::{Agenda, TOP_EIGENVALUES, USUAL_STEPS};
use super::inverse::{Inverses, Spectral};
use super::layers::Profile;
use super::work::Work;
use super::{Approximation, Checkpoint, Details, Draws, Rung, Study, Summary};
use crate::compare::{CompareOptions, Comparison, Extremes, Measurement, Method, Metric, Reference, Rows};
use crate::estimate::recurrence::MOST_ROWS_FOR_A_BASIS;
use crate::estimate::statistics::Mean;
use crate::estimate::{End, LanczosOptions, lanczos};
use crate::{Curvature, Error, Point, Result};

const DENSE_METRICS: [Metric; 5] =
    [Metric::Spectral, Metric::Diagonal, Metric::BlockFrobenius, Metric::TopEigenpairs, Metric::NewtonStep];
const OVER_BUDGET: &str = "it is past the budget: raise that, or ask for it by name";

/// The work at one checkpoint.
pub(super) struct Visit<'a> {
    pub study: &'a Study,
    pub agenda: &'a Agenda,
    pub point: &'a Point,
    pub blocks: &'a [Range<usize>],
    /// Says whether this checkpoint does a piece of work, and if so announces that it starts.
    pub begin: &'a mut dyn FnMut(Work) -> Result<bool>,
}

impl Visit<'_> {
    fn options(&self, rows: Rows) -> CompareOptions {
        let method = if matches!(rows, Rows::Dense) { Method::Exact } else { Method::Estimated };
        let lanczos = LanczosOptions { max_steps: USUAL_STEPS, ..CompareOptions::default().lanczos };
        CompareOptions {
            method,
            lanczos,
            probes: self.agenda.cost.probes,
            seed: self.study.seed,
            ..Default::default()
        }
    }

    /// A matrix as a reference. Without its dense form it still gets its exact diagonal, if that is on the agenda.
    fn known<'a>(
        &self,
        source: &'a Curvature,
        diagonal: Approximation,
        options: CompareOptions,
    ) -> Result<Known<'a>> {
        let method = match options.method {
            Method::Estimated if self.agenda.has(Work::Error(diagonal)) => {
                Method::Affordable { bytes: 0, flops: f64::INFINITY }
            }
            method => method,
        };
        Ok(Known { source, reference: Reference::new(source, CompareOptions { method, ..options })? })
    }

    /// The options for comparing with H, and the loss with its gradient's norm.
    fn against_hessian(&self) -> Result<(CompareOptions, f64, f64)> {
        let (loss, gradient) = self.point.value_and_grad()?;
        let defaults = if matches!(self.agenda.rows, Rows::Dense) { &DENSE_METRICS[..] } else { &[] };
        let metrics = self.study.metrics.as_deref().unwrap_or(defaults).to_vec();
        let (length, max_steps) = (norm(&gradient), self.agenda.steps);
        let options = CompareOptions {
            gradient: metrics.contains(&Metric::NewtonStep).then_some(gradient),
            metrics,
            blocks: self.blocks.to_vec(),
            lanczos: LanczosOptions {
                tolerance: if max_steps < USUAL_STEPS { 1e-2 } else { 1e-3 },
                max_steps,
            },
            ..self.options(self.agenda.rows)
        };
        Ok((options, loss, length))
    }

    pub fn measure(mut self, epoch: usize) -> Result<(Checkpoint, Details)> {
        let Self { study, agenda, point, blocks, .. } = self;
        let common = self.options(agenda.rows);
        (self.begin)(Work::Attribution)?;
        let (options, loss, gradient_norm) = self.against_hessian()?;
        let mut of_residual = Profile::new(blocks);
        let mut residual =
            split(point, &self.options(agenda.terms), &mut |z, product| of_residual.add(z, product))?;
        if (self.begin)(Work::Terms)? {
            residual.refine(point, &self.options(agenda.terms))?;
        }

        (self.begin)(Work::Hessian)?;
        let sources = [point.hessian(), point.ggn()];
        let mut hessian = self.known(&sources[0], Approximation::HessianDiagonal, options)?;
        let ggn = self.known(&sources[1], Approximation::GgnDiagonal, common.clone())?;
        let of_hessian =
            if let (Some(hessian), Some(ggn)) = (hessian.reference.dense(), ggn.reference.dense()) {
                of_residual = Profile::dense(&(hessian - ggn), blocks);
                Profile::dense(hessian, blocks)
            } else {
                let kept = agenda.errors().next().map(|_| hessian.reference.image()).transpose()?;
                Profile::probed(hessian.source, kept, blocks, &common)?
            };

        (self.begin)(Work::Ends)?;
        if matches!(agenda.rows, Rows::Probed) && point.problem().dim() <= MOST_ROWS_FOR_A_BASIS {
            let limits = LanczosOptions { tolerance: 0.02, max_steps: USUAL_STEPS.min(agenda.steps) / 2 };
            let descent = lanczos(&point.residual(), 1, End::Smallest, limits, &mut seeded(study.seed))?;
            hessian.reference = hessian.reference.least_near(descent.vectors.column(0).to_owned());
        }
        let names = point.problem().blocks().into_iter().map(|block| block.name);
        let mut checkpoint = Checkpoint {
            epoch,
            loss,
            gradient_norm,
            hessian: self.summarise(&hessian, &of_hessian)?,
            errors: BTreeMap::new(),
            baseline: None,
            ladder: Vec::new(),
            draws: BTreeMap::new(),
            traces: BTreeMap::new(),
            inverses: None,
            numbers_stored: BTreeMap::new(),
            unavailable: BTreeMap::new(),
            layers: names.zip(of_hessian.layers(&of_residual)).collect(),
            residual,
        };
        let candidates = Candidates { study, point, blocks, hessian, ggn };
        for kind in study.wanted().into_iter().filter(|&kind| !agenda.has(Work::Error(kind))) {
            if kind != Approximation::Ggn {
                checkpoint.unavailable.insert(kind, OVER_BUDGET.into());
                continue;
            }
            checkpoint.errors.insert(
                kind,
                Comparison::of_norms(of_residual.relative_to(&of_hessian), of_residual.frobenius()),
            );
            checkpoint.traces.insert(kind, of_hessian.trace_without(&of_residual));
            checkpoint.numbers_stored.insert(kind, candidates.build(kind, 0)?.1);
        }
        self.compare(&candidates, &mut checkpoint)?;

        if (self.begin)(Work::LayerSpectra)? {
            let task = Task::start("layers", blocks.len());
            for ((_, layer), own) in checkpoint.layers.iter_mut().zip(blocks) {
                task.next(1)?;
                layer.find_ends(&candidates.hessian, own, &common)?;
            }
        }
        Ok((checkpoint, candidates.details(self.begin)?))
    }

    fn summarise(&mut self, hessian: &Known, profile: &Profile) -> Result<Summary> {
        let reference = &hessian.reference;
        // This finds every eigenvalue, after which the others are free.
        let negative_curvature = reference.dense().map(|_| reference.negative_curvature()).transpose()?;
        let Extremes { least, greatest } = reference.extremes()?;
        let top_eigenvalues = match reference.eigenvalues()? {
            Some(all) => {
                all.iter().rev().take(TOP_EIGENVALUES).map(|&value| Measurement::exact(value)).collect()
            }
            None if (self.begin)(Work::TopEigenvalues)? => {
                reference.top_eigenvalues()?.iter().map_while(|value| value.if_converged()).collect()
            }
            None => Vec::new(),
        };
        Ok(Summary {
            frobenius: profile.frobenius(),
            trace: profile.trace(),
            least_eigenvalue: least.if_converged(),
            least_eigenvalue_at_most: (!least.converged).then_some(least.value),
            greatest_eigenvalue: greatest,
            top_eigenvalues,
            negative_curvature,
        })
    }

    /// Each approximation against H, against the rung above it, over more draws, and inverted.
    fn compare(&mut self, candidates: &Candidates, checkpoint: &mut Checkpoint) -> Result<()> {
        let (agenda, seed, reference) = (self.agenda, self.study.seed, &candidates.hessian.reference);
        let mut ggn = None;
        if (self.begin)(Work::Inverses)? {
            let spectral = Spectral::of(candidates.ggn.operator(), agenda.inverses, seed)?;
            (checkpoint.inverses, ggn) = (Inverses::new(&spectral)?, Some(spectral));
        }
        let mut above: Option<(Approximation, Array2<f64>)> = None;
        for kind in agenda.errors() {
            (self.begin)(Work::Error(kind))?;
            let (operator, stored) = match candidates.build(kind, 0) {
                Err(refusal) if is_refusal(&refusal) && self.study.approximations.is_some() => {
                    return Err(Error::invalid(kind.name(), format!("is not available: {refusal}")));
                }
                Err(refusal) if is_refusal(&refusal) => {
                    checkpoint.unavailable.insert(kind, refusal.to_string());
                    continue;
                }
                built => built?,
            };
            let (error, image) = reference.compare_keeping(&operator)?;
            let first = error.relative_frobenius;
            checkpoint.errors.insert(kind, error);
            checkpoint.numbers_stored.insert(kind, stored);
            checkpoint.traces.insert(kind, reference.trace_of(&image)?);

            if let (Some(inverses), Some(ggn)) = (&mut checkpoint.inverses, &ggn)
                && kind.stands_for_the_ggn()
                && (kind.is_cheap() || (self.begin)(Work::Inverse(kind))?)
            {
                let own: &dyn LinearOperator =
                    if matches!(agenda.rows, Rows::Dense) { &image } else { &operator };
                inverses.add(kind, ggn, &Spectral::of(own, agenda.inverses, seed)?)?;
            }
            drop(operator);
            if kind.is_random(self.point.problem()) {
                let count = if (self.begin)(Work::Draws(kind))? { self.study.draws } else { 1 };
                let again = |draw| reference.relative_frobenius(&candidates.build(kind, draw)?.0);
                let errors = [Ok(first)].into_iter().chain((1..count).map(again));
                checkpoint.draws.insert(kind, Draws::of(&errors.collect::<Result<Vec<_>>>()?));
            }
            if Approximation::LADDER.contains(&kind) {
                let step =
                    above.as_ref().map(|(_, upper)| agenda.rows.relative_norm(&(&image - upper), upper));
                let rung = Rung {
                    approximation: kind,
                    above: above.map(|above| above.0),
                    relative_frobenius: step.unwrap_or(first),
                };
                checkpoint.ladder.push(rung);
                above = Some((kind, image));
            }
        }
        if (self.begin)(Work::Baseline)? {
            let dim = self.point.problem().dim();
            let identity =
                Diagonal::new(Array1::from_elem(dim, checkpoint.hessian.trace.value / dim as f64))?;
            checkpoint.baseline = Some(reference.compare(&identity)?);
        }
        Ok(())
    }
}

/// Whether the error says that a problem lacks an approximation, and not that the work failed.
fn is_refusal(error: &Error) -> bool {
    use Error::*;
    matches!(error, InvalidArgument { .. } | Indefinite { .. } | TooLarge { .. } | NotConverged { .. })
}

impl Draws {
    fn of(errors: &[Measurement]) -> Self {
        let (count, values) = (errors.len(), errors.iter().map(|error| error.value).collect::<Array1<f64>>());
        if let [only] = *errors {
            return Self { count, mean: only, spread: None };
        }
        let Mean { value, error } = Mean::of(&values);
        // The draws share their probes, so the probes' error does not average out.
        let probing = errors.iter().filter_map(|error| error.standard_error).sum::<f64>() / count as f64;
        let mean = Measurement::sampled(Mean { value, error: error.hypot(probing) });
        Self { count, mean, spread: Some(error * (count as f64).sqrt()) }
    }
}

//! A problem's plans. Each takes the parameters and one batch, and gives sums over that batch's rows.

use std::sync::Arc;

use ad_core::transform::vmap_last;
use ad_core::{Params, Plan, PlanOptions, Recording, Result, Var};

use super::Problem;
use crate::data::{Shapes, samples};
use crate::kind::{Head, Kind};
use crate::layer::{Columns, Factors};
use crate::recorder::borrowed;

/// What a plan computes. With the shapes of a batch, it must settle all that is recorded.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Job {
    /// The matrix, if it belongs to one.
    pub kind: Option<Kind>,
    pub name: &'static str,
    /// The numbers that tell its pieces apart.
    pub piece: [usize; 4],
}

/// How a plan will be run.
#[derive(Clone, Copy)]
pub(crate) enum Runs {
    Alone,
    /// Many times at one point, with only its extra inputs changing: see [`Plan::hold`].
    AtPoint,
}

/// What a plan is recorded from.
pub(crate) struct Trace<'a> {
    problem: &'a Problem,
    pub shapes: &'a Shapes,
    pub params: Params,
    /// The inputs, the targets, any weights and any noise, with the samples along the last axis.
    batches: Vec<Var>,
    /// The plan's own further inputs.
    pub extra: &'a [Var],
}

impl<'a> Trace<'a> {
    pub fn inputs(&self) -> &[Var] {
        &self.batches[..self.shapes.inputs]
    }

    /// wₙ, if the rows are weighted.
    pub fn weights(&self) -> Option<Var> {
        self.batches[..self.shapes.arrays.len()].get(self.shapes.inputs + 1).copied()
    }

    /// `rest` is one sample of the batches after the inputs.
    fn head(&self, output: Var, rest: &[Var]) -> Head<'a> {
        let weight = self.weights().map(|_| rest[1]);
        let noise = rest.get(self.shapes.arrays.len() - self.shapes.inputs).copied();
        Head { loss: self.problem.loss(), output, target: rest[0], weight, noise }
    }

    fn forward(&self, sample: &[Var]) -> Head<'a> {
        let (inputs, rest) = sample.split_at(self.shapes.inputs);
        self.head(self.problem.model().forward_on(&self.params, inputs), rest)
    }

    /// Records `each` for one sample, and batches its results along a last axis.
    pub fn samples(&self, each: impl FnOnce(Head<'a>) -> Vec<Var>) -> Vec<Var> {
        vmap_last(&self.batches, |sample| each(self.forward(sample)))
    }

    /// The outputs of all samples, and `each` of their heads. Batching before differentiating makes a weight's
    /// gradient one matrix product.
    pub fn heads(&self, each: impl FnOnce(Head) -> Var) -> (Var, Var) {
        let outputs = vmap_last(self.inputs(), |x| vec![self.problem.model().forward_on(&self.params, x)])[0];
        let batches = [&[outputs], &self.batches[self.shapes.inputs..]].concat();
        (outputs, vmap_last(&batches, |sample| vec![each(self.head(sample[0], &sample[1..]))])[0])
    }

    /// Each layer's factors, for the cotangents that `columns` gives.
    pub fn factors(&self, columns: impl FnOnce(Head) -> Columns) -> Vec<Factors<'a>> {
        Factors::record(self.problem.layers(), &self.params, &self.batches, |sample| {
            let head = self.forward(sample);
            (head.output, columns(head))
        })
    }
}

impl Problem {
    /// The plan for `job` on batches of these shapes, traced on first use.
    ///
    /// Its inputs are the parameters, the batch's arrays, the noise of a Monte Carlo Fisher, and `extra`.
    pub(crate) fn plan(
        &self,
        job: &Job,
        shapes: &Arc<Shapes>,
        (extra, runs): (&[&[usize]], Runs),
        record: impl FnOnce(&Trace) -> Vec<Var>,
    ) -> Result<Plan> {
        self.0.plans.get_or_make((job.clone(), shapes.clone()), || {
            let mut point = [&[vec![self.dim()]], &shapes.arrays[..]].concat();
            if let Some(Kind::MonteCarloFisher(draws)) = job.kind {
                point.push([vec![shapes.rows()], self.loss().noise_shape(&shapes.output, draws)].concat());
            }
            self.compile(&point, extra, runs, |inputs| {
                let (params, batches) =
                    (self.model().layout().split(inputs[0]), samples(&inputs[1..point.len()]));
                record(&Trace { problem: self, shapes, params, batches, extra: &inputs[point.len()..] })
            })
        })
    }

    /// Every plan of this problem is made here.
    pub(crate) fn compile(
        &self,
        point: &[Vec<usize>],
        extra: &[&[usize]],
        runs: Runs,
        record: impl FnOnce(&[Var]) -> Vec<Var>,
    ) -> Result<Plan> {
        let recording = Recording::trace(&[&borrowed(point)[..], extra].concat(), record)?;
        let held = matches!(runs, Runs::AtPoint).then_some(point.len());
        Plan::new(recording, PlanOptions { precision: self.computes_in(), held })
    }
}

//! A problem at one parameter vector.

use ad_core::ndarray::{ArcArray1, Array1, Array2, Array3, ArrayD, ArrayRef1, ArrayViewD, arr0, aview0};
use ad_core::{Layout, Result, Var, gradients};

use super::{Job, Problem, Runs, Trace, with_decay};
use crate::data::Feed;
use crate::jacobian;
use crate::kind::Kind;
use crate::model::with_rank;

/// A [`Problem`] at parameters θ. With outputs fₙ, Jacobians Jₙ, rₙ = ∇_f ℓ and Λₙ = ∇²_f ℓ, it gives
///
/// | Matrix | Formula |
/// | --- | --- |
/// | [`hessian`](Self::hessian) | H = G + R |
/// | [`ggn`](Self::ggn) | G = Σ wₙ Jₙᵀ Λₙ Jₙ + λI |
/// | [`residual`](Self::residual) | R = Σ wₙ Σ_c r_nc ∇²_θ f_nc |
/// | [`empirical_fisher`](Self::empirical_fisher) | Σ wₙ Jₙᵀ rₙ rₙᵀ Jₙ + λI |
/// | [`monte_carlo_fisher`](Self::monte_carlo_fisher) | the same, for targets drawn from the model |
///
/// Results that list the rows do so in the order of one pass over the data.
#[derive(Clone, Debug)]
pub struct Point {
    problem: Problem,
    params: ArcArray1<f64>,
}

/// The GGN as its factors: G = Σₙ Jₙᵀ Λₙ Jₙ, without weight decay. They hold N C (P + C) numbers in place of P².
#[derive(Clone, Debug)]
pub struct GgnFactors {
    /// Jₙ, as rows × outputs × parameters.
    pub jacobians: Array3<f64>,
    /// Λₙ times the sample's weight and the reduction's factor, as rows × outputs × outputs.
    pub loss_hessians: Array3<f64>,
}

impl Point {
    pub(super) fn new(problem: &Problem, params: &ArrayRef1<f64>) -> Result<Self> {
        problem.model().check(params)?;
        Ok(Self { problem: problem.clone(), params: params.as_standard_layout().into_owned().into_shared() })
    }

    /// The problem.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// θ.
    pub fn params(&self) -> &ArcArray1<f64> {
        &self.params
    }

    /// Runs the plan for `job` on one batch. `noise` is the Monte Carlo Fisher's.
    pub(crate) fn run(
        &self,
        job: &Job,
        (feed, noise): (&Feed, Option<ArrayViewD<f64>>),
        extra: &[ArrayViewD<f64>],
        record: impl FnOnce(&Trace) -> Vec<Var>,
    ) -> Result<Vec<ArrayD<f64>>> {
        let shapes: Vec<_> = extra.iter().map(|array| array.shape()).collect();
        let plan = self.problem.plan(job, &feed.shapes, (&shapes, Runs::Alone), record)?;
        let point =
            [self.params.view().into_dyn()].into_iter().chain(feed.arrays.iter().map(|array| array.view()));
        plan.run(&Vec::from_iter(point.chain(noise.iter().chain(extra).map(|array| array.view()))))
    }

    fn on(
        &self,
        feed: &Feed,
        name: &'static str,
        record: impl FnOnce(&Trace) -> Vec<Var>,
    ) -> Result<Vec<ArrayD<f64>>> {
        self.run(&Job { kind: None, name, piece: [0; 4] }, (feed, None), &[], record)
    }

    fn for_each_row(&self, name: &'static str, record: impl Fn(&Trace) -> Var) -> Result<ArrayD<f64>> {
        Ok(self.problem.list(|rows| self.on(&rows.given, name, |trace| vec![record(trace)]))?.swap_remove(0))
    }

    fn objective(trace: &Trace) -> Var {
        trace.samples(|head| vec![head.weighted(head.loss.value(head.output, head.target))])[0].sum()
    }

    fn penalised(&self, loss: &ArrayD<f64>) -> Result<f64> {
        match self.problem.decay() {
            0.0 => Ok(loss.sum()),
            decay => {
                Ok(with_decay(arr0(loss.sum()), 0.5 * decay, &aview0(&self.params.dot(&self.params)))?[()])
            }
        }
    }

    /// L(θ), weight decay included.
    pub fn loss(&self) -> Result<f64> {
        let sums =
            self.problem.sum(|rows| self.on(&rows.counted, "loss", |trace| vec![Self::objective(trace)]))?;
        self.penalised(&sums[0])
    }

    /// L(θ) and ∇L(θ), in one pass.
    pub fn value_and_grad(&self) -> Result<(f64, Array1<f64>)> {
        let record = |trace: &Trace| {
            let value = Self::objective(trace);
            vec![value, Layout::flatten(&gradients(value, trace.params.vars()))]
        };
        let mut sums = self.problem.sum(|rows| self.on(&rows.counted, "gradient", record))?;
        let gradient = with_decay(with_rank(sums.swap_remove(1)), self.problem.decay(), &self.params)?;
        Ok((self.penalised(&sums[0])?, gradient))
    }

    /// fₙ, as rows × outputs.
    pub fn outputs(&self) -> Result<Array2<f64>> {
        let record = |trace: &Trace| self.problem.model().outputs(&trace.params, trace.inputs());
        self.for_each_row("outputs", record).map(with_rank)
    }

    /// ∇_θ ℓₙ, as rows × parameters. No sample weight, reduction or weight decay is applied.
    pub fn per_sample_gradients(&self) -> Result<Array2<f64>> {
        let record = |trace: &Trace| {
            let factors = trace.factors(|head| (head.gradient().reshape([head.output.size(), 1]), None));
            jacobian::rows(&factors, 0).remove_axis(1)
        };
        self.for_each_row("per-sample gradients", record).map(with_rank)
    }

    /// Jₙ = ∂fₙ/∂θ, as rows × outputs × parameters.
    pub fn jacobians(&self) -> Result<Array3<f64>> {
        self.for_each_row("jacobians", Self::record_jacobians).map(with_rank)
    }

    fn record_jacobians(trace: &Trace) -> Var {
        jacobian::rows(&trace.factors(|head| (Var::eye(head.output.size()), None)), 0)
    }

    /// The factors {Jₙ, Λₙ} of the GGN.
    pub fn ggn_factors(&self) -> Result<GgnFactors> {
        let record = |trace: &Trace| {
            let hessians = trace.samples(|head| {
                let (left, right) = Kind::Ggn.columns(head, None);
                vec![left.matmul(right.unwrap_or(left).t())]
            });
            vec![hessians[0].move_axis(2, 0)]
        };
        // A source may shuffle, so both come from one pass.
        let mut both = self.problem.list(|rows| {
            let mut both = self.on(&rows.given, "jacobians", |trace| vec![Self::record_jacobians(trace)])?;
            both.extend(self.on(&rows.counted, "loss Hessians", record)?);
            Ok(both)
        })?;
        let loss_hessians = with_rank(both.swap_remove(1) * self.problem.scale());
        Ok(GgnFactors { jacobians: with_rank(both.swap_remove(0)), loss_hessians })
    }
}

//! A problem at one parameter vector.

use ad_core::ndarray::{ArcArray1, Array1, Array2, Array3, ArrayD, ArrayRef1};
use ad_core::transform::vmap_last;
use ad_core::{Layout, Params, Plan, Result, Var, grad, gradients};

use super::{Job, Problem};
use crate::jacobian;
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

    fn run(&self, job: &'static str, record: impl FnOnce(&Params) -> Vec<Var>) -> Result<Vec<ArrayD<f64>>> {
        let trace = || Plan::trace(&[self.params.shape()], |flat| record(&self.problem.split(flat[0])));
        self.problem.plan(Job::Point(job), trace)?.run(&[self.params.view().into_dyn()])
    }

    fn objective(&self, params: &Params) -> Var {
        let (problem, [inputs, targets, weights]) = (&self.problem, self.problem.batches());
        let losses = vmap_last(&[inputs, targets], |sample| {
            vec![problem.loss().value(problem.model().forward(params, sample[0]), sample[1])]
        });
        let penalised = params.vars().iter().filter(|_| problem.decay() > 0.0);
        penalised.fold((weights * losses[0]).sum(), |sum, array| {
            sum + 0.5 * problem.decay() * array.square().sum()
        })
    }

    /// L(θ), weight decay included.
    pub fn loss(&self) -> Result<f64> {
        Ok(self.run("loss", |params| vec![self.objective(params)])?[0].sum())
    }

    /// L(θ) and ∇L(θ), in one pass.
    pub fn value_and_grad(&self) -> Result<(f64, Array1<f64>)> {
        let mut results = self.run("gradient", |params| {
            let value = self.objective(params);
            vec![value, Layout::flatten(&gradients(value, params.vars()))]
        })?;
        Ok((results[0].sum(), with_rank(results.swap_remove(1))))
    }

    /// fₙ, as rows × outputs.
    pub fn outputs(&self) -> Result<Array2<f64>> {
        let record = |params: &Params| vec![self.problem.model().outputs(params, self.problem.batches()[0])];
        Ok(with_rank(self.run("outputs", record)?.swap_remove(0)))
    }

    /// ∇_θ ℓₙ, as rows × parameters. No sample weight, reduction or weight decay is applied.
    pub fn per_sample_gradients(&self) -> Result<Array2<f64>> {
        let problem = &self.problem;
        let record = |params: &Params| {
            let gradients =
                jacobian::weighted(problem.model(), params, &problem.batches(), |output, sample| {
                    grad(|f| problem.loss().value(f, sample[1]), output).reshape([output.size(), 1])
                });
            vec![gradients.reshape([problem.rows(), problem.dim()])]
        };
        Ok(with_rank(self.run("per-sample gradients", record)?.swap_remove(0)))
    }

    /// Jₙ = ∂fₙ/∂θ, as rows × outputs × parameters.
    pub fn jacobians(&self) -> Result<Array3<f64>> {
        let problem = &self.problem;
        let record =
            |params: &Params| vec![jacobian::of_outputs(problem.model(), params, problem.batches()[0])];
        Ok(with_rank(self.run("jacobians", record)?.swap_remove(0)))
    }

    /// The factors {Jₙ, Λₙ} of the GGN.
    pub fn ggn_factors(&self) -> Result<GgnFactors> {
        let (problem, jacobians) = (&self.problem, self.jacobians()?);
        let record = |params: &Params| {
            let hessians = vmap_last(&problem.batches(), |sample| {
                vec![
                    sample[2] * problem.loss().hessian(problem.model().forward(params, sample[0]), sample[1]),
                ]
            });
            vec![hessians[0].move_axis(2, 0)]
        };
        Ok(GgnFactors {
            jacobians,
            loss_hessians: with_rank(self.run("loss Hessians", record)?.swap_remove(0)),
        })
    }
}

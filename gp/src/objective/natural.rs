//! Natural-gradient steps on an SVGP's q: [`blr_full_update`] in the whitened space, with the features A.

use ad_core::ndarray::{Array1, Array2, ArrayRef1};
use ad_core::{Error, Plan, Result, Var, gradients};

use crate::data::{Data, outputs, typed};
use crate::likelihood::Family;
use crate::linear::check_step;
use crate::state::State;
use crate::{Form, FullNatural, Method, blr_full_update};

/// What one natural-gradient step did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NaturalStep {
    /// The step α that was taken. It is less than was asked for if that lowered the objective or made the
    /// covariance indefinite, and zero if no step helped.
    pub step: f64,
    /// The objective after it.
    pub objective: f64,
}

/// The plan that natural steps need, for batches of one size. The flat vector must hold q itself, not rescaled.
pub(crate) struct Natural {
    plan: Plan,
    form: Form,
    prior: FullNatural,
}

/// The objective at one point, and the quadratic model of its expected log-likelihood in the whitened mean.
pub(crate) struct Expansion {
    pub objective: f64,
    q: FullNatural,
    gradient: Array1<f64>,
    hessian: Array2<f64>,
    /// L, where K_zz = L Lᵀ.
    lower: Array2<f64>,
}

impl Natural {
    pub fn new(state: &State, batch: &Data, weight: f64) -> Result<Self> {
        let (Method::Svgp(form), Some(points)) = (state.method, state.inducing_points()) else {
            return Err(Error::invalid(
                "method",
                format!("natural gradients need svgp, found {}", state.method),
            ));
        };
        let plan = state.plan(batch, |flat, x, y| {
            let values = state.values(flat);
            let model = state.bind(&values);
            let (q, a) = (model.whitened_q(), model.whitened_cross(x));
            let f = model.marginals(q, a, x);
            let expected = weight * model.likelihood.expected_log_density(y, f).sum();
            // The Hessian of E g(f) in the mean of a normal f is twice its gradient in the variance.
            let slopes = gradients(expected, &[q.mean, f.variance]);
            let hessian = if let Family::StudentT | Family::Custom { .. } = state.likelihood.family {
                let product = (a * slopes[1]).matmul(a.t());
                product + product.t()
            } else {
                // The likelihood is log-concave, so the weights have a root and the product is symmetric.
                let weighted = a * (-2.0 * slopes[1]).maximum(0.0).sqrt();
                -weighted.matmul(weighted.t())
            };
            let root = q.factor.solve_lower(Var::eye(points.nrows())).t();
            let objective = expected - q.kl_from_standard();
            vec![objective, q.mean, root.matmul(root.t()), slopes[0], hessian, model.inducing_factor()]
        })?;
        Ok(Self { plan, form, prior: FullNatural::isotropic(points.nrows(), 1.0)? })
    }

    pub fn expand(&self, flat: &ArrayRef1<f64>, batch: &Data) -> Result<Expansion> {
        let [objective, mean, precision, gradient, hessian, lower] =
            outputs(self.plan.run(&batch.plan_inputs(flat))?)?;
        Ok(Expansion {
            objective: objective.sum(),
            q: FullNatural::new(typed(mean)?, typed(precision)?)?,
            gradient: typed(gradient)?,
            hessian: typed(hessian)?,
            lower: typed(lower)?,
        })
    }

    /// Steps q within `flat`, halving the step until `measure` finds an objective that is no lower. It gives the
    /// step and that measurement, or `None` with `flat` unchanged.
    pub fn step<T>(
        &self,
        flat: &mut ArrayRef1<f64>,
        from: &Expansion,
        longest: f64,
        measure: impl Fn(&ArrayRef1<f64>) -> Result<(f64, T)>,
    ) -> Result<Option<(NaturalStep, T)>> {
        check_step(longest)?;
        let lowest = from.objective - ROUNDING * (1.0 + from.objective.abs());
        for step in (0..20).map(|halvings| longest * 0.5f64.powi(halvings)) {
            let attempt = self.moved(flat, from, step).and_then(|moved| Ok((measure(&moved)?, moved)));
            match attempt {
                Ok(((objective, measured), moved)) if objective >= lowest => {
                    flat.assign(&moved);
                    return Ok(Some((NaturalStep { step, objective }, measured)));
                }
                Err(error) if !error.is_numerical() => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Steps q until the objective gains less than `tolerance`, and gives the objective there.
    pub fn optimise(&self, flat: &mut ArrayRef1<f64>, data: &Data, tolerance: f64) -> Result<f64> {
        let mut here = self.expand(flat, data)?;
        let mut longest = 1.0;
        for _ in 0..100 {
            let measure = |flat: &ArrayRef1<f64>| self.expand(flat, data).map(|next| (next.objective, next));
            let Some((taken, next)) = self.step(flat, &here, longest, measure)? else { break };
            let gain = next.objective - here.objective;
            (here, longest) = (next, (1.5 * taken.step).min(1.0));
            if gain <= tolerance * taken.step {
                break;
            }
        }
        Ok(here.objective)
    }

    /// The number of entries that q takes at the end of the flat vector.
    pub fn q_len(&self) -> usize {
        self.prior.mean().len() + self.prior.precision().len()
    }

    fn moved(&self, flat: &ArrayRef1<f64>, from: &Expansion, step: f64) -> Result<Array1<f64>> {
        let mut q =
            blr_full_update(&from.q, &self.prior, &from.gradient, &from.hessian, step)?.to_normal()?;
        if self.form == Form::Unwhitened {
            q = q.transformed(&from.lower)?;
        }
        let others = flat.iter().take(flat.len() - self.q_len());
        Ok(others.chain(q.mean()).chain(q.factor()).copied().collect())
    }
}

/// Two objectives this close, relative to their size, are equal up to rounding.
const ROUNDING: f64 = 1e-11;

//! Natural-gradient steps on an SVGP's q: [`blr_full_update`] in the whitened space, with the features A.

use ad_core::ndarray::{Array1, Array2, ArrayRef1};
use ad_core::{Error, Plan, Result, Var, gradients};

use super::anderson::Anderson;
use crate::data::{Data, outputs, typed};
use crate::linear::check_step;
use crate::state::State;
use crate::tape::dist_kl_divergence;
use crate::{Form, FullNatural, Method, Normal, blr_full_update};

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
    latents: usize,
}

/// The objective at one point, and the quadratic model of its expected log-likelihood in each whitened mean.
pub(crate) struct Expansion {
    pub objective: f64,
    /// L, where K_zz = L Lᵀ.
    lower: Array2<f64>,
    latents: Vec<Quadratic>,
}

impl Expansion {
    /// The least objective that equals this one up to rounding.
    fn lowest_equal(&self) -> f64 {
        self.objective - 1e-11 * (1.0 + self.objective.abs())
    }
}

struct Quadratic {
    q: FullNatural,
    gradient: Array1<f64>,
    hessian: Array2<f64>,
}

impl Natural {
    /// Each row stands for `weight` rows. The whitened prior is `earlier`, if that is given, and otherwise N(0, I).
    pub fn new(state: &State, batch: &Data, weight: f64, earlier: Option<&Normal>) -> Result<Self> {
        let (Method::Svgp(form), Some(points)) = (state.method, state.inducing_points()) else {
            return Err(Error::invalid(
                "method",
                format!("natural gradients need svgp, found {}", state.method),
            ));
        };
        let plan = state.plan(batch, |flat, x, y| {
            let values = state.values(flat);
            let model = state.bind(&values);
            let (each, a) = (model.whitened_q(), model.whitened_cross(x));
            let f = model.marginals(&each, a, x);
            let expected = weight * model.likelihood.expected_log_density(x, y, &f).sum();
            let wrt: Vec<_> = each.iter().zip(&f).flat_map(|(q, f)| [q.mean, f.variance]).collect();
            let mut results = vec![model.less_penalty(expected), model.inducing_factor()];
            for (&q, slopes) in each.iter().zip(gradients(expected, &wrt).chunks(2)) {
                results[0] -=
                    earlier.map_or_else(|| q.kl_from_standard(), |p| dist_kl_divergence(q, p.on_tape()));
                // The Hessian of E g(f) in the mean of a normal f is twice its gradient in the variance.
                let hessian = if state.likelihood.has_concave_expectation() {
                    // The weights have a root, so the product is symmetric.
                    let weighted = a * (-2.0 * slopes[1]).maximum(0.0).sqrt();
                    -weighted.matmul(weighted.t())
                } else {
                    let product = (a * slopes[1]).matmul(a.t());
                    product + product.t()
                };
                let root = q.factor.solve_lower(Var::eye(points.nrows())).t();
                results.extend([q.mean, root.matmul(root.t()), slopes[0], hessian]);
            }
            results
        })?;
        let prior =
            earlier.map_or_else(|| FullNatural::isotropic(points.nrows(), 1.0), FullNatural::from_normal)?;
        Ok(Self { plan, form, prior, latents: state.q.len() })
    }

    pub fn expand(&self, flat: &ArrayRef1<f64>, batch: &Data) -> Result<Expansion> {
        let mut results = self.plan.run(&batch.plan_inputs(flat))?.into_iter();
        let [objective, lower] = outputs(results.by_ref().take(2).collect())?;
        let quadratic = |_| {
            let [mean, precision, gradient, hessian] = outputs(results.by_ref().take(4).collect())?;
            let q = FullNatural::new(typed(mean)?, typed(precision)?)?;
            Ok(Quadratic { q, gradient: typed(gradient)?, hessian: typed(hessian)? })
        };
        let latents = (0..self.latents).map(quadratic).collect::<Result<_>>()?;
        Ok(Expansion { objective: objective.sum(), lower: typed(lower)?, latents })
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
        for step in (0..20).map(|halvings| longest * 0.5f64.powi(halvings)) {
            let attempt = self.moved(flat, from, step).and_then(|moved| Ok((measure(&moved)?, moved)));
            match attempt {
                Ok(((objective, measured), moved)) if objective >= from.lowest_equal() => {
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
    ///
    /// The steps alone creep where labels are nearly certain, and where classes rise and fall together. So each is
    /// extrapolated from the last few, unless that is no gain.
    pub fn optimise(&self, flat: &mut ArrayRef1<f64>, data: &Data, tolerance: f64) -> Result<f64> {
        let measure = |flat: &ArrayRef1<f64>| self.expand(flat, data).map(|next| (next.objective, next));
        let (mut here, mut longest, mut past) = (self.expand(flat, data)?, 1.0, Anderson::default());
        for _ in 0..100 {
            let leap = self.moved(flat, &here, longest).and_then(|moved| {
                let leap = past.extrapolate(flat, moved);
                Ok((self.expand(&leap, data)?, leap))
            });
            let next = match leap {
                Ok((next, leap)) if next.objective >= here.lowest_equal() => {
                    flat.assign(&leap);
                    next
                }
                Err(error) if !error.is_numerical() => return Err(error),
                _ => {
                    let first = if past.is_extrapolating() { longest } else { 0.5 * longest };
                    let Some((taken, next)) = self.step(flat, &here, first, measure)? else { break };
                    (longest, past) = ((1.5 * taken.step).min(1.0), Anderson::default());
                    next
                }
            };
            let gain = next.objective - here.objective;
            here = next;
            if gain <= tolerance * longest {
                break;
            }
        }
        Ok(here.objective)
    }

    /// The number of entries that q takes at the end of the flat vector.
    pub fn q_len(&self) -> usize {
        self.latents * (self.prior.mean().len() + self.prior.precision().len())
    }

    fn moved(&self, flat: &ArrayRef1<f64>, from: &Expansion, step: f64) -> Result<Array1<f64>> {
        let mut moved: Vec<f64> = flat.iter().take(flat.len() - self.q_len()).copied().collect();
        for Quadratic { q, gradient, hessian } in &from.latents {
            let mut q = blr_full_update(q, &self.prior, gradient, hessian, step)?.to_normal()?;
            if self.form == Form::Unwhitened {
                q = q.transformed(&from.lower)?;
            }
            moved.extend(q.mean().iter().chain(q.factor()));
        }
        Ok(moved.into())
    }
}

//! One natural-gradient step on a normal posterior.

use ad_core::linalg::{matvec, require_symmetric};
use ad_core::ndarray::{ArrayRef1, ArrayRef2};
use ad_core::operator::{Diagonal, SolveOptions, conjugate_gradient, difference};
use ad_core::{Error, LinearOperator, Result, validate};

use super::{DiagonalNatural, FullNatural};

/// η ← (1 − α) η + α (η_prior + (g − Hμ, ½H)), where η = (Λμ, −½Λ) and α is `step`, in (0, 1].
///
/// g and H ⪯ 0 are the gradient and the Hessian of the expected log-likelihood in the mean, at `current`. The prior
/// enters every step, so it is never forgotten. With a Gaussian likelihood, one step at α = 1 gives the posterior.
/// If H makes the precision indefinite the error is [`Error::NotPositiveDefinite`], and a shorter step will succeed.
///
/// ```
/// use gp::ndarray::array;
/// use gp::{FullNatural, blr_full_update};
///
/// // One observation y = 2 of w, with unit noise: g = y − μ and H = −1.
/// let prior = FullNatural::isotropic(1, 1.0)?;
/// let posterior = blr_full_update(&prior, &prior, &array![2.0], &array![[-1.0]], 1.0)?;
/// assert!((posterior.mean()[0] - 1.0).abs() < 1e-15 && posterior.precision()[[0, 0]] == 2.0);
/// # Ok::<(), gp::Error>(())
/// ```
pub fn blr_full_update(
    current: &FullNatural,
    prior: &FullNatural,
    gradient: &ArrayRef1<f64>,
    hessian: &ArrayRef2<f64>,
    step: f64,
) -> Result<FullNatural> {
    check_update(&current.mean, &prior.mean, gradient, step)?;
    validate::shape("hessian", hessian.shape(), current.precision.shape())?;
    require_symmetric("hessian", hessian)?;
    let precision = (&*prior.precision - hessian) * step + &current.precision * (1.0 - step);
    // The update of η₁, rearranged as μ ← μ + αΛ⁻¹(g − Λ₀(μ − μ₀)) with the new Λ.
    let pull = gradient - matvec(&prior.precision, &(&current.mean - &prior.mean))?;
    FullNatural::pulled(&current.mean, precision, &(pull * step))
}

/// The result of [`blr_diag_update`].
#[derive(Clone, Debug)]
pub struct DiagonalUpdate {
    /// The updated distribution.
    pub posterior: DiagonalNatural,
    /// The products with H that the mean's step took.
    pub products: usize,
    /// The relative residual of the mean's step.
    pub relative_residual: f64,
    /// Whether that residual fell below 10⁻¹⁰. If not, the step still improves the mean.
    pub converged: bool,
}

/// The mean-field form of [`blr_full_update`], which converges at any `step` α in (0, 1].
///
/// λ ← (1 − α) λ + α (λ₀ − diag H),  μ ← μ + α (Λ₀ − H)⁻¹ (g − Λ₀(μ − μ₀)).
///
/// The solve is by preconditioned conjugate gradients, from products with `hessian`. Dividing by λ in its place
/// would be a Jacobi iteration, which diverges on correlated features unless α is tiny. The fixed point is the
/// mean-field optimum: the full posterior's mean, and the diagonal of its precision. `hessian_diagonal` is an
/// argument of its own so that it can be an estimate.
pub fn blr_diag_update(
    current: &DiagonalNatural,
    prior: &DiagonalNatural,
    gradient: &ArrayRef1<f64>,
    hessian_diagonal: &ArrayRef1<f64>,
    hessian: &dyn LinearOperator,
    step: f64,
) -> Result<DiagonalUpdate> {
    check_update(&current.mean, &prior.mean, gradient, step)?;
    validate::shape("hessian", &[hessian.dim()], gradient.shape())?;
    validate::shape("hessian_diagonal", hessian_diagonal.shape(), gradient.shape())?;
    validate::finite("hessian_diagonal", hessian_diagonal)?;
    let target = &*prior.precision - hessian_diagonal;
    // An estimated diagonal may stray above zero, which the true one does not.
    let preconditioner = Diagonal::new((&prior.precision + &hessian_diagonal.abs()).recip())?;
    let options = SolveOptions {
        preconditioner: Some(&preconditioner),
        max_products: 1000 + 10 * gradient.len(),
        ..SolveOptions::default()
    };
    let system = difference(Diagonal::new(prior.precision.clone())?, hessian)?;
    let pull = gradient - ((&current.mean - &prior.mean) * &prior.precision);
    let solution = conjugate_gradient(&system, &pull, &options)?;
    let precision = target * step + &current.precision * (1.0 - step);
    Ok(DiagonalUpdate {
        posterior: DiagonalNatural::new(&solution.x * step + &current.mean, precision)?,
        products: solution.products,
        relative_residual: solution.relative_residual,
        converged: solution.converged,
    })
}

fn check_update(
    mean: &ArrayRef1<f64>,
    prior: &ArrayRef1<f64>,
    gradient: &ArrayRef1<f64>,
    step: f64,
) -> Result<()> {
    validate::shape("prior", prior.shape(), mean.shape())?;
    validate::shape("gradient", gradient.shape(), mean.shape())?;
    validate::finite("gradient", gradient)?;
    check_step(step)
}

pub(crate) fn check_step(step: f64) -> Result<()> {
    if step > 0.0 && step <= 1.0 {
        return Ok(());
    }
    Err(Error::invalid("step", format!("must be above 0 and at most 1, found {step}")))
}

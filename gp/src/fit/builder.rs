//! The description of a GP, before it has seen data.

use ad_core::ndarray::{Array2, ArrayRef2};

use crate::{Bound, Estimate, Form, Jitter, Kernel, Likelihood, Mean, Method, Normal, Training};

/// A GP to [`fit`](Self::fit). Every option has a default that suits data in any units.
///
/// ```
/// use gp::ndarray::{Array1, Axis};
/// use gp::{Gp, Kernel};
///
/// let x = Array1::<f64>::linspace(0.0, 10.0, 60);
/// let y = 3.0 * x.sin() + &x;
/// let x = x.insert_axis(Axis(1));
/// let model = Gp::sgpr().kernel(Kernel::rbf() + Kernel::linear()).inducing(20).fit(&x, &y)?;
/// assert!(model.metrics(&x, &y)?.rmse < 0.01);
/// # Ok::<(), gp::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Gp {
    pub(crate) method: Option<Method>,
    pub(crate) kernel: Kernel,
    pub(crate) mean: Mean,
    pub(crate) likelihood: Option<Likelihood>,
    pub(super) estimate: Estimate,
    pub(super) inducing: Inducing,
    pub(super) inducing_fixed: bool,
    pub(crate) q: Option<Normal>,
    pub(super) jitter: Option<Jitter>,
    pub(super) training: Option<Training>,
    pub(super) max_iterations: usize,
    pub(super) tolerance: f64,
    pub(super) seed: u64,
}

#[derive(Clone, Debug)]
pub(super) enum Inducing {
    /// As many as help, up to this many or the default budget.
    Grown(Option<usize>),
    UpTo(usize),
    At(Array2<f64>),
}

/// An RBF kernel, a constant mean and a Gaussian likelihood. A Gaussian regression is exact up to 3,000 rows, and SGPR
/// past that. With any other likelihood the method is a whitened SVGP.
impl Default for Gp {
    fn default() -> Self {
        Self {
            method: None,
            kernel: Kernel::rbf(),
            mean: Mean::constant(),
            likelihood: None,
            estimate: Estimate::default(),
            inducing: Inducing::Grown(None),
            inducing_fixed: false,
            q: None,
            jitter: None,
            training: None,
            max_iterations: 1000,
            tolerance: 5e-5,
            seed: 0,
        }
    }
}

impl Gp {
    /// An exact GP, for up to [`EXACT_ROW_LIMIT`](crate::EXACT_ROW_LIMIT) rows.
    pub fn exact() -> Self {
        Self::default().method(Method::Exact)
    }

    /// Sparse regression with the collapsed bound.
    pub fn sgpr() -> Self {
        Self::default().method(Method::Sgpr(Bound::Collapsed))
    }

    /// A whitened sparse variational GP.
    pub fn svgp() -> Self {
        Self::default().method(Method::Svgp(Form::Whitened))
    }

    /// Sets the method.
    pub fn method(self, method: Method) -> Self {
        Self { method: Some(method), ..self }
    }

    /// Sets the kernel.
    pub fn kernel(self, kernel: Kernel) -> Self {
        Self { kernel, ..self }
    }

    /// Sets the prior mean.
    pub fn mean(self, mean: Mean) -> Self {
        Self { mean, ..self }
    }

    /// Sets the likelihood.
    pub fn likelihood(self, likelihood: Likelihood) -> Self {
        Self { likelihood: Some(likelihood), ..self }
    }

    /// Sets what a fit makes of the hyperparameters.
    pub fn estimate(self, estimate: Estimate) -> Self {
        Self { estimate, ..self }
    }

    /// Sets the most inducing points that a fit may add. It doubles their number until more would not help, and by
    /// default stops at 2,048, or before rows × points² passes 7 · 10¹⁰; an SVGP, whose iterations are dearer, stops
    /// sooner. [`FitReport::growth`](crate::FitReport::growth) says which ended it.
    pub fn max_inducing(self, count: usize) -> Self {
        Self { inducing: Inducing::Grown(Some(count)), ..self }
    }

    /// Makes the model sparse, with this many inducing points, or one on every distinct row if there are fewer. They
    /// start on rows, and are learned.
    pub fn inducing(self, count: usize) -> Self {
        Self { inducing: Inducing::UpTo(count), ..self }
    }

    /// Starts a sparse model from these inducing points, M × D.
    pub fn inducing_points(self, points: &ArrayRef2<f64>) -> Self {
        Self { inducing: Inducing::At(points.to_owned()), ..self }
    }

    /// Keeps the inducing points where they start.
    pub fn fix_inducing(self) -> Self {
        Self { inducing_fixed: true, ..self }
    }

    /// Starts an SVGP from this q, in the method's own [`Form`]. Otherwise an [`objective`](Self::objective) starts
    /// from the prior, and a fit from a Gaussian regression on the targets.
    pub fn q(self, q: Normal) -> Self {
        Self { q: Some(q), ..self }
    }

    /// Sets the jitter on K_zz, or on an exact GP's K + σ²I. The defaults are `Relative(1e-8)`, and
    /// `Relative(1e-13)` if the fit trains and otherwise none.
    pub fn jitter(self, jitter: Jitter) -> Self {
        Self { jitter: Some(jitter), ..self }
    }

    /// Sets the optimiser.
    pub fn training(self, training: Training) -> Self {
        Self { training: Some(training), ..self }
    }

    /// Sets the most iterations for each number of inducing points, and for choosing between SGPR's starts on many
    /// rows. The default is 1,000, and 0 gives the posterior at the starting hyperparameters.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// Sets the gain in nats for each row, over 20 iterations of L-BFGS or 50 of Adam, below which a fit has
    /// converged. The default is 5 · 10⁻⁵.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Seeds the subsamples and the minibatches. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    pub(crate) fn likelihood_or_default(&self) -> Likelihood {
        self.likelihood.clone().unwrap_or_else(Likelihood::gaussian)
    }

    pub(super) fn is_gaussian(&self) -> bool {
        self.likelihood.as_ref().is_none_or(Likelihood::is_gaussian)
    }

    pub(super) fn is_grown(&self) -> bool {
        matches!(self.inducing, Inducing::Grown(_))
    }
}

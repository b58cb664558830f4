//! The building blocks of sparse variational GPs inside a trace, where they are differentiable to any order.
//!
//! The functions of the same names at the crate's root run these on plain arrays. Here too a wrong shape is an
//! error, which the trace returns. Throughout, K_zz = L Lᵀ is M × M and includes any jitter, K_zx is M × N, and
//! A = L⁻¹K_zx.
//!
//! ```
//! use gp::ad_core::{Function, Var};
//! use gp::ndarray::array;
//! use gp::tape::{Normal, dist_kl_divergence};
//!
//! let kl = Function::trace([2], |mean| {
//!     dist_kl_divergence(Normal::new(mean, Var::eye(2)), Normal::new(Var::zeros([2]), Var::eye(2)))
//! })?;
//! assert_eq!(kl.grad(&array![3.0, -1.0])?, array![3.0, -1.0]);
//! # Ok::<(), gp::Error>(())
//! ```

use std::f64::consts::TAU;

use ad_core::{Var, validate};

/// The mean and the variance at each of some inputs.
#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    /// One mean for each row.
    pub mean: Var,
    /// One variance for each row.
    pub variance: Var,
}

/// N(m, R Rᵀ), with a lower-triangular factor R.
#[derive(Clone, Copy, Debug)]
pub struct Normal {
    pub(crate) mean: Var,
    pub(crate) factor: Var,
}

impl Normal {
    /// Only the lower triangle of the square `factor` is read.
    pub fn new(mean: Var, factor: Var) -> Self {
        let dim = mean.size();
        Self { mean: shaped("mean", mean, &[dim]), factor: shaped("factor", factor, &[dim, dim]).tril() }
    }

    /// The distribution of v = L⁻¹u, where this is that of u and K_zz = L Lᵀ.
    pub fn whiten(self, k_zz: Var) -> Self {
        self.solved(k_zz.cholesky())
    }

    pub(crate) fn solved(self, lower: Var) -> Self {
        Self { mean: lower.solve_lower(self.mean), factor: lower.solve_lower(self.factor) }
    }

    /// KL(self ‖ N(0, I)) = ½(‖m‖² + tr S − log det S − M), with S = R Rᵀ.
    pub fn kl_from_standard(self) -> Var {
        let squares = self.mean.square().sum() + self.factor.square().sum();
        0.5 * (squares - self.mean.size() as f64) - self.factor.diagonal().abs().log().sum()
    }

    /// The marginals of f, where this is the whitened q(v).
    pub(crate) fn project(self, a: Var, k_diagonal: Var) -> Prediction {
        let spread = self.factor.t().matmul(a).square().sum_axis(0);
        Prediction { mean: self.mean.matmul(a), variance: (unexplained(a, k_diagonal) + spread).maximum(0.0) }
    }
}

/// The marginals of f under the whitened q(v) = N(m, R Rᵀ): mean Aᵀm, and variance k_nn − ‖A_n‖² + ‖RᵀA_n‖².
pub fn whitened_svgp_predict(k_zz: Var, k_zx: Var, k_diagonal: Var, q: Normal) -> Prediction {
    q.project(whitened_cross(k_zz, k_zx, k_diagonal), k_diagonal)
}

/// tr K_xx − tr(K_xz K_zz⁻¹ K_zx), from the diagonal of K_xx alone.
pub fn trace_correction(k_zz: Var, k_zx: Var, k_diagonal: Var) -> Var {
    unexplained(whitened_cross(k_zz, k_zx, k_diagonal), k_diagonal).sum()
}

/// −(N/2) log 2πσ² − (‖y − μ‖² + Σv) / 2σ² − KL, for marginals N(μ, v) and the noise variance σ².
pub fn variational_elbo_gaussian(y: Var, marginals: Prediction, noise: Var, kl: Var) -> Var {
    let rows = [y.size()];
    let residual = shaped("targets", y, &rows) - shaped("mean", marginals.mean, &rows);
    let misfit = residual.square().sum() + shaped("variance", marginals.variance, &rows).sum();
    gaussian_log_density(y.size(), misfit, shaped("noise", noise, &[])) - shaped("kl", kl, &[])
}

/// KL(first ‖ second) = ½(tr(S₂⁻¹S₁) + (m₁ − m₂)ᵀS₂⁻¹(m₁ − m₂) − M + log det S₂ − log det S₁).
pub fn dist_kl_divergence(first: Normal, second: Normal) -> Var {
    let mean = first.mean - shaped("the second mean", second.mean, &first.mean.shape());
    Normal { mean, ..first }.solved(second.factor).kl_from_standard()
}

/// −(N/2) log 2πσ² − misfit / 2σ², where the misfit is a sum of N squares.
pub(crate) fn gaussian_log_density(rows: usize, misfit: Var, noise: Var) -> Var {
    -0.5 * (rows as f64 * (TAU * noise).log() + misfit / noise)
}

/// dₙ = k_nn − ‖A_n‖², the prior variance that the inducing values leave. Rounding can take it just below zero.
pub(crate) fn unexplained(a: Var, k_diagonal: Var) -> Var {
    k_diagonal - a.square().sum_axis(0)
}

fn whitened_cross(k_zz: Var, k_zx: Var, k_diagonal: Var) -> Var {
    let rows = k_diagonal.size();
    let points = k_zz.shape().first().copied().unwrap_or(0);
    shaped("k_diagonal", k_diagonal, &[rows]);
    shaped("k_zz", k_zz, &[points, points]).cholesky().solve_lower(shaped("k_zx", k_zx, &[points, rows]))
}

/// The value itself if it has this shape, so that nothing broadcasts by accident. Otherwise the trace fails.
pub(crate) fn shaped(name: &str, value: Var, shape: &[usize]) -> Var {
    validate::shape(name, &value.shape(), shape).map_or_else(Var::fail, |()| value)
}

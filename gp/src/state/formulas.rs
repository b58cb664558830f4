//! The objectives on the tape. Inputs are D × N; K_zz = L Lᵀ and A = L⁻¹K_zx.

use ad_core::Var;

use super::State;
use crate::kernel::BoundKernel;
use crate::likelihood::BoundLikelihood;
use crate::parameter::Values;
use crate::tape::{Normal, Prediction, gaussian_log_density, unexplained};
use crate::{Bound, Form, Method};

/// A model with its parameters on the tape.
#[derive(Clone, Copy)]
pub(crate) struct Formulas<'a> {
    state: &'a State,
    values: &'a Values,
    pub kernel: BoundKernel<'a>,
    pub likelihood: BoundLikelihood<'a>,
}

impl State {
    pub fn bind<'a>(&'a self, values: &'a Values) -> Formulas<'a> {
        Formulas {
            state: self,
            values,
            kernel: self.kernel.bind(values, &self.ranges),
            likelihood: self.likelihood.bind(values),
        }
    }
}

/// All that a Gaussian likelihood needs of A and of the residuals r = y − m(x).
#[derive(Clone, Copy)]
pub(crate) struct Moments {
    /// A Aᵀ.
    pub gram: Var,
    /// A r.
    pub projected: Var,
}

impl Formulas<'_> {
    /// The log evidence or its bound. An SVGP's batch stands for `weight` times its own rows.
    pub fn objective(self, x: Var, y: Var, weight: f64) -> Var {
        match self.state.method {
            Method::Exact => self.log_evidence(x, y),
            Method::Sgpr(bound) => self.collapsed_bound(bound, x, y),
            Method::Svgp(_) => {
                let q = self.whitened_q();
                weight * self.expected_log_likelihood(q, x, y) - q.kl_from_standard()
            }
        }
    }

    fn log_evidence(self, x: Var, y: Var) -> Var {
        let (covariance, residual) = (self.noisy_covariance(x), y - self.mean(x));
        let misfit = residual.dot(covariance.solve_spd(residual));
        gaussian_log_density(y.size(), misfit, Var::scalar(1.0)) - 0.5 * covariance.logdet_spd()
    }

    /// With B = I + AAᵀ/σ², the matrix AᵀA + σ²I has the determinant σ²ᴺ det B and the inverse (I − AᵀB⁻¹A/σ²) / σ².
    fn collapsed_bound(self, bound: Bound, x: Var, y: Var) -> Var {
        let (noise, residual) = (self.noise(), y - self.mean(x));
        let (Moments { gram, projected }, penalty) = match bound {
            Bound::Collapsed => {
                let moments = self.moments(x, residual);
                (moments, (self.kernel.diagonal(x).sum() - moments.gram.diagonal().sum()) / noise)
            }
            Bound::Tighter => {
                let a = self.whitened_cross(x);
                let left_over = unexplained(a, self.kernel.diagonal(x)).maximum(0.0);
                (Moments::of(a, residual), (left_over / noise).log1p().sum())
            }
        };
        let b = Var::eye(gram.dim(0)) + gram / noise;
        let misfit = residual.square().sum() - (projected / noise).dot(b.solve_spd(projected));
        gaussian_log_density(y.size(), misfit, noise) - 0.5 * (b.logdet_spd() + penalty)
    }

    fn expected_log_likelihood(self, q: Normal, x: Var, y: Var) -> Var {
        if !self.state.likelihood.is_gaussian() {
            return self
                .likelihood
                .expected_log_density(y, self.marginals(q, self.whitened_cross(x), x))
                .sum();
        }
        // ‖r − Aᵀm‖² + Σvₙ = ‖r‖² − 2mᵀAr + Σk_nn + ⟨AAᵀ, mmᵀ + S − I⟩, with one symmetric product over the rows.
        let residual = y - self.mean(x);
        let Moments { gram, projected } = self.moments(x, residual);
        let fit = residual.square().sum() + q.mean.dot(gram.matmul(q.mean) - 2.0 * projected);
        let excess = q.factor.matmul(q.factor.t()) - Var::eye(gram.dim(0));
        gaussian_log_density(y.size(), fit + self.kernel.diagonal(x).sum() + gram.dot(excess), self.noise())
    }

    fn moments(self, x: Var, residual: Var) -> Moments {
        let (lower, cross) = (self.inducing_factor(), self.kernel.cross(self.points(), x));
        Moments { gram: lower.whitened_gram(cross), projected: lower.solve_lower(cross.matmul(residual)) }
    }

    /// The marginals of f under a whitened q.
    pub fn marginals(self, q: Normal, a: Var, x: Var) -> Prediction {
        let centred = q.project(a, self.kernel.diagonal(x));
        Prediction { mean: centred.mean + self.mean(x), ..centred }
    }

    pub fn whitened_q(self) -> Normal {
        let p = self.values.of(&self.state.q);
        let q = Normal::new(p.get("mean"), p.get("factor"));
        if self.state.method == Method::Svgp(Form::Unwhitened) { q.solved(self.inducing_factor()) } else { q }
    }

    /// A.
    pub fn whitened_cross(self, x: Var) -> Var {
        self.inducing_factor().solve_lower(self.kernel.cross(self.points(), x))
    }

    /// L.
    pub fn inducing_factor(self) -> Var {
        let z = self.points();
        self.shifted_covariance(z, self.jitter(z)).cholesky()
    }

    /// K + σ²I.
    pub fn noisy_covariance(self, x: Var) -> Var {
        self.shifted_covariance(x, self.noise() + self.jitter(x))
    }

    fn shifted_covariance(self, x: Var, shift: Var) -> Var {
        self.kernel.covariance(x) + shift * Var::eye(x.dim(1))
    }

    fn jitter(self, x: Var) -> Var {
        self.state.jitter.amount(self.kernel.diagonal(x))
    }

    pub fn mean(self, x: Var) -> Var {
        self.state.mean.at(self.values, x)
    }

    pub fn noise(self) -> Var {
        self.likelihood.p.get("noise")
    }

    fn points(self) -> Var {
        self.values.of(&self.state.inducing).get("points").t()
    }
}

impl Moments {
    pub fn of(a: Var, residual: Var) -> Self {
        Self { gram: a.matmul(a.t()), projected: a.matmul(residual) }
    }
}

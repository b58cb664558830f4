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
    kernel: BoundKernel<'a>,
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

/// The rows of a sparse Gaussian regression, scaled if need be so that they all have one noise variance.
#[derive(Clone, Copy)]
pub(crate) struct Evened {
    /// K_zx.
    cross: Var,
    /// k_nn.
    diagonal: Var,
    /// r = y − m(x).
    residual: Var,
    pub noise: Var,
    /// The sum of the logarithms of the variances that the rows were divided by, if any.
    log_divisors: Option<Var>,
}

/// All that a Gaussian likelihood needs of A and of the residuals.
#[derive(Clone, Copy)]
pub(crate) struct Moments {
    /// A Aᵀ.
    pub gram: Var,
    /// A r.
    pub projected: Var,
}

impl Evened {
    pub fn moments(self, lower: Var) -> Moments {
        let projected = lower.solve_lower(self.cross.matmul(self.residual));
        Moments { gram: lower.whitened_gram(self.cross), projected }
    }

    /// The log density of the rows as they were given, from a sum of squares of the scaled ones.
    fn log_density(self, misfit: Var) -> Var {
        let density = gaussian_log_density(self.residual.size(), misfit, self.noise);
        self.log_divisors.map_or(density, |log_divisors| density - 0.5 * log_divisors)
    }
}

impl<'a> Formulas<'a> {
    /// The log evidence or its bound. An SVGP's batch stands for `weight` times its own rows.
    pub fn objective(self, x: Var, y: Var, weight: f64) -> Var {
        match self.state.method {
            Method::Exact => self.log_evidence(x, y),
            Method::Sgpr(bound) => self.collapsed_bound(bound, self.evened(x, y)),
            Method::Svgp(_) => {
                let each = self.whitened_q();
                let expected = weight * self.expected_log_likelihood(&each, x, y);
                each.iter().fold(expected, |elbo, q| elbo - q.kl_from_standard())
            }
        }
    }

    /// What a fit maximises.
    pub fn penalised(self, x: Var, y: Var, weight: f64) -> Var {
        self.less_penalty(self.objective(x, y, weight))
    }

    pub fn less_penalty(self, objective: Var) -> Var {
        self.state.penalty(self.values).map_or(objective, |penalty| objective - penalty)
    }

    fn log_evidence(self, x: Var, y: Var) -> Var {
        let (covariance, residual) = (self.noisy_covariance(x), y - self.mean(x));
        let misfit = residual.dot(covariance.solve_spd(residual));
        gaussian_log_density(y.size(), misfit, Var::scalar(1.0)) - 0.5 * covariance.logdet_spd()
    }

    /// The same through K + σ²I = L Lᵀ. Its derivatives are dearer, but rounding costs the second ones only the
    /// matrix's condition number, and not its square.
    pub fn whitened_evidence(self, x: Var, y: Var) -> Var {
        let lower = self.noisy_covariance(x).cholesky();
        let misfit = lower.solve_lower(y - self.mean(x)).square().sum();
        gaussian_log_density(y.size(), misfit, Var::scalar(1.0)) - lower.diagonal().log().sum()
    }

    /// With B = I + AAᵀ/σ², the matrix AᵀA + σ²I has the determinant σ²ᴺ det B and the inverse (I − AᵀB⁻¹A/σ²) / σ².
    fn collapsed_bound(self, bound: Bound, rows: Evened) -> Var {
        let Evened { cross, diagonal, residual, noise, .. } = rows;
        let (Moments { gram, projected }, penalty) = match bound {
            Bound::Collapsed => {
                let moments = rows.moments(self.inducing_factor());
                (moments, (diagonal.sum() - moments.gram.diagonal().sum()) / noise)
            }
            Bound::Tighter => {
                let a = self.inducing_factor().solve_lower(cross);
                let moments = Moments { gram: a.matmul(a.t()), projected: a.matmul(residual) };
                (moments, (unexplained(a, diagonal).maximum(0.0) / noise).log1p().sum())
            }
        };
        let b = Var::eye(gram.dim(0)) + gram / noise;
        let misfit = residual.square().sum() - (projected / noise).dot(b.solve_spd(projected));
        rows.log_density(misfit) - 0.5 * (b.logdet_spd() + penalty)
    }

    fn expected_log_likelihood(self, each: &[Normal], x: Var, y: Var) -> Var {
        let (true, &[q]) = (self.state.likelihood.is_gaussian(), each) else {
            let marginals = self.marginals(each, self.whitened_cross(x), x);
            return self.likelihood.expected_log_density(x, y, &marginals).sum();
        };
        // ‖r − Aᵀm‖² + Σvₙ = ‖r‖² − 2mᵀAr + Σk_nn + ⟨AAᵀ, mmᵀ + S − I⟩, with one symmetric product over the rows.
        let rows = self.evened(x, y);
        let Moments { gram, projected } = rows.moments(self.inducing_factor());
        let fit = rows.residual.square().sum() + q.mean.dot(gram.matmul(q.mean) - 2.0 * projected);
        let excess = q.factor.matmul(q.factor.t()) - Var::eye(gram.dim(0));
        rows.log_density(fit + rows.diagonal.sum() + gram.dot(excess))
    }

    pub fn evened(self, x: Var, y: Var) -> Evened {
        let (cross, diagonal) = (self.cross(self.points(), x), self.diagonal(x));
        let (residual, noise) = (y - self.mean(x), self.likelihood.noise(x));
        if noise.ndim() == 0 {
            return Evened { cross, diagonal, residual, noise, log_divisors: None };
        }
        let scale = noise.sqrt().recip();
        Evened {
            cross: cross * scale,
            diagonal: diagonal / noise,
            residual: residual * scale,
            noise: Var::scalar(1.0),
            log_divisors: Some(noise.log().sum()),
        }
    }

    /// The marginals of each latent function, from its whitened q.
    pub fn marginals(self, each: &[Normal], a: Var, x: Var) -> Vec<Prediction> {
        let centred = each.iter().map(|q| q.project(a, self.diagonal(x)));
        centred.map(|f| Prediction { mean: f.mean + self.mean(x), ..f }).collect()
    }

    pub fn whitened_q(self) -> Vec<Normal> {
        let one = |group| {
            let p = self.values.of(group);
            let q = Normal::new(p.get("mean"), p.get("factor"));
            if self.state.method == Method::Svgp(Form::Unwhitened) {
                q.solved(self.inducing_factor())
            } else {
                q
            }
        };
        self.state.q.iter().map(one).collect()
    }

    /// A.
    pub fn whitened_cross(self, x: Var) -> Var {
        self.inducing_factor().solve_lower(self.cross(self.points(), x))
    }

    /// L.
    pub fn inducing_factor(self) -> Var {
        let z = self.points();
        self.shifted_covariance(z, self.jitter(z)).cholesky()
    }

    /// K + σ²I.
    pub fn noisy_covariance(self, x: Var) -> Var {
        self.shifted_covariance(x, self.likelihood.noise(x) + self.jitter(x))
    }

    fn shifted_covariance(self, x: Var, shift: Var) -> Var {
        self.covariance(x) + shift * Var::eye(x.dim(1))
    }

    fn jitter(self, x: Var) -> Var {
        self.state.jitter.amount(self.diagonal(x))
    }

    /// The same model, for points that have these ranges and not those of its own.
    pub fn within(self, ranges: &'a [f64]) -> Self {
        Self { kernel: self.state.kernel.bind(self.values, &ranges[..self.state.width]), ..self }
    }

    pub fn cross(self, own: Var, any: Var) -> Var {
        self.kernel.cross(self.features(own), self.features(any))
    }

    pub fn covariance(self, own: Var) -> Var {
        self.kernel.covariance(self.features(own))
    }

    pub fn diagonal(self, x: Var) -> Var {
        self.kernel.diagonal(self.features(x))
    }

    pub fn mean(self, x: Var) -> Var {
        self.state.mean.at(self.values, self.features(x))
    }

    /// The inputs, without a column that is the likelihood's own.
    fn features(self, x: Var) -> Var {
        if x.dim(0) > self.state.width { x.slice(0, ..self.state.width) } else { x }
    }

    fn points(self) -> Var {
        self.values.of(&self.state.inducing).get("points").t()
    }
}

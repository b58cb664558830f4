//! The formula of each kind of kernel. Points are the columns of D × M and D × N arrays.

use std::fmt;
use std::sync::Arc;

use ad_core::ndarray::Array2;
use ad_core::{Error, Var, select, vmap};

use super::distance::Route;
use crate::data::column;
use crate::parameter::{Domain, Extent, Hyperparameters, Parameter, Role, scalar};

/// The factor that a fit gives to a custom kernel with none of its own.
pub(crate) const AMPLITUDE: &str = "fitted_amplitude";

type Profile = dyn Fn(Hyperparameters, Var) -> Var + Send + Sync;
type Pairwise = dyn Fn(Hyperparameters, Var, Var) -> Var + Send + Sync;

#[derive(Clone)]
pub(crate) enum Family {
    Rbf,
    Matern12,
    Matern32,
    Matern52,
    RationalQuadratic,
    Periodic,
    Linear,
    Constant,
    White,
    Coregion,
    Stationary(Arc<Profile>),
    Custom(Arc<Pairwise>),
}

impl Family {
    pub(super) const BUILT_IN: [Self; 10] = [
        Self::Rbf,
        Self::Matern12,
        Self::Matern32,
        Self::Matern52,
        Self::RationalQuadratic,
        Self::Periodic,
        Self::Linear,
        Self::Constant,
        Self::White,
        Self::Coregion,
    ];

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Rbf => "rbf",
            Self::Matern12 => "matern12",
            Self::Matern32 => "matern32",
            Self::Matern52 => "matern52",
            Self::RationalQuadratic => "rational_quadratic",
            Self::Periodic => "periodic",
            Self::Linear => "linear",
            Self::Constant => "constant",
            Self::White => "white",
            Self::Coregion => "coregion",
            Self::Stationary(_) => "stationary",
            Self::Custom(_) => "custom",
        }
    }

    pub(super) fn parameters(&self) -> Vec<Parameter> {
        let positive = |name, extent| Parameter::unset(name, Domain::Positive, extent);
        let length = positive("length_scale", Extent::Columns).in_role(Role::Length);
        let variance = positive("variance", Extent::Scalar).in_role(Role::Variance);
        match self {
            Self::Rbf | Self::Matern12 | Self::Matern32 | Self::Matern52 | Self::Stationary(_) => {
                vec![length, variance]
            }
            Self::RationalQuadratic => vec![length, variance, positive("alpha", Extent::Scalar)],
            Self::Periodic => vec![length, variance, positive("period", Extent::Columns)],
            Self::Linear => {
                let offset = Parameter::unset("offset", Domain::Real, Extent::Columns).held_fixed();
                vec![Parameter { extent: Extent::Columns, ..variance }, offset]
            }
            Self::Constant | Self::White => vec![variance],
            Self::Coregion => {
                vec![Parameter {
                    value: scalar(1.0),
                    ..Parameter::unset("factor", Domain::Real, Extent::Triangle)
                }]
            }
            Self::Custom(_) => Vec::new(),
        }
    }

    /// Whether it is a function of a distance in length scales.
    pub(super) fn is_stationary(&self) -> bool {
        self.is_smooth() || matches!(self, Self::Matern12 | Self::Stationary(_))
    }

    /// Whether it is known to have a finite slope in r² at zero.
    pub(super) fn is_smooth(&self) -> bool {
        matches!(self, Self::Rbf | Self::Matern32 | Self::Matern52 | Self::RationalQuadratic | Self::Periodic)
    }

    /// k(a, b) between two sets of points, M × N.
    pub(super) fn cross(&self, p: Hyperparameters, route: Route, a: Var, b: Var) -> Var {
        let shape = [a.dim(1), b.dim(1)];
        let stationary = |profile: &dyn Fn(Var) -> Var| {
            p.get("variance") * profile(route.squared_distances(p.get("length_scale"), a, b))
        };
        match self {
            Self::Rbf => stationary(&|r2| (-0.5 * r2).exp()),
            Self::Matern12 => stationary(&matern12),
            Self::Matern32 => stationary(&matern32),
            Self::Matern52 => stationary(&matern52),
            Self::RationalQuadratic => stationary(&|r2| rational_quadratic(p.get("alpha"), r2)),
            Self::Stationary(profile) => {
                stationary(&|r2| shaped(profile(p, r2), &shape, "must keep the shape of r²"))
            }
            Self::Periodic => p.get("variance") * (-0.5 * route.squared_chords(p, a, b)).exp(),
            Self::Linear => {
                let offset = column(p.get("offset"));
                ((a - offset) * column(p.get("variance"))).t().matmul(b - offset)
            }
            Self::Constant => p.get("variance").broadcast_to(shape),
            Self::White => Var::zeros(shape),
            Self::Coregion => mixed(p, a).t().matmul(mixed(p, b)),
            Self::Custom(k) => vmap(|x| vmap(|y| pair(&**k, p, x, y), b.t()), a.t()),
        }
    }

    /// The covariance of one set of points with itself, M × M.
    pub(super) fn covariance(&self, p: Hyperparameters, route: Route, a: Var) -> Var {
        if let Self::White = self { self.diagonal(p, a).diag() } else { self.cross(p, route, a, a) }
    }

    /// k(x, x) for each point.
    pub(super) fn diagonal(&self, p: Hyperparameters, a: Var) -> Var {
        match self {
            Self::Linear => ((a - column(p.get("offset"))).square() * column(p.get("variance"))).sum_axis(0),
            Self::Coregion => mixed(p, a).square().sum_axis(0),
            Self::Stationary(profile) => p.get("variance") * profile(p, Var::zeros([a.dim(1)])),
            Self::Custom(k) => vmap(|x| pair(&**k, p, x, x), a.t()),
            _ => p.get("variance").broadcast_to([a.dim(1)]),
        }
    }
}

impl fmt::Debug for Family {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

fn pair(k: &Pairwise, p: Hyperparameters, x: Var, y: Var) -> Var {
    let value = shaped(k(p, x, y), &[], "must give a scalar for a pair of points");
    p.find(AMPLITUDE).map_or(value, |amplitude| amplitude * value)
}

/// Fᵀx, from the rows of F's lower triangle or from one number for its diagonal.
fn mixed(p: Hyperparameters, x: Var) -> Var {
    let (factor, side) = (p.get("factor"), x.dim(0));
    if factor.size() == 1 {
        return factor * x;
    }
    let places = Array2::from_shape_fn((side, side), |(i, j)| (i * (i + 1) / 2 + j.min(i)) as f64);
    factor.gather(Var::constant(&places)).tril().t().matmul(x)
}

fn shaped(value: Var, shape: &[usize], rule: &str) -> Var {
    if value.shape() == shape {
        return value;
    }
    Var::fail(Error::invalid("kernel", format!("{rule}, found shape {:?}", value.shape())))
}

/// A function of s = √s² that is `series` up to s² = `limit`, where the root's derivative would be infinite.
fn away_from_zero(s2: Var, limit: f64, series: Var, closed_form: impl Fn(Var) -> Var) -> Var {
    select(s2.gt(limit), closed_form(s2.maximum(limit).sqrt()), series)
}

/// The kernel has a corner at zero distance. Its derivative there is taken as zero.
fn matern12(r2: Var) -> Var {
    away_from_zero(r2, 1e-36, Var::scalar(1.0), |r| (-r).exp())
}

fn matern32(r2: Var) -> Var {
    let s2 = 3.0 * r2;
    away_from_zero(s2, 1e-16, 1.0 - 0.5 * s2, |s| (1.0 + s) * (-s).exp())
}

fn matern52(r2: Var) -> Var {
    let s2 = 5.0 * r2;
    let series = 1.0 + s2 * (s2 * (1.0 / 24.0) - 1.0 / 6.0);
    away_from_zero(s2, 1e-8, series, |s| (1.0 + s + s2 * (1.0 / 3.0)) * (-s).exp())
}

fn rational_quadratic(alpha: Var, r2: Var) -> Var {
    (-alpha * (r2 * (0.5 / alpha)).log1p()).exp()
}

//! What the data did to the prior: mean m(x∗) + Pᵀw and covariance K∗∗ − Pᵀ diag(e) P, with P linear in K_z∗.

use ad_core::linalg::{Eigen, matvec, symmetric_eigen};
use ad_core::ndarray::{ArcArray1, ArcArray2, Array1, Array2};
use ad_core::{Result, Var};

use crate::data::{column, compute};
use crate::normal::Normal;

/// The whitened posterior, as it is saved.
#[derive(Clone, Debug)]
pub(super) enum Weights {
    /// L⁻¹(y − m), where K + σ²I = L Lᵀ.
    Exact(Array1<f64>),
    /// q(v), where K_zz = L Lᵀ.
    Sparse(Normal),
}

#[derive(Clone, Debug)]
pub(super) struct Posterior {
    /// L.
    pub lower: ArcArray2<f64>,
    /// VᵀL⁻¹ and e, where a sparse model has I − S = V diag(e) Vᵀ. P is then one product, where A = L⁻¹K_z∗ and
    /// RᵀA would be a solve and a product. An exact model has P = A and e = 1.
    rotation: Option<(ArcArray2<f64>, ArcArray1<f64>)>,
    /// w.
    mean: ArcArray1<f64>,
}

impl Posterior {
    pub fn new(lower: ArcArray2<f64>, weights: &Weights) -> Result<Self> {
        let q = match weights {
            Weights::Exact(mean) => return Ok(Self { lower, rotation: None, mean: mean.to_shared() }),
            Weights::Sparse(q) => q,
        };
        let Eigen { values, vectors } = symmetric_eigen(&(Array2::eye(lower.nrows()) - q.covariance()?))?;
        let matrix =
            compute(|| Var::shared(lower.clone()).solve_lower_transposed(Var::constant(&vectors)).t())?;
        let mean = matvec(&vectors.t(), q.mean())?.into_shared();
        Ok(Self { lower, rotation: Some((matrix.into_shared(), values.into_shared())), mean })
    }

    pub fn on_tape(&self) -> Factors {
        let (lower, mean) = (Var::shared(self.lower.clone()), Var::shared(self.mean.clone()));
        let shared =
            |(matrix, values): (ArcArray2<f64>, ArcArray1<f64>)| (Var::shared(matrix), Var::shared(values));
        Factors { lower, rotation: self.rotation.clone().map(shared), mean }
    }

    /// y − m(x) at an exact GP's rows, which is L w.
    pub fn residuals(&self) -> Result<Array1<f64>> {
        matvec(&self.lower, &self.mean)
    }
}

/// A [`Posterior`] on the tape.
#[derive(Clone, Copy)]
pub(super) struct Factors {
    pub lower: Var,
    pub rotation: Option<(Var, Var)>,
    pub mean: Var,
}

impl Factors {
    /// The change that the data make at some inputs, from their K_z∗.
    pub fn at(self, cross: Var) -> Change {
        let (projected, explained) = match self.rotation {
            Some((matrix, values)) => (matrix.matmul(cross), column(values)),
            None => (self.lower.solve_lower(cross), Var::scalar(1.0)),
        };
        Change { mean: self.mean.matmul(projected), projected, weighted: explained * projected }
    }
}

/// What the data add to the prior mean and take from the prior covariance.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub mean: Var,
    /// P.
    projected: Var,
    /// diag(e) P.
    weighted: Var,
}

impl Change {
    pub fn explained_variance(self) -> Var {
        (self.projected * self.weighted).sum_axis(0)
    }

    pub fn explained_covariance(self) -> Var {
        self.projected.t().matmul(self.weighted)
    }
}

//! What a comparison reports. Below, A is the reference and B the approximation.

use std::fmt;

use serde::Serialize;

use crate::estimate::statistics::{Mean, quotient};

/// One figure: exact, estimated from random probes, or found by an iteration.
///
/// An error relative to a reference of zero is zero if the error is, and otherwise infinite.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Measurement {
    /// The figure.
    pub value: f64,
    /// Its standard error, if it comes from random probes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standard_error: Option<f64>,
    /// If it comes from an iteration, the residual: in the value's units for eigenvalues and spectral norms, and
    /// otherwise relative.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub residual: Option<f64>,
    /// False if it rests on an iteration that stopped before meeting its tolerance. It is serialised only then.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub converged: bool,
}

impl Measurement {
    /// A figure that is exact up to rounding.
    pub fn exact(value: f64) -> Self {
        Self { value, standard_error: None, residual: None, converged: true }
    }

    /// Whether it is exact up to rounding.
    pub fn is_exact(&self) -> bool {
        self.converged && self.standard_error.is_none() && self.residual.is_none()
    }

    /// The figure, unless it has not converged.
    pub fn if_converged(self) -> Option<Self> {
        self.converged.then_some(self)
    }

    pub(crate) fn sampled(Mean { value, error }: Mean) -> Self {
        Self { standard_error: Some(error), ..Self::exact(value) }
    }

    /// The same figure, given that it was derived from `source`. Probes that agree on the outcome of an unfinished
    /// iteration say nothing of its error, so a standard error of zero goes.
    pub(crate) fn resting_on(self, source: Self) -> Self {
        let converged = self.converged && source.converged;
        Self {
            standard_error: self.standard_error.filter(|&error| converged || error > 0.0),
            converged,
            ..self
        }
    }

    /// A value that was computed from two iterations, with the worse of their residuals.
    pub(super) fn from_both(value: f64, a: Self, b: Self) -> Self {
        let residual = a.residual.into_iter().chain(b.residual).reduce(f64::max);
        Self { value, standard_error: None, residual, converged: a.converged && b.converged }
    }

    /// The ratio of two iterated norms, with their residuals carried through to first order.
    pub(super) fn over(self, divisor: Self) -> Self {
        let value = quotient(self.value, divisor.value);
        let ratio = Self::from_both(value, self, divisor);
        let carried = divisor.residual.filter(|&r| r > 0.0).map_or(0.0, |r| r * value);
        let residual = quotient(self.residual.unwrap_or(0.0) + carried, divisor.value);
        Self { residual: ratio.residual.map(|_| residual), ..ratio }
    }
}

/// The value, then "± standard error" if there is one. A precision applies to both.
impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.value.fmt(f)?;
        if let Some(error) = self.standard_error {
            f.write_str(" ± ")?;
            error.fmt(f)?;
        }
        if self.converged { Ok(()) } else { f.write_str(" (not converged)") }
    }
}

/// How far an approximation B is from a reference A. A [`Metric`](super::Metric) that was not asked for is `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// ‖A − B‖_F / ‖A‖_F.
    pub relative_frobenius: Measurement,
    /// ‖A − B‖_F.
    pub frobenius: Measurement,
    /// ‖A − B‖₂ / ‖A‖₂.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_spectral: Option<Measurement>,
    /// ‖diag A − diag B‖ / ‖diag A‖.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_diagonal: Option<Measurement>,
    /// The error in each pair of blocks on or above the diagonal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocks: Option<Vec<BlockError>>,
    /// The greatest eigenvalues of both, and how well their eigenspaces agree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_eigenpairs: Option<TopEigenpairs>,
    /// The negative curvature of both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub negative_curvature: Option<Pair<NegativeCurvature>>,
    /// The error of the damped Newton step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newton_step: Option<NewtonStep>,
    /// The matrix-free products that this comparison took with either matrix. Those that the reference keeps
    /// count only in the first comparison that needs them.
    pub products: usize,
}

impl Comparison {
    /// One with no further metric.
    pub(crate) fn of_norms(relative_frobenius: Measurement, frobenius: Measurement) -> Self {
        Self {
            relative_frobenius,
            frobenius,
            relative_spectral: None,
            relative_diagonal: None,
            blocks: None,
            top_eigenpairs: None,
            negative_curvature: None,
            newton_step: None,
            products: 0,
        }
    }
}

/// The same figure for both matrices.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pair<T> {
    /// For A.
    pub reference: T,
    /// For B.
    pub approximation: T,
}

/// The error in the rows of one block and the columns of another.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BlockError {
    /// The rows' block i, as a position in [`CompareOptions::blocks`](super::CompareOptions::blocks).
    pub row: usize,
    /// The columns' block j ≥ i.
    pub column: usize,
    /// ‖Aᵢⱼ − Bᵢⱼ‖_F.
    pub frobenius: Measurement,
    /// ‖Aᵢⱼ − Bᵢⱼ‖_F / ‖Aᵢⱼ‖_F.
    pub relative_frobenius: Measurement,
    /// ‖Aᵢⱼ − Bᵢⱼ‖₂ / ‖Aᵢⱼ‖₂.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_spectral: Option<Measurement>,
}

/// The k greatest eigenpairs of both matrices.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TopEigenpairs {
    /// The eigenvalues, in descending order.
    pub eigenvalues: Pair<Vec<Measurement>>,
    /// ‖U_Aᵀ U_B‖²_F / k for the eigenvectors U: one for the same space, and about k / dim for unrelated ones.
    /// It is not unique when the kth eigenvalue of either matrix ties with the next.
    pub overlap: Measurement,
}

/// The negative part A₋ of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct NegativeCurvature {
    /// The least eigenvalue, or zero if none is negative. Unless it has converged, it is only an upper bound.
    pub most_negative: Measurement,
    /// ‖A₋‖_F / ‖A‖_F: the least relative Frobenius error that any positive semi-definite approximation can have.
    pub frobenius_share: Measurement,
    /// How many eigenvalues are below −10⁻¹² ‖A‖_F, or in `f32` −5 · 10⁻⁷ ‖A‖_F. Only an exact comparison knows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
}

/// The steps d = −(A + λI)⁻¹ g of both matrices. If either has no step, the figures are marked as not converged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct NewtonStep {
    /// ‖d_B − d_A‖ / ‖d_A‖.
    pub relative_error: Measurement,
    /// The angle between the steps, in degrees.
    pub angle_degrees: Measurement,
    /// The damping λ that was used. The default one comes from the ends of A's spectrum, and unless those have
    /// converged, neither has any figure here.
    pub damping: Measurement,
}

/// The ends of a spectrum. An iteration that has not converged gives values inside the true ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Extremes {
    /// The least eigenvalue.
    pub least: Measurement,
    /// The greatest eigenvalue.
    pub greatest: Measurement,
}

/// What one term T contributes to a sum A.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Attribution {
    /// ‖T‖_F.
    pub frobenius: Measurement,
    /// ⟨T, A⟩ / ‖A‖²_F, which may be negative. The shares of terms that sum to A sum to one, also when estimated.
    pub share: Measurement,
    /// T's least eigenvalue, if it was sought and found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub least_eigenvalue: Option<Measurement>,
    /// T's greatest eigenvalue, likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub greatest_eigenvalue: Option<Measurement>,
    /// The matrix-free products that this took, counted as in [`Comparison::products`].
    pub products: usize,
}

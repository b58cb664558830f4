//! The pieces of a checkpoint's work, and the account of those that were left out.

use serde::Serialize;

use super::Approximation;

/// How a study spent its budget.
#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    /// The operations allowed for each checkpoint.
    pub budget: f64,
    /// Those planned for the last checkpoint, which has the most figures. What every study measures, and what was
    /// asked for by name, may take it past the budget.
    pub planned: f64,
    /// The probes for each estimate.
    pub probes: usize,
    /// What the budget or the memory did not cover, the most important first.
    pub left_out: Vec<LeftOut>,
}

/// Figures that a study left out.
#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    /// What they are.
    pub what: String,
    /// The operations that they would add.
    pub operations: f64,
    /// The memory that they need, in bytes.
    pub bytes: f64,
}

/// A piece of a checkpoint's work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Work {
    Attribution,
    Hessian,
    Ends,
    Error(Approximation),
    Baseline,
    Draws(Approximation),
    TopEigenvalues,
    Terms,
    /// The GGN's, with those of the cheap approximations.
    Inverses,
    Inverse(Approximation),
    Spectra,
    Entries,
    Diagonals,
    LayerSpectra,
}

impl Work {
    pub fn label(self) -> String {
        match self {
            Self::Attribution => "attribution".into(),
            Self::Hessian => "Hessian".into(),
            Self::Ends => "the spectrum's ends".into(),
            Self::Error(approximation) => approximation.label().into(),
            Self::Baseline => "the identity as a baseline".into(),
            Self::Draws(approximation) => format!("more draws of the {}", approximation.label()),
            Self::TopEigenvalues => "top eigenvalues".into(),
            Self::Terms => "the largest terms' eigenvalues".into(),
            Self::Inverses => "damped inverses".into(),
            Self::Inverse(approximation) => format!("the damped inverse of the {}", approximation.label()),
            Self::Spectra => "whole spectra".into(),
            Self::Entries => "heat maps".into(),
            Self::Diagonals => "plots of the diagonals".into(),
            Self::LayerSpectra => "each layer's eigenvalues".into(),
        }
    }

    /// Whether only the last checkpoint does it.
    pub fn is_last_only(self) -> bool {
        use Work::*;
        matches!(self, Inverses | Inverse(_) | Spectra | Entries | Diagonals | LayerSpectra)
    }
}

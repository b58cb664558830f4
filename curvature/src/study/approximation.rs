//! The approximations that a study measures, by name.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::structure::KroneckerOptions;
use crate::{Error, Loss, Problem, Result};

/// An approximation of the Hessian H. It parses from, and displays as, its name in `report.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Approximation {
    /// `ggn`: the generalised Gauss-Newton matrix G = Σₙ Jₙᵀ Λₙ Jₙ.
    Ggn,
    /// `monte_carlo_fisher`: Σₙ Jₙᵀ rₙ rₙᵀ Jₙ, with one target for each row drawn from the model.
    MonteCarloFisher,
    /// `empirical_fisher`: the same sum with the data's own targets.
    EmpiricalFisher,
    /// `hessian_blocks`: each layer's diagonal block of H.
    HessianBlocks,
    /// `ggn_blocks`: each layer's diagonal block of G.
    GgnBlocks,
    /// `ekfac`: KFAC's eigenvectors, with G's own diagonal in that basis.
    Ekfac,
    /// `kfac`: one Kronecker product for each layer's block of G.
    Kfac,
    /// `ggn_low_rank`: G's [`rank`](super::Study::rank) greatest eigenpairs.
    GgnLowRank,
    /// `hessian_diagonal`: H's exact diagonal.
    HessianDiagonal,
    /// `ggn_diagonal`: G's exact diagonal.
    GgnDiagonal,
    /// `hutchinson_diagonal`: Hutchinson's estimate of H's diagonal, from [`probes`](super::Study::probes) products.
    HutchinsonDiagonal,
}

impl Approximation {
    /// Every approximation, from whole matrices down to diagonals.
    pub const ALL: [Self; 11] = [
        Self::Ggn,
        Self::MonteCarloFisher,
        Self::EmpiricalFisher,
        Self::HessianBlocks,
        Self::GgnBlocks,
        Self::Ekfac,
        Self::Kfac,
        Self::GgnLowRank,
        Self::HessianDiagonal,
        Self::GgnDiagonal,
        Self::HutchinsonDiagonal,
    ];

    /// Each rung drops something that the one above it keeps: the model's own curvature, the coupling between
    /// layers, each block's own eigenvectors, the exact variances along the new ones, and then all coupling.
    pub const LADDER: [Self; 5] = [Self::Ggn, Self::GgnBlocks, Self::Ekfac, Self::Kfac, Self::GgnDiagonal];

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Ggn => ("ggn", "GGN"),
            Self::MonteCarloFisher => ("monte_carlo_fisher", "Monte Carlo Fisher"),
            Self::EmpiricalFisher => ("empirical_fisher", "empirical Fisher"),
            Self::HessianBlocks => ("hessian_blocks", "Hessian blocks"),
            Self::GgnBlocks => ("ggn_blocks", "GGN blocks"),
            Self::Ekfac => ("ekfac", "EKFAC"),
            Self::Kfac => ("kfac", "KFAC"),
            Self::GgnLowRank => ("ggn_low_rank", "low-rank GGN"),
            Self::HessianDiagonal => ("hessian_diagonal", "Hessian diagonal"),
            Self::GgnDiagonal => ("ggn_diagonal", "GGN diagonal"),
            Self::HutchinsonDiagonal => ("hutchinson_diagonal", "Hutchinson diagonal"),
        }
    }

    /// Its name in `report.json`, such as `"ggn_blocks"`.
    pub fn name(self) -> &'static str {
        self.names().0
    }

    /// Its name in a legend or a table, such as `"GGN blocks"`.
    pub fn label(self) -> &'static str {
        self.names().1
    }

    /// Whether it is held in far fewer numbers than a layer's block: Kronecker factors, a low rank or a diagonal.
    pub fn is_cheap(self) -> bool {
        self >= Self::Ekfac
    }

    /// Whether it is drawn at random for this problem, so that another seed gives another matrix.
    pub(super) fn is_random(self, problem: &Problem) -> bool {
        match self {
            Self::Kfac | Self::Ekfac => {
                problem.outputs() > KroneckerOptions::default().most_exact_outputs
                    && !matches!(problem.loss(), Loss::Custom(_))
            }
            _ => matches!(self, Self::MonteCarloFisher | Self::HutchinsonDiagonal),
        }
    }

    /// Whether it is positive semi-definite, and is used in place of the GGN.
    pub(super) fn stands_for_the_ggn(self) -> bool {
        !matches!(self, Self::Ggn | Self::HessianBlocks | Self::HessianDiagonal | Self::HutchinsonDiagonal)
    }
}

impl fmt::Display for Approximation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Approximation {
    type Err = Error;

    /// Letter case is ignored, and a hyphen stands for an underscore.
    fn from_str(name: &str) -> Result<Self> {
        let wanted = name.trim().replace('-', "_");
        Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(&wanted)).ok_or_else(|| {
            Error::invalid(
                "approximation",
                format!("`{name}` is not one of {}", Self::ALL.map(Self::name).join(", ")),
            )
        })
    }
}

impl Serialize for Approximation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

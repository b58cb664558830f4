//! The approximations that a study measures, by name.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::{Error, Result};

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

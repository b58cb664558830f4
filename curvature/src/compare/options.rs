//! What to measure, and what it may cost.

use std::ops::Range;

use ad_core::ndarray::Array1;
use ad_core::validate;

use crate::estimate::LanczosOptions;
use crate::{Error, Result};

/// A figure that a comparison gives on request. The Frobenius error is always given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// The relative error in the spectral norm.
    Spectral,
    /// The relative error of the diagonal.
    Diagonal,
    /// The Frobenius error of each pair of [`CompareOptions::blocks`].
    BlockFrobenius,
    /// The spectral error of each pair of blocks, and their Frobenius error.
    BlockSpectral,
    /// The [`CompareOptions::top_k`] greatest eigenvalues, and the overlap of their eigenspaces.
    TopEigenpairs,
    /// How much negative curvature each matrix has.
    NegativeCurvature,
    /// The error and angle of the damped Newton step for [`gradient`](field@CompareOptions::gradient).
    NewtonStep,
}

impl Metric {
    /// Every metric, with its name on the command line and in Python.
    pub const NAMES: [(&str, Self); 7] = [
        ("spectral", Self::Spectral),
        ("diagonal", Self::Diagonal),
        ("block_frobenius", Self::BlockFrobenius),
        ("block_spectral", Self::BlockSpectral),
        ("top_eigenpairs", Self::TopEigenpairs),
        ("negative_curvature", Self::NegativeCurvature),
        ("newton_step", Self::NewtonStep),
    ];
}

/// How to choose between exact figures and estimates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Exact within both limits. The default limits are 1 GiB, which is 5,792 rows, and 10¹¹ operations.
    Affordable {
        /// The most memory for dense matrices, of which a comparison holds up to four.
        bytes: usize,
        /// The most floating-point operations for any one step, such as making a matrix dense or finding its
        /// eigenvalues. A step that costs less than its estimate would is always allowed.
        flops: f64,
    },
    /// Always exact. A matrix past the limit on dense results is an error.
    Exact,
    /// Always from products.
    Estimated,
}

impl Default for Method {
    fn default() -> Self {
        Self::Affordable { bytes: 1 << 30, flops: 1e11 }
    }
}

impl Method {
    /// Whether an exact step may take these operations and dense matrices of `dim` rows, when an estimate would
    /// take `estimate_flops`.
    pub(crate) fn allows(self, dim: usize, exact_flops: f64, estimate_flops: f64) -> bool {
        match self {
            Self::Affordable { bytes, flops } => {
                32.0 * (dim as f64).powi(2) <= bytes as f64 && exact_flops <= flops.max(estimate_flops)
            }
            Self::Exact => true,
            Self::Estimated => false,
        }
    }
}

/// The settings of a [`Reference`](super::Reference).
#[derive(Clone, Debug)]
pub struct CompareOptions {
    /// What to measure beside the Frobenius error. The default is the spectral and the diagonal error.
    pub metrics: Vec<Metric>,
    /// Disjoint ranges of indices, such as the layers, for the block metrics.
    pub blocks: Vec<Range<usize>>,
    /// How many eigenpairs to compare, at most. The default is 5.
    pub top_k: usize,
    /// The gradient g for the Newton step −(A + λI)⁻¹ g.
    pub gradient: Option<Array1<f64>>,
    /// The step's damping λ. The default is 10⁻² ‖reference‖₂, plus twice the size of the reference's least
    /// eigenvalue if that is negative, so that the reference's step goes downhill.
    pub damping: Option<f64>,
    /// When to be exact.
    pub method: Method,
    /// The Rademacher probes for an estimate. Every matrix gets the same ones. The default is 32.
    pub probes: usize,
    /// When each matrix-free eigenvalue search stops. The default is a tolerance of 10⁻³ or 40 steps.
    pub lanczos: LanczosOptions,
    /// The most products for each matrix-free Newton step. The default is 200.
    pub solve_products: usize,
    /// The seed of the probes and of the starting vectors. The default is 0.
    pub seed: u64,
}

impl Default for CompareOptions {
    fn default() -> Self {
        Self {
            metrics: vec![Metric::Spectral, Metric::Diagonal],
            blocks: Vec::new(),
            top_k: 5,
            gradient: None,
            damping: None,
            method: Method::default(),
            probes: 32,
            lanczos: LanczosOptions { tolerance: 1e-3, max_steps: 40 },
            solve_products: 200,
            seed: 0,
        }
    }
}

impl CompareOptions {
    pub(super) fn wants(&self, metric: Metric) -> bool {
        self.metrics.contains(&metric)
    }

    pub(super) fn wants_blocks(&self) -> bool {
        self.wants(Metric::BlockFrobenius) || self.wants(Metric::BlockSpectral)
    }

    pub(crate) fn validate(&self, dim: usize) -> Result<()> {
        if dim == 0 {
            return Err(Error::invalid("reference", "has no rows"));
        }
        if self.probes < 4 {
            return Err(Error::invalid("probes", format!("must be at least 4, found {}", self.probes)));
        }
        if self.wants(Metric::TopEigenpairs) && self.top_k == 0 {
            return Err(Error::invalid("top_k", "must be at least 1"));
        }
        if self.wants_blocks() {
            self.validate_blocks(dim)?;
        }
        if self.wants(Metric::NewtonStep) {
            let gradient = self.gradient()?;
            validate::shape("gradient", gradient.shape(), &[dim])?;
            validate::finite("gradient", gradient)?;
            validate::non_negative("damping", self.damping.unwrap_or(0.0))?;
        }
        Ok(())
    }

    pub(super) fn gradient(&self) -> Result<&Array1<f64>> {
        self.gradient.as_ref().ok_or_else(|| Error::invalid("gradient", "is needed for the Newton step"))
    }

    fn validate_blocks(&self, dim: usize) -> Result<()> {
        let mut sorted = self.blocks.clone();
        sorted.sort_by_key(|block| block.start);
        let reason = if sorted.is_empty() {
            "are needed for the block metrics".into()
        } else if let Some(block) = sorted.iter().find(|block| block.is_empty() || block.end > dim) {
            format!("{block:?} is empty or reaches past the {dim} rows")
        } else if let Some(pair) = sorted.windows(2).find(|pair| pair[0].end > pair[1].start) {
            format!("{:?} and {:?} overlap", pair[0], pair[1])
        } else {
            return Ok(());
        };
        Err(Error::invalid("blocks", reason))
    }
}

//! The structures that a Laplace approximation offers, and the form in which it keeps each.

use std::sync::OnceLock;

use ad_core::linalg::{require_symmetric, symmetric_eigenvalues};
use ad_core::ndarray::{Array1, Array2};
use ad_core::operator::shifted;
use ad_core::random::seeded;
use ad_core::{LinearOperator, validate};

use super::Hyperparameters;
use super::hyperparameters::objective_scale;
use crate::kind::Kind;
use crate::structure::{Diagonal, EigenBlock, Ekfac, LowRank};
use crate::{Block, Curvature, Error, Problem, Result};

/// How much of a curvature matrix to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Structure {
    /// All of it.
    Dense,
    /// A dense block for each layer.
    BlockDiagonal,
    /// A Kronecker product for each layer. The Hessian has none.
    Kfac,
    /// KFAC with corrected eigenvalues. The Hessian has none.
    Ekfac,
    /// Its diagonal.
    Diagonal,
    /// This many of its greatest eigenpairs. In every other direction the posterior is the prior.
    LowRank(usize),
}

/// A, the curvature of the summed loss alone: weight decay and the reduction's factor are taken out.
pub(super) struct LossCurvature {
    pub form: Form,
    pub dim: usize,
    /// The likelihood's curvature is A / (σ²)^power. The empirical Fisher is a product of two gradients, each of
    /// which is divided by σ², so its power is 2. Every other matrix has 1.
    pub noise_power: i32,
    /// Whether Kronecker factors came from the Monte Carlo Fisher, in place of the GGN.
    pub sampled: bool,
    eigenvalues: OnceLock<Array1<f64>>,
}

pub(super) enum Form {
    /// Dense blocks. A Cholesky factor costs a twentieth of their eigenvectors, so those are never found.
    Blocks(Vec<(Block, Array2<f64>)>),
    Spectral(Spectral),
}

/// A matrix whose eigenvectors are known.
pub(super) enum Spectral {
    Diagonal(Array1<f64>),
    Kronecker(Vec<EigenBlock>),
    LowRank { values: Array1<f64>, vectors: Array2<f64> },
}

impl LossCurvature {
    pub fn new(curvature: &Curvature, structure: Structure) -> Result<Self> {
        if !curvature.kind.has_weight_decay() {
            return Err(Error::invalid(
                "curvature",
                "the residual is a part of the Hessian, and no estimate of it",
            ));
        }
        let problem = curvature.problem();
        let noise_power = if curvature.kind == Kind::EmpiricalFisher { 2 } else { 1 };
        let (scale, mut sampled) = (objective_scale(problem, noise_power), false);
        let of_loss = |values: Array1<f64>| (values - problem.decay()) / scale;
        // Kronecker factors do not hold the weight decay.
        let mut kronecker = |mut ekfac: Ekfac| {
            sampled = ekfac.is_sampled();
            ekfac.blocks.iter_mut().for_each(|block| block.values /= scale);
            Form::Spectral(Spectral::Kronecker(ekfac.blocks))
        };
        let form = match structure {
            Structure::Dense => Form::dense(problem, scale, curvature.to_dense()?),
            Structure::BlockDiagonal => Form::blocks(problem, scale, curvature.block_diagonal()?.blocks),
            Structure::Kfac => kronecker(curvature.kfac()?.decomposed()?),
            Structure::Ekfac => kronecker(curvature.ekfac()?),
            Structure::Diagonal => Form::Spectral(Spectral::Diagonal(of_loss(curvature.diagonal()?))),
            Structure::LowRank(rank) => {
                // Converged eigenpairs do not depend on where the iteration starts.
                let pairs = curvature.eigenpairs(rank, &mut seeded(0))?;
                if !pairs.converged {
                    let detail =
                        format!("the residuals are {:e} after {} products", pairs.residuals, pairs.products);
                    return Err(Error::NotConverged { what: "the search for eigenpairs", detail });
                }
                Form::Spectral(Spectral::LowRank { values: of_loss(pairs.values), vectors: pairs.vectors })
            }
        };
        Ok(Self { form, dim: problem.dim(), noise_power, sampled, eigenvalues: OnceLock::new() })
    }

    /// From any approximation of the problem's Hessian.
    pub fn from_operator(problem: &Problem, operator: &dyn LinearOperator) -> Result<Self> {
        let dim = problem.dim();
        validate::shape("curvature", &[operator.dim(); 2], &[dim; 2])?;
        let matrix = operator.to_dense()?;
        validate::shape("curvature", matrix.shape(), &[dim; 2])?;
        require_symmetric("curvature", &matrix)?;
        let form = Form::dense(problem, objective_scale(problem, 1), matrix);
        Ok(Self { form, dim, noise_power: 1, sampled: false, eigenvalues: OnceLock::new() })
    }

    /// What A is divided by in the precision.
    pub fn divisor(&self, hyperparameters: Hyperparameters) -> f64 {
        hyperparameters.noise_variance.powi(self.noise_power)
    }

    /// All the eigenvalues, in no order. They are found on first use.
    pub fn eigenvalues(&self) -> Result<&Array1<f64>> {
        let find = || {
            Ok(match &self.form {
                Form::Blocks(blocks) => {
                    let spectra = blocks.iter().map(|(_, matrix)| symmetric_eigenvalues(matrix));
                    spectra.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()
                }
                Form::Spectral(Spectral::Diagonal(values) | Spectral::LowRank { values, .. }) => {
                    values.iter().copied().chain(std::iter::repeat(0.0)).take(self.dim).collect()
                }
                Form::Spectral(Spectral::Kronecker(blocks)) => {
                    blocks.iter().flat_map(|block| &block.values).copied().collect()
                }
            })
        };
        match self.eigenvalues.get() {
            Some(values) => Ok(values),
            None => find().map(|values| self.eigenvalues.get_or_init(|| values)),
        }
    }
}

impl Form {
    fn dense(problem: &Problem, scale: f64, matrix: Array2<f64>) -> Self {
        Self::blocks(problem, scale, vec![(Block { name: "all".into(), indices: 0..problem.dim() }, matrix)])
    }

    fn blocks(problem: &Problem, scale: f64, mut blocks: Vec<(Block, Array2<f64>)>) -> Self {
        for (_, matrix) in &mut blocks {
            matrix.diag_mut().mapv_inplace(|x| x - problem.decay());
            *matrix /= scale;
        }
        Self::Blocks(blocks)
    }
}

impl Spectral {
    /// f(A): the same eigenvectors, with f applied to each eigenvalue and the index of a parameter in its layer.
    pub fn map(&self, f: &dyn Fn(f64, usize) -> f64) -> Result<Box<dyn LinearOperator + Send>> {
        Ok(match self {
            Self::Diagonal(values) => {
                Box::new(Diagonal::new(values.iter().zip(0..).map(|(&a, index)| f(a, index)).collect())?)
            }
            Self::Kronecker(blocks) => {
                let mut blocks = blocks.clone();
                for block in &mut blocks {
                    let index = block.layer.block.indices.start;
                    block.values.mapv_inplace(|a| f(a, index));
                }
                Box::new(Ekfac { blocks, decay: 0.0, sampled: false, precision: Default::default() })
            }
            Self::LowRank { values, vectors } => {
                let rest = f(0.0, 0);
                Box::new(shifted(LowRank::new(values.mapv(|a| f(a, 0) - rest), vectors.clone())?, rest)?)
            }
        })
    }

    /// That index for each of the [eigenvalues](LossCurvature::eigenvalues).
    pub fn indices(&self) -> Box<dyn Iterator<Item = usize> + '_> {
        match self {
            Self::Kronecker(blocks) => {
                Box::new(blocks.iter().flat_map(|block| block.layer.block.indices.clone()))
            }
            _ => Box::new(0..),
        }
    }
}

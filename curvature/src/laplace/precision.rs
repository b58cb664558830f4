//! The posterior's precision P = A / σ² + τ I, and a root C of its inverse: C Cᵀ = P⁻¹.

use std::sync::Arc;

use ad_core::linalg::{Cholesky, matmul};
use ad_core::ndarray::{Array2, ArrayRef2, s};
use ad_core::{LinearOperator, validate};

use super::Hyperparameters;
use super::structure::{Form, LossCurvature};
use crate::structure::BlockDiagonal;
use crate::{Block, Error, Result};

pub(super) struct Precision {
    pub curvature: Arc<LossCurvature>,
    pub hyperparameters: Hyperparameters,
    pub log_determinant: f64,
    /// P = L Lᵀ in each dense block, where C = L⁻ᵀ. With known eigenvectors there are none, and C = P^(−½).
    factors: Vec<(Block, Cholesky)>,
}

/// A way to multiply by the root.
#[derive(Clone, Copy)]
pub(super) enum Root {
    /// C, which turns white noise into a draw from the posterior.
    Plain,
    /// Cᵀ, for quadratic forms in the covariance.
    Transposed,
    /// C⁻¹, for quadratic forms in the precision.
    Inverse,
}

/// Multiplies each row of its argument by a matrix.
pub(super) type RowMap<'a> = Box<dyn Fn(&ArrayRef2<f64>) -> Result<Array2<f64>> + 'a>;

impl Precision {
    pub fn new(curvature: Arc<LossCurvature>, hyperparameters: Hyperparameters) -> Result<Self> {
        let mut precision = Self { curvature, hyperparameters, log_determinant: 0.0, factors: Vec::new() };
        let Form::Blocks(blocks) = &precision.curvature.form else {
            let values = precision.curvature.eigenvalues()?.mapv(|value| precision.eigenvalue(value));
            validate::finite("the posterior precision", &values)?;
            if values.iter().any(|&value| value <= 0.0) {
                return Err(precision.indefinite()?);
            }
            precision.log_determinant = values.ln().sum();
            return Ok(precision);
        };
        for (block, matrix) in blocks {
            let mut matrix = matrix / precision.curvature.divisor(hyperparameters);
            matrix.diag_mut().mapv_inplace(|x| x + hyperparameters.prior_precision);
            let factor = match Cholesky::new(&matrix) {
                Err(Error::NotPositiveDefinite { .. }) => return Err(precision.indefinite()?),
                factor => factor?,
            };
            precision.log_determinant += factor.log_determinant();
            precision.factors.push((block.clone(), factor));
        }
        Ok(precision)
    }

    /// P's eigenvalue, for one of A's.
    pub fn eigenvalue(&self, curvature: f64) -> f64 {
        curvature / self.curvature.divisor(self.hyperparameters) + self.hyperparameters.prior_precision
    }

    fn indefinite(&self) -> Result<Error> {
        let least = self.curvature.eigenvalues()?.fold(f64::INFINITY, |least, &value| least.min(value));
        let what = "the posterior precision (use the GGN, or a greater prior precision)".into();
        Ok(Error::Indefinite { what, least_eigenvalue: self.eigenvalue(least) })
    }

    /// P⁻¹, with the curvature's own structure.
    pub fn inverse(&self) -> Result<Box<dyn LinearOperator + Send>> {
        if let Form::Spectral(spectral) = &self.curvature.form {
            return spectral.map(&|value| self.eigenvalue(value).recip());
        }
        let blocks = self.factors.iter().map(|(block, factor)| Ok((block.clone(), factor.inverse()?)));
        Ok(Box::new(BlockDiagonal { blocks: blocks.collect::<Result<_>>()?, precision: Default::default() }))
    }

    /// The product with a root, and roughly its floating-point operations for one row.
    pub fn root(&self, root: Root) -> Result<(RowMap<'_>, f64)> {
        if let Form::Spectral(spectral) = &self.curvature.form {
            let power = if matches!(root, Root::Inverse) { 0.5 } else { -0.5 };
            let operator = spectral.map(&|value| self.eigenvalue(value).powf(power))?;
            let flops = operator.product_flops();
            return Ok((Box::new(move |rows| operator.apply_rows(rows)), flops));
        }
        let by_block = move |rows: &ArrayRef2<f64>| {
            let mut mapped = Array2::zeros(rows.raw_dim());
            for (Block { indices, .. }, factor) in &self.factors {
                let own = rows.slice(s![.., indices.clone()]);
                mapped.slice_mut(s![.., indices.clone()]).assign(&match root {
                    Root::Plain => factor.solve_lower_transposed(&own.t())?.reversed_axes(),
                    Root::Transposed => factor.solve_lower(&own.t())?.reversed_axes(),
                    Root::Inverse => matmul(&own, factor.factor())?,
                });
            }
            Ok(mapped)
        };
        Ok((Box::new(by_block), self.factors.iter().map(|(_, factor)| factor.factor().len() as f64).sum()))
    }
}

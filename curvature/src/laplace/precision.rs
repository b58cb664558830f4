//! The posterior's precision P = A / σ² + τ I, and a root C of its inverse: C Cᵀ = P⁻¹.

use std::sync::Arc;

use ad_core::linalg::{Cholesky, matmul, symmetric_eigenvalues};
use ad_core::ndarray::{Array1, Array2, ArrayRef2, s};
use ad_core::{LinearOperator, validate};

use super::Hyperparameters;
use super::structure::{Form, LossCurvature};
use crate::structure::BlockDiagonal;
use crate::{Block, Error, Result};

pub(super) struct Precision {
    pub curvature: Arc<LossCurvature>,
    pub hyperparameters: Hyperparameters,
    /// Each parameter's τ, if the layers have their own.
    pub priors: Option<Array1<f64>>,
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
    pub fn new(
        curvature: Arc<LossCurvature>,
        hyperparameters: Hyperparameters,
        priors: Option<Array1<f64>>,
    ) -> Result<Self> {
        let mut precision =
            Self { curvature, hyperparameters, priors, log_determinant: 0.0, factors: Vec::new() };
        let blocks = match &precision.curvature.form {
            Form::Blocks(blocks) => blocks,
            Form::Spectral(spectral) => {
                let values = precision.curvature.eigenvalues()?.iter().zip(spectral.indices());
                let values: Array1<f64> =
                    values.map(|(&value, index)| precision.eigenvalue(value, index)).collect();
                validate::finite("the posterior precision", &values)?;
                if values.iter().any(|&value| value <= 0.0) {
                    return Err(indefinite(&values));
                }
                precision.log_determinant = values.ln().sum();
                return Ok(precision);
            }
        };
        let damped = |(block, matrix): &(Block, Array2<f64>)| {
            let mut matrix = matrix / precision.curvature.divisor(hyperparameters);
            matrix
                .diag_mut()
                .iter_mut()
                .zip(block.indices.clone())
                .for_each(|(x, index)| *x += precision.prior(index));
            matrix
        };
        let factorise = |own: &(Block, Array2<f64>)| match Cholesky::new(&damped(own)) {
            Err(Error::NotPositiveDefinite { .. }) => {
                let spectra = blocks.iter().map(|own| symmetric_eigenvalues(&damped(own)));
                Err(indefinite(&spectra.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()))
            }
            factor => Ok((own.0.clone(), factor?)),
        };
        let factors: Vec<_> = blocks.iter().map(factorise).collect::<Result<_>>()?;
        let log_determinant = factors.iter().map(|(_, factor)| factor.log_determinant()).sum();
        Ok(Self { factors, log_determinant, ..precision })
    }

    /// τ for the parameter at this index.
    pub fn prior(&self, index: usize) -> f64 {
        self.priors.as_ref().map_or(self.hyperparameters.prior_precision, |priors| priors[index])
    }

    /// P's eigenvalue, for one of A's in the layer of the parameter at this index.
    pub fn eigenvalue(&self, curvature: f64, index: usize) -> f64 {
        curvature / self.curvature.divisor(self.hyperparameters) + self.prior(index)
    }

    /// P⁻¹, with the curvature's own structure.
    pub fn inverse(&self) -> Result<Box<dyn LinearOperator + Send>> {
        if let Form::Spectral(spectral) = &self.curvature.form {
            return spectral.map(&|value, index| self.eigenvalue(value, index).recip());
        }
        let blocks = self.factors.iter().map(|(block, factor)| Ok((block.clone(), factor.inverse()?)));
        Ok(Box::new(BlockDiagonal { blocks: blocks.collect::<Result<_>>()?, precision: Default::default() }))
    }

    /// The product with a root, and roughly its floating-point operations for one row.
    pub fn root(&self, root: Root) -> Result<(RowMap<'_>, f64)> {
        if let Form::Spectral(spectral) = &self.curvature.form {
            let power = if matches!(root, Root::Inverse) { 0.5 } else { -0.5 };
            let operator = spectral.map(&|value, index| self.eigenvalue(value, index).powf(power))?;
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

fn indefinite(eigenvalues: &Array1<f64>) -> Error {
    let what = "the posterior precision (use the GGN, or a greater prior precision)".into();
    Error::Indefinite {
        what,
        least_eigenvalue: eigenvalues.fold(f64::INFINITY, |least, &value| least.min(value)),
    }
}

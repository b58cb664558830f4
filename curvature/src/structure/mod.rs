//! Approximations that keep only each layer's own block, exactly or as a Kronecker product.
//!
//! Each is a [`LinearOperator`](ad_core::LinearOperator), made by a method of [`Curvature`](crate::Curvature).
//! The other two structures are [`Diagonal`] and [`LowRank`].

mod block_diagonal;
mod ekfac;
mod kfac;

pub use ad_core::operator::{Diagonal, LowRank};
pub use block_diagonal::BlockDiagonal;
pub(crate) use ekfac::EigenBlock;
pub use ekfac::Ekfac;
pub use kfac::{Kfac, KroneckerFactors};

use ad_core::ndarray::{Array1, Array2, ArrayRef1};
use ad_core::{Result, validate};

use crate::layer::Layer;

/// λ v, plus what `block` makes of each layer's matrix within v.
fn apply_by_layer<'a, B>(
    blocks: impl Iterator<Item = (&'a Layer, B)>,
    (dim, decay): (usize, f64),
    v: &ArrayRef1<f64>,
    block: impl Fn(B, Array2<f64>) -> Result<Array2<f64>>,
) -> Result<Array1<f64>> {
    validate::shape("vector", v.shape(), &[dim])?;
    validate::finite("vector", v)?;
    let mut product = v * decay;
    for (layer, own) in blocks {
        layer.add_to(&mut product, &block(own, layer.read(v))?);
    }
    Ok(product)
}

/// The floating-point operations of multiplying each layer's matrix on both sides.
fn two_sided_flops<'a>(layers: impl Iterator<Item = &'a Layer>) -> f64 {
    layers.map(|layer| 2.0 * layer.block.indices.len() as f64 * (layer.rows + layer.columns()) as f64).sum()
}

//! Random probe vectors, and products with them in batches.

use ad_core::LinearOperator;
use ad_core::ndarray::{Array2, ArrayRef2, Axis};
use ad_core::operator::checked_products;
use ad_core::random::{Rng, normal};
use ad_core::{Task, validate};

use crate::Result;

/// The distribution of a probe z's entries. Both have E z zᵀ = I.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub enum Probes {
    /// ±1 with equal chances. It has the least variance, and is exact on a diagonal matrix.
    #[default]
    Rademacher,
    /// Standard normal. Its error does not depend on the basis.
    Gaussian,
}

impl Probes {
    /// One probe in each row. Drawing them in several batches gives the same probes.
    pub(crate) fn draw(self, count: usize, dim: usize, mut rng: &mut dyn Rng) -> Result<Array2<f64>> {
        validate::fits("a set of probes", &[count, dim], "use fewer products")?;
        if self == Self::Gaussian {
            return Ok(normal((count, dim), &mut rng));
        }
        let mut entries = Vec::with_capacity(count * dim + 8);
        for row in 1..=count {
            while entries.len() < row * dim {
                for byte in rng.next_u64().to_le_bytes() {
                    if entries.len() < row * dim {
                        entries.extend_from_slice(&SIGNS[usize::from(byte)]);
                    }
                }
            }
            entries.truncate(row * dim);
        }
        Ok(Array2::from_shape_vec((count, dim), entries).expect("each row was cut to `dim` entries"))
    }
}

/// The eight signs that each byte stands for.
static SIGNS: [[f64; 8]; 256] = {
    let mut table = [[1.0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        if (index / 8) >> (index % 8) & 1 == 1 {
            table[index / 8][index % 8] = -1.0;
        }
        index += 1;
    }
    table
};

/// How many vectors to give an operator at once: enough to share its work, within 32 MiB.
pub(crate) fn batch_rows(dim: usize) -> usize {
    ((1 << 22) / dim.max(1)).clamp(1, 32)
}

/// The product with each row, a batch at a time.
pub(crate) fn products(operator: &dyn LinearOperator, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
    let batch = batch_rows(operator.dim());
    let mut products = Array2::zeros(vectors.raw_dim());
    let batches = vectors.axis_chunks_iter(Axis(0), batch).zip(products.axis_chunks_iter_mut(Axis(0), batch));
    let task = Task::start("products", vectors.nrows());
    for (vectors, mut products) in batches {
        task.next(vectors.nrows())?;
        products.assign(&checked_products(operator, &vectors)?);
    }
    Ok(products)
}

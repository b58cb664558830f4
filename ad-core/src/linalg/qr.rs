//! The thin QR factorisation.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder;
use faer::linalg::qr::no_pivoting::factor;
use faer::{Conj, Par};
use ndarray::{Array2, ArrayRef2, ShapeBuilder};

use super::product::require_finite_result;
use super::view::{as_faer, as_faer_mut, column_major};
use crate::{Result, validate};

/// The factorisation A = Q R of an m × n matrix, with k = min(m, n).
#[derive(Clone, Debug)]
pub struct Qr {
    /// Q, m × k. Its columns are orthonormal, whatever the rank of A.
    pub q: Array2<f64>,
    /// R, k × n and upper triangular.
    pub r: Array2<f64>,
}

/// Factorises a matrix by Householder reflections.
pub fn qr(a: &ArrayRef2<f64>) -> Result<Qr> {
    validate::finite("matrix", a)?;
    let (m, n) = a.dim();
    let k = m.min(n);
    let mut q = Array2::zeros((m, k).f());
    if k == 0 {
        return Ok(Qr { q, r: Array2::zeros((k, n)) });
    }
    let block = factor::recommended_block_size::<f64>(m, n);
    let mut packed = column_major(a);
    let mut coefficients = Array2::zeros((block, k).f());
    // The same scratch, a block by at most n columns, serves both steps.
    let scratch = factor::qr_in_place_scratch::<f64>(m, n, block, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut scratch);
    let reflections = as_faer_mut(&mut packed);
    factor::qr_in_place(reflections, as_faer_mut(&mut coefficients), Par::Seq, stack, Default::default());
    q.diag_mut().fill(1.0);
    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
        as_faer(&packed).get(.., ..k),
        as_faer(&coefficients),
        Conj::No,
        as_faer_mut(&mut q),
        Par::Seq,
        stack,
    );
    let r = Array2::from_shape_fn((k, n), |(i, j)| if i <= j { packed[[i, j]] } else { 0.0 });
    require_finite_result("qr", &q, &[])?;
    Ok(Qr { q, r })
}

//! The symmetric eigenproblem.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::{MatMut, Par};
use ndarray::{Array1, Array2, ArrayRef2, ShapeBuilder};

use super::symmetry::{largest_magnitude, require_symmetric};
use super::view::{as_faer, as_faer_mut};
use crate::{Error, Result, validate};

/// Eigenpairs of a symmetric matrix: A V = V diag(λ).
#[derive(Clone, Debug)]
pub struct Eigen {
    /// The eigenvalues λ, in ascending order.
    pub values: Array1<f64>,
    /// The orthonormal eigenvectors V, one in each column.
    pub vectors: Array2<f64>,
}

/// Every eigenvalue and eigenvector of a symmetric matrix.
pub fn symmetric_eigen(a: &ArrayRef2<f64>) -> Result<Eigen> {
    require_symmetric("matrix", a)?;
    validate::fits("an eigendecomposition", &[4, a.nrows(), a.nrows()], "use Lanczos iteration")?;
    let mut vectors = Array2::zeros(a.raw_dim().f());
    let values = decompose(a, Some(as_faer_mut(&mut vectors)))?;
    Ok(Eigen { values, vectors })
}

/// Every eigenvalue of a symmetric matrix, in ascending order. It takes about half of the time of
/// [`symmetric_eigen`].
pub fn symmetric_eigenvalues(a: &ArrayRef2<f64>) -> Result<Array1<f64>> {
    require_symmetric("matrix", a)?;
    validate::fits("an eigendecomposition", &[2, a.nrows(), a.nrows()], "use Lanczos iteration")?;
    decompose(a, None)
}

fn decompose(a: &ArrayRef2<f64>, vectors: Option<MatMut<f64>>) -> Result<Array1<f64>> {
    let n = a.nrows();
    // The solver's thresholds suppose entries of order one. A power of two rescales them without rounding.
    let scale = largest_magnitude(a).max(f64::MIN_POSITIVE).log2().floor().min(1022.0).exp2();
    let scaled = a / scale;
    let wanted = if vectors.is_some() { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let mut values = vec![0.0; n];
    let mut scratch =
        MemBuffer::new(evd::self_adjoint_evd_scratch::<f64>(n, wanted, Par::Seq, Default::default()));
    let outcome = evd::self_adjoint_evd(
        as_faer(&scaled).transpose(),
        DiagMut::from_slice_mut(&mut values),
        vectors,
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    );
    let values = Array1::from(values) * scale;
    if outcome.is_err() || !values.iter().all(|x| x.is_finite()) {
        let detail = format!("on a matrix of {n} rows with entries up to {scale:e}");
        return Err(Error::NotConverged { what: "the symmetric eigensolver", detail });
    }
    Ok(values)
}

//! An orthonormal Krylov basis, and the operator's projection on it.

use ad_core::linalg::{Eigen, add_product, matmul, norm, symmetric_eigen, symmetrize};
use ad_core::ndarray::{Array1, Array2, ArrayRef2, ArrayView2, Axis, s};
use ad_core::random::Rng;
use ad_core::validate;

use super::Probes;
use crate::Result;

/// Vectors V, one in each row, with T = V A Vᵀ. It grows a block of rows at a time.
pub(crate) struct Krylov {
    basis: Array2<f64>,
    projection: Array2<f64>,
    len: usize,
    /// What V leaves out of the last block's products. Its rows span the next block.
    remainder: Array2<f64>,
}

impl Krylov {
    /// An empty basis with room for `capacity` vectors, whose first block spans the rows of `start`.
    pub fn new(start: Array2<f64>, capacity: usize) -> Result<Self> {
        validate::fits("a Lanczos basis", &[capacity, start.ncols()], "ask for fewer eigenpairs or steps")?;
        let (basis, projection) =
            (Array2::zeros((capacity, start.ncols())), Array2::zeros((capacity, capacity)));
        Ok(Self { basis, projection, len: 0, remainder: start })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Three quarters of the vectors, to see how far a result has converged; or all, if they are invariant.
    pub fn coarse_len(&self) -> usize {
        if self.is_invariant() { self.len } else { (3 * self.len).div_ceil(4) }
    }

    pub fn basis(&self) -> ArrayView2<'_, f64> {
        self.basis.slice(s![..self.len, ..])
    }

    /// Whether A maps the basis into its own span, to rounding.
    pub fn is_invariant(&self) -> bool {
        norm(&self.remainder) <= 1e-13 * norm(&self.projection)
    }

    /// Appends the next block, and returns it for the caller to multiply by A and give to [`Self::absorb`].
    pub fn extend(&mut self, rng: &mut dyn Rng) -> Result<ArrayView2<'_, f64>> {
        let mut block = std::mem::take(&mut self.remainder);
        orthonormalize_rows(&mut block, rng)?;
        // Cancellation leaves a trace of the basis. It is gone once a projection no longer shortens any row.
        loop {
            self.remove_basis_from(&mut block)?;
            if orthonormalize_rows(&mut block, rng)? > 0.5 {
                break;
            }
        }
        let rows = self.len..self.len + block.nrows();
        self.len = rows.end;
        self.basis.slice_mut(s![rows.clone(), ..]).assign(&block);
        Ok(self.basis.slice(s![rows, ..]))
    }

    /// Takes the products with the block from [`Self::extend`].
    pub fn absorb(&mut self, mut products: Array2<f64>) -> Result<()> {
        let coefficients = self.remove_basis_from(&mut products)?;
        let (first, len) = (self.len - products.nrows(), self.len);
        self.projection.slice_mut(s![..len, first..len]).assign(&coefficients.t());
        self.projection.slice_mut(s![first..len, ..len]).assign(&coefficients);
        self.remainder = products;
        Ok(())
    }

    fn remove_basis_from(&self, block: &mut Array2<f64>) -> Result<Array2<f64>> {
        let basis = self.basis();
        let coefficients = matmul(block, &basis.t())?;
        add_product(block, -1.0, &coefficients, &basis)?;
        Ok(coefficients)
    }

    /// The eigenpairs of T on the first `len` vectors: Ritz values, and Ritz vectors in the basis's coordinates.
    pub fn ritz(&self, len: usize) -> Result<Eigen> {
        symmetric_eigen(&symmetrize(self.projection.slice(s![..len, ..len]).to_owned())?)
    }

    /// ‖A v − θ v‖ for the Ritz vector in each column of `coordinates`.
    pub fn residuals(&self, coordinates: &ArrayRef2<f64>) -> Result<Array1<f64>> {
        let last_block = coordinates.slice(s![self.len - self.remainder.nrows().., ..]);
        Ok(matmul(&last_block.t(), &self.remainder)?.map_axis(Axis(1), |row| norm(&row)))
    }

    /// The vectors, one in each row, that have the columns of `coordinates` as their coordinates.
    pub fn vectors(&self, coordinates: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        matmul(&coordinates.t(), &self.basis())
    }

    /// Shrinks the basis to these Ritz pairs. Their residuals lie in the next block, so the iteration goes on.
    pub fn restart(&mut self, ritz: &Eigen, kept: &[usize]) -> Result<()> {
        let vectors = self.vectors(&ritz.vectors.select(Axis(1), kept))?;
        self.len = kept.len();
        self.basis.slice_mut(s![..self.len, ..]).assign(&vectors);
        self.projection.fill(0.0);
        self.projection.diag_mut().slice_mut(s![..self.len]).assign(&ritz.values.select(Axis(0), kept));
        Ok(())
    }
}

/// Gram-Schmidt on the rows; one that vanishes is replaced by a random one. Returns the least length that a row
/// had before it was normalised, and zero if any was replaced.
fn orthonormalize_rows(block: &mut Array2<f64>, rng: &mut dyn Rng) -> Result<f64> {
    let mut shortest = f64::INFINITY;
    for index in 0..block.nrows() {
        let (done, mut rest) = block.view_mut().split_at(Axis(0), index);
        let mut row = rest.row_mut(0);
        let before = norm(&row);
        for earlier in done.rows() {
            let overlap = earlier.dot(&row);
            row.scaled_add(-overlap, &earlier);
        }
        let mut length = norm(&row);
        shortest = shortest.min(length);
        if length <= (f64::EPSILON * before).max(f64::MIN_POSITIVE) {
            row.assign(&Probes::Gaussian.draw(1, done.ncols(), rng)?.row(0));
            length = norm(&row);
        }
        row *= length.recip();
    }
    Ok(shortest)
}

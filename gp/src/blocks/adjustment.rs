//! The operator that turns the prior variance into the SVGP's.

use ad_core::linalg::{Cholesky, matmul, require_symmetric, symmetrize};
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis};
use ad_core::{LinearOperator, Result, validate};

use crate::normal::check_vector;

/// Q = K⁻¹ S K⁻¹ − K⁻¹, from [`svgp_variance_adjustment`]. A product takes two solves and forms no inverse.
#[derive(Clone, Debug)]
pub struct VarianceAdjustment {
    k_zz: Cholesky,
    covariance: Array2<f64>,
}

/// Q = K⁻¹ S K⁻¹ − K⁻¹ for K = K_zz and an unwhitened q(u) = N(·, S), so that Var f∗ = k∗∗ + k∗z Q kz∗.
///
/// Q already holds the Nyström term −K⁻¹: at S = K it is zero, and the variance is the prior's.
///
/// ```
/// use gp::ad_core::LinearOperator;
/// use gp::ndarray::array;
///
/// let k = array![[2.0, 1.0], [1.0, 2.0]];
/// let q = gp::svgp_variance_adjustment(&k, &k)?.to_dense()?;
/// assert!(q.iter().all(|entry| entry.abs() < 1e-15));
/// # Ok::<(), gp::Error>(())
/// ```
pub fn svgp_variance_adjustment(
    k_zz: &ArrayRef2<f64>,
    covariance: &ArrayRef2<f64>,
) -> Result<VarianceAdjustment> {
    require_symmetric("covariance", covariance)?;
    validate::shape("k_zz", k_zz.shape(), covariance.shape())?;
    check_vector("k_zz", &k_zz.diag())?;
    Ok(VarianceAdjustment { k_zz: Cholesky::new(k_zz)?, covariance: covariance.to_owned() })
}

impl LinearOperator for VarianceAdjustment {
    fn dim(&self) -> usize {
        self.covariance.nrows()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        Ok(self.apply_rows(&v.view().insert_axis(Axis(0)))?.remove_axis(Axis(0)))
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        let spread = matmul(&self.covariance, &self.k_zz.solve(&vectors.t())?)?;
        Ok(self.k_zz.solve(&(spread - vectors.t()))?.reversed_axes())
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        symmetrize(self.apply_rows(&Array2::eye(self.dim()))?)
    }

    fn product_flops(&self) -> f64 {
        6.0 * self.covariance.len() as f64
    }
}

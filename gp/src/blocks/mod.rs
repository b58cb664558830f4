//! The building blocks of sparse variational GPs, on plain arrays.

mod adjustment;
pub mod tape;

use ad_core::linalg::require_symmetric;
use ad_core::ndarray::{ArrayRef1, ArrayRef2, aview0};
use ad_core::{Result, Var, validate};
pub use adjustment::{VarianceAdjustment, svgp_variance_adjustment};

use crate::data::{check_targets, compute_scalar};
use crate::normal::{Normal, Prediction, check_vector};

/// The marginals of f under the whitened q(v) = N(m, R Rᵀ), where u = L v and K_zz = L Lᵀ.
///
/// With A = L⁻¹K_zx, the mean is Aᵀm and the variance is k_nn − ‖A_n‖² + ‖RᵀA_n‖². `k_zz` includes any jitter,
/// `k_zx` is M × N, and `k_diagonal` holds the N values k_nn.
///
/// ```
/// use gp::ndarray::array;
/// use gp::{Normal, whitened_svgp_predict};
///
/// // q(v) = N(0, I) is the prior.
/// let prior = whitened_svgp_predict(&array![[4.0]], &array![[1.0]], &array![4.0], &Normal::standard(1)?)?;
/// assert_eq!((prior.mean[0], prior.variance[0]), (0.0, 4.0));
/// # Ok::<(), gp::Error>(())
/// ```
pub fn whitened_svgp_predict(
    k_zz: &ArrayRef2<f64>,
    k_zx: &ArrayRef2<f64>,
    k_diagonal: &ArrayRef1<f64>,
    q: &Normal,
) -> Result<Prediction> {
    check_covariances(k_zz, k_zx, k_diagonal)?;
    validate::shape("the factor of q", q.factor().shape(), k_zz.shape())?;
    Prediction::compute(|| {
        let (k_zz, k_zx) = (Var::constant(k_zz), Var::constant(k_zx));
        tape::whitened_svgp_predict(k_zz, k_zx, Var::constant(k_diagonal), q.on_tape())
    })
}

/// tr K_xx − tr(K_xz K_zz⁻¹ K_zx): the prior variance that the inducing values leave unexplained.
///
/// `k_zz` includes any jitter, `k_zx` is M × N, and `k_diagonal` is the diagonal of K_xx.
pub fn trace_correction(
    k_zz: &ArrayRef2<f64>,
    k_zx: &ArrayRef2<f64>,
    k_diagonal: &ArrayRef1<f64>,
) -> Result<f64> {
    check_covariances(k_zz, k_zx, k_diagonal)?;
    compute_scalar(|| {
        tape::trace_correction(Var::constant(k_zz), Var::constant(k_zx), Var::constant(k_diagonal))
    })
}

/// −(N/2) log 2πσ² − (‖y − μ‖² + Σv) / 2σ² − KL, for marginals N(μ, v) and the noise variance σ².
pub fn variational_elbo_gaussian(
    y: &ArrayRef1<f64>,
    marginals: &Prediction,
    noise: f64,
    kl: f64,
) -> Result<f64> {
    marginals.check()?;
    check_targets(y, marginals.mean.len())?;
    validate::positive("noise", noise)?;
    validate::finite("kl", &aview0(&kl))?;
    compute_scalar(|| {
        tape::variational_elbo_gaussian(
            Var::constant(y),
            marginals.on_tape(),
            Var::scalar(noise),
            Var::scalar(kl),
        )
    })
}

/// KL(first ‖ second) = ½(tr(S₂⁻¹S₁) + (m₁ − m₂)ᵀS₂⁻¹(m₁ − m₂) − M + log det S₂ − log det S₁).
pub fn dist_kl_divergence(first: &Normal, second: &Normal) -> Result<f64> {
    compute_scalar(|| tape::dist_kl_divergence(first.on_tape(), second.on_tape()))
}

fn check_covariances(
    k_zz: &ArrayRef2<f64>,
    k_zx: &ArrayRef2<f64>,
    k_diagonal: &ArrayRef1<f64>,
) -> Result<()> {
    require_symmetric("k_zz", k_zz)?;
    check_vector("k_zz", &k_zz.diag())?;
    validate::finite("k_zx", k_zx)?;
    check_vector("k_diagonal", k_diagonal)?;
    k_diagonal.iter().try_for_each(|&variance| validate::non_negative("k_diagonal", variance))
}

//! Traces, diagonals, norms and spectra of any symmetric operator, from its products alone.
//!
//! | Wanted | Few products, or a flat spectrum | A spectrum that decays |
//! | --- | --- | --- |
//! | trace | [`hutchinson_trace`] | [`xtrace`], [`hutchpp_trace`] |
//! | diagonal | [`hutchinson_hessian_diag`] | [`xdiag`] |
//!
//! There are also [`frobenius_norm`], [`lanczos`] and [`extreme_eigenvalues`] for the ends of the spectrum, and
//! [`spectral_density`] for all of it and for the log-determinant.
//!
//! ```
//! use curvature::ad_core::random::seeded;
//! use curvature::estimate::hutchinson_trace;
//! use curvature::ndarray::Array2;
//!
//! let a = Array2::<f64>::eye(100) + 0.01;
//! let trace = hutchinson_trace(&a, 64, &mut seeded(0))?;
//! assert!((trace.value - 101.0).abs() < 4.0 * trace.standard_error);
//! # Ok::<(), curvature::Error>(())
//! ```

mod budget;
mod exchangeable;
mod hutchinson;
pub(crate) mod iteration;
pub(crate) mod krylov;
mod lanczos;
pub(crate) mod probes;
pub(crate) mod quadrature;
pub(crate) mod recurrence;
mod result;
mod sketch;
pub(crate) mod statistics;

pub use budget::{Budget, Tolerance};
pub use exchangeable::{xdiag, xtrace};
pub use hutchinson::{frobenius_norm, hutchinson_hessian_diag, hutchinson_trace, hutchpp_trace};
pub use lanczos::{Eigenpairs, End, LanczosOptions, extreme_eigenvalues, lanczos, lanczos_from};
pub use probes::Probes;
pub use quadrature::{QuadratureOptions, SpectralDensity, log_determinant, spectral_density};
pub use result::Estimate;

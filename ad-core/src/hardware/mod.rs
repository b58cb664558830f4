//! Vector instructions, threads and memory pages: what the kernels and the dense linear algebra both stand on.

mod finite;
mod pages;
mod parallel;
mod real;

pub(crate) use finite::all_finite;
pub(crate) use pages::{reserved, zeroed};
pub(crate) use parallel::{Turns, for_each, for_each_piece, for_each_tile, join};
pub(crate) use real::Real;

/// Runs `body` compiled for the widest vector instructions that this processor has.
///
/// Only what is inlined into `body` gains from it, so mark the closure and its callees `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorised<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

/// Whether [`vectorised`] code has 32 registers of 64 bytes, and not 16 smaller ones.
pub(crate) fn has_wide_registers() -> bool {
    #[cfg(target_arch = "x86_64")]
    return matches!(pulp::Arch::new(), pulp::Arch::V4(_));
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// A closure can be marked for inlining only where it is an argument.
#[inline(always)]
pub(crate) fn inlined<F>(closure: F) -> F {
    closure
}

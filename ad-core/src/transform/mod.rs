//! The sweeps that [`grad`](crate::grad), [`vmap`](crate::vmap) and the rest are built from, on values that are
//! already recorded. Each only records more nodes, so they compose to any order.

mod batch;
mod forward;
pub(crate) mod functional;
mod operation;
mod reverse;
mod structure;
mod sweep;

pub use batch::vmap_last;
pub use forward::pushforward;
pub use operation::Operation;
pub use reverse::{pullback, pullback_curved_in, pullback_gated};
pub use structure::{AffineLayer, Site, affine_layers, scopes_between};

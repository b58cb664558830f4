//! Dense layers and embeddings.

use ad_core::{Var, select};

/// x Wᵀ + b along the last axis of x, for a weight \[out, in\] and a bias \[out\] or `None`.
#[track_caller]
pub fn linear(x: Var, weight: Var, bias: impl Into<Option<Var>>) -> Var {
    let product = x.matmul(weight.t());
    match bias.into() {
        Some(bias) => product + bias,
        None => product,
    }
}

/// The rows of `table` at `indices`, along a new last axis. No derivative reaches the row `padding`.
#[track_caller]
pub fn embedding(table: Var, indices: Var, padding: Option<usize>) -> Var {
    let rows = table.gather(indices);
    let Some(padding) = padding else { return rows };
    select(indices.equal(padding as f64).insert_axis(indices.ndim()), rows.stop_gradient(), rows)
}

//! −log p_t for a label t, with its first two derivatives in closed form.
//!
//! It is the commonest loss, and for a large vocabulary a good part of all the work. Knowing the label, these forms
//! keep the relative accuracy of [`Var::log_softmax`] in about half the passes over the logits.

use ad_core::{Var, custom_jvp, einsum, select};

/// The softmax of a matrix of logits, split at each position's label. The greatest of the weights is 1.
struct Split {
    is_label: Var,
    weights: Var,
    /// The logarithm of the label's weight.
    own: Var,
    /// The sum of the other weights.
    rest: Var,
    /// The sum of all, less 1.
    excess: Var,
}

pub(super) fn total(x: Var, axis: usize) -> Var {
    x.sum_axis(axis).insert_axis(axis)
}

impl Split {
    fn of([logits, labels]: [Var; 2], axis: usize) -> Self {
        let shift = logits.stop_gradient().max_axis(axis).insert_axis(axis);
        let classes = Var::arange(logits.dim(axis)).insert_axis(1 - axis);
        let (is_label, weights) = (classes.equal(labels), (logits - shift).exp());
        let own = logits.take_along_axis(axis, labels) - shift;
        let rest = total(select(is_label, 0.0, weights), axis);
        Self { is_label, weights, own, rest, excess: rest + own.expm1() }
    }
}

/// For a matrix of logits with the classes along `axis`, and labels whose length along it is 1.
pub(super) fn surprise(logits: Var, labels: Var, axis: usize) -> Var {
    let value = |both| {
        let Split { own, excess, .. } = Split::of(both, axis);
        excess.log1p() - own
    };
    custom_jvp([logits, labels], value, move |both, _, [t, _]| total(gradient(both, axis) * t, axis))
}

/// p − e_t, whose entry at the label is minus the sum of the others.
fn gradient(both: [Var; 2], axis: usize) -> Var {
    let value = |both| {
        let Split { is_label, weights, rest, excess, .. } = Split::of(both, axis);
        let normaliser = (1.0 + excess).recip();
        select(is_label, -rest * normaliser, weights * normaliser)
    };
    custom_jvp(both, value, move |both, _, [t, _]| {
        let Split { weights, excess, .. } = Split::of(both, axis);
        let p = weights * (1.0 + excess).recip();
        let centred = |t: Var| t - einsum(["cs,cs->s", "sc,sc->s"][axis], p, t).insert_axis(axis);
        // Λ t = p (t − pᵀt), which cancels at a class that has nearly all the mass. Centring again changes nothing
        // but the rounding, which it removes.
        p * centred(centred(t))
    })
}

//! The softmax p, its logarithm and its normaliser, with derivatives that keep their relative accuracy when one entry
//! has nearly all the mass.
//!
//! There, t − pᵀt is a difference of nearly equal numbers. So the rules centre t twice. The second time would change
//! nothing in exact arithmetic; here it takes away the first one's rounding error, and puts back what it lost.

use super::{Custom, Reduce, select};
use crate::tape::{Var, operation};

/// One axis, or all of them.
type Over = Option<usize>;

fn total(x: Var, over: Over) -> Var {
    x.reduce(Reduce::Sum, over)
}

/// eˣ = `weights` · e^`shift`, where the greatest weight is 1, unless every entry is −∞.
struct Exponentials {
    shift: Var,
    weights: Var,
    sum: Var,
}

impl Exponentials {
    fn of(x: Var, over: Over) -> Self {
        let max = x.reduce(Reduce::Max, over);
        let shift = select(max.abs().lt(f64::INFINITY), max, 0.0);
        let weights = (x - shift).exp();
        Self { shift, weights, sum: total(weights, over) }
    }

    /// Between 1 and 2, the sum is one weight of 1 and a rest that it may have rounded away.
    fn log_sum(&self, over: Over) -> Var {
        let rest = total(self.weights * self.weights.lt(1.0), over);
        select(self.sum.floor().equal(1.0), rest.log1p(), self.sum.log())
    }
}

fn with_rule(value: Var, x: Var, rule: impl Fn(Var, Var, Var) -> Var + Send + Sync + 'static) -> Var {
    Custom::record(value, &[x], move |x, y, t| Some(rule(x[0], y, t[0]?)))
}

fn softmax(x: Var, over: Over) -> Var {
    let Exponentials { weights, sum, .. } = Exponentials::of(x, over);
    with_rule(weights * select(sum, sum.recip(), 0.0), x, move |_, p, t| {
        let rough = p * (t - total(p * t, over));
        // The total is zero at every point, so its factor needs no derivative.
        rough - p.stop_gradient() * total(rough, over)
    })
}

fn logsumexp(x: Var, over: Over) -> Var {
    let parts = Exponentials::of(x, over);
    with_rule(parts.log_sum(over) + parts.shift, x, move |x, _, t| total(softmax(x, over) * t, over))
}

/// The softmax and its relatives. None overflows, and entries may be −∞.
impl Var {
    /// log Σ eˣ over all entries.
    #[track_caller]
    pub fn logsumexp(self) -> Self {
        operation("logsumexp", || logsumexp(self, None).reshape([]))
    }

    /// log Σ eˣ along one axis.
    #[track_caller]
    pub fn logsumexp_axis(self, axis: usize) -> Self {
        operation("logsumexp", || logsumexp(self, Some(axis)).remove_axis(axis))
    }

    /// eˣ / Σ eˣ along one axis. It is zero where all the entries are −∞.
    #[track_caller]
    pub fn softmax(self, axis: usize) -> Self {
        operation("softmax", || softmax(self, Some(axis)))
    }

    /// x − log Σ eˣ along one axis. Write a cross-entropy with this: as that difference, it cancels.
    #[track_caller]
    pub fn log_softmax(self, axis: usize) -> Self {
        operation("log_softmax", || {
            let over = Some(axis);
            let parts = Exponentials::of(self, over);
            with_rule(self - parts.shift - parts.log_sum(over), self, move |x, _, t| {
                let p = softmax(x, over);
                let rough = t - total(p.stop_gradient() * t, over);
                rough - total(p * rough, over)
            })
        })
    }
}

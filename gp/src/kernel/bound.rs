//! A kernel with its parameters on the tape. Points are the columns of D × M and D × N arrays.

use ad_core::Var;

use super::{Kernel, Operator, Term};
use crate::parameter::{Hyperparameters, Values};

#[derive(Clone, Copy)]
pub(crate) struct BoundKernel<'a> {
    kernel: &'a Kernel,
    values: &'a Values,
    ranges: &'a [f64],
}

impl Kernel {
    /// `ranges` has the range of each column in any first array that the kernel will be given. Empty ranges suit any
    /// array, and are the slowest.
    pub(crate) fn bind<'a>(&'a self, values: &'a Values, ranges: &'a [f64]) -> BoundKernel<'a> {
        BoundKernel { kernel: self, values, ranges }
    }
}

impl BoundKernel<'_> {
    pub fn cross(self, a: Var, b: Var) -> Var {
        self.combined(|term, p| term.family.cross(p, term.route(self.ranges), term.select(a), term.select(b)))
    }

    pub fn covariance(self, a: Var) -> Var {
        self.combined(|term, p| term.family.covariance(p, term.route(self.ranges), term.select(a)))
    }

    pub fn diagonal(self, a: Var) -> Var {
        self.combined(|term, p| term.family.diagonal(p, term.select(a)))
    }

    fn combined(self, each: impl Fn(&Term, Hyperparameters) -> Var) -> Var {
        self.kernel.fold(
            |term| each(term, self.values.of(&term.group)),
            |operator, left, right| if operator == Operator::Sum { left + right } else { left * right },
        )
    }
}

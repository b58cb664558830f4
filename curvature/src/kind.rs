//! What tells the curvature matrices apart.
//!
//! Each is the derivative of a gradient Jᵀ r. They differ in how r moves with the outputs, which gives a term
//! Jᵀ W J, and in which of the model's nodes count as curved, which gives a part of R.

use ad_core::transform::pullback_curved_in;
use ad_core::{Var, einsum, grad};

use crate::layer::Columns;
use crate::{Loss, part};

/// The columns of Λ's root that one backward pass takes hold about this many entries for each sample.
const COLUMN_ENTRIES: usize = 1 << 16;
/// It takes at least this many, so that the forward pass is a small part of its work.
const FEWEST_COLUMNS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Hessian,
    Ggn,
    Residual,
    /// The part of R from all that a dotted name covers.
    Term(String),
    EmpiricalFisher,
    /// With this many draws for each row.
    MonteCarloFisher(usize),
}

/// One sample at the loss.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub loss: &'a Loss,
    pub output: Var,
    pub target: Var,
    /// `None` where the rows are not weighted.
    pub weight: Option<Var>,
    /// The random numbers behind the Monte Carlo Fisher's draws.
    pub noise: Option<Var>,
}

impl Head<'_> {
    pub fn weighted(&self, x: Var) -> Var {
        self.weight.map_or(x, |weight| weight * x)
    }

    pub fn gradient(&self) -> Var {
        grad(|f| self.loss.value(f, self.target), self.output)
    }
}

impl Kind {
    /// Whether the matrix is Jᵀ W J alone, with no curvature of the model.
    pub fn is_factored(&self) -> bool {
        matches!(self, Self::Ggn | Self::EmpiricalFisher | Self::MonteCarloFisher(_))
    }

    pub fn has_weight_decay(&self) -> bool {
        !matches!(self, Self::Residual | Self::Term(_))
    }

    /// K, for a factored matrix: see [`columns`](Self::columns).
    pub fn rank(&self, outputs: usize) -> usize {
        match *self {
            Self::EmpiricalFisher => 1,
            Self::MonteCarloFisher(draws) => draws,
            _ => outputs,
        }
    }

    /// How many equal runs the K columns are taken in. Λ's root is too large to form whole for many outputs.
    pub fn passes(&self, outputs: usize) -> usize {
        if *self == Self::Ggn { outputs.div_ceil((COLUMN_ENTRIES / outputs).max(FEWEST_COLUMNS)) } else { 1 }
    }

    /// The K columns of W's factors; or, given the number of a [pass](Self::passes), that run of them.
    pub fn columns(&self, head: Head, pass: Option<Var>) -> Columns {
        let Head { loss, output, target, weight, noise } = head;
        let outputs = output.size();
        let units = |pass: Var| {
            let count = outputs.div_ceil(self.passes(outputs));
            Var::arange(outputs).insert_axis(1).equal(Var::arange(count) + count as f64 * pass)
        };
        let columns = match (self, noise) {
            (Self::EmpiricalFisher, _) => (head.gradient().reshape([outputs, 1]), None),
            (&Self::MonteCarloFisher(draws), Some(noise)) => {
                (loss.sampled_gradients(output, target, noise) * (draws as f64).sqrt().recip(), None)
            }
            _ => loss.columns(output, target, pass.map_or_else(|| Var::eye(outputs), units)),
        };
        match columns {
            (root, None) => (weight.map_or(root, |weight| weight.sqrt() * root), None),
            (left, Some(right)) => (left, Some(head.weighted(right))),
        }
    }

    /// r, whose tangent is W ḟ. Its value matters only where some of the model is curved.
    pub fn cotangent(&self, head: Head) -> Var {
        match self {
            Self::Hessian | Self::Ggn => head.weighted(head.gradient()),
            Self::Residual | Self::Term(_) => head.weighted(head.gradient()).stop_gradient(),
            Self::EmpiricalFisher | Self::MonteCarloFisher(_) => {
                let root = self.columns(head, None).0.stop_gradient();
                einsum("ck,k->c", root, einsum("ck,c->k", root, head.output.flatten()))
                    .reshape(head.output.shape())
            }
        }
    }

    /// Whether the curvature of the model's nodes in this scope is part of the matrix.
    pub fn is_curved(&self, scope: &str) -> bool {
        match self {
            Self::Hessian | Self::Residual => true,
            Self::Term(name) => part::covers(name, scope),
            Self::Ggn | Self::EmpiricalFisher | Self::MonteCarloFisher(_) => false,
        }
    }

    /// The adjoints of `wrt`, whose tangents are this matrix's products.
    pub fn adjoints(&self, output: Var, cotangent: Var, wrt: &[Var]) -> Vec<Var> {
        pullback_curved_in(&[(output, cotangent)], wrt, |scope| self.is_curved(scope))
    }
}

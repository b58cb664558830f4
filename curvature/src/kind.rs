//! What tells the curvature matrices apart.
//!
//! Each is the derivative of a gradient Jᵀ r. They differ in how r moves with the outputs, which gives a term
//! Jᵀ W J, and in which of the model's nodes count as curved, which gives a part of R.

use ad_core::transform::pullback_curved_in;
use ad_core::{Var, einsum, grad};

use crate::Loss;

/// The name of the part that is outside every scope.
pub(crate) const UNNAMED_PART: &str = "other";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Hessian,
    Ggn,
    Residual,
    /// The part of R from one scope.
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
    pub weight: Var,
    /// The Monte Carlo Fisher's sampled gradients, as outputs × draws.
    pub drawn: Option<Var>,
}

impl Head<'_> {
    fn gradient(&self) -> Var {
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

    /// U and V, each outputs × K, with W = U Vᵀ. V is `None` where it is U.
    pub fn columns(&self, head: Head) -> (Var, Option<Var>) {
        let outputs = head.output.size();
        let root = match self {
            Self::EmpiricalFisher => Some(head.gradient().reshape([outputs, 1])),
            _ => head.drawn.or_else(|| head.loss.hessian_root(head.output)),
        };
        match root {
            Some(root) => (head.weight.sqrt() * root, None),
            None => (Var::eye(outputs), Some(head.weight * head.loss.hessian(head.output, head.target))),
        }
    }

    /// r, whose tangent is W ḟ. Its value matters only where some of the model is curved.
    pub fn cotangent(&self, head: Head) -> Var {
        match self {
            Self::Hessian | Self::Ggn => head.weight * head.gradient(),
            Self::Residual | Self::Term(_) => (head.weight * head.gradient()).stop_gradient(),
            Self::EmpiricalFisher | Self::MonteCarloFisher(_) => {
                let root = self.columns(head).0.stop_gradient();
                einsum("ck,k->c", root, einsum("ck,c->k", root, head.output.flatten()))
                    .reshape(head.output.shape())
            }
        }
    }

    /// Whether the curvature of the model's nodes in this scope is part of the matrix.
    pub fn is_curved(&self, scope: &str) -> bool {
        match self {
            Self::Hessian | Self::Residual => true,
            Self::Term(part) => part == if scope.is_empty() { UNNAMED_PART } else { scope },
            Self::Ggn | Self::EmpiricalFisher | Self::MonteCarloFisher(_) => false,
        }
    }

    /// The adjoints of `wrt`, whose tangents are this matrix's products.
    pub fn adjoints(&self, output: Var, cotangent: Var, wrt: &[Var]) -> Vec<Var> {
        pullback_curved_in(&[(output, cotangent)], wrt, |scope| self.is_curved(scope))
    }
}

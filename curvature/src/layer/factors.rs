//! A layer's per-sample gradients, kept as their two factors. The samples lie along the last axis.

use ad_core::transform::{pullback, vmap_last};
use ad_core::{Params, Var, einsum};

use super::{Layer, Traced};

/// U and V, each outputs × K, with W = U Vᵀ. V is `None` where it is U.
pub(crate) type Columns = (Var, Option<Var>);

/// Σₛ δ aᵀ over the positions s of one product, or the transpose of that.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    /// δ = Bᵀ U and Bᵀ V, each outputs × positions × K × samples, where B = ∂f/∂z and W = U Vᵀ.
    pub adjoints: [Var; 2],
    /// a, as inputs × (positions × groups) × samples.
    pub input: Var,
    pub groups: usize,
    /// Whether a is one-hot.
    pub lookup: bool,
    /// Whether a lies along the layer's rows, and δ along its columns.
    pub transposed: bool,
}

/// A layer's gradients are the sum of its terms. Only a tied weight has more than one.
#[derive(Clone)]
pub(crate) struct Factors<'a> {
    pub layer: &'a Layer,
    pub terms: Vec<Term>,
    /// A basis for the rows that mixes groups, and so cannot be taken into δ.
    row_basis: Option<Var>,
}

/// For each term, δ = uᵀ ∂f/∂z as outputs × positions × K, for the K columns u of `cotangents`.
fn adjoints(traced: &[Traced], output: Var, cotangents: Var) -> Vec<Var> {
    vmap_last(&[cotangents], |column| {
        let products: Vec<Var> = traced.iter().flat_map(Traced::products).collect();
        let mut all = pullback(&[(output, column[0].reshape(output.shape()))], &products).into_iter();
        let own = |own: &Traced| own.to_matrix(&Vec::from_iter(all.by_ref().take(own.products().len())));
        traced.iter().map(own).collect()
    })
}

impl Term {
    /// a, as inputs × positions × groups × samples.
    pub fn input_by_group(&self) -> Var {
        let input = self.input;
        input.reshape([input.dim(0), input.dim(1) / self.groups, self.groups, input.dim(2)])
    }

    fn gradients(&self, side: usize) -> Var {
        let adjoint = self.adjoints[side];
        if self.groups == 1 {
            return einsum(
                if self.transposed { "oskn,isn->iokn" } else { "oskn,isn->oikn" },
                adjoint,
                self.input,
            );
        }
        let [rows, positions, rank, samples] = [0, 1, 2, 3].map(|axis| adjoint.dim(axis));
        let grouped = adjoint.reshape([self.groups, rows / self.groups, positions, rank, samples]);
        einsum("goskn,isgn->goikn", grouped, self.input_by_group()).reshape([
            rows,
            self.input.dim(0),
            rank,
            samples,
        ])
    }
}

impl<'a> Factors<'a> {
    /// Every layer's factors, without the biases' columns. `each` gets one sample of `batches`, and gives the
    /// model's outputs with U and V.
    pub fn record(
        layers: &'a [Layer],
        params: &Params,
        batches: &[Var],
        each: impl FnOnce(&[Var]) -> (Var, Columns),
    ) -> Vec<Self> {
        let mut traced = Vec::new();
        let batched = vmap_last(batches, |sample| {
            let (output, (left, right)) = each(sample);
            traced = Traced::all(layers, params, output);
            let first = adjoints(&traced, output, left);
            let second = right.map_or_else(|| first.clone(), |right| adjoints(&traced, output, right));
            (0..traced.len()).flat_map(|term| [first[term], second[term], traced[term].input()]).collect()
        });
        let mut terms = traced.iter().zip(batched.chunks(3)).map(|(traced, own)| {
            let site = traced.sites.first();
            Term {
                adjoints: [own[0], own[1]],
                input: own[2],
                groups: site.map_or(1, |site| site.groups),
                lookup: site.is_some_and(|site| site.lookup),
                transposed: site.is_some_and(|site| site.transposed),
            }
        });
        let own = |layer: &'a Layer| Self {
            layer,
            terms: terms.by_ref().take(layer.terms()).collect(),
            row_basis: None,
        };
        layers.iter().map(own).collect()
    }

    fn map(&self, change: impl Fn(Term) -> Term) -> Self {
        Self { terms: self.terms.iter().copied().map(change).collect(), ..*self }
    }

    /// With the bias as a last column.
    pub fn augmented(&self) -> Self {
        self.map(|term| Term { input: self.layer.augmented(term.input), ..term })
    }

    /// The bias's column alone.
    pub fn bias(&self) -> Option<Self> {
        let ones = |adjoint: Var| Var::ones([1, adjoint.dim(1), adjoint.dim(3)]);
        self.layer.bias.map(|_| self.map(|term| Term { input: ones(term.adjoints[0]), groups: 1, ..term }))
    }

    /// The factors of Uᵀ X V, where X is a gradient and `bases` are U and V. `None` is the identity.
    pub fn rotated(&self, bases: [Option<Var>; 2]) -> Self {
        let row_basis = bases[0].filter(|_| self.terms[0].groups > 1);
        let bases = [bases[0].filter(|_| row_basis.is_none()), bases[1]];
        let rotated = self.map(|term| {
            let (outputs, inputs) =
                (bases[usize::from(term.transposed)], bases[usize::from(!term.transposed)]);
            let rotate = |adjoint| outputs.map_or(adjoint, |basis| einsum("op,oskn->pskn", basis, adjoint));
            let input = inputs.map_or(term.input, |basis| einsum("ij,isn->jsn", basis, term.input));
            Term { adjoints: term.adjoints.map(rotate), input, ..term }
        });
        Self { row_basis, ..rotated }
    }

    /// The term, if each gradient is one outer product.
    pub fn single(&self) -> Option<Term> {
        match self.terms[..] {
            [term] if term.input.dim(1) == 1 => Some(term),
            _ => None,
        }
    }

    /// The gradients for U or for V, as rows × columns × K × samples.
    pub fn gradients(&self, side: usize) -> Var {
        let first = self.terms[0].gradients(side);
        let sum = self.terms[1..].iter().fold(first, |sum, term| sum + term.gradients(side));
        self.row_basis.map_or(sum, |basis| einsum("op,oikn->pikn", basis, sum))
    }

    /// Σₙ Σₖ of the entry-wise product of the two gradients, as rows × columns: the diagonal of Jᵀ W J.
    pub fn squares(&self) -> Var {
        match self.single() {
            Some(Term { adjoints: [left, right], input, .. }) => {
                einsum("osn,isn->oi", einsum("oskn,oskn->osn", left, right), input.square())
            }
            None => einsum("oikn,oikn->oi", self.gradients(0), self.gradients(1)),
        }
    }
}

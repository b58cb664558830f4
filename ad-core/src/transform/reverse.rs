//! Reverse mode: record the forward rules on placeholder tangents, then transpose that linear function.

use rustc_hash::FxHashMap;

use super::forward::{self, Saved};
use super::operation::{Operation, curved_nodes};
use super::sweep::{Slots, Visit, between, check_seeds, or_zeros};
use crate::ops::{Binary, Custom, Embed, Op, Span, View, sum_of};
use crate::tape::{self, Id, Node, Var, on_behalf_of, operation, shape_error};

/// The cotangents gathered so far.
struct Cotangents {
    sums: Slots,
    /// Those of slices, which are written into their array together once all are known.
    slices: FxHashMap<Id, Vec<(Span, Var)>>,
}

impl Cotangents {
    fn add(&mut self, var: Var, cotangent: Var) {
        self.sums.set(var, sum_of([self.sums.get(var), Some(cotangent)]));
    }

    fn total(&mut self, var: Var) -> Option<Var> {
        if let Some(parts) = self.slices.remove(&var.id()) {
            self.add(var, Embed::record(&parts, &var.dims()));
        }
        self.sums.get(var)
    }
}

fn adjoints(seeds: &[(Var, Var)], wrt: &[Var], saved: Saved) -> Option<Vec<Option<Var>>> {
    check_seeds(seeds);
    let inputs: Vec<(Var, Var)> = wrt.iter().map(|&x| (x, Var::placeholder(&x.dims()))).collect();
    let outputs: Vec<Var> = seeds.iter().map(|seed| seed.0).collect();
    let tangents = forward::tangents(&inputs, &outputs, saved)?;

    let placeholders: Vec<Var> = inputs.iter().map(|input| input.1).collect();
    let roots: Vec<Var> = tangents.iter().flatten().copied().collect();
    let (start, nodes) = between(&placeholders, &roots, Node::value_args)?;
    let mut linear = Slots::from(start);
    placeholders.iter().for_each(|&placeholder| linear.set(placeholder, Some(placeholder)));
    let value_args = |visit: &Visit| if matches!(visit.op, Op::Custom(_)) { 1 } else { visit.args.len() };
    for &id in &nodes {
        let visit = Visit::of(id)?;
        if visit.args[..value_args(&visit)].iter().any(|&arg| linear.get(arg).is_some()) {
            linear.set(visit.output, Some(visit.output));
        }
    }

    let mut cotangents = Cotangents { sums: Slots::from(start), slices: FxHashMap::default() };
    for (tangent, seed) in tangents.iter().zip(seeds) {
        if let Some(tangent) = tangent.and_then(|tangent| linear.get(tangent)) {
            cotangents.add(tangent, seed.1);
        }
    }
    for &id in nodes.iter().rev() {
        let visit = Visit::of(id)?;
        let active = || (0..value_args(&visit)).filter(|&index| linear.get(visit.args[index]).is_some());
        on_behalf_of(visit.origin, || {
            let cotangent = cotangents.total(visit.output)?;
            let product =
                matches!(visit.op, Op::Binary(Binary::Mul) | Op::Contract(_)) && active().count() > 1;
            for index in active() {
                let arg = visit.args[index];
                if let Op::View(View::Slice(span)) = &visit.op {
                    cotangents.slices.entry(arg.id()).or_default().push((**span, cotangent));
                    continue;
                }
                let share = visit.op.transpose(&visit.call(), index, cotangent).filter(|_| !product);
                let refuse =
                    || format!("its rule is not linear in the tangents: see its `{}`", visit.op.name());
                cotangents.add(arg, share.unwrap_or_else(|| shape_error("vjp", refuse())));
            }
            Some(())
        });
    }
    Some(placeholders.iter().map(|&placeholder| cotangents.total(placeholder)).collect())
}

/// Reverse mode on values that are already recorded: Σ cotangentᵀ ∂value/∂x over the seeds, for each x in `wrt`.
///
/// A seed is a pair (value, cotangent). `wrt` may hold intermediate values.
#[track_caller]
pub fn pullback(seeds: &[(Var, Var)], wrt: &[Var]) -> Vec<Var> {
    operation("vjp", || or_zeros(adjoints(seeds, wrt, &|_, value| value), wrt))
}

/// The same values as [`pullback`], with a derivative that holds the curvature of chosen [scopes](crate::scope).
///
/// For nodes yₖ = φₖ(uₖ) with adjoints ȳₖ and Uₖ = ∂uₖ/∂x, differentiating a gradient gives
/// Σₖ Uₖᵀ ∇²(ȳₖᵀ φₖ) Uₖ. Here that sum runs only over the nodes whose scope's name `curved` accepts; the others
/// count as linear. Nodes outside every scope have the name `""`. What flows through the cotangents is kept.
#[track_caller]
pub fn pullback_curved_in(seeds: &[(Var, Var)], wrt: &[Var], curved: impl Fn(&str) -> bool) -> Vec<Var> {
    let saved = |id, value: Var| if curved(&scope_of(id)) { value } else { value.stop_gradient() };
    operation("vjp", || or_zeros(adjoints(seeds, wrt, &saved), wrt))
}

/// The same values as [`pullback`], with a derivative in which each node's curvature is multiplied by a gate.
///
/// `gate` gives a number s for a node's scope and its kind of operation. The sum of [`pullback_curved_in`] becomes
/// Σₖ sₖ Uₖᵀ ∇²(ȳₖᵀ φₖ) Uₖ, so one gradient of a quadratic form in the gates gives that form for every term.
#[track_caller]
pub fn pullback_gated(seeds: &[(Var, Var)], wrt: &[Var], gate: impl Fn(&str, Operation) -> Var) -> Vec<Var> {
    let outputs: Vec<Var> = seeds.iter().map(|seed| seed.0).collect();
    let ends = tape::ids(wrt).zip(tape::ids(&outputs));
    let kinds = ends.and_then(|(wrt, outputs)| tape::with(|tape| curved_nodes(&tape.graph, &wrt, &outputs)));
    let gated = |(id, kind)| (id, gate(&scope_of(id), kind));
    let mut kinds: Vec<_> = kinds.into_iter().flatten().collect();
    kinds.sort();
    let gates: FxHashMap<Id, Var> = kinds.into_iter().map(gated).collect();
    let saved = |id, value| match gates.get(&id) {
        Some(&gate) => Custom::record(value, &[value, gate], |inputs, _, t| Some(t[0]? * inputs[1])),
        None => value,
    };
    operation("vjp", || or_zeros(adjoints(seeds, wrt, &saved), wrt))
}

fn scope_of(id: Id) -> String {
    tape::with(|tape| tape.graph.scope(id).to_owned()).unwrap_or_default()
}

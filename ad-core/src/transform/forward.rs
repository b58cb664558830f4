//! Forward mode: one sweep that applies each node's JVP rule.

use smallvec::SmallVec;

use super::sweep::{Slots, Visit, between, check_seeds, or_zeros};
use crate::ops::sum_of;
use crate::tape::{Id, Node, Origin, Var, on_behalf_of, operation};

/// What the rule of a node reads in place of a value that it saved. Only that *use* changes: the value keeps its own
/// tangent for other nodes' rules.
pub(super) type Saved<'a> = &'a dyn Fn(Id, Var) -> Var;

/// The tangent of each output, where `None` is a symbolic zero.
pub(super) fn tangents(seeds: &[(Var, Var)], outputs: &[Var], saved: Saved) -> Option<Vec<Option<Var>>> {
    let sources: Vec<Var> = seeds.iter().map(|seed| seed.0).collect();
    let (start, nodes) = between(&sources, outputs, Node::tangent_args)?;
    let mut known = Slots::from(start);
    for &(value, tangent) in seeds {
        known.set(value, sum_of([known.get(value), Some(tangent)]));
    }
    for id in nodes {
        let mut visit = Visit::of(id)?;
        let output = visit.output;
        let incoming: SmallVec<[_; 4]> = visit.args.iter().map(|&arg| known.get(arg)).collect();
        if incoming.iter().all(Option::is_none) {
            continue;
        }
        on_behalf_of(Origin { derived: true, ..visit.origin }, || {
            visit.args.iter_mut().chain([&mut visit.output]).for_each(|value| *value = saved(id, *value));
            let tangent = visit.op.jvp(&visit.call(), &incoming).map(|t| t.broadcast_to(output.dims()));
            known.set(output, sum_of([tangent, known.get(output)]));
        });
    }
    Some(outputs.iter().map(|&output| known.get(output)).collect())
}

/// Forward mode on values that are already recorded: how `outputs` move when each seed's value moves along its
/// tangent.
///
/// A seed is a pair (value, tangent). The value may be an intermediate one, whose tangent is then added to
/// whatever reaches it from earlier seeds.
#[track_caller]
pub fn pushforward(seeds: &[(Var, Var)], outputs: &[Var]) -> Vec<Var> {
    operation("jvp", || {
        check_seeds(seeds);
        or_zeros(tangents(seeds, outputs, &|_, value| value), outputs)
    })
}

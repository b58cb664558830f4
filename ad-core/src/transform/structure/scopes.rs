//! The scopes that a model's parameters pass through.

use rustc_hash::FxHashSet;

use crate::tape::{self, Id, Node, Tape, Var};
use crate::transform::operation::is_linear;

/// The names of the [scopes](crate::scope) through which `params` reach `output`, in order of first use.
///
/// The name `""` stands for the nodes outside every scope, and is left out if those are all plainly linear.
#[track_caller]
pub fn scopes_between(params: &[Var], output: Var) -> Vec<String> {
    let Some((params, output)) = tape::ids(params).zip(tape::ids(&[output])) else { return Vec::new() };
    let find = |Tape { graph, .. }: &mut Tape| {
        let mut active: FxHashSet<Id> = params.into_iter().collect();
        let (mut names, mut known) = (Vec::new(), FxHashSet::default());
        for id in graph.reachable(0, &output, Node::tangent_args) {
            let moving = graph[id].tangent_args().iter().filter(|arg| active.contains(arg)).count();
            if moving == 0 {
                continue;
            }
            active.insert(id);
            let linear = is_linear(&graph[id], |arg| active.contains(arg));
            let name = graph.scope(id);
            let worth_naming = !(linear && name.is_empty());
            if worth_naming && known.insert(name) {
                names.push(name.to_owned());
            }
        }
        names
    };
    tape::with(find).unwrap_or_default()
}

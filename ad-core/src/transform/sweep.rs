//! What the three sweeps over the tape share.

use smallvec::SmallVec;

use crate::ops::{Call, Op};
use crate::tape::{self, Id, Node, Origin, Var, shape_error};

/// A copy of one node, so that its rules can record while the sweep holds it.
pub(super) struct Visit {
    pub op: Op,
    pub args: SmallVec<[Var; 4]>,
    pub output: Var,
    pub origin: Origin,
}

impl Visit {
    /// `None` once the trace has failed, which ends the sweep.
    pub fn of(id: Id) -> Option<Self> {
        let visit = tape::with(|tape| Self {
            op: tape.graph[id].op.clone(),
            args: tape.graph[id].args.iter().map(|&arg| tape.var(arg)).collect(),
            output: tape.var(id),
            origin: tape.graph.origin(id),
        });
        visit.filter(|_| !tape::failed())
    }

    pub fn call(&self) -> Call<'_> {
        Call { args: &self.args, output: self.output }
    }
}

/// A `Var` for some of the nodes that a sweep passes.
pub(super) struct Slots {
    start: Id,
    slots: Vec<Option<Var>>,
}

impl Slots {
    pub fn from(start: Id) -> Self {
        Self { start, slots: Vec::new() }
    }

    pub fn get(&self, var: Var) -> Option<Var> {
        *self.slots.get(var.id().checked_sub(self.start)? as usize)?
    }

    pub fn set(&mut self, var: Var, value: Option<Var>) {
        let index = (var.id() - self.start) as usize;
        if index >= self.slots.len() {
            self.slots.resize(index + 1, None);
        }
        self.slots[index] = value;
    }
}

/// The first of `sources`, and the nodes from there on that `outputs` depend on. `None` if the trace has failed.
pub(super) fn between(
    sources: &[Var],
    outputs: &[Var],
    follow: impl Fn(&Node) -> &[Id],
) -> Option<(Id, Vec<Id>)> {
    let start = tape::ids(sources)?.into_iter().min().unwrap_or(Id::MAX);
    let outputs = tape::ids(outputs)?;
    tape::with(|tape| (start, tape.graph.reachable(start, &outputs, follow)))
}

/// Fails the trace unless each seed has the shape of the value that it belongs to.
pub(super) fn check_seeds(seeds: &[(Var, Var)]) {
    for (value, seed) in seeds {
        let (expected, found) = (value.dims(), seed.dims());
        if expected != found {
            shape_error(
                "seed",
                format!("a direction of shape {found:?} is given for a value of shape {expected:?}"),
            );
        }
    }
}

/// Writes out each symbolic zero, in the shape of the value that it belongs to.
pub(super) fn or_zeros(results: Option<Vec<Option<Var>>>, values: &[Var]) -> Vec<Var> {
    let Some(results) = results else { return vec![Var::POISON; values.len()] };
    results
        .into_iter()
        .zip(values)
        .map(|(result, x)| result.unwrap_or_else(|| Var::zeros(x.dims())))
        .collect()
}

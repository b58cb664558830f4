//! The tape that records while a function is traced.
//!
//! It is thread-local, so a [`Var`] needs no lifetime and an operator no extra argument. Operators cannot return
//! a `Result`: the tape keeps the first error and hands out poisoned `Var`s from then on, and the trace returns
//! that error.

mod graph;
mod origin;
mod recording;
mod var;

use std::cell::RefCell;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) use graph::{Graph, Id, Node, Origin, Shape};
pub(crate) use origin::{on_behalf_of, operation};
pub use origin::{scope, written_at};
pub use recording::Recording;
pub use var::Var;

use crate::ops::{Leaf, Op};
use crate::{Error, Result};

pub(crate) struct Tape {
    /// Tells this tape's `Var`s from any other's. Zero belongs to no tape.
    stamp: u32,
    pub graph: Graph,
    error: Option<Error>,
    scope: u32,
    foreign: Option<u32>,
    /// Set while a composite operation or a rule records, whose nodes all answer for one line.
    origin: Option<Origin>,
}

thread_local! {
    static TAPE: RefCell<Option<Tape>> = const { RefCell::new(None) };
}

/// Lends the current tape, if a trace is running. `body` must not record.
pub(crate) fn with<R>(body: impl FnOnce(&mut Tape) -> R) -> Option<R> {
    TAPE.with_borrow_mut(|tape| tape.as_mut().map(body))
}

impl Tape {
    pub fn var(&self, id: Id) -> Var {
        Var::new(self.stamp, id)
    }

    /// The node behind `var`. A `Var` of another tape fails the trace.
    fn resolve(&mut self, var: Var, caller: &'static Location<'static>) -> Option<Id> {
        if var.stamp() != self.stamp {
            let location = self.origin.map_or(caller, |origin| origin.location);
            self.error.get_or_insert(Error::ForeignVar { location });
            return None;
        }
        Some(var.id())
    }

    fn origin_or(&self, operation: &'static str, location: &'static Location<'static>) -> Origin {
        self.origin.unwrap_or(Origin {
            location,
            operation,
            derived: false,
            scope: self.scope,
            foreign: self.foreign,
        })
    }
}

/// Puts back the tape of an enclosing trace, also when the traced closure panics.
struct Enclosing(Option<Tape>);

impl Drop for Enclosing {
    fn drop(&mut self) {
        TAPE.set(self.0.take());
    }
}

/// Records `body` after the nodes of `graph`, with one more input for each of `shapes`.
///
/// `body` gets all the inputs and the graph's old outputs, and returns the new outputs.
#[track_caller]
pub(crate) fn extend(
    mut graph: Graph,
    shapes: &[&[usize]],
    body: impl FnOnce(&[Var], &[Var]) -> Vec<Var>,
) -> Result<Graph> {
    static STAMPS: AtomicU32 = AtomicU32::new(0);
    let stamp = STAMPS.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1;
    let is_input = |id: &Id| matches!(graph[*id].op, Op::Leaf(Leaf::Input(_)));
    let mut inputs: Vec<Var> = graph.ids().filter(is_input).map(|id| Var::new(stamp, id)).collect();
    let outputs: Vec<Var> = graph.outputs.iter().map(|&id| Var::new(stamp, id)).collect();
    graph.inputs.extend(shapes.iter().map(|&shape| Shape::from_slice(shape)));
    let scope = graph.scopes.intern(String::new());

    let _enclosing =
        Enclosing(TAPE.replace(Some(Tape { stamp, graph, error: None, scope, foreign: None, origin: None })));
    for shape in shapes {
        inputs.push(record(Leaf::Input(inputs.len() as u32), &[], shape));
    }
    let outputs = ids(&body(&inputs, &outputs));
    let Tape { mut graph, error, .. } = TAPE.take().expect("the tape stays in place until its trace ends");
    graph.outputs = outputs.unwrap_or_default();
    error.map_or(Ok(graph), Err)
}

/// A graph with the inputs of `graph`, in which `replace` records what stands for each of its nodes in turn.
pub(crate) fn rewrite(graph: &Graph, mut replace: impl FnMut(&[Var], Id) -> Var) -> Result<Graph> {
    let shapes: Vec<&[usize]> = graph.inputs.iter().map(Shape::as_slice).collect();
    let empty = Graph { scopes: graph.scopes.clone(), foreign: graph.foreign.clone(), ..Graph::default() };
    extend(empty, &shapes, |inputs, _| {
        let vars: Vec<Var> =
            graph.ids().map(|id| on_behalf_of(graph.origin(id), || replace(inputs, id))).collect();
        graph.outputs.iter().map(|&output| vars[output as usize]).collect()
    })
}

/// The nodes behind `vars`, or `None` once the trace has failed.
#[track_caller]
pub(crate) fn ids(vars: &[Var]) -> Option<Vec<Id>> {
    let caller = Location::caller();
    with(|tape| {
        let ids = vars.iter().map(|&var| tape.resolve(var, caller)).collect::<Option<_>>();
        ids.filter(|_| tape.error.is_none())
    })?
}

/// Appends a node. The caller has checked the arguments' shapes.
#[track_caller]
pub(crate) fn record(op: impl Into<Op>, args: &[Var], shape: &[usize]) -> Var {
    let (op, caller) = (op.into(), Location::caller());
    let bytes = shape.iter().try_fold(8isize, |bytes, &n| bytes.checked_mul(n.max(1).try_into().ok()?));
    if bytes.is_none() {
        return shape_error(op.name(), format!("an array of shape {shape:?} cannot be addressed"));
    }
    let recorded = with(|tape| {
        let args = args.iter().map(|&var| tape.resolve(var, caller)).collect::<Option<_>>()?;
        if tape.error.is_some() {
            return None;
        }
        let origin = tape.graph.origins.intern(tape.origin_or(op.name(), caller));
        let shape = tape.graph.shapes.intern(Shape::from_slice(shape));
        let id = tape.graph.push(Node { op, args, shape, origin });
        Some(tape.var(id))
    });
    recorded.flatten().unwrap_or(Var::POISON)
}

/// Fails the trace with a shape error at the user's line.
#[track_caller]
pub(crate) fn shape_error(operation: &'static str, detail: String) -> Var {
    let caller = Location::caller();
    with(|tape| {
        let [operation, location] = tape.graph.describe(tape.origin_or(operation, caller));
        tape.error.get_or_insert(Error::Shape { operation, detail, location });
    });
    Var::POISON
}

pub(crate) fn failed() -> bool {
    with(|tape| tape.error.is_some()).unwrap_or(true)
}

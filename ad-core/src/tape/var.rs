//! The handle to an array on the tape.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use super::{Id, Node, Shape, shape_error, with};
use crate::Error;

/// An array inside a trace: a small `Copy` handle with a shape and no readable value.
///
/// Operations on it record nodes and never return a `Result`. The first mistake is kept, with its line, and the
/// trace returns it. Since values cannot be read, a replay can never follow a stale Rust branch: branch with
/// [`select`](crate::select).
///
/// ```
/// use ad_core::{Function, Var};
///
/// let error = Function::trace([3], |x| x + Var::ones([2])).unwrap_err();
/// assert!(error.to_string().contains("[3] and [2]"));
/// ```
#[derive(Clone, Copy)]
pub struct Var {
    stamp: u32,
    id: Id,
    /// The tape is thread-local. This also keeps `Var`s out of the captures of rules, which must be `Send`.
    local: PhantomData<*const ()>,
}

impl Var {
    /// What operations return once the trace has failed.
    pub(crate) const POISON: Self = Self::new(0, 0);

    pub(super) const fn new(stamp: u32, id: Id) -> Self {
        Self { stamp, id, local: PhantomData }
    }

    pub(super) fn stamp(self) -> u32 {
        self.stamp
    }

    pub(crate) fn id(self) -> Id {
        self.id
    }

    /// Makes the trace fail with `error`, unless it has failed already.
    pub fn fail(error: Error) -> Self {
        with(|tape| _ = tape.error.get_or_insert(error));
        Self::POISON
    }

    /// Makes the trace fail with an [`Error::Shape`] at the caller's line, for an operation of your own.
    #[track_caller]
    pub fn refuse(operation: &'static str, detail: String) -> Self {
        shape_error(operation, detail)
    }

    /// The node behind this handle, if it is on the current tape.
    pub(crate) fn node(self) -> Option<Node> {
        with(|tape| (tape.stamp == self.stamp).then(|| tape.graph[self.id].clone()))?
    }

    #[track_caller]
    pub(crate) fn dims(self) -> Shape {
        let caller = Location::caller();
        with(|tape| tape.resolve(self, caller).map(|id| tape.graph.shape(id).clone()))
            .flatten()
            .unwrap_or_default()
    }

    /// The length of each axis. It is empty once the trace has failed, so prefer [`dim`](Self::dim) to indexing.
    #[track_caller]
    pub fn shape(self) -> Vec<usize> {
        self.dims().to_vec()
    }

    /// The length of one axis. An axis that the array lacks fails the trace.
    #[track_caller]
    pub fn dim(self, axis: usize) -> usize {
        self.dims_with_axis("dim", axis).map_or(1, |shape| shape[axis])
    }

    /// The number of axes.
    #[track_caller]
    pub fn ndim(self) -> usize {
        self.dims().len()
    }

    /// The number of entries.
    #[track_caller]
    pub fn size(self) -> usize {
        self.dims().iter().product()
    }

    /// The shape, or `None` after failing the trace if it has no such axis.
    #[track_caller]
    pub(crate) fn dims_with_axis(self, operation: &'static str, axis: usize) -> Option<Shape> {
        let shape = self.dims();
        if axis >= shape.len() {
            shape_error(operation, format!("an array of shape {shape:?} has no axis {axis}"));
            return None;
        }
        Some(shape)
    }
}

impl fmt::Debug for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.node() {
            Some(_) => write!(f, "Var({:?})", self.dims()),
            None => f.write_str("Var(not of this trace)"),
        }
    }
}

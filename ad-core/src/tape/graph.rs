//! The recorded computation: nodes in the order that they were made, with no execution details.

use std::hash::Hash;
use std::ops::Index;
use std::panic::Location;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ops::Op;

/// A node's position in its graph. A node's arguments always come before it.
pub(crate) type Id = u32;
/// An array's lengths, or one number for each of its axes.
pub(crate) type Shape = SmallVec<[usize; 4]>;

/// The user's line, and the operation on it, that a node answers for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub location: &'static Location<'static>,
    pub operation: &'static str,
    /// Whether a derivative rule of that operation made the node.
    pub derived: bool,
    /// An index into [`Graph::scopes`].
    pub scope: u32,
    /// An index into [`Graph::foreign`], if the line is not Rust's.
    pub foreign: Option<u32>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Op,
    pub args: SmallVec<[Id; 4]>,
    /// An index into [`Graph::shapes`].
    pub shape: u32,
    /// An index into [`Graph::origins`].
    pub origin: u32,
}

/// Stores each distinct value once. Nodes hold indices, which keeps a tape of millions of them small.
#[derive(Clone)]
pub(crate) struct Interner<T> {
    values: Vec<T>,
    indices: FxHashMap<T, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), indices: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub fn intern(&mut self, value: T) -> u32 {
        *self.indices.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}

impl<T> Index<u32> for Interner<T> {
    type Output = T;

    fn index(&self, index: u32) -> &T {
        &self.values[index as usize]
    }
}

#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub shapes: Interner<Shape>,
    pub origins: Interner<Origin>,
    pub scopes: Interner<String>,
    /// Operations and their places, as given to [`written_at`](super::written_at).
    pub foreign: Interner<[String; 2]>,
    /// The shape of each input, used or not.
    pub inputs: Vec<Shape>,
    pub outputs: Vec<Id>,
}

impl Graph {
    pub fn push(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() as Id - 1
    }

    pub fn ids(&self) -> std::ops::Range<Id> {
        0..self.nodes.len() as Id
    }

    pub fn shape(&self, id: Id) -> &Shape {
        &self.shapes[self[id].shape]
    }

    pub fn size(&self, id: Id) -> usize {
        self.shape(id).iter().product()
    }

    pub fn origin(&self, id: Id) -> Origin {
        self.origins[self[id].origin]
    }

    /// The operation and the place that an error names.
    pub fn describe(&self, origin: Origin) -> [String; 2] {
        let own = || [origin.operation.to_owned(), origin.location.to_string()];
        origin.foreign.map_or_else(own, |index| self.foreign[index].clone())
    }

    pub fn scope(&self, id: Id) -> &str {
        &self.scopes[self.origin(id).scope]
    }

    /// The nodes from `start` on that `outputs` reach through the arguments that `follow` picks, in order.
    pub fn reachable(&self, start: Id, outputs: &[Id], follow: impl Fn(&Node) -> &[Id]) -> Vec<Id> {
        let end = outputs.iter().map(|id| id + 1).fold(start, Id::max);
        let mut reached = vec![false; (end - start) as usize];
        let mark = |reached: &mut [bool], ids: &[Id]| {
            ids.iter().filter(|&&id| id >= start).for_each(|id| reached[(id - start) as usize] = true);
        };
        mark(&mut reached, outputs);
        for id in (start..end).rev() {
            if reached[(id - start) as usize] {
                mark(&mut reached, follow(&self[id]));
            }
        }
        (start..end).filter(|id| reached[(id - start) as usize]).collect()
    }
}

impl Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id as usize]
    }
}

impl Node {
    /// The arguments that the node's value is computed from.
    pub fn value_args(&self) -> &[Id] {
        if matches!(self.op, Op::Custom(_)) { &self.args[..1] } else { &self.args }
    }

    /// The arguments that the node's tangent is computed from.
    pub fn tangent_args(&self) -> &[Id] {
        match self.op {
            Op::Custom(_) => &self.args[1..],
            Op::StopGradient(_) => &[],
            _ => &self.args,
        }
    }
}

//! A function that is recorded once, and spliced into other traces.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Graph, Id, Node, Origin, Tape, Var, extend, ids, shape_error, with};
use crate::Result;
use crate::ops::{Leaf, Op};

/// A traced function that other traces can call. Every call is the same function, whatever its closure would have
/// done a second time. Clones share it.
///
/// ```
/// use ad_core::{Function, Recording, ndarray::array};
///
/// let cube = Recording::trace(&[&[]], |x| vec![x[0].powi(3)])?;
/// let f = Function::trace([2], |x| cube.call(&[x.at(0)])[0] + cube.call(&[x.at(1)])[0])?;
/// assert_eq!(f.grad(&array![1.0, 2.0])?, array![3.0, 12.0]);
/// # Ok::<(), ad_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Recording(pub(crate) Arc<Graph>);

impl Recording {
    /// Records `f` on one input of each shape.
    #[track_caller]
    pub fn trace(shapes: &[&[usize]], f: impl FnOnce(&[Var]) -> Vec<Var>) -> Result<Self> {
        Ok(Self(Arc::new(extend(Graph::default(), shapes, |inputs, _| f(inputs))?)))
    }

    /// The shape of each input.
    pub fn input_shapes(&self) -> Vec<&[usize]> {
        self.0.inputs.iter().map(|shape| shape.as_slice()).collect()
    }

    /// The shape of each output.
    pub fn output_shapes(&self) -> Vec<&[usize]> {
        self.0.outputs.iter().map(|&output| self.0.shape(output).as_slice()).collect()
    }

    /// Copies its operations into the current trace. They keep their lines, and their scopes nest in the current one.
    #[track_caller]
    pub fn call(&self, inputs: &[Var]) -> Vec<Var> {
        let found: Vec<_> = inputs.iter().map(|input| input.dims()).collect();
        if found != self.0.inputs {
            shape_error(
                "call",
                format!("found shapes {found:?}, but it was recorded for {:?}", self.0.inputs),
            );
        }
        let spliced = ids(inputs).and_then(|inputs| with(|tape| tape.splice(&self.0, &inputs)));
        spliced.unwrap_or_else(|| vec![Var::POISON; self.0.outputs.len()])
    }
}

impl Tape {
    fn splice(&mut self, other: &Graph, inputs: &[Id]) -> Vec<Var> {
        let (mut renamed, mut origins) = (vec![0; other.nodes.len()], FxHashMap::default());
        for id in other.reachable(0, &other.outputs, |node| &node.args) {
            let node = &other[id];
            if let Op::Leaf(Leaf::Input(index)) = node.op {
                renamed[id as usize] = inputs[index as usize];
                continue;
            }
            let origin = *origins.entry(node.origin).or_insert_with(|| {
                let (own, scope) = (other.origin(id), self.nested_scope(other.scope(id)));
                let foreign =
                    own.foreign.map(|index| self.graph.foreign.intern(other.foreign[index].clone()));
                self.graph.origins.intern(Origin { scope, foreign, ..own })
            });
            let args = node.args.iter().map(|&arg| renamed[arg as usize]).collect();
            let shape = self.graph.shapes.intern(other.shape(id).clone());
            renamed[id as usize] = self.graph.push(Node { op: node.op.clone(), args, shape, origin });
        }
        other.outputs.iter().map(|&output| self.var(renamed[output as usize])).collect()
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recording({:?} -> {:?})", self.input_shapes(), self.output_shapes())
    }
}

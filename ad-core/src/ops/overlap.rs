//! A product whose result is overlap-added: a convolution's transpose, without the array of windows between.
//!
//! Only the planner makes one, after all transforms have run.

use std::sync::Arc;

use super::{Batch, Call, Contract, Primitive, Tie};
use crate::tape::{Shape, Var};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Overlap {
    pub product: Contract,
    /// For each axis of the product, the axis of the output that it runs along, and its step there.
    pub places: Arc<Vec<[usize; 2]>>,
}

impl Overlap {
    /// The shape of the product.
    pub fn product_shape(&self, args: [&[usize]; 2]) -> Shape {
        let lengths = self.product.0.lengths(args).expect("tracing checked the shapes");
        self.product.0.output.iter().map(|&label| lengths[label]).collect()
    }
}

impl Primitive for Overlap {
    fn name(&self) -> &'static str {
        "overlap_add of matmul"
    }

    fn jvp(&self, _: &Call, _: &[Option<Var>]) -> Option<Var> {
        unreachable!("a planned graph is not transformed")
    }

    fn batch(&self, _: &Batch) -> Var {
        unreachable!("a planned graph is not transformed")
    }

    /// Those of the product's axes that have an axis of the output to themselves.
    fn ties(&self, args: &[&Shape], output: &Shape) -> Vec<Tie> {
        let shape = self.product_shape([args[0], args[1]]);
        let moved = |tie: Tie| {
            let own = tie.output?;
            let [axis, step] = self.places[own];
            (step == 1 && output[axis] == shape[own]).then_some(Tie { output: Some(axis), ..tie })
        };
        self.product.ties(args, &shape).into_iter().filter_map(moved).collect()
    }

    fn cost(&self, args: &[&Shape], _: &Shape) -> f64 {
        self.product.cost(args, &self.product_shape([args[0], args[1]]))
    }
}

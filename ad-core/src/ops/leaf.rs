//! Nodes without arguments: inputs and constants.

use std::sync::Arc;

use ndarray::{ArcArray, Array1, ArrayRef, Dimension, IxDyn};

use super::{Batch, ByAddress, Call, Primitive, Tie};
use crate::tape::{Shape, Var, operation, record};
use crate::validate;

#[derive(Clone, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(strum::VariantNames, strum::IntoStaticStr))]
pub(crate) enum Leaf {
    Input(u32),
    /// A number, by its bits.
    Scalar(u64),
    /// An array in row-major order.
    Constant(ByAddress<ArcArray<f64, IxDyn>>),
    /// Stands for one sample, or for a tangent, until a transform replaces it.
    Placeholder,
}

impl Primitive for Leaf {
    fn name(&self) -> &'static str {
        if matches!(self, Self::Input(_)) { "input" } else { "constant" }
    }

    fn jvp(&self, _: &Call, _: &[Option<Var>]) -> Option<Var> {
        None
    }

    fn batch(&self, _: &Batch) -> Var {
        unreachable!("only a node with a batched argument is batched")
    }

    fn ties(&self, _: &[&Shape], _: &Shape) -> Vec<Tie> {
        Vec::new()
    }

    fn cost(&self, _: &[&Shape], _: &Shape) -> f64 {
        0.0
    }
}

impl Var {
    /// A number, of shape `[]`.
    #[track_caller]
    pub fn scalar(value: f64) -> Self {
        record(Leaf::Scalar(value.to_bits()), &[], &[])
    }

    /// A copy of `array`, fixed for every run of the trace.
    #[track_caller]
    pub fn constant<D: Dimension>(array: &ArrayRef<f64, D>) -> Self {
        Self::shared(array.as_standard_layout().into_owned().into_shared())
    }

    /// Like [`constant`](Self::constant), but shares an array in row-major order and does not copy it.
    #[track_caller]
    pub fn shared<D: Dimension>(array: ArcArray<f64, D>) -> Self {
        if !array.is_standard_layout() {
            return Self::constant(&array);
        }
        let shape = Shape::from_slice(array.shape());
        record(Leaf::Constant(ByAddress(Arc::new(array.into_dyn()))), &[], &shape)
    }

    /// An array of zeros.
    #[track_caller]
    pub fn zeros(shape: impl AsRef<[usize]>) -> Self {
        Self::scalar(0.0).broadcast_to(shape)
    }

    /// An array of ones.
    #[track_caller]
    pub fn ones(shape: impl AsRef<[usize]>) -> Self {
        Self::scalar(1.0).broadcast_to(shape)
    }

    /// The vector 0, 1, …, n − 1.
    #[track_caller]
    pub fn arange(n: usize) -> Self {
        match validate::fits("arange", &[n], "use a shorter range") {
            Ok(()) => Self::shared(Array1::from_shape_fn(n, |i| i as f64).into_shared()),
            Err(error) => Self::fail(error),
        }
    }

    /// The n × n identity matrix.
    #[track_caller]
    pub fn eye(n: usize) -> Self {
        operation("eye", || Self::arange(n).insert_axis(1).equal(Self::arange(n)))
    }

    #[track_caller]
    pub(crate) fn placeholder(shape: &[usize]) -> Self {
        record(Leaf::Placeholder, &[], shape)
    }
}

impl From<f64> for Var {
    #[track_caller]
    fn from(value: f64) -> Self {
        Self::scalar(value)
    }
}

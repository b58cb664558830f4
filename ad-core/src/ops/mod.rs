//! The primitives, one family to a file, each with its rules and the methods that record it.
//!
//! A batch is always the *last* axis. NumPy's broadcasting then needs no help, a shared weight meets the whole
//! batch in one matrix product, and every kernel's inner loop runs over samples.

mod binary;
mod cholesky;
mod contract;
mod custom;
mod embed;
mod gather;
mod leaf;
mod matrix;
mod overlap;
mod reduce;
mod softmax;
#[cfg(test)]
mod tests;
mod triangular;
mod unary;
mod view;
mod window;

pub use binary::select;
pub(crate) use binary::{Binary, Select, broadcast_shapes};
pub(crate) use cholesky::{Cholesky, CholeskyInverse};
pub use contract::einsum;
pub(crate) use contract::{Contract, Labels};
pub use custom::custom_jvp;
pub(crate) use custom::{Custom, StopGradient};
pub(crate) use embed::Embed;
pub use embed::{concatenate, stack};
pub(crate) use gather::{Gather, Scatter};
pub(crate) use leaf::Leaf;
pub(crate) use overlap::Overlap;
pub(crate) use reduce::Reduce;
pub(crate) use triangular::Triangular;
pub(crate) use unary::Unary;
pub(crate) use view::{Span, View};
pub use window::Window;

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::tape::{Shape, Var};

/// One use of a primitive, as its rules see it.
pub(crate) struct Call<'a> {
    pub args: &'a [Var],
    pub output: Var,
}

/// The arguments of a call under `vmap`.
pub(crate) struct Batch<'a> {
    /// Those flagged in `batched` have gained a last axis of length `size`.
    pub args: &'a [Var],
    pub batched: &'a [bool],
    pub size: usize,
    /// The shape of the batched result.
    pub shape: &'a [usize],
}

impl Batch<'_> {
    /// An argument with a last axis that broadcasts against the batch.
    pub fn broadcastable(&self, index: usize) -> Var {
        let arg = self.args[index];
        if self.batched[index] { arg } else { arg.insert_axis(arg.ndim()) }
    }

    /// An argument with a last axis as long as the batch.
    pub fn full(&self, index: usize) -> Var {
        let arg = self.broadcastable(index);
        let mut shape = arg.dims();
        shape.pop();
        shape.push(self.size);
        arg.broadcast_to(shape)
    }
}

/// A loop of a primitive that may be cut into pieces: the axis that it runs along in each array that has one.
///
/// Where the output has no such axis, the pieces' results are combined by the primitive's reduction.
#[derive(Clone)]
pub(crate) struct Tie {
    pub output: Option<usize>,
    pub args: SmallVec<[Option<usize>; 3]>,
}

/// The loop along axis `axis` of `full`, to which the output and the arguments all broadcast.
fn broadcast_tie(full: &[usize], axis: usize, args: &[&Shape], output: &[usize]) -> Tie {
    let find =
        |shape: &[usize]| (axis + shape.len()).checked_sub(full.len()).filter(|&at| shape[at] == full[axis]);
    Tie { output: find(output), args: args.iter().map(|shape| find(shape)).collect() }
}

/// The rules of a primitive. Each records more primitives, so the transforms compose to any order.
pub(crate) trait Primitive {
    fn name(&self) -> &'static str;

    /// The output's tangent, linear in the arguments' tangents. `None` is a symbolic zero; at least one is `Some`.
    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var>;

    /// The cotangent of argument `index`, or `None` if the primitive is not linear in it.
    fn transpose(&self, _call: &Call, _index: usize, _cotangent: Var) -> Option<Var> {
        None
    }

    /// The same call on a batch.
    fn batch(&self, batch: &Batch) -> Var;

    /// The loops that may be cut into tiles. By default, those of an element-wise operation.
    fn ties(&self, args: &[&Shape], output: &Shape) -> Vec<Tie> {
        (0..output.len()).map(|axis| broadcast_tie(output, axis, args, output)).collect()
    }

    /// The rough time of a call, in the floating-point operations that a matrix product does meanwhile.
    fn cost(&self, args: &[&Shape], output: &Shape) -> f64 {
        4.0 * args.iter().map(|shape| size(shape)).fold(size(output), f64::max)
    }
}

fn size(shape: &[usize]) -> f64 {
    shape.iter().product::<usize>() as f64
}

/// The sum of tangents, any of which may be a symbolic zero.
pub(crate) fn sum_of(terms: impl IntoIterator<Item = Option<Var>>) -> Option<Var> {
    terms.into_iter().flatten().reduce(|sum, term| sum + term)
}

/// Shared data or code inside a node, equal only to itself.
pub(crate) struct ByAddress<T>(pub Arc<T>);

impl<T> Clone for ByAddress<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for ByAddress<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for ByAddress<T> {}

impl<T> Hash for ByAddress<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

macro_rules! primitives {
    ($($family:ident),* $(,)?) => {
        /// A node's primitive.
        #[derive(Clone, PartialEq, Eq, Hash)]
        #[cfg_attr(test, derive(strum::VariantNames, strum::IntoStaticStr))]
        pub(crate) enum Op {
            $($family($family)),*
        }

        $(impl From<$family> for Op {
            fn from(primitive: $family) -> Self {
                Self::$family(primitive)
            }
        })*

        impl Deref for Op {
            type Target = dyn Primitive;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$family(primitive) => primitive),*
                }
            }
        }
    };
}

primitives!(
    Leaf,
    Unary,
    Binary,
    Select,
    View,
    Embed,
    Reduce,
    Contract,
    Overlap,
    Gather,
    Scatter,
    Cholesky,
    CholeskyInverse,
    Triangular,
    Custom,
    StopGradient,
);

impl Op {
    /// Those of a product.
    pub fn labels(&self) -> Option<&Labels> {
        match self {
            Self::Contract(product) | Self::Overlap(Overlap { product, .. }) => Some(&product.0),
            _ => None,
        }
    }

    pub fn is_elementwise(&self) -> bool {
        matches!(self, Self::Unary(_) | Self::Binary(_) | Self::Select(_))
    }
}

//! The executor: kernels on raw memory, and the machine that runs them. The planner's promise that operands are
//! in bounds, and that what a kernel writes overlaps nothing else it is given, is what their `unsafe` rests on.

mod blocks;
mod chain;
mod combine;
mod contract;
mod elementwise;
mod factor;
mod fused;
mod gather;
mod lanes;
mod machine;
mod math;
mod matrices;
mod memory;
mod panels;
mod runs;
mod scalar;
mod special;
mod stage;
mod strides;

use std::any::Any;

pub(crate) use chain::FusedOp;
pub(crate) use combine::Mode;
pub(crate) use contract::over_labels;
pub(crate) use fused::Fused;
pub(crate) use machine::{Executor, Outcome, Program};
pub(crate) use memory::Arena;
pub(crate) use scalar::{Action, Entry, Sign, Steps};
pub(crate) use stage::{Address, Instruction, Space, Stage, THREADED_COST};
pub(crate) use strides::Strides;

use self::combine::Combine;
use crate::Result;
use crate::hardware::{Real, inlined, vectorised};
use crate::ops::Op;
use crate::tape::{Graph, Id};

/// One step of a program, for arrays of fixed shapes and strides.
pub(crate) trait Kernel<T>: Send + Sync {
    /// The entries of private memory that a run needs.
    fn workspace(&self) -> usize {
        0
    }

    /// # Safety
    /// `operands` point to arrays with the strides that the kernel was built for: its arguments, then its
    /// outputs, then its workspace. Outputs and workspace overlap nothing else, and may never have been written.
    unsafe fn run(&self, operands: &[*mut T]) -> Result<()>;
}

/// Whether a primitive's two arguments start at the same address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Operands {
    Same,
    Distinct,
}

/// Whether a primitive needs `f64`: a factorisation, or positions that `f32` cannot count to.
pub(crate) fn needs_double(graph: &Graph, id: Id) -> bool {
    let is_long = |table: Id| graph.shape(table)[0] > 1 << f32::MANTISSA_DIGITS;
    match graph[id].op {
        Op::Gather(_) => is_long(graph[id].args[0]),
        Op::Scatter(_) => is_long(id),
        Op::Cholesky(_) | Op::CholeskyInverse(_) | Op::Triangular(_) => true,
        _ => false,
    }
}

fn double_only<T: Real>(kernel: impl Kernel<f64> + 'static) -> Box<dyn Kernel<T>> {
    let kernel: Box<dyn Any> = Box::new(Box::new(kernel) as Box<dyn Kernel<f64>>);
    *kernel.downcast().expect("a plan that `needs_double` has it")
}

/// The kernel of a primitive that is not element-wise. A view stands for a copy. Only a copy, a plain product and a
/// scatter can have another `mode` than [`Mode::Assign`], and then add to what their output holds.
pub(crate) fn choose<T: Real>(
    op: &Op,
    args: &[Strides],
    output: &Strides,
    operands: Operands,
    mode: Mode,
) -> Box<dyn Kernel<T>> {
    match op {
        Op::View(_) => Box::new(Combine::new(mode, &args[0], output)),
        Op::Reduce(kind) => Box::new(combine::Reduction::new(*kind, &args[0], output)),
        Op::Embed(embed) => Box::new(combine::Embedding::new(&embed.0, args, output)),
        Op::Contract(product) => contract::kernel(&product.0, (args, operands), (output, 0), mode),
        Op::Overlap(overlap) => {
            let spread = Strides {
                shape: overlap.product_shape([&args[0].shape, &args[1].shape]),
                strides: overlap.places.iter().map(|&[axis, step]| step * output.strides[axis]).collect(),
            };
            contract::kernel(
                &overlap.product.0,
                (args, Operands::Distinct),
                (&spread, output.size()),
                Mode::Add,
            )
        }
        Op::Gather(_) => Box::new(gather::Indexed::gather(args, output)),
        Op::Scatter(_) => Box::new(gather::Indexed::scatter(args, output, mode)),
        Op::Cholesky(_) => double_only(factor::Square::new(factor::cholesky, &args[0], output)),
        Op::CholeskyInverse(_) => double_only(factor::Square::new(factor::inverse, &args[0], output)),
        Op::Triangular(kind) => double_only(factor::Solve::new(*kind, args, output)),
        Op::Unary(_) | Op::Binary(_) | Op::Select(_) => unreachable!("element-wise primitives run fused"),
        Op::Leaf(_) | Op::Custom(_) | Op::StopGradient(_) => unreachable!("these need no kernel"),
    }
}

//! The executor: kernels on raw memory, and the machine that runs them. The planner's promise that operands are
//! in bounds, and that what a kernel writes overlaps nothing else it is given, is what their `unsafe` rests on.

mod blocks;
mod combine;
mod contract;
mod elementwise;
mod factor;
mod fused;
mod gather;
mod lanes;
mod machine;
mod math;
mod memory;
mod scalar;
mod special;
mod strides;

pub(crate) use contract::{better_order, over_labels};
pub(crate) use fused::{Fused, FusedOp};
pub(crate) use machine::{Address, Instruction, Outcome, Program, Space, Stage, THREADED_COST, Total};
pub(crate) use memory::Arena;
pub(crate) use scalar::{Action, Entry, Sign, Steps};
pub(crate) use strides::Strides;

use self::combine::{Combine, Mode};
use crate::Result;
use crate::hardware::{inlined, vectorised};
use crate::ops::Op;

/// One step of a program, for arrays of fixed shapes and strides.
pub(crate) trait Kernel: Send + Sync {
    /// The entries of private memory that a run needs.
    fn workspace(&self) -> usize {
        0
    }

    /// # Safety
    /// `operands` point to arrays with the strides that the kernel was built for: its arguments, then its
    /// outputs, then its workspace. Outputs and workspace overlap nothing else.
    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()>;
}

/// Whether a primitive's two arguments start at the same address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Operands {
    Same,
    Distinct,
}

/// The kernel of a primitive that is not element-wise. A view stands for a copy.
pub(crate) fn choose(op: &Op, args: &[Strides], output: &Strides, operands: Operands) -> Box<dyn Kernel> {
    match op {
        Op::View(_) => Box::new(Combine::new(Mode::Assign, &args[0], output)),
        Op::Reduce(kind) => Box::new(combine::Reduction::new(*kind, &args[0], output)),
        Op::Embed(embed) => Box::new(combine::Embedding::new(&embed.0, args, output)),
        Op::Contract(contract) => contract::kernel(&contract.0, args, output, operands),
        Op::Gather(_) => Box::new(gather::Indexed::gather(args, output)),
        Op::Scatter(_) => Box::new(gather::Indexed::scatter(args, output)),
        Op::Cholesky(_) => Box::new(factor::Square::new(factor::cholesky, &args[0], output)),
        Op::CholeskyInverse(_) => Box::new(factor::Square::new(factor::inverse, &args[0], output)),
        Op::Triangular(kind) => Box::new(factor::Solve::new(*kind, args, output)),
        Op::Unary(_) | Op::Binary(_) | Op::Select(_) => unreachable!("element-wise primitives run fused"),
        Op::Leaf(_) | Op::Custom(_) | Op::StopGradient(_) => unreachable!("these need no kernel"),
    }
}

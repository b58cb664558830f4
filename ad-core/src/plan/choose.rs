//! Picks each task's kernel. Tasks that are alike share one, so a long unrolled loop needs only a few.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::draft::{Buffer, Place, Source, Work};
use crate::hardware::Real;
use crate::kernels::{self, Fused, FusedOp, Kernel, Mode, Operands, Strides};
use crate::ops::{Op, Reduce};

#[derive(PartialEq, Eq, Hash)]
enum Job {
    Single(Op, Operands, Mode),
    Fused(Vec<FusedOp>),
}

/// All that a kernel depends on.
#[derive(PartialEq, Eq, Hash)]
struct Signature {
    job: Job,
    args: Vec<Rc<Strides>>,
    output: Rc<Strides>,
}

impl Signature {
    fn build<T: Real>(&self) -> Arc<dyn Kernel<T>> {
        let args: Vec<Strides> = self.args.iter().map(|arg| Strides::clone(arg)).collect();
        match &self.job {
            Job::Single(op, operands, mode) => {
                kernels::choose(op, &args, &self.output, *operands, *mode).into()
            }
            Job::Fused(ops) => Arc::new(Fused::new::<T>(self.output.size(), &args, ops)),
        }
    }
}

pub(super) struct Kernels<T>(FxHashMap<Signature, Arc<dyn Kernel<T>>>);

impl<T: Real> Kernels<T> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    /// The kernel with which the first tile starts a total.
    pub fn first(&mut self, work: &Work, buffers: &[Buffer]) -> Option<Arc<dyn Kernel<T>>> {
        matches!(work, Work::Single { total: Some(_), .. })
            .then(|| self.with_mode(work, buffers, |_| Mode::Assign))
    }

    pub fn of(&mut self, work: &Work, buffers: &[Buffer]) -> Arc<dyn Kernel<T>> {
        self.with_mode(work, buffers, Mode::from)
    }

    fn with_mode(&mut self, work: &Work, buffers: &[Buffer], mode: fn(Reduce) -> Mode) -> Arc<dyn Kernel<T>> {
        let (job, args, output) = match work {
            Work::Steps { steps, .. } => return steps.clone(),
            Work::Single { op, args, output, total } => {
                let address = |place: &Place| (place.buffer, place.offset, place.step);
                let twice = matches!(args.as_slice(), [a, b] if address(a) == address(b));
                let operands = if twice { Operands::Same } else { Operands::Distinct };
                (Job::Single(op.clone(), operands, total.map_or(Mode::Assign, mode)), args, output)
            }
            Work::Fused { inputs, members } => {
                let value = |source: &Source| match *source {
                    Source::Input(index) => index,
                    Source::Member(index) => inputs.len() as u32 + index,
                };
                let ops = members.iter().map(|member| FusedOp {
                    op: member.op.clone(),
                    args: member.args.iter().map(value).collect(),
                    stored: buffers[member.output.buffer as usize].escapes,
                });
                (Job::Fused(ops.collect()), inputs, &members[0].output)
            }
        };
        let args = args.iter().map(|arg| arg.layout.clone()).collect();
        let signature = Signature { job, args, output: output.layout.clone() };
        self.0.entry(signature).or_insert_with_key(Signature::build).clone()
    }
}

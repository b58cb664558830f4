//! Picks each task's kernel. Tasks that are alike share one, so a long unrolled loop needs only a few.

use std::rc::Rc;
use std::slice::from_ref;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::draft::{Buffer, Place, Source, Work};
use crate::hardware::Real;
use crate::kernels::{self, Combine, Fused, FusedOp, Kernel, Mode, Operands, Strides};
use crate::ops::Op;

#[derive(PartialEq, Eq, Hash)]
enum Job {
    Single(Op, Operands),
    Fused(Vec<FusedOp>),
    Combine(Mode),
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
            Job::Single(op, operands) => kernels::choose(op, &args, &self.output, *operands).into(),
            Job::Fused(ops) => Arc::new(Fused::new::<T>(self.output.size(), &args, ops)),
            Job::Combine(mode) => Arc::new(Combine::new(*mode, &args[0], &self.output)),
        }
    }
}

pub(super) struct Kernels<T>(FxHashMap<Signature, Arc<dyn Kernel<T>>>);

impl<T: Real> Kernels<T> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    /// The kernel with which the first tile starts a total.
    pub fn first(&mut self, work: &Work) -> Option<Arc<dyn Kernel<T>>> {
        let Work::Total { partial, total, .. } = work else { return None };
        Some(self.shared(Job::Combine(Mode::Assign), from_ref(partial), total))
    }

    pub fn of(&mut self, work: &Work, buffers: &[Buffer]) -> Arc<dyn Kernel<T>> {
        let (job, args, output) = match work {
            Work::Steps { steps, .. } => return steps.clone(),
            Work::Total { kind, partial, total } => (Job::Combine((*kind).into()), from_ref(partial), total),
            Work::Single { op, args, output } => {
                let address = |place: &Place| (place.buffer, place.offset, place.step);
                let twice = matches!(args.as_slice(), [a, b] if address(a) == address(b));
                (
                    Job::Single(op.clone(), if twice { Operands::Same } else { Operands::Distinct }),
                    args.as_slice(),
                    output,
                )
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
                (Job::Fused(ops.collect()), inputs.as_slice(), &members[0].output)
            }
        };
        self.shared(job, args, output)
    }

    fn shared(&mut self, job: Job, args: &[Place], output: &Place) -> Arc<dyn Kernel<T>> {
        let args = args.iter().map(|arg| arg.layout.clone()).collect();
        let signature = Signature { job, args, output: output.layout.clone() };
        self.0.entry(signature).or_insert_with_key(Signature::build).clone()
    }
}

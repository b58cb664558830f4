//! Picks each task's kernel. Tasks that are alike share one, so a long unrolled loop needs only a few.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::draft::{Buffer, Place, Source, Work};
use crate::kernels::{self, Fused, FusedOp, Kernel, Operands, Strides};
use crate::ops::Op;

#[derive(PartialEq, Eq, Hash)]
enum Job {
    Single(Op, Operands),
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
    fn build(&self) -> Arc<dyn Kernel> {
        let args: Vec<Strides> = self.args.iter().map(|arg| Strides::clone(arg)).collect();
        match &self.job {
            Job::Single(op, operands) => kernels::choose(op, &args, &self.output, *operands).into(),
            Job::Fused(ops) => Arc::new(Fused::new(self.output.size(), &args, ops)),
        }
    }
}

#[derive(Default)]
pub(super) struct Kernels(FxHashMap<Signature, Arc<dyn Kernel>>);

impl Kernels {
    pub fn of(&mut self, work: &Work, buffers: &[Buffer]) -> Arc<dyn Kernel> {
        let (job, args, output) = match work {
            Work::Steps { steps, .. } => return steps.clone(),
            Work::Single { op, args, output } => {
                let address = |place: &Place| (place.buffer, place.offset, place.step);
                let twice = matches!(args.as_slice(), [a, b] if address(a) == address(b));
                (
                    Job::Single(op.clone(), if twice { Operands::Same } else { Operands::Distinct }),
                    args,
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
                (Job::Fused(ops.collect()), inputs, &members[0].output)
            }
        };
        let args = args.iter().map(|arg| arg.layout.clone()).collect();
        let signature = Signature { job, args, output: output.layout.clone() };
        self.0.entry(signature).or_insert_with_key(Signature::build).clone()
    }
}

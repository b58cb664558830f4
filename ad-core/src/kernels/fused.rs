//! A chain of element-wise operations, run block by block so that its intermediates stay in the fastest cache.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::blocks::{Blocks, Reader, Rows};
use super::chain::{self, Action, FusedOp, Slot};
use super::{Kernel, Strides, elementwise, inlined, vectorised};
use crate::Result;
use crate::hardware::Real;

pub(crate) struct Fused {
    blocks: Blocks,
    registers: u32,
    /// One for each input that is not contiguous.
    readers: Vec<Option<Box<Reader>>>,
    steps: Vec<(Action, Slot)>,
}

impl Fused {
    pub fn new<T>(size: usize, inputs: &[Strides], ops: &[FusedOp]) -> Self {
        let readers: Vec<_> = inputs.iter().map(|input| Reader::new(input).map(Box::new)).collect();
        let blocks = Blocks::new::<T>(size, readers.iter().flatten().map(|reader| &**reader));
        let (steps, registers) = chain::steps(ops, &readers, blocks);
        Self { blocks, registers, readers, steps }
    }

    fn reader(&self, operand: u32) -> &Reader {
        self.readers[operand as usize].as_ref().expect("a strided input has a reader")
    }

    /// # Safety
    /// As for [`Kernel::run`], where `start` and `len` are those of one of the blocks.
    #[inline(always)]
    unsafe fn run_block<T: Real>(&self, operands: &[*mut T], start: usize, len: usize) {
        let workspace = operands[operands.len() - 1];
        // SAFETY: a register has a block's entries and a stream the whole size. A step's target is none of its
        // arguments, and a function of one array is given no `Number` or `Rows`.
        unsafe {
            let pointer = |slot: Slot| match slot {
                Slot::Register(register) => workspace.add(register as usize * self.blocks.len),
                Slot::Stream(operand) => operands[operand as usize].add(start),
                Slot::Number(operand) | Slot::Rows(operand) => operands[operand as usize],
            };
            let (input, output) = (
                |slot| from_raw_parts(pointer(slot), len),
                |slot| from_raw_parts_mut(pointer(slot).cast(), len),
            );
            let width = |slots: &[Slot]| match slots.iter().any(|slot| matches!(slot, Slot::Rows(_))) {
                true => self.blocks.width.min(len),
                false => len,
            };
            let rows = inlined(
                #[inline(always)]
                |slot: Slot, width: usize| match slot {
                    Slot::Number(_) => Rows { first: pointer(slot), step: 0, repeats: true },
                    Slot::Rows(operand) => self.reader(operand).rows(pointer(slot), start, width),
                    _ => Rows { first: pointer(slot), step: width, repeats: false },
                },
            );
            for &(ref action, target) in &self.steps {
                match *action {
                    Action::Load(operand) => {
                        self.reader(operand).read(operands[operand as usize], start, output(target))
                    }
                    Action::Unary(ref op, x) => elementwise::unary(op, input(x), output(target)),
                    Action::TanhAndSlope([x, value]) => {
                        elementwise::tanh_and_slope(input(x), output(value), output(target))
                    }
                    Action::Binary(op, [a, b]) => {
                        let width = width(&[a, b]);
                        elementwise::binary(op, [rows(a, width), rows(b, width)], width, output(target));
                    }
                    Action::Ternary(op, [a, b, c]) => {
                        let width = width(&[a, b, c]);
                        let args = [rows(a, width), rows(b, width), rows(c, width)];
                        elementwise::ternary(op, args, width, output(target));
                    }
                }
            }
        }
    }
}

impl<T: Real> Kernel<T> for Fused {
    fn workspace(&self) -> usize {
        self.registers as usize * self.blocks.len
    }

    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        vectorised(
            #[inline(always)]
            || {
                let Blocks { size, span, len, .. } = self.blocks;
                for base in (0..size).step_by(span) {
                    for start in (0..span).step_by(len) {
                        // SAFETY: this is one of the blocks.
                        unsafe { self.run_block(operands, base + start, len.min(span - start)) };
                    }
                }
            },
        );
        Ok(())
    }
}

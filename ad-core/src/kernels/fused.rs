//! A chain of element-wise operations, run block by block so that its intermediates stay in the fastest cache.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use smallvec::SmallVec;

use super::blocks::{Blocks, Reader, Rows};
use super::elementwise;
use super::{Kernel, Strides, inlined, vectorised};
use crate::Result;
use crate::hardware::Real;
use crate::ops::{Binary, Op, Unary};

/// One operation of a chain. Its arguments count the chain's inputs first, and then its operations.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct FusedOp {
    pub op: Op,
    pub args: SmallVec<[u32; 3]>,
    /// Whether the result is an output of the kernel.
    pub stored: bool,
}

/// Where the current block of a value is.
#[derive(Clone, Copy)]
enum Slot {
    Register(u32),
    /// A contiguous operand, used in place.
    Stream(u32),
    /// An operand that is one number throughout.
    Number(u32),
    /// An operand in which each row of a block is contiguous or one number, used in place.
    Rows(u32),
}

enum Action {
    /// Copies a strided operand into a register.
    Load(u32),
    Unary(Unary, Slot),
    Binary(Binary, [Slot; 2]),
    Select([Slot; 3]),
}

pub(crate) struct Fused {
    blocks: Blocks,
    registers: u32,
    /// One for each input that is not contiguous.
    readers: Vec<Option<Box<Reader>>>,
    steps: Vec<(Action, Slot)>,
}

impl Fused {
    pub fn new<T>(size: usize, inputs: &[Strides], ops: &[FusedOp]) -> Self {
        let mut last_use = vec![0; inputs.len() + ops.len()];
        for (time, op) in ops.iter().enumerate() {
            op.args.iter().for_each(|&arg| last_use[arg as usize] = time);
        }
        let readers: Vec<_> = inputs.iter().map(|input| Reader::new(input).map(Box::new)).collect();
        let blocks = Blocks::new::<T>(size, readers.iter().flatten().map(|reader| &**reader));
        let stream = |(operand, reader): (u32, &Option<_>)| reader.is_none().then_some(Slot::Stream(operand));
        let mut slots: Vec<Option<Slot>> = (0..).zip(&readers).map(stream).collect();
        let (mut steps, mut free, mut registers, mut outputs) =
            (Vec::new(), Vec::new(), 0, inputs.len() as u32);
        let mut register = |free: &mut Vec<u32>| {
            registers += u32::from(free.is_empty());
            Slot::Register(free.pop().unwrap_or(registers - 1))
        };
        for (time, &FusedOp { ref op, ref args, stored }) in ops.iter().enumerate() {
            let mut slot = |index: usize| {
                let operand = args[index];
                if let Some(slot) = slots[operand as usize] {
                    return slot;
                }
                match (op, &readers[operand as usize]) {
                    (Op::Binary(_), Some(reader)) if reader.is_number() => Slot::Number(operand),
                    (Op::Binary(_), Some(reader)) if blocks.fit(reader) => Slot::Rows(operand),
                    _ => {
                        let target = register(&mut free);
                        steps.push((Action::Load(operand), target));
                        *slots[operand as usize].insert(target)
                    }
                }
            };
            let action = match op {
                Op::Unary(unary) => Action::Unary(unary.clone(), slot(0)),
                Op::Binary(binary) => Action::Binary(*binary, [slot(0), slot(1)]),
                _ => Action::Select([slot(0), slot(1), slot(2)]),
            };
            // The target is taken before the arguments are freed, so it never overlaps them.
            let target = if stored { Slot::Stream(outputs) } else { register(&mut free) };
            outputs += u32::from(stored);
            steps.push((action, target));
            slots.push(Some(target));
            for &arg in args.iter().filter(|&&arg| last_use[arg as usize] == time) {
                if let Some(Slot::Register(register)) = slots[arg as usize].take() {
                    free.push(register);
                }
            }
        }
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
        // arguments, and only binary operations are given a `Number` or `Rows`.
        unsafe {
            let pointer = |slot: Slot| match slot {
                Slot::Register(register) => workspace.add(register as usize * self.blocks.len),
                Slot::Stream(operand) => operands[operand as usize].add(start),
                Slot::Number(operand) | Slot::Rows(operand) => operands[operand as usize],
            };
            let each = |slot: Slot| from_raw_parts(pointer(slot), len);
            for (action, target) in &self.steps {
                let output = from_raw_parts_mut(pointer(*target).cast(), len);
                match action {
                    Action::Load(operand) => {
                        self.reader(*operand).read(operands[*operand as usize], start, output)
                    }
                    Action::Unary(op, x) => elementwise::unary(op, each(*x), output),
                    Action::Select([condition, a, b]) => {
                        elementwise::select(each(*condition), each(*a), each(*b), output);
                    }
                    Action::Binary(op, [a, b]) => {
                        let by_rows = len > 1 && (matches!(a, Slot::Rows(_)) || matches!(b, Slot::Rows(_)));
                        let width = if by_rows { self.blocks.width.min(len) } else { len };
                        let rows = inlined(
                            #[inline(always)]
                            |slot: Slot| match slot {
                                Slot::Number(_) => Rows { first: pointer(slot), step: 0, repeats: true },
                                Slot::Rows(operand) => self.reader(operand).rows(pointer(slot), start, width),
                                _ => Rows { first: pointer(slot), step: width, repeats: false },
                            },
                        );
                        elementwise::binary(*op, [rows(*a), rows(*b)], width, output);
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

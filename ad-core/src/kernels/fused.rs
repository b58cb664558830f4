//! A chain of element-wise operations, run block by block so that its intermediates stay in the fastest cache.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use smallvec::SmallVec;

use super::combine::combine_run;
use super::elementwise::{self, Block};
use super::strides::{Loop, Loops};
use super::{Kernel, Strides, vectorised};
use crate::Result;
use crate::ops::{Binary, Op, Unary};

const BLOCK: usize = 512;

/// One operation of a chain. Its arguments count the chain's inputs first, and then its operations.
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
}

/// Reads a strided operand in row-major order.
struct Reader {
    operand: u32,
    outer: Loops<1>,
    rows: Loop<1>,
    run: Loop<1>,
}

enum Action {
    Load(Box<Reader>),
    Unary(Unary, Slot),
    Binary(Binary, [Slot; 2]),
    Select([Slot; 3]),
}

pub(crate) struct Fused {
    size: usize,
    block: usize,
    registers: u32,
    steps: Vec<(Action, Slot)>,
}

impl Fused {
    pub fn new(size: usize, inputs: &[&Strides], ops: Vec<FusedOp>) -> Self {
        let mut last_use = vec![0; inputs.len() + ops.len()];
        for (time, op) in ops.iter().enumerate() {
            op.args.iter().for_each(|&arg| last_use[arg as usize] = time);
        }
        let in_place =
            (0..).zip(inputs).map(|(operand, input)| input.is_contiguous().then_some(Slot::Stream(operand)));
        let mut slots: Vec<Option<Slot>> = in_place.collect();
        let (mut steps, mut free, mut registers, mut outputs) =
            (Vec::new(), Vec::new(), 0, inputs.len() as u32);
        let mut register = |free: &mut Vec<u32>| {
            registers += u32::from(free.is_empty());
            Slot::Register(free.pop().unwrap_or(registers - 1))
        };
        for (time, FusedOp { op, args, stored }) in ops.into_iter().enumerate() {
            let mut slot = |index: usize| {
                let operand = args[index];
                if let Some(slot) = slots[operand as usize] {
                    return slot;
                }
                let mut outer = Loops::of([inputs[operand as usize]]).merged();
                if matches!(op, Op::Binary(_)) && outer.0.iter().all(|along| along.strides == [0]) {
                    return Slot::Number(operand);
                }
                let (run, rows, target) = (outer.pop(), outer.pop(), register(&mut free));
                steps.push((Action::Load(Box::new(Reader { operand, outer, rows, run })), target));
                *slots[operand as usize].insert(target)
            };
            let action = match &op {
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
        let block =
            if size <= BLOCK { size } else { size.div_ceil(size.div_ceil(BLOCK)).next_multiple_of(16) };
        Self { size, block, registers, steps }
    }

    /// # Safety
    /// As for [`Kernel::run`], with `start + len` at most the size and `len` at most a block.
    #[inline(always)]
    unsafe fn run_block(&self, operands: &[*mut f64], start: usize, len: usize) {
        let workspace = operands[operands.len() - 1];
        // SAFETY: a register has a block's entries and a stream the whole size. A step's target is none of its
        // arguments, and only binary operations are given a `Number`.
        unsafe {
            let pointer = |slot: Slot| match slot {
                Slot::Register(register) => workspace.add(register as usize * self.block),
                Slot::Stream(operand) => operands[operand as usize].add(start),
                Slot::Number(operand) => operands[operand as usize],
            };
            let each = |slot: Slot| from_raw_parts(pointer(slot), len);
            let block = |slot: Slot| match slot {
                Slot::Number(_) => Block::All(*pointer(slot)),
                _ => Block::Each(each(slot)),
            };
            for (action, target) in &self.steps {
                let output = from_raw_parts_mut(pointer(*target), len);
                match action {
                    Action::Load(reader) => reader.read(operands[reader.operand as usize], start, output),
                    Action::Unary(op, x) => elementwise::unary(op, each(*x), output),
                    Action::Binary(op, [a, b]) => elementwise::binary(*op, block(*a), block(*b), output),
                    Action::Select([condition, a, b]) => {
                        elementwise::select(each(*condition), each(*a), each(*b), output);
                    }
                }
            }
        }
    }
}

impl Reader {
    /// Fills `output` with the entries from number `start` on.
    ///
    /// # Safety
    /// `source` is the operand, and has that many entries.
    #[inline(always)]
    unsafe fn read(&self, source: *const f64, start: usize, output: &mut [f64]) {
        let (row, mut column) = (start / self.run.length, start % self.run.length);
        let (mut plane, mut row) = (row / self.rows.length, row % self.rows.length);
        let mut done = 0;
        while done < output.len() {
            let [base] = self.outer.offsets(plane);
            while row < self.rows.length && done < output.len() {
                let length = (self.run.length - column).min(output.len() - done);
                let offset = base + row * self.rows.strides[0] + column * self.run.strides[0];
                let run = Loop { length, strides: [self.run.strides[0], 1] };
                // SAFETY: the run lies within one row of the operand, and within `output`.
                unsafe { combine_run(source.add(offset), output.as_mut_ptr().add(done), run, |_, new| new) };
                (done, row, column) = (done + length, row + 1, 0);
            }
            (plane, row) = (plane + 1, 0);
        }
    }
}

impl Kernel for Fused {
    fn workspace(&self) -> usize {
        self.registers as usize * self.block
    }

    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()> {
        if self.size == 1 {
            // With the length known, every loop compiles to one instruction: graphs of single numbers are common.
            vectorised(
                #[inline(always)]
                // SAFETY: this is the whole of the one block.
                || unsafe { self.run_block(operands, 0, 1) },
            );
            return Ok(());
        }
        vectorised(
            #[inline(always)]
            || {
                for start in (0..self.size).step_by(self.block.max(1)) {
                    // SAFETY: the block lies within the size.
                    unsafe { self.run_block(operands, start, self.block.min(self.size - start)) };
                }
            },
        );
        Ok(())
    }
}

//! Turns a chain of element-wise operations into steps on a few registers, each of which holds one block.

use smallvec::SmallVec;

use super::blocks::{Blocks, Reader};
use super::elementwise::Ternary;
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
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Register(u32),
    /// A contiguous operand, used in place.
    Stream(u32),
    /// An operand that is one number throughout.
    Number(u32),
    /// An operand in which each row of a block is contiguous or one number, used in place.
    Rows(u32),
}

pub(super) enum Action {
    /// Copies a strided operand into a register.
    Load(u32),
    Unary(Unary, Slot),
    /// The slope of tanh at the first, which also writes tanh itself to the second.
    TanhAndSlope([Slot; 2]),
    Binary(Binary, [Slot; 2]),
    Ternary(Ternary, [Slot; 3]),
}

/// An operation's arguments, and what it does with them if there are three.
type Call = (SmallVec<[u32; 3]>, Ternary);

/// The call of each operation. A product that only one sum uses has none, and is a part of that sum's.
fn calls(ops: &[FusedOp], readers: &[Option<Box<Reader>>]) -> Vec<Option<Call>> {
    let mut uses = vec![0; readers.len() + ops.len()];
    ops.iter().flat_map(|op| &op.args).for_each(|&arg| uses[arg as usize] += 1);
    let repeats = |arg: u32| matches!(readers.get(arg as usize), Some(Some(reader)) if reader.repeats());
    let product = |arg: u32| {
        let time = (arg as usize).checked_sub(readers.len())?;
        (ops[time].op == Op::Binary(Binary::Mul) && !ops[time].stored && uses[arg as usize] == 1)
            .then_some(time)
    };
    let mut calls: Vec<Option<Call>> = Vec::with_capacity(ops.len());
    for FusedOp { op, args, .. } in ops {
        let forms: &[(usize, Ternary)] = match op {
            Op::Binary(Binary::Add) => &[(1, Ternary::ProductPlus), (0, Ternary::ProductPlus)],
            Op::Binary(Binary::Sub) => &[(1, Ternary::MinusProduct), (0, Ternary::ProductMinus)],
            _ => &[],
        };
        let merged = forms.iter().find_map(|&(side, form)| {
            let (mut factors, _) = calls[product(args[side])?].take()?;
            factors.sort_by_key(|&factor| repeats(factor));
            factors.push(args[1 - side]);
            Some((factors, form))
        });
        calls.push(merged.or_else(|| Some((args.clone(), Ternary::Select))));
    }
    calls
}

/// The steps, each with its target, and how many registers they need. There is a reader for each strided input.
pub(super) fn steps(
    ops: &[FusedOp],
    readers: &[Option<Box<Reader>>],
    blocks: Blocks,
) -> (Vec<(Action, Slot)>, u32) {
    let (calls, mut last_use) = (calls(ops, readers), vec![0; readers.len() + ops.len()]);
    for (time, call) in calls.iter().enumerate() {
        call.iter().flat_map(|call| &call.0).for_each(|&arg| last_use[arg as usize] = time);
    }
    let stream = |(operand, reader): (u32, &Option<_>)| reader.is_none().then_some(Slot::Stream(operand));
    let mut slots: Vec<Option<Slot>> =
        (0..).zip(readers).map(stream).chain(ops.iter().map(|_| None)).collect();
    let (mut steps, mut free, mut registers, mut outputs) = (Vec::new(), Vec::new(), 0, readers.len() as u32);
    let mut register = |free: &mut Vec<u32>| {
        registers += u32::from(free.is_empty());
        Slot::Register(free.pop().unwrap_or(registers - 1))
    };
    for (time, call) in calls.into_iter().enumerate() {
        let (Some((args, form)), FusedOp { op, stored, .. }) = (call, &ops[time]) else { continue };
        let mut slot = |index: usize| {
            let operand = args[index];
            if let Some(slot) = slots[operand as usize] {
                return slot;
            }
            let takes_rows =
                |reader: &Reader| args.len() == 2 || args.len() == 3 && (index > 0 || !reader.repeats());
            match readers[operand as usize].as_deref().filter(|reader| takes_rows(reader)) {
                Some(reader) if reader.is_number() => Slot::Number(operand),
                Some(reader) if blocks.fit(reader) => Slot::Rows(operand),
                _ => {
                    let target = register(&mut free);
                    steps.push((Action::Load(operand), target));
                    *slots[operand as usize].insert(target)
                }
            }
        };
        let action = match op {
            Op::Unary(unary) => Action::Unary(unary.clone(), slot(0)),
            Op::Binary(binary) if args.len() == 2 => Action::Binary(*binary, [slot(0), slot(1)]),
            _ => Action::Ternary(form, [slot(0), slot(1), slot(2)]),
        };
        // The target is taken before the arguments are freed, so it never overlaps them.
        let target = if *stored { Slot::Stream(outputs) } else { register(&mut free) };
        outputs += u32::from(*stored);
        match (&action, steps.last_mut()) {
            (&Action::Unary(Unary::TanhSlope, x), Some(last)) if matches!(last.0, Action::Unary(Unary::Tanh, same) if same == x) =>
            {
                *last = (Action::TanhAndSlope([x, last.1]), target);
            }
            _ => steps.push((action, target)),
        }
        slots[readers.len() + time] = Some(target);
        for &arg in args.iter().filter(|&&arg| last_use[arg as usize] == time) {
            if let Some(Slot::Register(register)) = slots[arg as usize].take() {
                free.push(register);
            }
        }
    }
    (steps, registers)
}

//! Turns the values of an unrolled run into steps on few registers: one task that is settled, and one that is not.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::draft::{Buffer, BufferId, Home, Place, Task, Work};
use crate::kernels::{Action, Steps, Strides};
use crate::ops::{Binary, Unary};

/// One number. Its action's arguments are the positions of earlier values.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub action: Action,
    pub settled: bool,
}

/// How many steps read each value. A store counts as read once, and a value that no store needs as never.
fn count_uses(values: &mut [Value]) -> Vec<u32> {
    let mut uses = vec![0; values.len()];
    for (index, value) in values.iter_mut().enumerate().rev() {
        uses[index] += u32::from(matches!(value.action, Action::Store(..)));
        if uses[index] > 0 {
            value.action.args().iter().for_each(|&arg| uses[arg as usize] += 1);
        }
    }
    uses
}

/// Moves each product that only one sum reads into that sum.
fn merge_products(values: &mut [Value], uses: &mut [u32]) {
    for index in 0..values.len() {
        let Value { action: Action::Binary([x, y], op), settled } = values[index] else { continue };
        let orders: &[_] = match op {
            Binary::Add if uses[index] > 0 => &[(x, y), (y, x)],
            Binary::Sub if uses[index] > 0 => &[(x, y)],
            _ => &[],
        };
        for &(c, product) in orders {
            let own = values[product as usize];
            if let Action::Binary([a, b], Binary::Mul) = own.action
                && own.settled == settled
                && uses[product as usize] == 1
            {
                let merged = if op == Binary::Add { Action::AddProduct } else { Action::SubtractProduct };
                (values[index].action, uses[product as usize]) = (merged([c, a, b]), 0);
                break;
            }
        }
    }
}

/// The settled steps and then the others, and the number of registers that they share.
fn allocate(values: &[Value], mut uses: Vec<u32>) -> ([Vec<(Action, u32)>; 2], usize) {
    let (mut registers, mut free, mut count) = (vec![0; values.len()], Vec::new(), 0);
    let steps = [true, false].map(|settled| {
        let mut steps = Vec::new();
        for (index, value) in values.iter().enumerate() {
            if value.settled != settled || uses[index] == 0 {
                continue;
            }
            let mut action = value.action;
            for arg in action.args() {
                let source = std::mem::replace(arg, registers[*arg as usize]) as usize;
                // Later runs at the same point read a settled value again, so its register stays its own.
                uses[source] -= u32::from(values[source].settled == settled);
                free.extend((uses[source] == 0).then_some(*arg));
            }
            count += u32::from(free.is_empty());
            registers[index] = free.pop().unwrap_or(count - 1);
            free.extend(matches!(action, Action::Store(..)).then_some(registers[index]));
            steps.push((action, registers[index]));
        }
        steps
    });
    (steps, count as usize)
}

/// Gives each buffer that the steps touch its position among the operands.
fn bind(mut actions: Vec<(Action, u32)>, functions: Arc<[Unary]>, buffers: &[Buffer]) -> Work {
    let (mut touched, mut positions) = (Vec::new(), FxHashMap::default());
    let [reads, _] = [false, true].map(|stores| {
        for (action, _) in &mut actions {
            if let (Action::Load(entry), false) | (Action::Store(_, entry), true) = (action, stores) {
                entry.operand = *positions.entry(entry.operand).or_insert_with_key(|&buffer| {
                    touched.push(buffer);
                    touched.len() as u32 - 1
                });
            }
        }
        touched.len()
    });
    let whole = |buffer: BufferId| {
        let layout = Rc::new(Strides::contiguous(&[buffers[buffer as usize].len]));
        Place { buffer, offset: 0, step: 0, layout }
    };
    let operands = touched.into_iter().chain([buffers.len() as BufferId - 1]).map(whole).collect();
    Work::Steps { steps: Steps { actions: actions.into(), functions }, operands, reads }
}

/// Adds the registers to `buffers`, as the last.
pub(super) fn tasks(mut values: Vec<Value>, functions: Arc<[Unary]>, buffers: &mut Vec<Buffer>) -> Vec<Task> {
    let mut uses = count_uses(&mut values);
    merge_products(&mut values, &mut uses);
    let (steps, len) = allocate(&values, uses);
    let lasting = steps.iter().all(|steps| !steps.is_empty());
    buffers.push(Buffer { home: Home::Whole, len, stage: 0, settled: lasting, lasting, escapes: true });
    let halves = steps.into_iter().zip([true, false]).filter(|(steps, _)| !steps.is_empty());
    halves.map(|(steps, settled)| Task { work: bind(steps, functions.clone(), buffers), settled }).collect()
}

//! Turns the values of an unrolled run into steps on few registers: one task that is settled, and one that is not.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::draft::{Buffer, BufferId, Home, Place, Task, Work};
use crate::kernels::{Action, Sign, Steps, Strides};
use crate::ops::{Binary, Unary};
use crate::tape::Id;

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

/// Writes each sum, difference and product as c ± ab, taking in a product that only it reads.
fn as_products(values: &mut Vec<Value>, uses: &mut Vec<u32>) {
    let count = values.len();
    // Adding −0 changes no number, not even −0.
    for settled in [false, true] {
        values.extend([-0.0, 1.0].map(|number| Value { action: Action::Number(number), settled }));
        uses.extend([0, 0]);
    }
    let recorded = values.clone();
    for index in 0..count {
        let Value { action: Action::Binary([x, y], op), settled } = recorded[index] else { continue };
        let [zero, one] = [0, 1].map(|position| count as u32 + 2 * u32::from(settled) + position);
        let factors = |term: u32| match recorded[term as usize] {
            Value { action: Action::Binary(factors, Binary::Mul), settled: own } => {
                (own == settled && uses[term as usize] == 1).then_some(factors)
            }
            _ => None,
        };
        let (c, term, sign) = match op {
            _ if uses[index] == 0 => continue,
            Binary::Add if factors(y).is_none() => (y, x, Sign::Plus),
            Binary::Add => (x, y, Sign::Plus),
            Binary::Sub => (x, y, Sign::Minus),
            Binary::Mul => {
                values[index].action = Action::Product([zero, x, y], Sign::Plus);
                uses[zero as usize] += 1;
                continue;
            }
            _ => continue,
        };
        let [a, b] = if let Some(factors) = factors(term) {
            (uses[term as usize], uses[zero as usize]) = (0, uses[zero as usize] - 1);
            factors
        } else {
            uses[one as usize] += 1;
            [term, one]
        };
        values[index].action = Action::Product([c, a, b], sign);
    }
}

/// The used values, each as early as its arguments allow. Independent chains then alternate, and the processor
/// works on one while another waits.
fn by_depth(values: &mut [Value], uses: &[u32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).filter(|&index| uses[index] > 0).collect();
    let mut depths = vec![0u32; values.len()];
    for &index in &order {
        let args = values[index].action.args().iter();
        depths[index] = args.map(|&arg| depths[arg as usize] + 1).max().unwrap_or(0);
    }
    order.sort_by_key(|&index| depths[index]);
    order
}

/// The settled steps and then the others, and the number of registers that they share.
fn allocate(values: &[Value], order: &[usize], mut uses: Vec<u32>) -> ([Vec<(Action, u32)>; 2], usize) {
    let (mut registers, mut free, mut count) = (vec![0; values.len()], Vec::new(), 0);
    let steps = [true, false].map(|settled| {
        let mut steps = Vec::new();
        for &index in order.iter().filter(|&&index| values[index].settled == settled) {
            let mut action = values[index].action;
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
    Work::Steps { steps: Arc::new(Steps { actions, functions }), operands, reads }
}

/// Adds the registers to `buffers`, as the last.
pub(super) fn tasks(
    mut values: Vec<Value>,
    functions: Arc<[Unary]>,
    buffers: &mut Vec<Buffer>,
    node: Id,
) -> Vec<Task> {
    let mut uses = count_uses(&mut values);
    as_products(&mut values, &mut uses);
    let order = by_depth(&mut values, &uses);
    let (steps, len) = allocate(&values, &order, uses);
    let lasting = steps.iter().all(|steps| !steps.is_empty());
    buffers.push(Buffer { home: Home::Whole, len, stage: 0, settled: lasting, lasting, escapes: true });
    let halves = steps.into_iter().zip([true, false]).filter(|(steps, _)| !steps.is_empty());
    halves
        .map(|(steps, settled)| Task { work: bind(steps, functions.clone(), buffers), settled, node })
        .collect()
}

//! A list of operations on single numbers, for arrays so small that a loop over one costs more than its arithmetic.

use std::slice::from_mut;
use std::sync::Arc;

use super::blocks::Rows;
use super::{Kernel, elementwise, math, vectorised};
use crate::Result;
use crate::hardware::Real;
use crate::ops::{Binary, Unary};

/// What one step computes. The arrays name the registers that it reads.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Number(f32),
    Load(Entry),
    Store([u32; 1], Entry),
    /// c ± ab, rounded twice as the two operations would be. Nearly all steps take this form, and need no dispatch.
    Product([u32; 3], Sign),
    /// With the function's position in [`Steps::functions`].
    Unary([u32; 1], u32),
    Binary([u32; 2], Binary),
    Select([u32; 3]),
}

#[derive(Clone, Copy)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

/// One number of an operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub operand: u32,
    pub offset: u32,
}

impl Action {
    pub fn args(&mut self) -> &mut [u32] {
        match self {
            Self::Number(_) | Self::Load(_) => &mut [],
            Self::Store(args, _) | Self::Unary(args, _) => args,
            Self::Binary(args, _) => args,
            Self::Product(args, _) | Self::Select(args) => args,
        }
    }
}

/// The last of its operands holds the registers.
pub(crate) struct Steps {
    /// Each with the register that it writes.
    pub actions: Vec<(Action, u32)>,
    pub functions: Arc<[Unary]>,
}

impl Steps {
    /// # Safety
    /// As for [`Kernel::run`].
    #[inline(always)]
    unsafe fn interpret<T: Real>(&self, operands: &[*mut T]) {
        let registers = operands[operands.len() - 2];
        // SAFETY: the planner sized the registers for these steps, each of which follows those that it reads, and
        // took each entry from the strides of its operand.
        unsafe {
            let read = |register: u32| *registers.add(register as usize);
            let at = |entry: Entry| operands[entry.operand as usize].add(entry.offset as usize);
            for &(action, target) in &self.actions {
                // The target may be one of the arguments, so those are read first.
                let y = registers.add(target as usize);
                if let Action::Product([c, a, b], sign) = action {
                    *y = (read(a) * read(b)).mul_add([T::of(1.0), T::of(-1.0)][sign as usize], read(c));
                    continue;
                }
                // Keeps the compiler from folding the test above into the jump table below.
                std::hint::black_box(());
                match action {
                    Action::Product(..) => unreachable!("products are done above"),
                    Action::Binary([a, b], op) => {
                        let one = |x: &T| Rows { first: x, step: 0, repeats: true };
                        elementwise::binary(op, [one(&read(a)), one(&read(b))], 1, from_mut(&mut *y.cast()));
                    }
                    Action::Unary([x], function) => {
                        elementwise::unary(
                            &self.functions[function as usize],
                            &[read(x)],
                            from_mut(&mut *y.cast()),
                        );
                    }
                    Action::Select([condition, a, b]) => *y = math::select(read(condition), read(a), read(b)),
                    Action::Load(entry) => *y = *at(entry),
                    Action::Store([x], entry) => *at(entry) = read(x),
                    Action::Number(number) => *y = T::of(number.into()),
                }
            }
        }
    }
}

impl<T: Real> Kernel<T> for Steps {
    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        vectorised(
            #[inline(always)]
            // SAFETY: the caller's promise is passed on.
            || unsafe { self.interpret(operands) },
        );
        Ok(())
    }
}

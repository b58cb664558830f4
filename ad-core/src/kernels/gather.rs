//! Gathering rows of a table by position, and adding rows back into one.

use super::runs::{combine_run, copy_run, fill};
use super::strides::{Loop, Loops};
use super::{Kernel, Mode, Strides, vectorised};
use crate::hardware::Real;
use crate::{Error, Result};

/// Moves entries between a table and a list of its rows. Strides are in the order table, list, positions.
pub(super) struct Indexed {
    /// The entries of the table to clear, if the list is added into it.
    scatter: Option<usize>,
    table_rows: Loop<1>,
    outer: Loops<3>,
    rows: Loop<3>,
    run: Loop<3>,
}

impl Indexed {
    fn new(scatter: Option<usize>, table: &Strides, list: &Strides, positions: &Strides) -> Self {
        let table_rows = Loop { length: table.shape[0], strides: [table.strides[0]] };
        let table = table.trailing(1).broadcast(&list.shape);
        let all = Loops::of([&table, list, &positions.broadcast(&list.shape)]);
        let mut outer = if list.strides.contains(&0) { all.merged() } else { all.in_order_of(1) };
        let (run, rows) = (outer.pop(), outer.pop());
        Self { scatter, table_rows, outer, rows, run }
    }

    pub fn gather(args: &[Strides], output: &Strides) -> Self {
        Self::new(None, &args[0], output, &args[1])
    }

    pub fn scatter(args: &[Strides], output: &Strides, mode: Mode) -> Self {
        Self::new(Some(if mode == Mode::Assign { output.size() } else { 0 }), output, &args[0], &args[1])
    }

    /// # Safety
    /// As for [`Kernel::run`]. Returns the first position that is outside the table.
    #[inline(always)]
    unsafe fn sweep<T: Real>(&self, table: *mut T, list: *mut T, positions: *const T) -> Result<(), f64> {
        let Loop { length, strides } = self.run;
        // Entries that share one position move together.
        let (count, length) = if strides[2] == 0 { (length.min(1), length) } else { (length, 1) };
        for base in self.outer.iter() {
            for row in 0..self.rows.length {
                for entry in 0..count {
                    let at =
                        |index: usize| base[index] + row * self.rows.strides[index] + entry * strides[index];
                    // SAFETY: the offsets are those of entries of the arrays, once the position is checked.
                    unsafe {
                        let position = (*positions.add(at(2))).wide();
                        let index = position as isize;
                        if index as f64 != position || index as usize >= self.table_rows.length {
                            return Err(position);
                        }
                        let table = table.add(at(0) + index as usize * self.table_rows.strides[0]);
                        if self.scatter.is_some() {
                            let run = Loop { length, strides: [strides[1], strides[0]] };
                            combine_run(list.add(at(1)), table, run, |old, new| old + new);
                        } else {
                            let run = Loop { length, strides: [strides[0], strides[1]] };
                            copy_run(table, list.add(at(1)), run);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

impl<T: Real> Kernel<T> for Indexed {
    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        let (arg, positions, output) = (operands[0], operands[1], operands[2]);
        let (table, list) = if self.scatter.is_some() { (output, arg) } else { (arg, output) };
        // SAFETY: the output has no gaps, and the caller's promise is passed on.
        let swept = unsafe {
            fill(output, self.scatter.unwrap_or(0), T::of(0.0));
            vectorised(
                #[inline(always)]
                || self.sweep(table, list, positions),
            )
        };
        swept.map_err(|position| {
            let length = self.table_rows.length;
            Error::invalid("gather", format!("{position} is not a position along an axis of length {length}"))
        })
    }
}

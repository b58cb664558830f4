//! Cholesky factors, their inverses, and triangular solves.

use faer::reborrow::ReborrowMut;
use faer::{Mat, MatMut, MatRef};

use super::combine::{Combine, Mode};
use super::runs::fill;
use super::strides::{Loop, Loops};
use super::{Kernel, Strides};
use crate::Result;
use crate::linalg::cholesky::{
    factor_in_place, inverse_into, solve_lower_in_place, solve_lower_transposed_in_place,
};
use crate::linalg::mirror::for_pairs;
use crate::linalg::symmetry::average_pairs;
use crate::ops::Triangular;

/// The matrix on the first two axes of an array.
///
/// # Safety
/// `start` is an entry of that array at which both of those indices are zero.
unsafe fn leading<'a>(start: *mut f64, array: &Strides) -> MatRef<'a, f64> {
    let (shape, strides) = (&array.shape, &array.strides);
    // SAFETY: the caller's promise.
    unsafe { MatRef::from_raw_parts(start, shape[0], shape[1], strides[0] as isize, strides[1] as isize) }
}

/// Writes a function of the square matrix into an output whose rows are contiguous.
type MatrixFunction = fn(MatRef<f64>, MatMut<f64>) -> Result<()>;

pub(super) fn cholesky(a: MatRef<f64>, output: MatMut<f64>) -> Result<()> {
    // Factorised with contiguous columns, in what is the output's upper triangle, and then moved across.
    let mut work = output.transpose_mut();
    work.copy_from(if a.row_stride() == 1 { a } else { a.transpose() });
    average_pairs(work.rb_mut());
    match factor_in_place(work.rb_mut()) {
        Ok(()) => for_pairs(work, &|above, below, _| *above = std::mem::take(below)),
        // Passed on, so that the error names the operation that made it.
        Err(_) if !a.is_all_finite() => work.fill(f64::NAN),
        Err(error) => return Err(error),
    }
    Ok(())
}

pub(super) fn inverse(factor: MatRef<f64>, output: MatMut<f64>) -> Result<()> {
    inverse_into(output.transpose_mut(), factor);
    Ok(())
}

/// A function of each leading matrix.
pub(super) struct Square {
    function: MatrixFunction,
    input: Strides,
    output: Strides,
    batch: Loops<2>,
}

impl Square {
    pub fn new(function: MatrixFunction, input: &Strides, output: &Strides) -> Self {
        let batch = Loops::of([&input.trailing(2), &output.trailing(2)]).merged();
        Self { function, input: input.clone(), output: output.clone(), batch }
    }
}

impl Kernel<f64> for Square {
    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()> {
        let n = self.input.shape[0];
        // SAFETY: the output has no gaps. faer borrows entries, which must have been written.
        unsafe { fill(operands[1], self.output.size(), 0.0) };
        let mut gathered = (self.batch.count() > 1).then(|| Mat::zeros(n, n));
        for [from, to] in self.batch.iter().filter(|_| n > 0) {
            // SAFETY: these are the starts of one matrix of each array, and the output is ours to write.
            let (input, mut output) = unsafe {
                let output = leading(operands[1].add(to), &self.output).const_cast();
                (leading(operands[0].add(from), &self.input), output)
            };
            match &mut gathered {
                None => (self.function)(input, output)?,
                Some(gathered) => {
                    (self.function)(input, gathered.transpose_mut())?;
                    output.copy_from(gathered.transpose());
                }
            }
        }
        Ok(())
    }
}

/// A triangular solve for each leading matrix, on all the right-hand sides that share it.
pub(super) struct Solve {
    kind: Triangular,
    copy: Combine,
    factor: Strides,
    output: Strides,
    /// Strides in the factor and in the output.
    batch: Loops<2>,
}

impl Solve {
    pub fn new(kind: Triangular, args: &[Strides], output: &Strides) -> Self {
        let sides = output.trailing(1);
        let all = Loops::of([&args[0].trailing(2).broadcast(&sides.shape), &sides]).merged();
        let (shared, own) = all.0.into_iter().partition(|along: &Loop<2>| along.strides[0] == 0);
        let (mut shared, mut batch) = (Loops(shared), Loops(own));
        let columns = shared.pop_longest();
        batch.0.extend(shared.0);
        let matrix = Strides {
            shape: [output.shape[0], columns.length].into_iter().collect(),
            strides: [output.strides[0], columns.strides[1]].into_iter().collect(),
        };
        let copy = Combine::new(Mode::Assign, &args[1], output);
        Self { kind, copy, factor: args[0].clone(), output: matrix, batch }
    }
}

impl Kernel<f64> for Solve {
    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()> {
        let solve = match self.kind {
            Triangular::Solve => solve_lower_in_place,
            Triangular::SolveTransposed => solve_lower_transposed_in_place,
        };
        // SAFETY: the offsets are the starts of one matrix of each array, and the output is ours to write.
        unsafe {
            self.copy.apply(operands[1], operands[2]);
            for [factor, to] in self.batch.iter().filter(|_| self.output.size() > 0) {
                let sides = leading(operands[2].add(to), &self.output).const_cast();
                solve(leading(operands[0].add(factor), &self.factor), sides);
            }
        }
        Ok(())
    }
}

//! A product as loops around faer's matrix product.

use faer::reborrow::ReborrowMut;
use faer::{Accum, MatMut, MatRef};

use super::Kernel;
use super::combine::Mode;
use super::contract::Product;
use super::strides::Loop;
use crate::Result;
use crate::hardware::Real;
use crate::linalg::mirror::mirror_lower;
use crate::linalg::product::{gemm, gemm_lower};

impl Product {
    /// Whether b is aᵀ when both start at one address, and large enough for half of the product to pay.
    pub fn is_symmetric(&self) -> bool {
        let shared = |along: &Loop<3>| along.strides[0] == along.strides[1];
        (self.m.length, self.m.strides[0]) == (self.n.length, self.n.strides[1])
            && self.m.length >= 32
            && self.outer.0.iter().chain(&self.summed.0).chain([&self.k]).all(shared)
    }
}

pub(super) struct Matrices {
    pub product: Product,
    pub symmetric: bool,
    pub mode: Mode,
}

impl<T: Real> Kernel<T> for Matrices {
    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        let Product { outer, summed, m, n, k } = &self.product;
        let multiply = if self.symmetric { gemm_lower } else { gemm };
        // SAFETY: the loops and strides are those of the three arrays.
        unsafe {
            let factor = |index: usize, offset: usize, rows: &Loop<3>, columns: &Loop<3>| {
                let [down, across] = [rows, columns].map(|along| along.strides[index] as isize);
                MatRef::from_raw_parts(operands[index].add(offset), rows.length, columns.length, down, across)
            };
            for [a, b, c] in outer.iter() {
                let [down, across] = [m, n].map(|along| along.strides[2] as isize);
                let output = MatMut::from_raw_parts_mut(operands[2].add(c), m.length, n.length, down, across);
                // The kernels are fastest when the output's columns are contiguous.
                let transposed = across == 1;
                let mut output = if transposed { output.transpose_mut() } else { output };
                for (term, [more_a, more_b, _]) in summed.iter().enumerate() {
                    let (left, right) = (factor(0, a + more_a, m, k), factor(1, b + more_b, k, n));
                    let (left, right) =
                        if transposed { (right.transpose(), left.transpose()) } else { (left, right) };
                    multiply(
                        output.rb_mut(),
                        if term == 0 && self.mode == Mode::Assign { Accum::Replace } else { Accum::Add },
                        left,
                        right,
                        T::of(1.0),
                    );
                }
                if self.symmetric {
                    mirror_lower(output);
                }
            }
        }
        Ok(())
    }
}

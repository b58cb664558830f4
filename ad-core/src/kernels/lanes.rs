//! Small matrix products, one for each sample, vectorised across the samples.

use std::ops::Range;

use super::contract::Product;
use super::{Kernel, vectorised};
use crate::Result;
use crate::hardware::has_wide_registers;

/// A product whose three arrays all end in a contiguous axis of `samples` entries.
pub(super) struct Lanes {
    pub product: Product,
    pub samples: usize,
}

impl Lanes {
    /// Computes the whole M × N × L blocks that fit in `rows`, `columns` and `lanes`, holding each in registers.
    ///
    /// # Safety
    /// The pointers are to the three arrays, at one visit of the outer loops, and the ranges lie within them.
    #[inline(always)]
    unsafe fn blocks<const M: usize, const N: usize, const L: usize>(
        &self,
        [a, b, c]: [*mut f64; 3],
        [rows, columns, lanes]: [Range<usize>; 3],
    ) {
        let Product { summed, m, n, k, .. } = &self.product;
        for lane in lanes.step_by(L) {
            for row in rows.clone().step_by(M) {
                for column in columns.clone().step_by(N) {
                    let mut sums = [[[0.0; L]; N]; M];
                    // SAFETY: each offset is that of L samples at one index of the loops.
                    unsafe {
                        for [more_a, more_b, _] in summed.iter() {
                            let mut left = a.add(more_a + row * m.strides[0] + lane);
                            let mut right = b.add(more_b + column * n.strides[1] + lane);
                            for _ in 0..k.length {
                                for (i, sums) in sums.iter_mut().enumerate() {
                                    let x = left.add(i * m.strides[0]).cast::<[f64; L]>().read();
                                    for (j, sum) in sums.iter_mut().enumerate() {
                                        let y = right.add(j * n.strides[1]).cast::<[f64; L]>().read();
                                        for l in 0..L {
                                            sum[l] = x[l].mul_add(y[l], sum[l]);
                                        }
                                    }
                                }
                                (left, right) =
                                    (left.wrapping_add(k.strides[0]), right.wrapping_add(k.strides[1]));
                            }
                        }
                        for (i, sums) in sums.iter().enumerate() {
                            for (j, sum) in sums.iter().enumerate() {
                                let offset = (row + i) * m.strides[2] + (column + j) * n.strides[2] + lane;
                                c.add(offset).cast::<[f64; L]>().write(*sum);
                            }
                        }
                    }
                }
            }
        }
    }

    /// A region too thin for blocks of rows and columns takes longer vectors.
    #[inline(always)]
    unsafe fn edge(&self, arrays: [*mut f64; 3], rows: Range<usize>, columns: Range<usize>, samples: usize) {
        let long = samples - samples % 16;
        // SAFETY: the caller's promise is passed on.
        unsafe {
            self.blocks::<1, 1, 16>(arrays, [rows.clone(), columns.clone(), 0..long]);
            self.blocks::<1, 1, 4>(arrays, [rows, columns, long..samples]);
        }
    }
}

impl Kernel for Lanes {
    unsafe fn run(&self, operands: &[*mut f64]) -> Result<()> {
        let (m, n) = (self.product.m.length, self.product.n.length);
        let (rows, columns, samples) = (m - m % 2, n - n % 2, self.samples - self.samples % 4);
        // Blocks of 8 × 2 fill wide registers, and of 3 × 2 narrow ones. An even number of those leaves whole pairs.
        let eights = if has_wide_registers() { rows - rows % 8 } else { 0 };
        let threes = rows - (rows - eights) % 6;
        let paired = samples - samples % 8;
        vectorised(
            #[inline(always)]
            || {
                for offsets in self.product.outer.iter() {
                    // SAFETY: the regions tile the output, and each is a whole number of its blocks.
                    unsafe {
                        let arrays = [0, 1, 2].map(|index| operands[index].add(offsets[index]));
                        self.blocks::<8, 2, 8>(arrays, [0..eights, 0..columns, 0..paired]);
                        self.blocks::<3, 2, 8>(arrays, [eights..threes, 0..columns, 0..paired]);
                        self.blocks::<2, 2, 8>(arrays, [threes..rows, 0..columns, 0..paired]);
                        self.blocks::<2, 2, 4>(arrays, [0..rows, 0..columns, paired..samples]);
                        self.edge(arrays, 0..rows, columns..n, samples);
                        self.edge(arrays, rows..m, 0..n, samples);
                        self.blocks::<1, 1, 1>(arrays, [0..m, 0..n, samples..self.samples]);
                    }
                }
            },
        );
        Ok(())
    }
}

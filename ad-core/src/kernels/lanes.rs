//! Small matrix products, one for each sample, vectorised across the samples.

use std::ops::Range;

use super::combine::Mode;
use super::contract::Product;
use super::{Kernel, vectorised};
use crate::Result;
use crate::hardware::{Real, has_wide_registers};

/// A product whose three arrays all end in a contiguous axis of `samples` entries.
pub(super) struct Lanes {
    pub product: Product,
    pub samples: usize,
    pub mode: Mode,
}

impl Lanes {
    /// Computes the whole M × N × L blocks that fit in `rows`, `columns` and `lanes`, holding each in registers.
    ///
    /// # Safety
    /// The pointers are to the three arrays, at one visit of the outer loops, and the ranges lie within them.
    #[inline(always)]
    unsafe fn blocks<T: Real, const M: usize, const N: usize, const L: usize>(
        &self,
        [a, b, c]: [*mut T; 3],
        [rows, columns, lanes]: [Range<usize>; 3],
    ) {
        let Product { summed, m, n, k, .. } = &self.product;
        for lane in lanes.step_by(L) {
            for row in rows.clone().step_by(M) {
                for column in columns.clone().step_by(N) {
                    let mut sums = [[[T::of(0.0); L]; N]; M];
                    // SAFETY: each offset is that of L samples at one index of the loops.
                    unsafe {
                        for [more_a, more_b, _] in summed.iter() {
                            let mut left = a.add(more_a + row * m.strides[0] + lane);
                            let mut right = b.add(more_b + column * n.strides[1] + lane);
                            for _ in 0..k.length {
                                for (i, sums) in sums.iter_mut().enumerate() {
                                    let x = left.add(i * m.strides[0]).cast::<[T; L]>().read();
                                    for (j, sum) in sums.iter_mut().enumerate() {
                                        let y = right.add(j * n.strides[1]).cast::<[T; L]>().read();
                                        for l in 0..L {
                                            sum[l] = x[l].mul_add(y[l], sum[l]);
                                        }
                                    }
                                }
                                (left, right) =
                                    (left.wrapping_add(k.strides[0]), right.wrapping_add(k.strides[1]));
                            }
                        }
                        for (i, sums) in sums.into_iter().enumerate() {
                            for (j, mut sum) in sums.into_iter().enumerate() {
                                let offset = (row + i) * m.strides[2] + (column + j) * n.strides[2] + lane;
                                let target = c.add(offset).cast::<[T; L]>();
                                if self.mode == Mode::Add {
                                    (0..L).for_each(|l| sum[l] += (*target)[l]);
                                }
                                target.write(sum);
                            }
                        }
                    }
                }
            }
        }
    }

    /// Covers the output with blocks. `L` entries fill a cache line, and `LONG` is twice that.
    ///
    /// # Safety
    /// As for [`Kernel::run`].
    #[inline(always)]
    unsafe fn regions<T: Real, const L: usize, const LONG: usize>(&self, operands: &[*mut T]) {
        let (m, n) = (self.product.m.length, self.product.n.length);
        let (rows, columns, samples) = (m - m % 2, n - n % 2, self.samples - self.samples % 4);
        // Blocks of 8 × 2 fill wide registers, and of 3 × 2 narrow ones. An even number of those leaves whole pairs.
        let eights = if has_wide_registers() { rows - rows % 8 } else { 0 };
        let threes = rows - (rows - eights) % 6;
        let (lines, long) = (samples - samples % L, samples - samples % LONG);
        for offsets in self.product.outer.iter() {
            // SAFETY: the regions tile the output, and each is a whole number of its blocks.
            unsafe {
                let arrays = [0, 1, 2].map(|index| operands[index].add(offsets[index]));
                self.blocks::<T, 8, 2, L>(arrays, [0..eights, 0..columns, 0..lines]);
                self.blocks::<T, 3, 2, L>(arrays, [eights..threes, 0..columns, 0..lines]);
                self.blocks::<T, 2, 2, L>(arrays, [threes..rows, 0..columns, 0..lines]);
                self.blocks::<T, 2, 2, 4>(arrays, [0..rows, 0..columns, lines..samples]);
                // A region too thin for blocks of rows and columns takes longer vectors.
                for (rows, columns) in [(0..rows, columns..n), (rows..m, 0..n)] {
                    self.blocks::<T, 1, 1, LONG>(arrays, [rows.clone(), columns.clone(), 0..long]);
                    self.blocks::<T, 1, 1, 4>(arrays, [rows, columns, long..samples]);
                }
                self.blocks::<T, 1, 1, 1>(arrays, [0..m, 0..n, samples..self.samples]);
            }
        }
    }
}

impl<T: Real> Kernel<T> for Lanes {
    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        vectorised(
            #[inline(always)]
            // SAFETY: the caller's promise is passed on.
            || unsafe {
                if T::SINGLE {
                    self.regions::<T, 16, 32>(operands)
                } else {
                    self.regions::<T, 8, 16>(operands)
                }
            },
        );
        Ok(())
    }
}

//! A product whose arrays are not matrices in memory, such as a convolution's windows.
//!
//! Rows, columns and terms are each a list of offsets. One factor is copied into panels of whole vectors. The other
//! is read where it lies, a number at a time, so windows are never written out.

use std::cell::Cell;

use pulp::{Simd, WithSimd};

use super::combine::Mode;
use super::contract::Classes;
use super::strides::Loops;
use super::{Kernel, inlined};
use crate::Result;
use crate::hardware::Real;

/// The panels of one block stay in the second-level cache.
const BLOCK_BYTES: usize = 320 << 10;
/// The terms of one block. A few rows of that length stay in the first-level cache.
const MOST_TERMS: usize = 640;
/// The rows whose offsets are listed at a time: a multiple of every block's height.
const LISTED_ROWS: usize = 384;
/// The most entries across a panel, on any processor.
const WIDEST_PANEL: usize = 32;

/// In the first factor, the second and the output.
type Offsets = [usize; 3];

pub(super) struct Panels {
    loops: Classes,
    /// Whether the operands are the second factor and then the first.
    swapped: bool,
    mode: Mode,
    /// Of one block.
    terms: usize,
    columns: usize,
}

impl Classes {
    fn swapped(mut self) -> Self {
        for loops in [&mut self.batch, &mut self.rows, &mut self.columns, &mut self.summed] {
            loops.0.iter_mut().for_each(|along| along.strides.swap(0, 1));
        }
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    /// The loops in the order that suits vectors along the columns, and the rough count of cycles.
    fn arranged(self, lanes: usize) -> (Self, usize) {
        let (rows, summed) = (self.rows.in_order_of(0), self.summed.in_order_of(0));
        let (m, n, k) = (rows.count(), self.columns.count(), summed.count());
        let cycles = |columns: &Loops<3>| {
            let moves = |array: usize| match columns.0.last() {
                Some(inner) if inner.strides[array] == 1 && inner.length >= lanes => n.div_ceil(lanes),
                _ => n,
            };
            m.next_multiple_of(8) * n.div_ceil(lanes) * k / 2
                + k * moves(1)
                + m * moves(2) * k.div_ceil(MOST_TERMS)
        };
        let [first, second] = [2, 1].map(|array| self.columns.clone().in_order_of(array));
        let columns = std::cmp::min_by_key(first, second, cycles);
        let cycles = cycles(&columns);
        (Self { batch: self.batch, rows, columns, summed }, cycles)
    }
}

impl Panels {
    pub fn new<T>(loops: Classes, mode: Mode) -> Self {
        let [plain, other] =
            [loops.clone(), loops.swapped()].map(|loops| loops.arranged(64 / size_of::<T>()));
        let (swapped, loops) = if other.1 < plain.1 { (true, other.0) } else { (false, plain.0) };
        let terms = loops.summed.count().div_ceil(loops.summed.count().div_ceil(MOST_TERMS));
        let columns = (BLOCK_BYTES / size_of::<T>() / terms).min(loops.columns.count()).min(LISTED_ROWS);
        Self { loops, swapped, mode, terms, columns: columns.next_multiple_of(WIDEST_PANEL) }
    }
}

/// Up to one vector's worth of columns.
#[derive(Clone, Copy)]
struct Strip {
    first: usize,
    len: usize,
    /// Whether they are a whole vector, side by side, in each array.
    adjacent: [bool; 3],
}

#[derive(Default)]
struct Lists {
    rows: Vec<Offsets>,
    columns: Vec<Offsets>,
    terms: Vec<Offsets>,
    strips: Vec<Strip>,
}

#[inline(always)]
fn list(loops: &Loops<3>, start: usize, most: usize, offsets: &mut Vec<Offsets>) {
    offsets.resize(most.min(loops.count() - start), [0; 3]);
    loops.list(start, offsets);
}

impl Lists {
    #[inline(always)]
    fn cut_strips(&mut self, lanes: usize) {
        self.strips.clear();
        for (index, own) in self.columns.chunks(lanes).enumerate() {
            let adjacent = [0, 1, 2].map(|array| {
                own.len() == lanes && own.windows(2).all(|pair| pair[1][array] == pair[0][array] + 1)
            });
            self.strips.push(Strip { first: index * lanes, len: own.len(), adjacent });
        }
    }

    /// Copies each pair of strips into a panel, term by term. Missing columns are zeros.
    ///
    /// # Safety
    /// `b` is the second factor, and `panels` has room for a block.
    #[inline(always)]
    unsafe fn pack<T: Real, S: Simd>(&self, simd: S, b: *const T, mut panels: *mut T::Vector<S>) {
        for pair in self.strips.chunks(2) {
            for term in &self.terms {
                for strip in pair {
                    let columns = &self.columns[strip.first..][..strip.len];
                    // SAFETY: the offsets are those of entries of the factor.
                    unsafe {
                        if strip.adjacent[1] {
                            panels.write_unaligned(
                                b.add(term[1] + columns[0][1]).cast::<T::Vector<S>>().read_unaligned(),
                            );
                        } else {
                            panels.write_unaligned(T::splat(simd, T::of(0.0)));
                            for (lane, column) in columns.iter().enumerate() {
                                panels.cast::<T>().add(lane).write(*b.add(term[1] + column[1]));
                            }
                        }
                        panels = panels.add(1);
                    }
                }
            }
        }
    }

    /// Up to M rows times a panel of V strips, summed in registers.
    ///
    /// # Safety
    /// `a` and `c` are the first factor and the output, and `panel` holds these strips.
    #[inline(always)]
    unsafe fn multiply<T: Real, S: Simd, const M: usize, const V: usize>(
        &self,
        simd: S,
        [a, c]: [*mut T; 2],
        (rows, strips): (&[Offsets], &[Strip]),
        mut panel: *const T::Vector<S>,
        mode: Mode,
    ) {
        // SAFETY: the offsets are those of entries of the arrays. The last row stands in for missing ones.
        unsafe {
            let mut starts = [a; M];
            (0..M).for_each(|i| starts[i] = a.add(rows[i.min(rows.len() - 1)][0]));
            let mut sums = [[T::splat(simd, T::of(0.0)); V]; M];
            for term in &self.terms {
                let vectors = panel.cast::<[T::Vector<S>; V]>().read_unaligned();
                for i in 0..M {
                    let x = T::splat(simd, *starts[i].add(term[0]));
                    for v in 0..V {
                        sums[i][v] = T::multiply_add(simd, x, vectors[v], sums[i][v]);
                    }
                }
                panel = panel.add(V);
            }
            let one = T::splat(simd, T::of(1.0));
            let store = inlined(
                #[inline(always)]
                |target: *mut T, sum: T::Vector<S>| {
                    let target = target.cast::<T::Vector<S>>();
                    target.write_unaligned(match mode {
                        Mode::Add => T::multiply_add(simd, one, target.read_unaligned(), sum),
                        _ => sum,
                    });
                },
            );
            if rows.len() == M && strips.iter().all(|strip| strip.adjacent[2]) {
                for v in 0..V {
                    let column = c.add(self.columns[strips[v].first][2]);
                    (0..M).for_each(|i| store(column.add(rows[i][2]), sums[i][v]));
                }
                return;
            }
            // A copy, so that the sums above are never addressed and stay in registers.
            let results = std::hint::black_box(sums);
            for (v, strip) in strips.iter().enumerate().take(V) {
                let columns = &self.columns[strip.first..][..strip.len];
                for (row, sums) in rows.iter().zip(&results) {
                    if strip.adjacent[2] {
                        store(c.add(row[2] + columns[0][2]), sums[v]);
                        continue;
                    }
                    for (lane, column) in columns.iter().enumerate() {
                        let (target, sum) =
                            (c.add(row[2] + column[2]), *(&raw const sums[v]).cast::<T>().add(lane));
                        target.write(if mode == Mode::Add { *target + sum } else { sum });
                    }
                }
            }
        }
    }
}

/// Exists only within [`Kernel::run`], whose promise it holds.
struct Run<'a, T> {
    kernel: &'a Panels,
    operands: &'a [*mut T],
    lists: &'a mut Lists,
}

impl<T: Real> Run<'_, T> {
    #[inline(always)]
    fn blocks<S: Simd, const M: usize>(self, simd: S) {
        let Self { kernel: Panels { loops, swapped, mode, terms, columns }, operands, lists } = self;
        let panels = operands[3].cast::<T::Vector<S>>();
        let arrays = [operands[usize::from(*swapped)], operands[usize::from(!swapped)], operands[2]];
        for offsets in loops.batch.iter() {
            let [a, b, c] = [0, 1, 2].map(|index| arrays[index].wrapping_add(offsets[index]));
            for first_term in (0..loops.summed.count()).step_by(*terms) {
                list(&loops.summed, first_term, *terms, &mut lists.terms);
                let mode = if first_term == 0 { *mode } else { Mode::Add };
                for first_column in (0..loops.columns.count()).step_by(*columns) {
                    list(&loops.columns, first_column, *columns, &mut lists.columns);
                    lists.cut_strips(size_of::<T::Vector<S>>() / size_of::<T>());
                    // SAFETY: the workspace holds one block.
                    unsafe { lists.pack::<T, S>(simd, b, panels) };
                    for first_row in (0..loops.rows.count()).step_by(LISTED_ROWS) {
                        list(&loops.rows, first_row, LISTED_ROWS, &mut lists.rows);
                        for rows in lists.rows.chunks(M) {
                            for (index, pair) in lists.strips.chunks(2).enumerate() {
                                // SAFETY: this pair's panel has just been packed.
                                unsafe {
                                    let panel = panels.add(2 * index * lists.terms.len());
                                    match pair.len() {
                                        2 => lists.multiply::<T, S, M, 2>(
                                            simd,
                                            [a, c],
                                            (rows, pair),
                                            panel,
                                            mode,
                                        ),
                                        _ => lists.multiply::<T, S, M, 1>(
                                            simd,
                                            [a, c],
                                            (rows, pair),
                                            panel,
                                            mode,
                                        ),
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

impl<T: Real> WithSimd for Run<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if const { S::REGISTER_COUNT >= 32 } { self.blocks::<S, 8>(simd) } else { self.blocks::<S, 6>(simd) }
    }
}

impl<T: Real> Kernel<T> for Panels {
    fn workspace(&self) -> usize {
        self.terms * self.columns
    }

    unsafe fn run(&self, operands: &[*mut T]) -> Result<()> {
        thread_local! {
            static LISTS: Cell<Lists> = Cell::default();
        }
        let mut lists = LISTS.take();
        pulp::Arch::new().dispatch(Run { kernel: self, operands, lists: &mut lists });
        LISTS.set(lists);
        Ok(())
    }
}

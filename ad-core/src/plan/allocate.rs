//! Places buffers in one block of memory, reusing that whose last reader has run.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::draft::{Buffer, BufferId, Home};
use super::verify;

/// The entries of a cache line in single precision, and of two in double.
const LINE: usize = 16;

/// Hands out offsets in one block of memory.
#[derive(Default)]
pub(super) struct Allocator {
    pub len: usize,
    /// Free offsets by capacity. The last one freed, which is still in cache, goes first.
    free: BTreeMap<usize, Vec<usize>>,
}

/// Whole cache lines, and one more so that arrays of equal size do not compete for the same cache sets.
pub(super) fn padded(len: usize) -> usize {
    if len < LINE { len } else { len.next_multiple_of(LINE) + LINE }
}

/// The entries that a buffer takes, with all its tiles.
pub(super) fn extent(buffer: &Buffer) -> usize {
    padded(buffer.len).saturating_mul(if let Home::Kept(tiles) = buffer.home { tiles } else { 1 })
}

impl Allocator {
    pub fn grow(&mut self, len: usize) -> (usize, usize) {
        let offset =
            if len < LINE { self.len } else { self.len.checked_next_multiple_of(LINE).unwrap_or(self.len) };
        self.len = offset.saturating_add(len);
        (offset, len)
    }

    fn take(&mut self, len: usize) -> (usize, usize) {
        let mut fitting = self.free.range_mut(len..=len.saturating_mul(2));
        fitting
            .find_map(|(&capacity, offsets)| Some((offsets.pop()?, capacity)))
            .unwrap_or_else(|| self.grow(len))
    }

    /// Places the buffers that each step in turn touches. No two of one step overlap.
    pub fn place(&mut self, steps: &[Vec<BufferId>], buffers: &[Buffer], offsets: &mut [usize]) {
        let last: FxHashMap<BufferId, usize> = steps
            .iter()
            .enumerate()
            .flat_map(|(time, step)| step.iter().map(move |&id| (id, time)))
            .collect();
        let mut live = FxHashMap::default();
        for (time, step) in steps.iter().enumerate() {
            for &id in step {
                let buffer = &buffers[id as usize];
                let len = extent(buffer);
                // A lasting buffer shares with nothing, since later runs repeat the tasks on both sides of it.
                let slot = live
                    .entry(id)
                    .or_insert_with(|| if buffer.lasting { self.grow(len) } else { self.take(len) });
                offsets[id as usize] = slot.0;
            }
            for id in step.iter().filter(|&&id| last[&id] == time && !buffers[id as usize].lasting) {
                if let Some((offset, capacity)) = live.remove(id) {
                    self.free.entry(capacity).or_default().push(offset);
                }
            }
        }
        debug_assert!(self.len == usize::MAX || verify::are_apart(steps, buffers, offsets));
    }
}

//! Working memory, which is used again and again because touching a new page costs more than filling it.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use crate::hardware::zeroed;
use crate::{Result, validate};

/// Entries from the start of a cache line, holding leftovers.
#[derive(Default)]
struct Block {
    entries: Vec<f64>,
    skipped: usize,
}

impl Block {
    fn len(&self) -> usize {
        self.entries.len() - self.skipped
    }

    fn new(len: usize) -> Result<Self> {
        validate::fits("the working memory of a plan", &[len], "use fewer rows or smaller arrays")?;
        let entries = zeroed(len + 8);
        Ok(Self { skipped: entries.as_ptr().align_offset(64), entries })
    }

    fn start(&mut self) -> *mut f64 {
        self.entries[self.skipped..].as_mut_ptr()
    }
}

/// Arenas that no plan is using, the most recent last.
static IDLE: Mutex<Vec<Block>> = Mutex::new(Vec::new());
const MOST_IDLE_BLOCKS: usize = 8;
const MOST_IDLE_ENTRIES: usize = 40 << 20;
const MOST_IDLE_SCRATCH: usize = 8 << 20;

/// The memory that all threads of one run share.
pub(crate) struct Arena {
    block: Block,
    /// Whether it holds the results of the settled instructions.
    pub(super) primed: bool,
}

impl Arena {
    pub(super) fn new(len: usize) -> Result<Self> {
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        let snug = (0..idle.len()).rev().filter(|&i| idle[i].len() >= len).min_by_key(|&i| idle[i].len());
        let reused = snug.map(|index| idle.remove(index));
        if reused.is_none() {
            // These were all too small, and the new block will serve their plans too.
            idle.clear();
        }
        drop(idle);
        Ok(Self { block: reused.map_or_else(|| Block::new(len), Ok)?, primed: false })
    }

    pub(super) fn start(&mut self) -> *mut f64 {
        self.block.start()
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        idle.push(std::mem::take(&mut self.block));
        while idle.len() > MOST_IDLE_BLOCKS
            || idle.iter().map(|block| block.len()).sum::<usize>() > MOST_IDLE_ENTRIES
        {
            idle.remove(0);
        }
    }
}

/// Lends `len` entries that belong to this thread, and so are likely to be in its cache.
pub(super) fn with_scratch(len: usize, body: impl FnOnce(*mut f64) -> Result<()>) -> Result<()> {
    thread_local! {
        static SCRATCH: Cell<Block> = Cell::default();
    }
    let mut block =
        Some(SCRATCH.take()).filter(|block| block.len() >= len).map_or_else(|| Block::new(len), Ok)?;
    let result = body(block.start());
    if block.len() <= MOST_IDLE_SCRATCH {
        SCRATCH.set(block);
    }
    result
}

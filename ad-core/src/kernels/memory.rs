//! Working memory, which is used again and again because touching a new page costs more than filling it.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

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

/// How many `f64` hold this many `T`.
pub(super) fn doubles<T>(len: usize) -> usize {
    len.div_ceil(8 / size_of::<T>())
}

/// Blocks that no plan is using, the most recent last.
static IDLE: Mutex<Vec<Block>> = Mutex::new(Vec::new());
const MOST_IDLE_BLOCKS: usize = 8;
const MOST_IDLE_ENTRIES: usize = 40 << 20;
/// Scratch memory up to this size stays with its thread, and more than this with its arena.
const MOST_THREAD_ENTRIES: usize = 8 << 20;

fn locked(blocks: &Mutex<Vec<Block>>) -> MutexGuard<'_, Vec<Block>> {
    blocks.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the least of `blocks` that is long enough.
fn reuse(blocks: &Mutex<Vec<Block>>, len: usize) -> Option<Block> {
    let mut idle = locked(blocks);
    let snug = (0..idle.len()).rev().filter(|&i| idle[i].len() >= len).min_by_key(|&i| idle[i].len());
    if snug.is_none() {
        // These were all too small, and the new block will serve their plans too.
        idle.clear();
    }
    snug.map(|index| idle.remove(index))
}

/// The memory that all threads of one run share.
pub(crate) struct Arena {
    block: Block,
    pub(super) scratch: Scratch,
    /// Whether it holds the results of the settled instructions.
    pub(super) primed: bool,
}

impl Arena {
    pub(super) fn new(len: usize) -> Result<Self> {
        let block = reuse(&IDLE, len).map_or_else(|| Block::new(len), Ok)?;
        Ok(Self { block, scratch: Scratch::default(), primed: false })
    }

    pub(super) fn start(&mut self) -> *mut f64 {
        self.block.start()
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let mut idle = locked(&IDLE);
        idle.append(&mut locked(&self.scratch.0));
        idle.push(std::mem::take(&mut self.block));
        while idle.len() > MOST_IDLE_BLOCKS
            || idle.iter().map(|block| block.len()).sum::<usize>() > MOST_IDLE_ENTRIES
        {
            idle.remove(0);
        }
    }
}

/// The memory of single tiles.
#[derive(Default)]
pub(super) struct Scratch(Mutex<Vec<Block>>);

impl Scratch {
    /// Lends `len` entries. Unless they are many, they belong to this thread, and so are likely to be in its cache.
    pub fn lend<T>(&self, len: usize, body: impl FnOnce(*mut T) -> Result<()>) -> Result<()> {
        thread_local! {
            static OWN: Cell<Block> = Cell::default();
        }
        let (len, shared) = (doubles::<T>(len), doubles::<T>(len) > MOST_THREAD_ENTRIES);
        let known = match shared {
            true => reuse(&self.0, len).or_else(|| reuse(&IDLE, len)),
            false => Some(OWN.take()).filter(|block| block.len() >= len),
        };
        let mut block = known.map_or_else(|| Block::new(len), Ok)?;
        let result = body(block.start().cast());
        if shared {
            locked(&self.0).push(block)
        } else {
            OWN.set(block)
        }
        result
    }
}

//! Working memory, which is used again and again because touching a new page costs more than filling it.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use crate::{Result, validate};

/// Asks for huge pages behind a large block, which are several times quicker to touch for the first time.
fn prefer_huge_pages(mut block: Vec<f64>) -> Vec<f64> {
    if cfg!(target_os = "linux") && block.capacity() >= 1 << 19 {
        let skipped = block.as_ptr().align_offset(4096);
        let (_start, _bytes) =
            (block.as_mut_ptr().wrapping_add(skipped), (8 * (block.capacity() - skipped)) & !4095);
        // SAFETY: the range is ours, and the advice changes none of its contents. Failure is harmless.
        #[cfg(target_os = "linux")]
        let _ = unsafe { libc::madvise(_start.cast(), _bytes, libc::MADV_HUGEPAGE) };
    }
    block
}

pub(crate) fn zeroed(len: usize) -> Vec<f64> {
    prefer_huge_pages(vec![0.0; len])
}

/// Room for `len` entries that a run is about to write.
pub(super) fn reserved(len: usize) -> Vec<f64> {
    prefer_huge_pages(Vec::with_capacity(len))
}

/// At least `len` entries from the start of a cache line, holding leftovers.
#[derive(Default)]
struct Block(Vec<f64>);

impl Block {
    fn holds(&self, len: usize) -> bool {
        self.0.len() >= len + 8
    }

    fn new(len: usize) -> Result<Self> {
        validate::fits("the working memory of a plan", &[len], "use fewer rows or smaller arrays")?;
        Ok(Self(zeroed(len + 8)))
    }

    fn start(&mut self) -> *mut f64 {
        let skipped = self.0.as_ptr().align_offset(64);
        self.0[skipped..].as_mut_ptr()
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
        let snug = (0..idle.len()).rev().filter(|&i| idle[i].holds(len)).min_by_key(|&i| idle[i].0.len());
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
            || idle.iter().map(|block| block.0.len()).sum::<usize>() > MOST_IDLE_ENTRIES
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
        Some(SCRATCH.take()).filter(|block| block.holds(len)).map_or_else(|| Block::new(len), Ok)?;
    let result = body(block.start());
    if block.0.len() <= MOST_IDLE_SCRATCH {
        SCRATCH.set(block);
    }
    result
}

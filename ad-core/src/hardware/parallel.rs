//! Shares the tiles of a loop between the calling thread and rayon's pool.
//!
//! The caller starts at once and never waits for a thread to wake, so a loop of a few microseconds loses nothing
//! by asking for help. rayon's own scopes would put the caller to sleep.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

/// Does one tile. Its second argument blocks until all earlier tiles have finished.
pub(crate) type Body<'a> = dyn Fn(usize, &dyn Fn()) + Sync + 'a;

struct Job {
    claimed: AtomicUsize,
    finished: Vec<AtomicBool>,
    /// Valid until every tile has finished, and so whenever a thread holds a claim.
    body: *const Body<'static>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `body` is `Sync`, and is followed only while it is valid.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

thread_local! {
    /// A thread inside a tile must not take a later one, which would wait for it for ever.
    static INSIDE_TILE: Cell<bool> = const { Cell::new(false) };
}

impl Job {
    /// Blocks until the tiles before `end` have finished. Those before `known` have, and it moves up to `end`.
    fn wait_for(&self, known: &Cell<usize>, end: usize) {
        let mut spins = 0u32;
        for finished in &self.finished[known.replace(end)..end] {
            while !finished.load(Ordering::Acquire) {
                spins = spins.saturating_add(1);
                if spins < 1000 { std::hint::spin_loop() } else { std::thread::yield_now() }
            }
        }
    }

    fn work(&self, known: &Cell<usize>) {
        let outer = INSIDE_TILE.replace(true);
        loop {
            let tile = self.claimed.fetch_add(1, Ordering::Relaxed);
            if tile >= self.finished.len() {
                break;
            }
            // SAFETY: this tile has not finished, so `for_each_tile` has not returned.
            let body = unsafe { &*self.body };
            if let Err(payload) =
                catch_unwind(AssertUnwindSafe(|| body(tile, &|| self.wait_for(known, tile))))
            {
                *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
            }
            self.finished[tile].store(true, Ordering::Release);
        }
        INSIDE_TILE.set(outer);
    }
}

pub(crate) fn for_each_tile(tiles: usize, body: &Body) {
    // SAFETY: only the lifetime changes, and this function outlasts every use.
    let body = unsafe { std::mem::transmute::<*const Body, *const Body<'static>>(body) };
    let finished = (0..tiles).map(|_| AtomicBool::new(false)).collect();
    let job = Arc::new(Job { claimed: 0.into(), finished, body, panic: Mutex::new(None) });
    for _ in 1..rayon::current_num_threads().min(tiles) {
        let job = job.clone();
        rayon::spawn(move || {
            if !INSIDE_TILE.get() {
                job.work(&Cell::new(0));
            }
        });
    }
    let known = Cell::new(0);
    job.work(&known);
    job.wait_for(&known, tiles);
    if let Some(payload) = job.panic.lock().unwrap_or_else(PoisonError::into_inner).take() {
        resume_unwind(payload);
    }
}

/// Runs both, on two threads unless this one is inside a tile: the pool may then be waiting for it.
pub(crate) fn join(first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    if INSIDE_TILE.get() {
        first();
        second();
    } else {
        rayon::join(first, second);
    }
}

/// [`join`] for any number of items.
pub(crate) fn for_each<T: Send>(items: Vec<T>, body: impl Fn(T) + Send + Sync) {
    if INSIDE_TILE.get() {
        items.into_iter().for_each(body);
    } else {
        items.into_par_iter().with_max_len(1).for_each(body);
    }
}

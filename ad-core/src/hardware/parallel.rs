//! Shares the tiles of a loop between the calling thread and rayon's pool.
//!
//! The caller starts at once and never waits for a thread to wake, so a loop of a few microseconds loses nothing
//! by asking for help. rayon's own scopes would put the caller to sleep.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rayon::prelude::*;

use crate::{Error, Result};

/// Does one tile.
type Body<'a> = dyn Fn(usize, &Turns) -> Result<()> + Sync + 'a;

/// How many turns a tile has taken, on a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Progress(AtomicUsize);

const FINISHED: usize = usize::MAX;
/// A thread that waits spins for some microseconds, then yields for about a millisecond, and then naps.
const SPINS: u32 = 1000;
const YIELDS: u32 = 3000;
const NAP: Duration = Duration::from_micros(50);

impl Progress {
    /// Blocks until it has reached `count`, and gives how far it is.
    fn wait_for(&self, count: usize) -> usize {
        let mut tries = 0u32;
        loop {
            match self.0.load(Ordering::Acquire) {
                reached if reached >= count => return reached,
                _ if tries < SPINS => std::hint::spin_loop(),
                _ if tries < SPINS + YIELDS => std::thread::yield_now(),
                _ => std::thread::sleep(NAP),
            }
            tries = tries.saturating_add(1);
        }
    }
}

/// Puts the tiles' updates of shared totals in order. Every tile takes the same number of turns.
#[derive(Default)]
pub(crate) struct Turns<'a> {
    own: Option<&'a Progress>,
    previous: Option<&'a Progress>,
    taken: Cell<usize>,
    /// How far the previous tile was when last seen.
    seen: Cell<usize>,
}

impl Turns<'_> {
    /// Runs `body` once each earlier tile has had the same turn.
    pub fn take<R>(&self, body: impl FnOnce() -> R) -> R {
        self.taken.set(self.taken.get() + 1);
        if let Some(previous) = self.previous.filter(|_| self.seen.get() < self.taken.get()) {
            self.seen.set(previous.wait_for(self.taken.get()));
        }
        let result = body();
        self.own.inspect(|own| own.0.store(self.taken.get(), Ordering::Release));
        result
    }
}

type Failure = std::result::Result<Error, Box<dyn Any + Send>>;

struct Job {
    claimed: AtomicUsize,
    tiles: Vec<Progress>,
    /// Valid until every tile has finished, and so whenever a thread holds a claim.
    body: *const Body<'static>,
    /// All are kept until the end, since dropping a panic's payload may panic again.
    failures: Mutex<Vec<(usize, Failure)>>,
}

// SAFETY: `body` is `Sync`, and is followed only while it is valid.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

/// A thread's standing requests for help. A helper takes whichever job is on offer when it arrives, so requests
/// that a busy pool has not got to serve the later jobs too, and do not pile up.
#[derive(Default)]
struct Requests {
    waiting: usize,
    offer: Option<Arc<Job>>,
}

thread_local! {
    /// A thread inside a tile must not take a later one, which would wait for it for ever.
    static INSIDE_TILE: Cell<bool> = const { Cell::new(false) };
    static REQUESTS: Arc<Mutex<Requests>> = Arc::default();
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Job {
    fn work(&self) {
        let outer = INSIDE_TILE.replace(true);
        loop {
            let tile = self.claimed.fetch_add(1, Ordering::Relaxed);
            let Some(own) = self.tiles.get(tile) else { break };
            let previous = self.tiles[..tile].last();
            // SAFETY: this tile has not finished, so `for_each_tile` has not returned.
            let (body, turns) =
                (unsafe { &*self.body }, Turns { own: Some(own), previous, ..Turns::default() });
            if let Some(failure) = catch_unwind(AssertUnwindSafe(|| body(tile, &turns).err())).transpose() {
                locked(&self.failures).push((tile, failure));
                // The next tile counts on this one to have waited for its turns.
                previous.map(|previous| previous.wait_for(FINISHED));
            }
            own.0.store(FINISHED, Ordering::Release);
        }
        INSIDE_TILE.set(outer);
    }

    /// Gives back the offer that this one replaces.
    fn offer(self: &Arc<Self>, requests: &Arc<Mutex<Requests>>) -> Option<Arc<Self>> {
        let (mut own, helpers) = (locked(requests), rayon::current_num_threads().min(self.tiles.len()) - 1);
        let (outer, more) = (own.offer.replace(self.clone()), helpers.saturating_sub(own.waiting));
        own.waiting += more;
        drop(own);
        for requests in std::iter::repeat_n(requests.clone(), more) {
            rayon::spawn(move || {
                let mut own = locked(&requests);
                own.waiting -= 1;
                let job = own.offer.clone().filter(|_| !INSIDE_TILE.get());
                drop(own);
                job.inspect(|job| job.work());
            });
        }
        outer
    }
}

/// The earliest tile's failure is passed on, whichever thread got there first.
pub(crate) fn for_each_tile(tiles: usize, body: &Body) -> Result<()> {
    if tiles < 2 {
        return (0..tiles).try_for_each(|tile| body(tile, &Turns::default()));
    }
    // SAFETY: only the lifetime changes, and this function outlasts every use.
    let body = unsafe { std::mem::transmute::<*const Body, *const Body<'static>>(body) };
    let tiles = (0..tiles).map(|_| Progress::default()).collect();
    let job = Arc::new(Job { claimed: 0.into(), tiles, body, failures: Mutex::default() });
    REQUESTS.with(|requests| {
        let outer = job.offer(requests);
        job.work();
        job.tiles.iter().for_each(|tile| _ = tile.wait_for(FINISHED));
        locked(requests).offer = outer;
    });
    let mut failures = std::mem::take(&mut *locked(&job.failures));
    let first =
        (0..failures.len()).min_by_key(|&index| failures[index].0).map(|index| failures.remove(index).1);
    drop(failures);
    first.map_or(Ok(()), |failure| Err(failure.unwrap_or_else(|payload| resume_unwind(payload))))
}

/// Shares one pass over `len` entries, in pieces long enough to be worth a thread.
#[inline]
pub(crate) fn for_each_piece(len: usize, body: &(dyn Fn(Range<usize>) + Sync)) {
    const PIECE: usize = 1 << 17;
    if len <= PIECE {
        return body(0..len);
    }
    let piece = |tile: usize, _: &Turns| {
        body(tile * PIECE..len.min((tile + 1) * PIECE));
        Ok(())
    };
    for_each_tile(len.div_ceil(PIECE), &piece).expect("no piece fails");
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

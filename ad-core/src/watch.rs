//! Following and stopping a long computation from another thread.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// A flag that plans look at between their steps, and the [`Progress`] of the work under it. Clones share it.
///
/// ```
/// use ad_core::{Error, Function, Watch, ndarray::array};
///
/// let (f, watch) = (Function::trace([1], |x| x.exp())?, Watch::default());
/// watch.stop();
/// assert_eq!(watch.over(|| f.value(&array![0.0])), Err(Error::Interrupted));
/// assert_eq!(f.value(&array![0.0]), Ok(1.0));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Watch(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    stopped: AtomicBool,
    /// The running tasks, each a part of the present step of the one before.
    tasks: Mutex<Vec<Counter>>,
}

#[derive(Debug)]
struct Counter {
    name: &'static str,
    thread: ThreadId,
    start: Instant,
    /// The fractions that are finished, and under way.
    done: f64,
    step: f64,
}

/// How far the outermost running [`Task`] is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// Its name.
    pub task: &'static str,
    /// From 0 to 1. The tasks inside its present step count.
    pub fraction: f64,
    /// The time since it started.
    pub elapsed: Duration,
}

impl Progress {
    /// The time left at the pace so far, if there is a pace.
    pub fn remaining(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.elapsed.as_secs_f64() * (1.0 - self.fraction) / self.fraction).ok()
    }
}

thread_local! {
    static CURRENT: RefCell<Watch> = RefCell::default();
}

impl Watch {
    /// The watch over this thread. Work that is handed to other threads should run [`over`](Self::over) it.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// Runs `body` under this watch.
    pub fn over<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Restore(Watch);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.clone());
            }
        }
        let _outer = Restore(CURRENT.replace(self.clone()));
        body()
    }

    /// Makes every plan under this watch end with [`Error::Interrupted`]. Plans and held points stay usable.
    pub fn stop(&self) {
        self.0.stopped.store(true, Ordering::Relaxed);
    }

    /// [`Error::Interrupted`], if it has been stopped.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.stopped.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// How far the work is, if it is in a [`Task`].
    pub fn progress(&self) -> Option<Progress> {
        let tasks = self.tasks();
        let fraction = tasks.iter().rev().fold(0.0, |inner, task| (task.done + task.step * inner).min(1.0));
        tasks.first().map(|task| Progress { task: task.name, fraction, elapsed: task.start.elapsed() })
    }

    fn tasks(&self) -> MutexGuard<'_, Vec<Counter>> {
        self.0.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A long loop, which tells the current [`Watch`] how far it is. It ends when it is dropped.
///
/// ```
/// use ad_core::{Task, Watch};
///
/// let batches = Task::start("batches", 2);
/// batches.next(1)?;
/// batches.next(1)?; // one is done, and one under way
/// let rows = Task::start("rows", 10);
/// rows.next(5)?;
/// rows.next(5)?;
/// assert_eq!(Watch::current().progress().map(|now| (now.task, now.fraction)), Some(("batches", 0.75)));
/// # Ok::<(), ad_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Task {
    watch: Watch,
    total: f64,
    /// Its place among the watch's tasks. Work that another thread's task shares out has none.
    depth: Option<usize>,
}

impl Task {
    /// A task of `total` units.
    pub fn start(name: &'static str, total: usize) -> Self {
        let (watch, thread) = (Watch::current(), thread::current().id());
        let mut tasks = watch.tasks();
        let depth = tasks.last().is_none_or(|outer| outer.thread == thread).then_some(tasks.len());
        tasks.extend(depth.map(|_| Counter { name, thread, start: Instant::now(), done: 0.0, step: 0.0 }));
        drop(tasks);
        Self { watch, total: total.max(1) as f64, depth }
    }

    /// Ends the present step, and begins one of this many units. Fails if the watch has been stopped.
    pub fn next(&self, units: usize) -> Result<()> {
        self.update(|task| (task.done, task.step) = (task.done + task.step, units as f64 / self.total));
        self.watch.check()
    }

    /// For an iteration that may end early: its residual has fallen from `first` to `now`, on the way to `goal`.
    /// The task is at least as far as that says, at a steady rate of convergence.
    pub fn converging(&self, first: f64, now: f64, goal: f64) {
        let fraction = (first / now).ln() / (first / goal).ln();
        self.update(|task| task.done = task.done.max(fraction - task.step));
    }

    fn update(&self, change: impl FnOnce(&mut Counter)) {
        if let Some(depth) = self.depth {
            self.watch.tasks().get_mut(depth).map(change);
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(depth) = self.depth {
            self.watch.tasks().truncate(depth);
        }
    }
}

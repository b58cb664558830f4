//! Runs work on another thread, while the caller's waits without the GIL, shows progress and listens for Ctrl-C.
//!
//! Python delivers signals only to its main thread, and only between calls. So that thread must not do the work. It
//! does run the work's callbacks, which then see its settings and its signals.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use curvlab::ad_core::{self, Watch};
use pyo3::prelude::*;

use crate::error::Result;

/// How often the caller looks for signals.
const POLL: Duration = Duration::from_millis(100);
/// How long interrupted work gets to stop. A factorisation cannot, and is left to end by itself.
const GRACE: Duration = Duration::from_millis(300);

type Job = Box<dyn FnOnce() + Send>;

/// A thread that outlives each call, and so keeps the engine's scratch memory. It ends once this is dropped.
struct Worker {
    jobs: Sender<Job>,
    /// A forked process has this value, and not the thread.
    process: u32,
}

thread_local! {
    static IDLE: Cell<Option<Worker>> = const { Cell::new(None) };
    /// On a worker, the way to the thread that waits for it. Dropping it says that the work has ended.
    static CALLER: RefCell<Option<Sender<Job>>> = const { RefCell::new(None) };
}

impl Worker {
    fn take() -> PyResult<Self> {
        let process = std::process::id();
        if let Some(worker) = IDLE.take().filter(|worker| worker.process == process) {
            return Ok(worker);
        }
        let (jobs, queue) = channel::<Job>();
        let thread = std::thread::Builder::new().name("curvlab".into()).stack_size(8 << 20);
        thread.spawn(|| queue.into_iter().for_each(|job| job()))?;
        Ok(Self { jobs, process })
    }
}

/// Does `work`, which progress lines call `what`.
pub fn call<T: Send + 'static>(
    py: Python,
    what: &str,
    work: impl FnOnce() -> ad_core::Result<T> + Send + 'static,
) -> Result<T> {
    let (worker, watch) = (Worker::take()?, Watch::default());
    let ((caller, callbacks), (answer, outcome), watched) = (channel(), channel(), watch.clone());
    let job = move || {
        CALLER.set(Some(caller));
        drop(answer.send(catch_unwind(AssertUnwindSafe(|| watched.over(work)))));
        CALLER.take();
    };
    worker.jobs.send(Box::new(job)).expect("a worker catches its jobs' panics, and so lives on");

    let mut meter = None;
    let waited = py.detach(|| wait(callbacks, &watch, |py| show(py, &mut meter, what, &watch)));
    if let Some(meter) = meter {
        meter.call_method0(py, "close")?;
    }
    waited?;
    IDLE.set(Some(worker));
    Ok(outcome.recv().expect("the work has ended").unwrap_or_else(|panic| resume_unwind(panic))?)
}

/// Runs Python code for the work of a [`call`]. Its exception reaches the caller as it was raised.
pub fn callback<T: Send + 'static>(
    body: impl FnOnce(Python) -> Result<T> + Send + 'static,
) -> ad_core::Result<T> {
    let (answer, outcome) = channel();
    let job = move || {
        Python::try_attach(|py| drop(answer.send(body(py).map_err(|error| error.disguise()))));
    };
    match CALLER.with_borrow(Clone::clone) {
        Some(caller) => drop(caller.send(Box::new(job))),
        None => job(),
    }
    outcome.recv().unwrap_or(Err(ad_core::Error::Interrupted))
}

/// Runs callbacks until the work ends, or until a signal's handler or `tick` raises an exception.
fn wait(
    callbacks: Receiver<Job>,
    watch: &Watch,
    mut tick: impl FnMut(Python) -> PyResult<()>,
) -> PyResult<()> {
    let mut last = Instant::now();
    loop {
        match callbacks.recv_timeout(POLL.saturating_sub(last.elapsed())) {
            Ok(job) => job(),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        if last.elapsed() >= POLL {
            Python::attach(|py| py.check_signals().and_then(|()| tick(py))).inspect_err(|_| {
                watch.stop();
                while callbacks.recv_timeout(GRACE).is_ok() {}
            })?;
            last = Instant::now();
        }
    }
}

fn show(py: Python, meter: &mut Option<Py<PyAny>>, what: &str, watch: &Watch) -> PyResult<()> {
    let meter = match meter {
        Some(meter) => meter,
        None => meter.insert(py.import("curvlab._progress")?.call_method1("Meter", (what,))?.unbind()),
    };
    let seconds = |left: Duration| left.as_secs_f64();
    let progress = watch.progress().map(|now| (now.task, now.fraction, now.remaining().map(seconds)));
    meter.call_method1(py, "update", (progress,)).map(drop)
}

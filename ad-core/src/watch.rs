//! Stopping a long computation from another thread.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

/// A flag that plans look at between their steps. Clones share it.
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
pub struct Watch(Arc<AtomicBool>);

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
        self.0.store(true, Ordering::Relaxed);
    }

    /// [`Error::Interrupted`], if it has been stopped.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

//! Plans, recordings and other costly things, kept for the keys that were last used.

use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::Result;

/// A bounded map that makes its values on first use. Clones share them.
///
/// ```
/// use ad_core::{Cache, Plan};
///
/// let plans = Cache::new(4);
/// plans.get_or_make(3, || Plan::trace(&[&[3]], |x| vec![x[0].sum()]))?;
/// assert!(plans.get_or_make(3, || unreachable!()).is_ok());
/// # Ok::<(), ad_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Cache<K, V> {
    capacity: usize,
    entries: Arc<Mutex<Entries<K, V>>>,
}

struct Entries<K, V> {
    /// Each value, with the time of its last use.
    values: FxHashMap<K, (V, u64)>,
    clock: u64,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// An empty cache. Past `capacity` values, the one that was used longest ago goes.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Arc::new(Mutex::new(Entries { values: FxHashMap::default(), clock: 0 })) }
    }

    /// The value for `key`. No lock is held while `make` runs, and its errors are not kept. Threads that make a
    /// value at once all get the first one to be finished.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let lock = || self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let known = lock().touch(&key);
        if let Some(value) = known {
            return Ok(value);
        }
        let made = make()?;
        let Entries { values, clock } = &mut *lock();
        *clock += 1;
        let value = values.entry(key).or_insert((made, *clock)).0.clone();
        if values.len() > self.capacity {
            let oldest = values.values().map(|entry| entry.1).min();
            values.retain(|_, entry| Some(entry.1) != oldest);
        }
        Ok(value)
    }
}

impl<K: Eq + Hash, V: Clone> Entries<K, V> {
    fn touch(&mut self, key: &K) -> Option<V> {
        let (value, used) = self.values.get_mut(key)?;
        self.clock += 1;
        *used = self.clock;
        Some(value.clone())
    }
}

impl<K, V> fmt::Debug for Cache<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn the_value_used_longest_ago_goes_and_errors_are_not_kept() {
        let cache = Cache::new(2);
        assert!(cache.get_or_make('a', || Err(Error::invalid("a", "failed"))).is_err());
        let found = "abacab".chars().zip(0..).map(|(key, time)| cache.get_or_make(key, || Ok(time)).unwrap());
        assert_eq!(Vec::from_iter(found), [0, 1, 0, 3, 0, 5]);
    }
}

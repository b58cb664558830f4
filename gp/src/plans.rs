//! Traced plans, kept for the shapes that were last used.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use ad_core::{Plan, Result};

/// Each plan keeps its working memory, so there are few of them.
const KEPT: usize = 4;

/// Clones share the plans.
#[derive(Clone, Debug)]
pub(crate) struct Plans<K>(Arc<Mutex<VecDeque<(K, Plan)>>>);

impl<K: PartialEq> Plans<K> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// The plan with this key, traced if need be. The lock is not held while it is traced or run.
    pub fn get(&self, key: K, trace: impl FnOnce() -> Result<Plan>) -> Result<Plan> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, plan)) = lock().iter().find(|(known, _)| *known == key) {
            return Ok(plan.clone());
        }
        let plan = trace()?;
        let mut plans = lock();
        plans.truncate(KEPT - 1);
        plans.push_front((key, plan.clone()));
        Ok(plan)
    }
}

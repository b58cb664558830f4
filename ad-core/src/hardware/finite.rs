//! The check that every result passes, so it must cost next to nothing.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Real, for_each_piece, vectorised};

pub(crate) fn all_finite<T: Real>(entries: &[T]) -> bool {
    let finite = AtomicBool::new(true);
    for_each_piece(entries.len(), &|piece| {
        let passed = vectorised(
            #[inline(always)]
            || {
                let mut passed = true;
                for x in &entries[piece] {
                    passed &= x.abs() < T::infinity();
                }
                passed
            },
        );
        if !passed {
            finite.store(false, Ordering::Relaxed);
        }
    });
    finite.into_inner()
}

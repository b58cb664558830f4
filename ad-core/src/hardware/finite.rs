//! The check that every result passes, so it must cost next to nothing.

use std::sync::atomic::{AtomicBool, Ordering};

use super::parallel::for_each_tile;
use super::vectorised;

/// The entries that one thread reads at a time.
const TILE: usize = 1 << 17;

pub(crate) fn all_finite(entries: &[f64]) -> bool {
    if entries.len() > TILE {
        let finite = AtomicBool::new(true);
        for_each_tile(entries.len().div_ceil(TILE), &|tile, _| {
            finite.fetch_and(
                all_finite(&entries[tile * TILE..entries.len().min((tile + 1) * TILE)]),
                Ordering::Relaxed,
            );
        });
        return finite.into_inner();
    }
    vectorised(
        #[inline(always)]
        || {
            // Adding one to the exponent carries into the sign bit only for an infinity or NaN.
            let mut carries = 0;
            for x in entries {
                carries |= x.abs().to_bits() + (1 << 52);
            }
            carries >> 63 == 0
        },
    )
}

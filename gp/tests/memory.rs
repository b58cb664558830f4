//! Working memory, counted by an allocator. It is a binary of its own so that no other test adds to the count.

use gp::ad_core::random::{normal, seeded};
use gp::{Gp, Result};
use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

const POINTS: usize = 64;

/// The most bytes in use while taking a gradient, conditioning and predicting.
fn peak(gp: &Gp, rows: usize) -> Result<usize> {
    ALLOCATOR.reset_peak_usage();
    let rng = &mut seeded(0);
    let x = normal((rows, 1), rng);
    let objective = gp.objective(&x, &(x.column(0).sin() + 0.1 * normal(rows, rng)))?;
    objective.value_and_grad(objective.start())?;
    objective.model(objective.start())?.predict(&x)?;
    Ok(ALLOCATOR.peak_usage())
}

#[test]
fn sparse_models_never_hold_a_matrix_of_points_by_rows() -> Result<()> {
    const ROWS: usize = 600_000;
    // Each thread reserves space for its matrix products, so there is one thread, and a small run to subtract.
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        for gp in [Gp::sgpr().inducing(POINTS), Gp::svgp().inducing(POINTS)] {
            let baseline = peak(&gp, 1000)?;
            let (growth, matrix) = (peak(&gp, ROWS)?.saturating_sub(baseline), 8 * ROWS * POINTS);
            assert!(growth < matrix / 3, "{growth} more bytes, where one M × N matrix has {matrix}");
        }
        Ok(())
    })
}

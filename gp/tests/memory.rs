//! Working memory, counted by an allocator. It is a binary of its own so that no other test adds to the count.

use gp::ad_core::random::{normal, seeded};
use gp::{Gp, Result};
use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

#[test]
fn sparse_models_never_hold_a_matrix_of_points_by_rows() -> Result<()> {
    const ROWS: usize = 600_000;
    const POINTS: usize = 64;
    let rng = &mut seeded(0);
    let x = normal((ROWS, 1), rng);
    let y = x.column(0).sin() + 0.1 * normal(ROWS, rng);
    for gp in [Gp::sgpr(), Gp::svgp()] {
        ALLOCATOR.reset_peak_usage();
        let objective = gp.inducing(POINTS).objective(&x, &y)?;
        objective.value_and_grad(objective.start())?;
        objective.model(objective.start())?.predict(&x)?;
        let (peak, matrix) = (ALLOCATOR.peak_usage(), 8 * ROWS * POINTS);
        assert!(peak < matrix / 3, "{peak} bytes, where one M × N matrix has {matrix}");
    }
    Ok(())
}

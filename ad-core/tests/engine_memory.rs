//! The engine's memory, through an allocator that counts. One test measures at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ad_core::ndarray::{Array1, Array2, array};
use ad_core::random::{normal, seeded};
use ad_core::{CACHE_BUDGET_BYTES, Function, LinearOperator, Var, evaluate};
use approx::assert_relative_eq;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // On a thread's first large product, faer reserves a packing buffer that it keeps.
    let multiply = || evaluate(|| [Var::eye(40).matmul(Var::eye(40).exp())]).unwrap();
    multiply();
    rayon::broadcast(|_| multiply());
    turn
}

/// The result of `body`, and the most bytes that it held at once.
fn peak_of<R>(body: impl FnOnce() -> R) -> (R, usize) {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    (body(), HEAP.peak_usage().saturating_sub(before))
}

#[test]
fn live_bytes_stay_flat_over_many_calls() {
    let _alone = alone();
    let data = normal((8, 700), &mut seeded(0));
    let f = Function::trace([4, 8], |w| w.matmul(Var::constant(&data)).tanh().square().sum()).unwrap();
    let w = normal((4, 8), &mut seeded(1));
    let live_after = |calls: usize| {
        (0..calls).for_each(|_| _ = f.hvp(&w, &w).unwrap());
        HEAP.current_usage()
    };
    let (early, late) = (live_after(1000), live_after(10_000));
    // A thread that joins late takes its scratch memory once, and 16 bytes a call would pass this.
    assert!(late <= early + 150_000, "{early} bytes grew to {late}");
}

#[test]
fn requests_for_help_do_not_pile_up_in_a_busy_pool() {
    let _alone = alone();
    let data = normal((8, 4000), &mut seeded(0));
    let f = Function::trace([4, 8], |w| w.matmul(Var::constant(&data)).tanh().sum()).unwrap();
    let (w, together) = (normal((4, 8), &mut seeded(1)), std::sync::Barrier::new(2));
    // Neither thread returns to the pool until both have measured.
    let growth = |_: rayon::BroadcastContext| {
        let live_after = |calls: usize| {
            (0..calls).for_each(|_| _ = f.grad(&w).unwrap());
            together.wait();
            let live = HEAP.current_usage();
            together.wait();
            live
        };
        let (early, late) = (live_after(10), live_after(1000));
        late.saturating_sub(early)
    };
    let growths = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap().broadcast(growth);
    assert!(growths.iter().all(|&bytes| bytes < 16_000), "{growths:?}");
}

#[test]
fn a_chain_takes_memory_in_proportion_to_its_length() {
    let _alone = alone();
    let peak = |length: usize| {
        let chain = |x: Var| (0..length).fold(x, |y, _| y.sin());
        peak_of(|| Function::trace([1], chain).unwrap().grad(&array![0.5]).unwrap()).1
    };
    let (short, long) = (peak(1 << 13), peak(1 << 15));
    assert!(long < 5 * short, "{short} bytes grew to {long}");
}

/// Each row's features meet their mean over all rows, so later sweeps need them again.
fn two_sweeps(rows: Array2<f64>) -> Function {
    let f = Function::trace([128], |w| {
        let features = (w.insert_axis(1) * Var::shared(rows.into_shared())).tanh();
        let means = features.mean_axis(1).insert_axis(1);
        (features - means.cos()).square().mean_axis(0).log().mean()
    });
    f.unwrap()
}

#[test]
fn past_the_cache_budget_tiles_are_recomputed() {
    let _alone = alone();
    let rng = &mut seeded(2);
    // Repeating the rows leaves a mean unchanged. Their period is prime, so that no two tiles are alike.
    let (period, w, v) = (normal((1, 1009), rng), normal(128, rng), normal(128, rng));
    let repeated = Array2::from_shape_fn((1, 1009 * 270), |(_, n)| period[[0, n % 1009]]);
    assert!(8 * w.len() * repeated.len() > CACHE_BUDGET_BYTES);

    let derivatives = |f: Function| -> [Array1<f64>; 3] {
        let hessian = f.hessian_operator(&w).unwrap();
        [f.grad(&w).unwrap(), hessian.apply(&v).unwrap(), hessian.apply(&w).unwrap()]
    };
    let (found, peak) = peak_of(|| derivatives(two_sweeps(repeated)));
    assert!(peak < CACHE_BUDGET_BYTES / 8, "{peak} bytes");
    for (found, expected) in found.iter().flatten().zip(derivatives(two_sweeps(period)).iter().flatten()) {
        assert_relative_eq!(found, expected, epsilon = 1e-13, max_relative = 1e-10);
    }
}

#[test]
fn working_memory_does_not_grow_with_the_rows_when_a_short_axis_could_be_cut() {
    let _alone = alone();
    let (rows, w) = (normal((1, 200_000), &mut seeded(3)).into_shared(), normal((128, 1), &mut seeded(4)));
    let f = Function::trace([128, 1], |w| (w * Var::shared(rows)).tanh().softmax(1).square().sum()).unwrap();
    let (_, peak) = peak_of(|| f.hvp(&w, &w).unwrap());
    // Less than one whole row of an intermediate array for each thread.
    assert!(peak < 8 * 200_000 * rayon::current_num_threads(), "{peak} bytes");
}

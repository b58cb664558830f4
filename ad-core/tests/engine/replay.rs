//! Running one plan many times, on many threads.

use std::sync::LazyLock;

use ad_core::ndarray::{Array1, ArrayD, array};
use ad_core::random::{normal, seeded};
use ad_core::{Error, Function, LinearOperator, Plan, Var, gradients, stack};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::assert_close;

#[track_caller]
pub fn assert_same_bits(what: &str, run: impl Fn() -> Vec<ArrayD<f64>> + Sync) {
    static POOLS: LazyLock<[ThreadPool; 4]> = LazyLock::new(|| {
        [1, 2, 3, 8].map(|count| ThreadPoolBuilder::new().num_threads(count).build().unwrap())
    });
    let bits =
        |pool: &ThreadPool| pool.install(&run).iter().flatten().map(|x| x.to_bits()).collect::<Vec<_>>();
    let expected = bits(&POOLS[0]);
    for pool in &POOLS[1..] {
        assert!(bits(pool) == expected, "{} threads change {what}", pool.current_num_threads());
    }
}

/// The softmax loss of a linear model with a tanh, on enough rows to be tiled.
fn network() -> Function {
    let inputs = normal((12, 3001), &mut seeded(1));
    Function::trace([60], |w| {
        w.reshape([5, 12]).matmul(Var::constant(&inputs)).tanh().logsumexp_axis(0).sum()
    })
    .unwrap()
}

#[test]
fn large_factorisations_have_the_same_bits_for_any_number_of_threads() {
    let x = normal(vec![400, 130], &mut seeded(2));
    let plan = Plan::trace(&[x.shape()], |x| {
        let matrix = x[0].matmul(x[0].t()) + Var::eye(400);
        gradients(matrix.logdet_spd() + matrix.solve_spd(x[0]).square().sum(), x)
    });
    let plan = plan.unwrap();
    assert_same_bits("the gradient", || plan.run(&[x.view()]).unwrap());
}

#[test]
fn threads_can_share_a_function_and_an_operator() {
    let (f, x) = (network(), normal(60, &mut seeded(3)));
    let hessian = f.hessian_operator(&x).unwrap();
    (0..64).into_par_iter().for_each(|seed| {
        let v = normal(60, &mut seeded(seed));
        assert_close(&hessian.apply(&v).unwrap(), &f.hvp(&x, &v).unwrap(), "a product");
    });
}

#[test]
fn two_points_of_one_plan_do_not_mix() {
    let (f, rng) = (network(), &mut seeded(4));
    let points = [normal(60, rng), normal(60, rng)];
    let operators = points.each_ref().map(|x| f.hessian_operator(x).unwrap());
    for turn in [0, 1, 0, 1, 1, 0] {
        let v = normal(60, rng);
        assert_close(&operators[turn].apply(&v).unwrap(), &f.hvp(&points[turn], &v).unwrap(), "a product");
    }
}

#[test]
fn a_long_run_of_tiny_steps_matches_its_closed_form() {
    const STEPS: usize = 300;
    // Each step turns a point by θ, and a long array interrupts the run now and then. So f = 3 cos(300 θ).
    let f = Function::trace([1], |angle| {
        let (cos, sin) = (angle.at(0).cos(), angle.at(0).sin());
        let turn = stack(&[cos, -sin, sin, cos], 0).reshape([2, 2]);
        let step = |point: Var, index: usize| {
            let point = turn.matmul(point);
            if index % 70 == 69 {
                point.pad(0, 0, 40).square().sum().sqrt().recip() * 3.0 * point
            } else {
                point
            }
        };
        (0..STEPS).fold(Var::constant(&array![3.0, 0.0]), step).at(0)
    });
    let (f, x, n) = (f.unwrap(), array![0.013], STEPS as f64);
    assert_close(&f.grad(&x).unwrap(), &(-3.0 * n * (n * &x).sin()), "the gradient");
    let (hessian, curvature) = (f.hessian_operator(&x).unwrap(), -3.0 * n * n * (n * &x).cos());
    for v in [array![1.0], array![-2.5], array![0.5]] {
        assert_close(&f.hvp(&x, &v).unwrap(), &(&curvature * &v), "a product");
        assert_close(&hessian.apply(&v).unwrap(), &(&curvature * &v), "a product at a held point");
    }
}

#[test]
fn a_failed_run_leaves_a_held_point_usable() {
    let plan = Plan::trace_at_point(&[&[2]], &[&[2]], |x| {
        vec![(x[0].exp() * x[1]).diag().cholesky().diagonal().square() + x[0].cos()]
    });
    let held = plan.unwrap().hold(vec![array![0.0, 0.0].into_dyn().into_shared()]).unwrap();
    let run = |v: Array1<f64>| held.run(&[v.into_dyn().view()]);
    for _ in 0..2 {
        assert_eq!(run(array![1.0, -1.0]), Err(Error::NotPositiveDefinite { pivot: 1 }));
        assert!(run(array![f64::NAN, 1.0]).is_err());
        assert_eq!(run(array![4.0, 9.0]).unwrap(), [array![5.0, 10.0].into_dyn()]);
    }
}

#[test]
fn a_panic_in_a_users_function_reaches_the_caller_and_breaks_nothing() {
    let picky = |x: f64| if x == 77_777.0 { panic!("refused") } else { x };
    let f = Function::trace([100_000], |x| x.map("picky", picky, |_, y| y).sum()).unwrap();
    let run = std::panic::AssertUnwindSafe(|| f.value(&Array1::range(0.0, 1e5, 1.0)));
    assert!(std::panic::catch_unwind(run).is_err());
    assert_eq!(f.value(&Array1::ones(100_000)), Ok(1e5));
}

#[test]
fn one_bad_entry_in_any_tile_of_an_output_is_found() {
    for shape in [[1, 100_003], [100_003, 1], [3, 50_001], [50_001, 3]] {
        let plans = [|x: Var| x.log(), |x: Var| x.log().t()]
            .map(|f| Plan::trace(&[&shape], |x| vec![f(x[0])]).unwrap());
        for (plan, at) in
            plans.iter().flat_map(|plan| [0, 1, 2].map(|half| (plan, shape.map(|n| (n - 1) * half / 2))))
        {
            let mut x = ad_core::ndarray::Array2::ones(shape);
            x[at] = -1.0;
            let error = plan.run(&[x.view().into_dyn()]).unwrap_err().to_string();
            assert!(error.contains("`log`") && error.contains("NaN"), "{shape:?} at {at:?}: {error}");
        }
    }
}

use std::ops::{ControlFlow, Range};

use ad_core::ndarray::{Array1, Array2, ArrayRef1, array};
use ad_core::optim::*;
use ad_core::random::{RngExt, seeded};
use ad_core::{Error, Result};

use crate::{assert_close, assert_refused, with_spectrum};

fn rosenbrock(x: &ArrayRef1<f64>) -> Result<(f64, Array1<f64>)> {
    let (mut value, mut gradient) = (0.0, Array1::zeros(x.len()));
    for i in 1..x.len() {
        let (bend, offset) = (x[i] - x[i - 1].powi(2), 1.0 - x[i - 1]);
        value += 100.0 * bend * bend + offset * offset;
        gradient[i] += 200.0 * bend;
        gradient[i - 1] -= 400.0 * bend * x[i - 1] + 2.0 * offset;
    }
    Ok((value, gradient))
}

#[test]
fn lbfgs_solves_rosenbrock_in_few_evaluations() {
    for (start, most) in [(array![-1.2, 1.0], 55), (Array1::zeros(30), 220)] {
        let minimum =
            Lbfgs { gradient_tolerance: 1e-8, ..Default::default() }.minimize(rosenbrock, &start).unwrap();
        assert!(minimum.converged() && minimum.evaluations <= most, "{} evaluations", minimum.evaluations);
        assert_close(&minimum.x, &Array1::ones(start.len()), 1e-8);
    }
}

#[test]
fn lbfgs_does_not_depend_on_the_units() {
    let a = with_spectrum(&Array1::linspace(0.0, 6.0, 25).exp(), 0);
    let lbfgs = Lbfgs { gradient_tolerance: 0.0, value_tolerance: 0.0, ..Default::default() };
    for (height, width) in
        [(1.0, 1.0), (1e12, 1.0), (1e-12, 1.0), (1.0, 1e8), (1.0, 1e-8), (1e170, 1.0), (1e-170, 1.0)]
    {
        let objective = |x: &ArrayRef1<f64>| {
            let gap = x / width - 1.0;
            let slope = a.dot(&gap);
            Ok((height * (3.0 + 0.5 * gap.dot(&slope)), slope * height / width))
        };
        let minimum = lbfgs.minimize(objective, &Array1::zeros(25)).unwrap();
        assert!(minimum.converged() && minimum.evaluations < 200, "{minimum:?}");
        assert_close(&(minimum.x / width), &Array1::ones(25), 1e-7);
    }
}

/// Each parameter has a unit of its own, over twenty orders of magnitude, and the objective over forty.
#[test]
fn lbfgs_converges_only_at_the_minimum_whatever_the_units() {
    let rng = &mut seeded(0);
    for case in 0..48 {
        let dim = 2 + case % 9;
        let mut powers =
            |range: Range<f64>| Array1::from_shape_fn(dim, |_| 10f64.powf(rng.random_range(range.clone())));
        let (values, units, height) = (powers(0.0..4.0), powers(-10.0..10.0), powers(-20.0..20.0)[0]);
        let a = if case % 2 == 0 { Array2::from_diag(&values) } else { with_spectrum(&values, case as u64) };
        let (floor, start) = ((case / 2 % 2) as f64, 3.0 * (case / 4 % 2) as f64 * &units);
        let objective = |x: &ArrayRef1<f64>| {
            let gap = &x.view() / &units - 1.0;
            let slope = a.dot(&gap);
            Ok((height * (floor + 0.5 * gap.dot(&slope)), slope * height / &units))
        };
        let minimum = Lbfgs::default().minimize(objective, &start).unwrap();
        assert!(minimum.converged(), "case {case}: {minimum:?}");
        assert_close(&(minimum.x / &units), &Array1::ones(dim), 1e-4);
    }
}

#[test]
fn lbfgs_leaves_a_plateau_and_converges_on_a_minimum_of_zero() {
    // At x = 25 the slope of 1 + (1 − 2e⁻ˣ)² is 10⁻¹⁰.
    let plateau = |x: &ArrayRef1<f64>| {
        let tail = 2.0 * (-x[1]).exp();
        Ok((1.0 + x[0] * x[0] + (1.0 - tail).powi(2), array![2.0 * x[0], 2.0 * (1.0 - tail) * tail]))
    };
    let minimum = Lbfgs::default().minimize(plateau, &array![3.3, 25.0]).unwrap();
    assert!(minimum.converged() && (minimum.x[1] - 2f64.ln()).abs() < 1e-4, "{minimum:?}");

    let quartic = |x: &ArrayRef1<f64>| Ok((x.powi(4).sum(), 4.0 * x.powi(3)));
    let minimum = Lbfgs::default().minimize(quartic, &array![1.0, -2.3]).unwrap();
    assert!(minimum.converged() && minimum.value < 1e-30, "{minimum:?}");
    let minimum = Lbfgs::default().minimize(rosenbrock, &array![-1.2, 1.0]).unwrap();
    assert!(minimum.converged() && minimum.evaluations < 70 && minimum.value < 1e-20, "{minimum:?}");
}

#[test]
fn adam_does_not_depend_on_the_objectives_unit() {
    for height in [1e-170, 1e-12, 1e170] {
        let adam = Adam { learning_rate: 0.1, epsilon: 1e-8 * height, ..Default::default() };
        let objective = |x: &ArrayRef1<f64>| Ok((height * (x - 2.0).pow2().sum(), 2.0 * height * (x - 2.0)));
        let minimum = adam.minimize(objective, &array![0.0, 5.0]).unwrap();
        assert!(minimum.converged());
        assert_close(&minimum.x, &array![2.0, 2.0], 1e-8);
    }
}

#[test]
fn lbfgs_backs_off_where_the_objective_fails() {
    // Σ 50x − log x, least at x = 0.02. One form fails outside its domain, and the other gives NaN.
    let barrier = |x: &ArrayRef1<f64>| Ok(((50.0 * x - x.ln()).sum(), 50.0 - x.recip()));
    let failing = |x: &ArrayRef1<f64>| match x.iter().position(|&x| x <= 0.0) {
        Some(pivot) => Err(Error::NotPositiveDefinite { pivot }),
        None => barrier(x),
    };
    let start = array![0.3, 5.0, 40.0];
    for minimum in [Lbfgs::default().minimize(barrier, &start), Lbfgs::default().minimize(failing, &start)] {
        let minimum = minimum.unwrap();
        assert!(minimum.converged(), "{minimum:?}");
        assert_close(&minimum.x, &Array1::from_elem(3, 0.02), 1e-6);
    }
    assert_refused(Lbfgs::default().minimize(failing, &-start), "pivot 0");
}

#[test]
fn lbfgs_claims_no_convergence_that_it_did_not_reach() {
    let lbfgs = Lbfgs { max_iterations: 200, ..Default::default() };
    let wrong_gradient = lbfgs.minimize(|x| Ok((x.dot(x), -2.0 * x)), &array![1.0]).unwrap();
    assert_eq!((wrong_gradient.stop, wrong_gradient.value), (Stop::LineSearchFailed, 1.0));
    let cliff = |x: &ArrayRef1<f64>| Ok((if x[0] > 0.0 { 1.0 + x[0] } else { f64::NAN }, array![1.0]));
    assert!(!lbfgs.minimize(cliff, &array![3.0]).unwrap().converged());
    assert!(!lbfgs.minimize(|x| Ok((x[0], array![1.0])), &array![0.0]).unwrap().converged());
    let short = Lbfgs { max_iterations: 3, ..lbfgs }.minimize(rosenbrock, &array![-1.2, 1.0]).unwrap();
    assert_eq!((short.stop, short.iterations), (Stop::MaxIterations, 3));
}

#[test]
fn a_callback_sees_every_iterate_and_can_stop_the_run() {
    let mut seen = Vec::new();
    let mut watch = |progress: &Progress| {
        seen.push(progress.iteration);
        assert_eq!(progress.value, rosenbrock(progress.x).unwrap().0);
        if progress.iteration == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let start = array![-1.2, 1.0];
    assert_eq!(
        Lbfgs::default().minimize_with(rosenbrock, &start, &mut watch).unwrap().stop,
        Stop::Interrupted
    );
    assert_eq!(
        Adam::default().minimize_with(rosenbrock, &start, &mut watch).unwrap().stop,
        Stop::Interrupted
    );
    assert_eq!(seen, [0, 1, 2, 0, 1, 2]);
}

#[test]
fn adam_follows_its_formula_and_converges() {
    let adam = Adam { learning_rate: 0.1, beta1: 0.5, beta2: 0.75, epsilon: 1e-300, ..Default::default() };
    let (mut state, mut x) = (adam.start(1).unwrap(), array![0.0]);
    state.step(&mut x, &array![4.0]).unwrap();
    state.step(&mut x, &array![-1.0]).unwrap();
    // m̂ = (1 − 0.5) / 0.75, and v̂ = (3 + 0.25) / 0.4375.
    approx::assert_relative_eq!(x[0], -0.1 - 0.1 * (0.5 / 0.75) / (3.25f64 / 0.4375).sqrt(), epsilon = 1e-15);

    let adam = Adam { learning_rate: 0.1, ..Default::default() };
    let minimum =
        adam.minimize(|x| Ok(((x - 2.0).pow2().sum(), 2.0 * (x - 2.0))), &array![0.0, 5.0]).unwrap();
    assert_eq!(minimum.stop, Stop::GradientTolerance);
    assert_close(&minimum.x, &array![2.0, 2.0], 1e-8);
}

#[test]
fn bad_input_is_refused() {
    let (adam, lbfgs, start) = (Adam::default(), Lbfgs::default(), array![0.0, 0.0]);
    assert!(lbfgs.minimize(rosenbrock, &Array1::zeros(0)).unwrap().converged());
    assert_refused(lbfgs.minimize(rosenbrock, &array![f64::NAN]), "starting point");
    assert_refused(lbfgs.minimize(|_| Ok((0.0, array![1.0])), &start), "shape");
    assert_refused(Lbfgs { history: 0, ..lbfgs }.minimize(rosenbrock, &start), "history");
    let fails_later =
        |x: &ArrayRef1<f64>| if x[0] == 0.0 { rosenbrock(x) } else { Err(Error::invalid("x", "no")) };
    assert_refused(lbfgs.minimize(fails_later, &start), "x: no");
    assert_refused(adam.minimize(|x| Ok((f64::NAN, x.to_owned())), &start), "NaN");
    assert_refused(Adam { beta2: 1.0, ..adam }.start(2), "beta2");
    let (mut state, mut x) = (adam.start(2).unwrap(), start.clone());
    assert_refused(state.step(&mut x, &array![1.0]), "shape");
    assert_refused(state.step(&mut x, &array![1.0, f64::INFINITY]), "entry 1");
    assert_refused(state.set_learning_rate(-1.0), "learning_rate");
    assert_eq!(x, start);
}

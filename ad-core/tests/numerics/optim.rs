use std::ops::ControlFlow;

use ad_core::ndarray::{Array1, ArrayRef1, array};
use ad_core::optim::*;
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
        let minimum = Lbfgs::default().minimize(rosenbrock, &start).unwrap();
        assert_eq!(minimum.stop, Stop::GradientTolerance);
        assert!(minimum.evaluations <= most, "{} evaluations", minimum.evaluations);
        assert_close(&minimum.x, &Array1::ones(start.len()), 1e-8);
    }
}

#[test]
fn lbfgs_does_not_depend_on_the_units() {
    let a = with_spectrum(&Array1::linspace(0.0, 6.0, 25).exp(), 0);
    let lbfgs = Lbfgs { gradient_tolerance: 0.0, value_tolerance: 0.0, ..Default::default() };
    for (height, width) in [(1.0, 1.0), (1e12, 1.0), (1e-12, 1.0), (1.0, 1e8), (1.0, 1e-8)] {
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

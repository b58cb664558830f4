//! The study, its training and the attribution of the residual.

mod attribution;
mod budget;
mod gauss_newton;
mod influence;
mod measures;
mod measuring;
mod single;
mod training;

use curvature::ad_core::random::{normal, seeded};
use curvature::compare::Measurement;
use curvature::ndarray::{Array1, ArrayRef2};
use curvature::{Activation, Loss, Mlp, Problem};

/// A four-class problem on 40 rows, for a tanh network of 83 parameters, with starting parameters.
fn classifier() -> (Problem, Array1<f64>) {
    let rng = &mut seeded(1);
    let mlp = Mlp::new([3, 6, 5, 4], Activation::Tanh).unwrap();
    let classes = Array1::from_shape_fn(40, |row| (row % 4) as f64);
    (Problem::new(&mlp.model(), Loss::Softmax, &normal((40, 3), rng), &classes).unwrap(), mlp.init(rng))
}

fn frobenius(matrix: &ArrayRef2<f64>) -> f64 {
    matrix.pow2().sum().sqrt()
}

#[track_caller]
fn assert_exact(found: Measurement, expected: f64) {
    assert!(found.is_exact(), "{found:?}");
    approx::assert_relative_eq!(found.value, expected, epsilon = 1e-13, max_relative = 1e-11);
}

/// An estimate is within four of its standard errors of the exact figure.
#[track_caller]
fn assert_covers(estimate: Measurement, exact: Measurement) {
    let margin = 4.0 * estimate.standard_error.unwrap();
    assert!((estimate.value - exact.value).abs() <= margin + 1e-12, "{estimate} against {exact}");
}

//! The Laplace approximation, against Bayesian linear regression, dense algebra and laplace-torch.

mod exact;
mod laplace_torch;
mod predictions;
mod structures;
mod tuning;
mod uses;

use curvature::ad_core::optim::Lbfgs;
use curvature::ad_core::random::{normal, seeded};
use curvature::ndarray::{Array1, Array2, ArrayRef, Dimension};
use curvature::{Activation, Loss, Mlp, Point, Problem, Result};

/// Inputs with three columns, and targets for three outputs that suit the loss.
fn data(loss: &Loss, rows: usize) -> (Array2<f64>, Array2<f64>) {
    let inputs = normal((rows, 3), &mut seeded(0));
    let signal = inputs.sin() + 0.3 * normal((rows, 3), &mut seeded(1));
    let targets = match loss {
        Loss::Logistic => signal.mapv(|y| f64::from(y > 0.0)),
        Loss::Softmax => {
            Array2::from_shape_fn((rows, 1), |(n, _)| (2.0 * signal[[n, 0]].abs()).floor() % 3.0)
        }
        _ => signal,
    };
    (inputs, targets)
}

/// A 3-4-3 network on 30 rows, and parameters that are not trained.
fn network(loss: Loss) -> (Problem, Array1<f64>) {
    let (mlp, (inputs, targets)) = (Mlp::new([3, 4, 3], Activation::Tanh).unwrap(), data(&loss, 30));
    (Problem::new(&mlp.model(), loss, &inputs, &targets).unwrap(), mlp.init(&mut seeded(2)))
}

fn trained(problem: &Problem, start: &Array1<f64>) -> Point {
    let minimum = Lbfgs::default().minimize(|params| problem.at(params)?.value_and_grad(), start).unwrap();
    problem.at(&minimum.x).unwrap()
}

#[track_caller]
fn assert_close<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>, tolerance: f64) {
    assert_eq!(found.shape(), expected.shape());
    let error = ((found - expected).pow2().sum() / expected.pow2().sum()).sqrt();
    assert!(error <= tolerance, "relative error {error:e}");
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(words), "{message}");
}

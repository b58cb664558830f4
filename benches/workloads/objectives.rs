//! Objectives that are not networks. Data are D × N, with the long axis last.

use curvlab::ad_core::ndarray::Array1;
use curvlab::ad_core::{Function, Layout, Params, Var};

use crate::inputs::Inputs;
use crate::suite::{Job, Result, Suite, call};

/// A function, and the point at which it is differentiated.
type Objective = (Function, Array1<f64>);

pub fn add(suite: &mut Suite) {
    // Sizes are [rows, columns, clusters].
    suite.add("mixture_small", |i| mixture(i, [500, 2, 3]), &[GRAD, HVP]);
    suite.add("mixture_large", |i| mixture(i, [100_000, 16, 32]), &[GRAD, HVP]);
    suite.add("kmeans_small", |i| kmeans(i, [500, 2, 3]), &[GRAD, HVP]);
    suite.add("kmeans_large", |i| kmeans(i, [100_000, 16, 32]), &[GRAD, HVP]);
    suite.add("logsumexp_small", |i| logsumexp(i, 1000), &[GRAD, HVP]);
    suite.add("logsumexp_large", |i| logsumexp(i, 1_000_000), &[GRAD, HVP]);
    suite.add("ode_small", |i| pendulums(i, 2, 1000), &[GRAD, HVP]);
    suite.add("ode_large", |i| pendulums(i, 16, 5000), &[GRAD, HVP]);
}

const GRAD: Job<Objective> = ("grad", |(f, x), _| call(move || Ok(f.value_and_grad(&x)?)));
const HVP: Job<Objective> = ("hvp", |(f, x), _| call(move || Ok(f.hvp(&x, &x)?)));

fn trace(inputs: &mut Inputs, layout: Layout, f: impl FnOnce(&Params) -> Var) -> Result<Objective> {
    Ok((Function::trace_named(&layout, f)?, inputs.parameters(&layout)?))
}

/// The log-likelihood of a mixture of normals with diagonal covariances, up to a constant.
fn mixture(inputs: &mut Inputs, [rows, columns, clusters]: [usize; 3]) -> Result<Objective> {
    let x = inputs.normal("x", (columns, inputs.rows(rows)))?;
    let shape = [clusters, columns];
    trace(inputs, Layout::new().with("logit", [clusters]).with("mean", shape).with("log_scale", shape), |p| {
        let (x, logit, mean, log_scale) =
            (Var::constant(&x), p.get("logit"), p.get("mean"), p.get("log_scale"));
        let precision = (-2.0 * log_scale).exp();
        let offset = logit - logit.logsumexp() - (log_scale + 0.5 * precision * mean.square()).sum_axis(1);
        let joint =
            (precision * mean).matmul(x) - (0.5 * precision).matmul(x.square()) + offset.insert_axis(1);
        joint.logsumexp_axis(0).sum()
    })
}

/// Σₙ minₖ ‖xₙ − cₖ‖², less the constant Σₙ ‖xₙ‖².
fn kmeans(inputs: &mut Inputs, [rows, columns, clusters]: [usize; 3]) -> Result<Objective> {
    let x = inputs.normal("x", (columns, inputs.rows(rows)))?;
    trace(inputs, Layout::new().with("centre", [clusters, columns]), |p| {
        let (x, centre) = (Var::constant(&x), p.get("centre"));
        let closeness = (2.0 * centre).matmul(x) - centre.square().sum_axis(1).insert_axis(1);
        -closeness.max_axis(0).sum()
    })
}

fn logsumexp(inputs: &mut Inputs, count: usize) -> Result<Objective> {
    trace(inputs, Layout::new().with("x", [count]), |p| p.get("x").logsumexp())
}

/// The squared size at time 2 of the state of q″ = −(I + K) sin q − 0.1 q′, by semi-implicit Euler steps.
fn pendulums(inputs: &mut Inputs, count: usize, steps: usize) -> Result<Objective> {
    inputs.draw("steps", |_| Ok(Array1::from_elem(1, steps as f64)))?;
    trace(inputs, Layout::new().with("angle", [count]).with("coupling", [count, count]), |p| {
        let (step, stiffness) = (2.0 / steps as f64, Var::eye(count) + p.get("coupling"));
        let (mut angle, mut speed) = (p.get("angle"), Var::zeros([count]));
        for _ in 0..steps {
            speed = speed - step * (stiffness.matmul(angle.sin()) + 0.1 * speed);
            angle += step * speed;
        }
        angle.square().sum() + speed.square().sum()
    })
}

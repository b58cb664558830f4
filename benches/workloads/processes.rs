//! Gaussian processes, and Bayesian linear regression.

use curvlab::ad_core::ndarray::{Array1, Array2, Axis};
use curvlab::ad_core::random::normal;
use curvlab::gp::{
    DiagonalNatural, FullNatural, Gp, Jitter, Kernel, Likelihood, LinearRegression, Mean, Normal, Objective,
};

use crate::inputs::Inputs;
use crate::suite::{Job, Result, Suite, call};

const NOISE: f64 = 0.1;

pub fn add(suite: &mut Suite) {
    // Sizes are [rows, input columns, inducing points].
    suite.add("svgp_tiny", |i| svgp(i, [200, 1, 15]), &[GRAD, PREDICT]);
    suite.add("svgp", |i| svgp(i, [1024, 8, 256]), &[GRAD]);
    suite.add("sgpr", |i| sgpr(i, Kernel::rbf(), [10_000, 8, 256]), &[GRAD, PREDICT]);
    suite.add("exact", |i| exact(i, [2000, 8]), &[GRAD, PREDICT]);
    suite.add("exact_small", |i| exact(i, [100, 2]), &[GRAD, PREDICT]);
    suite.add("matern_small", |i| sgpr(i, Kernel::matern52(), [200, 2, 15]), &[GRAD]);
    suite.add("matern_large", |i| sgpr(i, Kernel::matern52(), [10_000, 8, 256]), &[GRAD]);
    suite.add("summed_small", |i| sgpr(i, Kernel::rbf() + Kernel::matern32(), [200, 2, 15]), &[GRAD]);
    suite.add("summed_large", |i| sgpr(i, Kernel::rbf() + Kernel::matern32(), [10_000, 8, 256]), &[GRAD]);
    suite.add("bernoulli_small", |i| bernoulli(i, [200, 2, 15]), &[NATURAL_STEP]);
    suite.add("bernoulli_large", |i| bernoulli(i, [10_000, 8, 256]), &[NATURAL_STEP]);
    suite.add("linear_small", |i| features(i, 200, 20), &[FULL_UPDATE, DIAGONAL_UPDATE]);
    suite.add("linear_large", |i| features(i, 10_000, 512), &[FULL_UPDATE, DIAGONAL_UPDATE]);
}

const GRAD: Job<Process> =
    ("grad", |Process { objective, .. }, _| call(move || Ok(objective.value_and_grad(objective.start())?)));

/// The mean and variance at as many new rows as there are old ones, from a model that is already conditioned.
const PREDICT: Job<Process> = ("predict", |Process { objective, shape }, inputs| {
    let (model, x) = (objective.model(objective.start())?, inputs.normal("x_new", shape)?);
    call(move || Ok(model.predict(&x).map(|prediction| (prediction.mean, prediction.variance))?))
});

/// One step of length ½ on q, and the objective after it, which decides whether the step stands.
const NATURAL_STEP: Job<Process> = ("natural_step", |Process { objective, .. }, _| {
    call(move || {
        let mut parameters = objective.start().clone();
        Ok((objective.natural_step(&mut parameters, 0.5)?.objective, parameters))
    })
});

const FULL_UPDATE: Job<Data> = ("full_update", |data, _| {
    let prior = LinearRegression::full(FullNatural::isotropic(data.0.ncols(), 1.0)?, NOISE)?;
    call(move || posterior_mean(prior.clone(), &data))
});

const DIAGONAL_UPDATE: Job<Data> = ("diagonal_update", |data, _| {
    let prior = LinearRegression::diagonal(DiagonalNatural::isotropic(data.0.ncols(), 1.0)?, NOISE)?;
    call(move || posterior_mean(prior.clone(), &data))
});

fn posterior_mean(mut model: LinearRegression, (x, y): &Data) -> Result<Array1<f64>> {
    model.update(x, y)?;
    Ok(model.mean().clone())
}

type Data = (Array2<f64>, Array1<f64>);

struct Process {
    objective: Objective,
    /// Of the inputs.
    shape: (usize, usize),
}

impl Process {
    fn new(gp: Gp, kernel: Kernel, (x, y): Data) -> Result<Self> {
        let lengths = vec![0.5f64.exp(); x.ncols()];
        let kernel = kernel.with_each("length_scale", &lengths)?.with("variance", 1.0)?;
        Ok(Self { objective: gp.kernel(kernel).mean(Mean::zero()).objective(&x, &y)?, shape: x.dim() })
    }
}

fn exact(inputs: &mut Inputs, [rows, columns]: [usize; 2]) -> Result<Process> {
    Process::new(noisy(Gp::exact())?, Kernel::rbf(), sine(inputs, rows, columns, |y| y)?)
}

fn sgpr(inputs: &mut Inputs, kernel: Kernel, [rows, columns, points]: [usize; 3]) -> Result<Process> {
    let gp = sparse(inputs, noisy(Gp::sgpr())?, points, columns)?;
    Process::new(gp, kernel, sine(inputs, rows, columns, |y| y)?)
}

fn svgp(inputs: &mut Inputs, [rows, columns, points]: [usize; 3]) -> Result<Process> {
    let gp = noisy(variational(inputs, points, columns)?)?;
    Process::new(gp, Kernel::rbf(), sine(inputs, rows, columns, |y| y)?)
}

fn bernoulli(inputs: &mut Inputs, [rows, columns, points]: [usize; 3]) -> Result<Process> {
    let gp = variational(inputs, points, columns)?.likelihood(Likelihood::bernoulli());
    Process::new(gp, Kernel::rbf(), sine(inputs, rows, columns, |y| f64::from(y > 0.0))?)
}

fn noisy(gp: Gp) -> Result<Gp> {
    Ok(gp.likelihood(Likelihood::gaussian().with("noise", NOISE)?))
}

fn sparse(inputs: &mut Inputs, gp: Gp, points: usize, columns: usize) -> Result<Gp> {
    Ok(gp.inducing_points(&inputs.normal("z", (points, columns))?).jitter(Jitter::Absolute(1e-6)))
}

fn variational(inputs: &mut Inputs, points: usize, columns: usize) -> Result<Gp> {
    let q = Normal::new(Array1::from_elem(points, 0.1), 0.9 * Array2::eye(points))?;
    sparse(inputs, Gp::svgp().q(q), points, columns)
}

/// y = link(sin Σx + 0.3ε).
pub fn sine(inputs: &mut Inputs, rows: usize, columns: usize, link: fn(f64) -> f64) -> Result<Data> {
    let x = inputs.normal("x", (inputs.rows(rows), columns))?;
    let y =
        inputs.draw("y", |rng| Ok((x.sum_axis(Axis(1)).sin() + 0.3 * normal(x.nrows(), rng)).mapv(link)))?;
    Ok((x, y))
}

/// Correlated features: a random tanh layer on eight columns.
fn features(inputs: &mut Inputs, rows: usize, count: usize) -> Result<Data> {
    let (x, y) = sine(inputs, rows, 8, |y| y)?;
    Ok((inputs.draw("features", |rng| Ok(x.dot(&normal((8, count), rng)).tanh()))?, y))
}

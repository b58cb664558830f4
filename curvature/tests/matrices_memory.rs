//! No matrix-free or diagonal quantity holds the per-sample Jacobians. One test, since the allocator counts all.

use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, ArrayD, Axis, concatenate};
use ad_core::random::{normal, seeded};
use ad_core::{CACHE_BUDGET_BYTES, Layout, LinearOperator, Var, evaluate};
use curvature::nn::{Conv2d, conv2d, layer_norm};
use curvature::{Activation, Batch, Loss, Mlp, Model, Problem, Result, Source};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const CLASSES: usize = 40;

/// A shared weight, two arrays with no structure, and a dense layer.
fn convolutional() -> Model {
    let layout = Layout::new().with("kernel", [4, 1, 3, 3]).with("gain", [4]).with("shift", [4]);
    Model::new(layout.with("weight", [CLASSES, 64]), |p, image| {
        let features = conv2d(image, p.get("kernel"), None, Conv2d::default());
        p.get("weight").matmul(layer_norm(features, p.get("gain"), p.get("shift")).tanh().flatten())
    })
}

fn assert_lean(model: &Model, inputs: &ArrayD<f64>) -> Result<()> {
    let (rows, rng) = (inputs.shape()[0], &mut seeded(1));
    let problem = Problem::new(model, Loss::Softmax, inputs, &Array1::zeros(rows))?;
    let (here, v) = (problem.at(&(0.1 * normal(problem.dim(), rng)))?, normal(problem.dim(), rng));
    let (start, jacobians) = (HEAP.current_usage(), 8 * rows * CLASSES * problem.dim());
    HEAP.reset_peak_usage();
    let check = |what: &str| {
        let peak = HEAP.peak_usage().saturating_sub(start);
        assert!(peak < jacobians / 20, "{what} took {peak} bytes, and the Jacobians take {jacobians}");
    };
    let factored = [here.ggn(), here.empirical_fisher(), here.monte_carlo_fisher(2, rng)?];
    for matrix in &factored {
        matrix.ekfac()?;
        check(&format!("KFAC or EKFAC of {matrix:?}"));
    }
    let term = here.residual_term(&problem.parts()[problem.parts().len() / 2])?;
    for matrix in factored.into_iter().chain([here.hessian(), here.residual(), term]) {
        matrix.apply(&v)?;
        matrix.diagonal()?;
        check(&format!("a product or the diagonal of {matrix:?}"));
    }
    Ok(())
}

/// The exact Hessian diagonal takes one tangent for each unit of a layer, and must not hold them all at once.
fn assert_lean_in_width() -> Result<()> {
    const WIDTH: usize = 512;
    const ROWS: usize = 64;
    let (mlp, rng) = (Mlp::new([4, WIDTH, 1], Activation::Tanh)?, &mut seeded(2));
    let problem = Problem::new(&mlp.model(), Loss::Squared, &normal((ROWS, 4), rng), &normal(ROWS, rng))?;
    let start = HEAP.current_usage();
    HEAP.reset_peak_usage();
    problem.at(&mlp.init(rng))?.hessian().diagonal()?;
    let (peak, tangents) = (HEAP.peak_usage().saturating_sub(start), 8 * WIDTH * WIDTH * ROWS);
    assert!(peak < tangents / 4, "the diagonal took {peak} bytes, and all the tangents take {tangents}");
    Ok(())
}

/// This many batches of one shape, made when they are read.
struct Generated(u64);

impl Source for Generated {
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Batch>> + '_>> {
        Ok(Box::new(
            (0..self.0).map(|seed| Batch::new(&normal((500, 20), &mut seeded(seed)), &Array1::zeros(500))),
        ))
    }

    fn keep_bytes(&self) -> usize {
        0
    }
}

/// The product of a Monte Carlo Fisher, and the most memory that it took.
fn product(width: usize, source: impl Source + 'static) -> Result<(Array1<f64>, usize)> {
    let (mlp, start) = (Mlp::new([20, width, 1], Activation::Tanh)?, HEAP.current_usage());
    HEAP.reset_peak_usage();
    let here = Problem::from_source(&mlp.model(), Loss::Squared, source)?.at(&mlp.init(&mut seeded(0)))?;
    let product = here.monte_carlo_fisher(1, &mut seeded(0))?.apply(here.params())?;
    Ok((product, HEAP.peak_usage().saturating_sub(start)))
}

fn assert_lean_in_batches() -> Result<()> {
    let (peak, data) = (product(4, Generated(100))?.1, 8 * 100 * 500 * 20);
    assert!(peak < data / 2, "a product took {peak} bytes, and the data take {data}");
    // The hidden layers of these batches take twice the budget. The rows repeat, so the draws must go on counting.
    let (width, batch) = (2048, Generated(1).batches()?.next().unwrap()?);
    let (held, peak) = product(width, vec![batch; 2 * CACHE_BUDGET_BYTES / (8 * 500 * width)])?;
    assert!(
        (CACHE_BUDGET_BYTES / 2..CACHE_BUDGET_BYTES * 5 / 4).contains(&peak),
        "held work took {peak} bytes"
    );
    let rows = normal((500, 20), &mut seeded(0));
    let all = concatenate(Axis(0), &vec![rows.view(); 2 * CACHE_BUDGET_BYTES / (8 * 500 * width)]).unwrap();
    let whole = product(width, vec![Batch::new(&all, &Array1::zeros(all.nrows()))?])?.0;
    assert!(norm(&(&held - &whole)) < 1e-12 * norm(&whole));
    Ok(())
}

#[test]
fn products_diagonals_and_kronecker_factors_need_far_less_than_the_jacobians() -> Result<()> {
    // Each thread has scratch memory, and a packing buffer that faer reserves on its first large product.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    pool.broadcast(|_| evaluate(|| [Var::eye(40).matmul(Var::eye(40).sin())]));
    pool.install(|| {
        let rng = &mut seeded(0);
        assert_lean(&Mlp::new([30, 40, CLASSES], Activation::Tanh)?.model(), &normal(vec![1500, 30], rng))?;
        assert_lean_in_width()?;
        assert_lean_in_batches()?;
        assert_lean(&convolutional(), &normal(vec![1500, 1, 6, 6], rng))
    })
}

//! How does each trace and diagonal estimator's error fall with its products, and does it know its own error?

use curvlab::ad_core::linalg::symmetric_eigenvalues;
use curvlab::ad_core::random::{normal, seeded};
use curvlab::ad_core::{LinearOperator, Result};
use curvlab::curvature::estimate::{
    Estimate, hutchinson_hessian_diag, hutchinson_trace, hutchpp_trace, xdiag, xtrace,
};
use curvlab::curvature::{Activation, Loss, Mlp, Problem};
use curvlab::ndarray::Array1;
use curvlab::plot::{Figure, Plot, Scale, Series, Table};

const PRODUCTS: [usize; 5] = [12, 24, 48, 96, 192];
const SEEDS: u64 = 40;

/// A name; one run's squared error and squared standard error, for a budget and a seed; and the variance in theory.
type Estimator<'a> = (&'a str, &'a dyn Fn(usize, u64) -> Result<[f64; 2]>, &'a dyn Fn(usize) -> f64);

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    // The GGN of a small network. It is made dense so that the truth is known; the estimators need only products.
    let (mlp, rng) = (Mlp::new([4, 16, 16, 1], Activation::Tanh)?, &mut seeded(0));
    let inputs = normal((400, 4), rng);
    let problem = Problem::new(&mlp.model(), Loss::Squared, &inputs, &inputs.column(0).sin())?;
    let a = problem.at(&mlp.init(rng))?.ggn().to_dense()?;
    let (trace, diagonal, eigenvalues) = (a.diag().sum(), a.diag(), symmetric_eigenvalues(&a)?);

    // Hutchinson's variance is exact. A sketch's is that with the k greatest eigenvalues removed, which is ideal.
    let plain = |m: usize| (a.pow2().sum() - diagonal.pow2().sum()) / m as f64;
    let tail = |k: usize| eigenvalues.iter().rev().skip(k).map(|x| x * x).sum::<f64>() / k as f64;
    let of_trace = |t: Estimate| [(t.value - trace).powi(2), t.standard_error.powi(2)];
    let of_diagonal =
        |d: Estimate<Array1<f64>>| [(d.value - diagonal).pow2().sum(), d.standard_error.pow2().sum()];
    let traces: [Estimator; 3] = [
        ("Hutchinson", &|m, seed| hutchinson_trace(&a, m, &mut seeded(seed)).map(of_trace), &|m| {
            2.0 * plain(m)
        }),
        ("Hutch++", &|m, seed| hutchpp_trace(&a, m, &mut seeded(seed)).map(of_trace), &|m| 2.0 * tail(m / 3)),
        ("XTrace", &|m, seed| xtrace(&a, m, &mut seeded(seed)).map(of_trace), &|m| 2.0 * tail(m / 2)),
    ];
    let diagonals: [Estimator; 2] = [
        ("Hutchinson", &|m, seed| hutchinson_hessian_diag(&a, m, &mut seeded(seed)).map(of_diagonal), &plain),
        ("XDiag", &|m, seed| xdiag(&a, m, &mut seeded(seed)).map(of_diagonal), &|m| tail(m / 2)),
    ];

    let mut table =
        Table::new(["quantity", "estimator", "products", "relative error", "its own figure", "theory"]);
    let mut plots = Vec::new();
    let size = diagonal.pow2().sum().sqrt();
    for (quantity, size, estimators) in [("trace", trace, &traces[..]), ("diagonal", size, &diagonals[..])] {
        let title = format!("The {quantity} (dashed: theory)");
        let mut plot = Plot::new(title, Scale::log("products"), Scale::log("relative error"));
        for &(name, run, variance) in estimators {
            let (mut errors, theory) = (Vec::new(), PRODUCTS.map(|m| variance(m).sqrt() / size));
            for (m, theory) in PRODUCTS.into_iter().zip(theory) {
                let runs = (0..SEEDS).map(|seed| run(m, seed)).collect::<Result<Vec<_>>>()?;
                let [error, claimed] =
                    [0, 1].map(|i| (runs.iter().map(|run| run[i]).sum::<f64>() / SEEDS as f64).sqrt() / size);
                table.row(quantity).cell(name).cell(m).cells([error, claimed, theory]);
                errors.push(error);
            }
            let products = PRODUCTS.map(|m| m as f64);
            plot.add(Series::marked_line(products, errors).label(name));
            plot.add(Series::line(products, theory).dashed().label(name));
        }
        plots.push(plot);
    }
    println!("A GGN of {} parameters; root mean squares over {SEEDS} seeds.\n\n{table}", a.nrows());
    println!("\nFigure: {}", Figure::new(plots).save("estimators")?.display());
    Ok(())
}

//! Can the empirical Fisher stand in for the GGN?
//!
//! Only where the residuals are distributed as the loss assumes. A line is fitted with the squared loss, which
//! assumes noise of variance 1. The empirical Fisher weights each row by its squared residual, so it is off by the
//! noise's variance, and it changes shape when the noise varies with x or the line is not yet fitted. The Monte Carlo
//! Fisher draws its targets from the model, and stays right.

use curvlab::ad_core::linalg::Cholesky;
use curvlab::ad_core::random::{normal, seeded};
use curvlab::ad_core::{LinearOperator, Result};
use curvlab::curvature::compare::compare;
use curvlab::curvature::{Activation, Loss, Mlp, Point, Problem};
use curvlab::ndarray::{Array1, array};
use curvlab::plot::{Figure, Plot, Scale, Series, Table};

const ROWS: usize = 2000;

/// The least-squares line through the points: for a linear model, one Newton step from anywhere.
fn fit(x: &Array1<f64>, y: &Array1<f64>) -> Result<Point> {
    let problem = Problem::new(&Mlp::new([1, 1], Activation::Tanh)?.model(), Loss::Squared, x, y)?;
    let origin = problem.at(&array![0.0, 0.0])?;
    problem.at(&-Cholesky::new(&origin.ggn().to_dense()?)?.solve(&origin.value_and_grad()?.1)?)
}

/// tr F / tr G, for the empirical Fisher F.
fn size_ratio(here: &Point) -> Result<f64> {
    Ok(here.empirical_fisher().diagonal()?.sum() / here.ggn().diagonal()?.sum())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rng = &mut seeded(0);
    let (x, noise) = (normal(ROWS, rng), normal(ROWS, rng));
    let line = 1.0 + &x;
    let specified = fit(&x, &(&line + &noise))?;
    let cases = [
        ("as assumed", specified.clone()),
        ("noise of 0.5", fit(&x, &(&line + 0.5 * &noise))?),
        ("noise of 2", fit(&x, &(&line + 2.0 * &noise))?),
        ("noise of |x|", fit(&x, &(&line + x.abs() * &noise))?),
        ("a parabola", fit(&x, &(&line + x.pow2() + &noise))?),
        ("not yet fitted", specified.problem().at(&array![0.0, 0.0])?),
    ];

    let mut table =
        Table::new(["data", "tr F / tr G", "empirical Fisher's error", "Monte Carlo Fisher's error"]);
    let (mut empirical, mut sampled) = (Vec::new(), Vec::new());
    for (name, here) in &cases {
        let error = |fisher| compare(&here.ggn(), &fisher).map(|gap| gap.relative_frobenius.value);
        let errors = [error(here.empirical_fisher())?, error(here.monte_carlo_fisher(1, rng)?)?];
        table.row(*name).cell(size_ratio(here)?).cells(errors);
        empirical.push(errors[0]);
        sampled.push(errors[1]);
    }
    println!("{table}\n");

    let names = Scale::categories(cases.iter().map(|case| case.0));
    let errors = Plot::new("Distance from the GGN", "‖F − G‖ / ‖G‖", names)
        .with(Series::bars(empirical).label("empirical Fisher"))
        .with(Series::bars(sampled).label("Monte Carlo Fisher"));
    let levels = Array1::logspace(10.0, -1.0, 1.0, 9);
    let ratios = levels.iter().map(|&level| size_ratio(&fit(&x, &(&line + level * &noise))?));
    let sizes = Plot::new(
        "Size at the optimum",
        Scale::log("the noise's true deviation σ"),
        Scale::log("tr F / tr G"),
    )
    .with(Series::points(&levels, ratios.collect::<Result<Vec<_>>>()?).label("empirical Fisher"))
    .with(Series::line(&levels, levels.pow2()).dashed().label("σ²"))
    .with(Series::horizontal(1.0).label("GGN"));
    println!("Figure: {}", Figure::new([errors, sizes]).save("empirical_fisher")?.display());
    Ok(())
}

//! How does the choice of curvature change a Laplace approximation's evidence and predictive bands?

use curvlab::ad_core::optim::Lbfgs;
use curvlab::ad_core::random::{normal, seeded};
use curvlab::curvature::laplace::{Hyperparameters, Laplace, Structure, Tune};
use curvlab::curvature::{Activation, Loss, Mlp, Problem};
use curvlab::ndarray::{Array1, Axis, array, concatenate};
use curvlab::plot::{Figure, Plot, Scale, Series, Table};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Two clusters of data, with a gap in which a good posterior is unsure. The noise variance is 0.01.
    let rng = &mut seeded(0);
    let x = concatenate![Axis(0), Array1::<f64>::linspace(-2.5, -1.0, 40), Array1::linspace(1.0, 2.5, 40)];
    let y = (2.0 * &x).sin() + 0.1 * normal(80, rng);
    let mlp = Mlp::new([1, 12, 12, 1], Activation::Tanh)?;
    let problem = Problem::new(&mlp.model(), Loss::Squared, &x.view().insert_axis(Axis(1)), &y)?;

    // Train and tune in turn, so that the parameters are the mode under the prior and noise that suit the dense GGN.
    let lbfgs = Lbfgs { max_iterations: 10_000, ..Default::default() };
    let mut here = problem.at(&mlp.init(rng))?;
    let mut shared = Hyperparameters { prior_precision: 1.0, noise_variance: 0.03 };
    for round in 0..5 {
        if round > 0 {
            let tuned = Laplace::new(&here.ggn(), Structure::Dense, shared)?.tuned(Tune::PriorAndNoise)?;
            shared = tuned.hyperparameters();
        }
        let decayed = problem.clone().weight_decay(shared.prior_precision * shared.noise_variance)?;
        let fit = lbfgs.minimize(|params| decayed.at(params)?.value_and_grad(), here.params())?;
        here = decayed.at(&fit.x)?;
    }

    // Every posterior gets that prior and noise, so only the curvature differs.
    let ggn = here.ggn();
    let reference = Laplace::new(&ggn, Structure::Dense, shared)?;
    let (last_layer, last_params) = problem.subset(&["4.weight", "4.bias"], here.params())?;
    let last = last_layer.at(&last_params)?;
    let posteriors = [
        ("Hessian", Laplace::new(&here.hessian(), Structure::Dense, shared)),
        ("GGN", reference.with(shared)),
        ("empirical Fisher", Laplace::new(&here.empirical_fisher(), Structure::Dense, shared)),
        ("GGN, rank 5", Laplace::new(&ggn, Structure::LowRank(5), shared)),
        ("GGN, blocks", Laplace::new(&ggn, Structure::BlockDiagonal, shared)),
        ("EKFAC", Laplace::new(&ggn, Structure::Ekfac, shared)),
        ("KFAC", Laplace::new(&ggn, Structure::Kfac, shared)),
        ("GGN, diagonal", Laplace::new(&ggn, Structure::Diagonal, shared)),
        ("GGN, last layer", Laplace::new(&last.ggn(), Structure::Dense, shared)),
    ];

    let grid = Array1::linspace(-4.0, 4.0, 161);
    let mut table =
        Table::new(["curvature", "log evidence", "KL to the GGN's", "sd in the data", "sd in the gap"]);
    let mut plots = Vec::new();
    for (name, laplace) in posteriors {
        // The Hessian's precision is indefinite away from a minimum, and is never clamped.
        let Ok(laplace) = laplace.inspect_err(|error| println!("{name}: {error}\n")) else { continue };
        let kl = match laplace.mean().len() == problem.dim() {
            true => format!("{:.2}", laplace.divergence(&reference, rng)?.kl),
            false => "-".into(),
        };
        let deviations = laplace.predict(&array![[1.75], [0.0]])?.variance().sqrt();
        table.row(name).cell(laplace.log_evidence()).cell(kl).cells(&deviations);

        let predictive = laplace.predict(&grid.view().insert_axis(Axis(1)))?;
        let (mean, width) = (predictive.mean(), 2.0 * predictive.observation_variance()?.sqrt());
        let plot = Plot::new(name, Scale::linear("x"), Scale::linear("y").range(-3.5, 3.5))
            .with(Series::band(&grid, mean - &width, mean + &width).label("mean ± 2 sd"))
            .with(Series::line(&grid, mean).label("mean ± 2 sd"));
        plots.push(plot.with(Series::points(&x, &y).label("data")));
    }
    println!(
        "Prior precision {:.3}, noise variance {:.4}.\n\n{table}",
        shared.prior_precision, shared.noise_variance
    );
    println!("\nFigure: {}", Figure::new(plots).columns(3).save("laplace")?.display());
    Ok(())
}

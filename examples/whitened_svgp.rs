//! On 200 noisy points of a sine: what do whitening and natural gradients buy an SVGP, and what does a diagonal
//! covariance cost a network's last layer?

use curvlab::ad_core::linalg::gram;
use curvlab::ad_core::{LinearOperator, random::seeded};
use curvlab::curvature::{estimate::hutchinson_hessian_diag, ggn_diagonal};
use curvlab::gp::*;
use curvlab::ndarray::{Array1, Array2, Axis, arr1};
use curvlab::plot::{Color, Figure, Plot, Scale, Series, Table};

const NOISE: f64 = 0.1;

/// The data, and the weights of the features tanh(tanh(x w1) w2).
#[derive(serde::Deserialize)]
struct Sine {
    x: Vec<f64>,
    y: Vec<f64>,
    w1: Vec<Vec<f64>>,
    w2: Vec<Vec<f64>>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sine: Sine = serde_json::from_str(include_str!("data/sine.json"))?;
    let (x, y) = (arr1(&sine.x).insert_axis(Axis(1)), arr1(&sine.y));
    let [grid, z] =
        [(4.5, 200), (3.8, 15)].map(|(end, n)| Array1::linspace(-end, end, n).insert_axis(Axis(1)));
    let mut table = Table::new(["quantity", "value"]);

    // Only q is learned, from mean 0 and the triangular factor I.
    let kernel: Kernel = "rbf(length_scale=0.8, variance=1)".parse()?;
    let gp = (Gp::svgp().kernel(kernel.clone().fix("length_scale")?.fix("variance")?).mean(Mean::zero()))
        .likelihood(Likelihood::gaussian().with("noise", NOISE)?.fix("noise")?)
        .inducing_points(&z)
        .fix_inducing()
        .jitter(Jitter::Absolute(1e-6))
        .q(Normal::standard(15)?);
    let model = gp.fit(&x, &y)?;
    let best = model.report().objective;
    table.row("best ELBO").cell(best);

    let mut traces = Plot::new("Distance from the best ELBO", "step", Scale::symlog("nats", 0.1));
    for (label, form, natural_step) in [
        ("whitened", Form::Whitened, None),
        ("unwhitened", Form::Unwhitened, None),
        ("natural gradients", Form::Whitened, Some(0.1)),
    ] {
        let objective = gp.clone().method(Method::Svgp(form)).objective(&x, &y)?;
        let (mut parameters, mut gaps) = (objective.start().clone(), Vec::new());
        for _ in 0..300 {
            let (elbo, gradient) = objective.value_and_grad(&parameters)?;
            gaps.push(best - elbo);
            if let Some(step) = natural_step {
                objective.natural_step(&mut parameters, step)?;
            } else {
                parameters.scaled_add(0.005, &gradient.clamp(-10.0, 10.0));
            }
        }
        table.row(format!("ELBO before step 300, {label}")).cell(best - gaps[299]);
        traces.add(Series::line((1..=300).map(f64::from), gaps).label(label));
    }

    // Var f∗ = k∗∗ + k∗z Q kz∗ must be the model's own variance.
    let k_zz = kernel.covariance(&z)? + Array2::from_diag_elem(15, 1e-6);
    let (k_gz, latent) = (kernel.cross(&grid, &z)?, model.predict_latent(&grid)?);
    let adjustment = svgp_variance_adjustment(&k_zz, &model.q(Form::Unwhitened)?.covariance()?)?;
    let variance = kernel.diagonal(&grid)? + (adjustment.apply_rows(&k_gz)? * &k_gz).sum_axis(Axis(1));
    let correction = trace_correction(&k_zz, &kernel.cross(&z, &x)?, &kernel.diagonal(&x)?)?;
    table.row("trace correction").cell(correction);
    table
        .row("variance by Q, less the model's (norm)")
        .cell((variance - &latent.variance).pow2().sum().sqrt());

    let data = |title| Plot::new(title, "x", "y").with(Series::points(&x, &y).color(Color::Grey));
    let band = |Prediction { mean, variance }: Prediction, color, label| {
        let reach = 2.0 * variance.sqrt();
        let shaded = Series::band(&grid, &mean - &reach, &mean + &reach).color(color);
        [shaded, Series::line(&grid, mean).color(color).label(label)]
    };
    let inducing =
        Series::points(&z, model.predict_latent(&z)?.mean).color(Color::Black).label("inducing points");
    let fit = data("SVGP, ± 2 sd of f").with_all(band(latent, Color::Blue, "mean")).with(inducing);

    let (w1, w2) = (
        Array2::from_shape_vec((1, 32), sine.w1.concat())?,
        Array2::from_shape_vec((32, 20), sine.w2.concat())?,
    );
    let features = |x: &Array2<f64>| x.dot(&w1).mapv(f64::tanh).dot(&w2).mapv(f64::tanh);
    let mut last_layer = data("Last-layer regression, ± 2 sd of f");
    for (label, color, mut regression) in [
        ("diagonal", Color::Red, LinearRegression::diagonal(DiagonalNatural::isotropic(20, 1.0)?, NOISE)?),
        ("full", Color::Blue, LinearRegression::full(FullNatural::isotropic(20, 1.0)?, NOISE)?),
    ] {
        regression.update(&features(&x), &y)?;
        table.row(format!("norm of the mean weights, {label}")).cell(regression.mean().pow2().sum().sqrt());
        last_layer = last_layer.with_all(band(regression.predict_latent(&features(&grid))?, color, label));
    }

    // The last layer's Jacobian is Φ, so its GGN is ΦᵀΦ.
    let exact = ggn_diagonal(&features(&x).insert_axis(Axis(1)), None)?;
    let estimate = hutchinson_hessian_diag(&gram(&features(&x))?, 10, &mut seeded(0))?;
    let weights = Array1::range(0.0, 20.0, 1.0);
    let diagonals = Plot::new("Diagonal of the last layer's GGN", "weight", "diag ΦᵀΦ")
        .with(Series::points(&weights, &exact).label("exact"))
        .with(
            Series::points(&weights, &estimate.value)
                .errors(&estimate.standard_error)
                .label("Hutchinson, 10 probes"),
        );

    println!("{table}\nGGN diagonal: {exact:.3}");
    println!("{}", Figure::new([traces, fit, last_layer, diagonals]).save("whitened_svgp")?.display());
    Ok(())
}

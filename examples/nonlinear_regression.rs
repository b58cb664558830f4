//! Do the standard errors of a nonlinear fit depend on whether they come from the GGN or from the Hessian?
//!
//! They are √diag(s² M⁻¹), with s² the residual variance and M either matrix. With no argument, both are set against
//! the spread of many refits of generated data. Given a file of NIST's Statistical Reference Datasets for nonlinear
//! regression, such as `Thurber.dat`, it fits from the file's second start, and they are set against the certified ones.

use std::error::Error;
use std::f64::consts::{PI, TAU};

use curvlab::ad_core::linalg::{Cholesky, qr};
use curvlab::ad_core::ndarray::{Array1, Array2, Axis, array, s};
use curvlab::ad_core::optim::GaussNewton;
use curvlab::ad_core::random::{normal, seeded};
use curvlab::ad_core::{Layout, LinearOperator, Var};
use curvlab::curvature::{Loss, Model, Point, Problem};
use curvlab::plot::{Figure, Plot, Scale, Series, Table};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The model of a NIST data set, with `count` parameters.
fn model(name: &str, count: usize) -> Result<Model> {
    // b(1), b(2), … are the parameters, numbered as NIST does.
    let formula: fn(&dyn Fn(usize) -> Var, Var) -> Var = match name {
        "Misra1a" | "BoxBOD" => |b, x| -b(1) * (-b(2) * x).expm1(),
        "Chwirut1" | "Chwirut2" => |b, x| (-b(1) * x).exp() / (b(2) + b(3) * x),
        "DanWood" => |b, x| b(1) * x.pow(b(2)),
        "Eckerle4" => |b, x| b(1) / b(2) * (-0.5 * ((x - b(3)) / b(2)).square()).exp(),
        "Kirby2" => |b, x| (b(1) + x * (b(2) + x * b(3))) / (1.0 + x * (b(4) + x * b(5))),
        "MGH09" => |b, x| b(1) * x * (x + b(2)) / (x * (x + b(3)) + b(4)),
        "Rat42" => |b, x| b(1) * (b(3) * x - b(2)).sigmoid(),
        "Roszman1" => |b, x| b(1) - b(2) * x - (b(3) / (x - b(4))).atan() / PI,
        "Thurber" => {
            |b, x| (b(1) + x * (b(2) + x * (b(3) + x * b(4)))) / (1.0 + x * (b(5) + x * (b(6) + x * b(7))))
        }
        "Gauss1" | "Gauss2" | "Gauss3" => |b, x| {
            let peak = |i| b(i) * (-((x - b(i + 1)) / b(i + 2)).square()).exp();
            b(1) * (-b(2) * x).exp() + peak(3) + peak(6)
        },
        "ENSO" => |b, x| {
            let wave = |i, period: Var| b(i) * (TAU * x / period).cos() + b(i + 1) * (TAU * x / period).sin();
            b(1) + wave(2, 12.0.into()) + wave(5, b(4)) + wave(8, b(7))
        },
        _ => return Err(format!("there is no formula for the data set {name:?}: add it to `model`").into()),
    };
    Ok(Model::new(Layout::new().with("b", [count]), move |p, x| formula(&|i| p.get("b").at(i - 1), x)))
}

/// Data with their least-squares parameters, and the standard errors to compare with.
struct Fit {
    model: Model,
    x: Array1<f64>,
    y: Array1<f64>,
    params: Array1<f64>,
    reference: (&'static str, Array1<f64>),
}

/// The least-squares fit that damped Gauss-Newton steps reach from `start`.
fn least_squares(model: &Model, x: &Array1<f64>, y: &Array1<f64>, start: &Array1<f64>) -> Result<Point> {
    let problem = Problem::new(model, Loss::Squared, x, y)?;
    let minimum = GaussNewton::default().minimize(&problem, start)?;
    if !minimum.converged() {
        return Err(format!("the fit did not converge: {}", minimum.stop).into());
    }
    Ok(problem.at(&minimum.x)?)
}

/// diag (JᵀJ)⁻¹ from J = QR, as the squared rows of R⁻¹. Forming the GGN JᵀJ would lose twice the digits.
fn inverse_ggn_diagonal(here: &Point) -> Result<Array1<f64>> {
    let r = qr(&here.jacobians()?.remove_axis(Axis(1)))?.r;
    let mut inverse = Array2::<f64>::eye(r.nrows());
    for i in (0..r.nrows()).rev() {
        let row =
            (&inverse.row(i) - r.slice(s![i, i + 1..]).dot(&inverse.slice(s![i + 1.., ..]))) / r[[i, i]];
        inverse.row_mut(i).assign(&row);
    }
    Ok(inverse.pow2().sum_axis(Axis(1)))
}

fn certified(path: &str) -> Result<Fit> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    let name = text.split_once("Dataset Name:").and_then(|(_, rest)| rest.split_whitespace().next());
    let (name, (header, data)) = name.zip(text.rsplit_once("Data:")).ok_or("this is not a NIST file")?;
    let columns = |lines: Vec<&str>, width: usize| -> Result<Array2<f64>> {
        let numbers = lines.iter().flat_map(|line| line.split_whitespace()).map(|word| Ok(word.parse()?));
        Ok(Array2::from_shape_vec((lines.len(), width), numbers.collect::<Result<_>>()?)?)
    };
    // "b1 = start, another start, certified value, certified standard deviation", and then rows of "y x".
    let listed = header.lines().filter_map(|line| line.trim().strip_prefix('b')?.split_once('='));
    let listed = columns(listed.map(|(_, numbers)| numbers).collect(), 4)?;
    let data = columns(data.trim().lines().skip(1).collect(), 2)?;
    let [y, x, start, certified, errors] =
        [data.column(0), data.column(1), listed.column(1), listed.column(2), listed.column(3)]
            .map(|column| column.to_owned());
    let model = model(name, start.len())?;
    let params = least_squares(&model, &x, &y, &start)?.params().to_owned();
    println!("Largest relative gap to the certified parameters: {:.2e}\n", largest_gap(&params, &certified));
    Ok(Fit { model, x, y, params, reference: ("certified", errors) })
}

fn largest_gap(found: &Array1<f64>, reference: &Array1<f64>) -> f64 {
    (found / reference - 1.0).fold(0.0, |largest, gap| gap.abs().max(largest))
}

/// s², from the loss, which is half the sum of squares.
fn residual_variance(here: &Point) -> Result<f64> {
    Ok(2.0 * here.loss()? / (here.problem().rows() as f64 - here.problem().dim() as f64))
}

/// A fit of noisy logistic growth, and the spread of the fits of 2,000 data sets simulated from it.
fn generated() -> Result<Fit> {
    let (model, x, rng) = (model("Rat42", 3)?, Array1::linspace(5.0, 80.0, 12), &mut seeded(0));
    let mut simulate_and_fit = |truth: &Array1<f64>, noise: f64| -> Result<(Array1<f64>, Point)> {
        let y = model.predict(truth, &x)?.remove_axis(Axis(1)) + noise * normal(x.len(), rng);
        let here = least_squares(&model, &x, &y, truth)?;
        Ok((y, here))
    };
    let (y, best) = simulate_and_fit(&array![70.0, 2.6, 0.07], 2.0)?;
    let (params, noise) = (best.params().to_owned(), residual_variance(&best)?.sqrt());
    let mut refits = Array2::zeros((0, 3));
    for _ in 0..2000 {
        refits.push_row(simulate_and_fit(&params, noise)?.1.params().view())?;
    }
    Ok(Fit { model, x, y, params, reference: ("spread of refits", refits.std_axis(Axis(0), 1.0)) })
}

fn main() -> Result<()> {
    let Fit { model, x, y, params, reference: (source, reference) } =
        std::env::args().nth(1).map_or_else(generated, |path| certified(&path))?;
    let here = Problem::new(&model, Loss::Squared, &x, &y)?.at(&params)?;
    let variance = residual_variance(&here)?;
    let ggn = (variance * inverse_ggn_diagonal(&here)?).sqrt();
    let hessian = (variance * &Cholesky::new(&here.hessian().to_dense()?)?.inverse()?.diag()).sqrt();

    let names: Vec<String> = (1..=params.len()).map(|i| format!("b{i}")).collect();
    let mut table = Table::new(["parameter", "estimate", source, "from the GGN", "from H"]);
    for (i, name) in names.iter().enumerate() {
        table.row(name.as_str()).cells([params[i], reference[i], ggn[i], hessian[i]]);
    }
    let largest = |errors: &Array1<f64>| largest_gap(errors, &reference);
    println!("{table}\n");
    println!("Largest relative gap to \"{source}\": GGN {:.2e}, H {:.2e}", largest(&ggn), largest(&hessian));

    let grid = Array1::linspace(x.fold(f64::MAX, |a, &b| a.min(b)), x.fold(f64::MIN, |a, &b| a.max(b)), 400);
    let fit = Plot::new("The fit", Scale::linear("x"), Scale::linear("y"))
        .with(Series::points(&x, &y).label("data"))
        .with(
            Series::line(&grid, model.predict(&params, &grid)?.remove_axis(Axis(1))).label("least squares"),
        );
    let gaps = Plot::new(
        "Standard errors",
        Scale::linear("H's excess over the GGN's (%)"),
        Scale::categories(names),
    )
    .with(Series::bars(100.0 * (hessian / ggn - 1.0)));
    println!("Figure: {}", Figure::new([fit, gaps]).save("nonlinear_regression")?.display());
    Ok(())
}

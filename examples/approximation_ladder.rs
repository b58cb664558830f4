//! What does each step from the Hessian down to a diagonal cost in accuracy?
//!
//!     cargo run --release --example approximation_ladder [DATA.csv TARGET [HIDDEN]]
//!
//! The target column holds classes. With no file, the data are three spirals.

use curvlab::ad_core::random::{normal, seeded};
use curvlab::curvature::compare::{Comparison, Measurement, Metric};
use curvlab::curvature::study::{Approximation, Study, Training};
use curvlab::curvature::{Activation, Loss, Mlp, Problem};
use curvlab::io::{Dataset, Standardizer, Targets};
use curvlab::ndarray::{Array1, Array2};
use curvlab::plot::{Figure, Plot, Scale, Series};
use curvlab::report::checkpoint_table;

/// Each rung drops something that the one above keeps.
const LADDER: [Approximation; 5] = [
    Approximation::Ggn,         // the model's own curvature
    Approximation::GgnBlocks,   // the coupling between layers
    Approximation::Ekfac,       // each block's eigenvectors, for Kronecker products
    Approximation::Kfac,        // the exact variances along those
    Approximation::GgnDiagonal, // all coupling
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (inputs, classes) = match &arguments[..] {
        [] => spirals(300),
        [path, target, ..] => {
            let data = Dataset::read(path, target, Targets::Classes)?;
            (Standardizer::fit(&data.inputs)?.apply(&data.inputs)?, data.targets)
        }
        [_] => return Err("usage: approximation_ladder [DATA.csv TARGET [HIDDEN]]".into()),
    };
    let hidden = arguments.get(2).map_or(Ok(16), |width| width.parse())?;
    let outputs = 1 + classes.fold(0.0, |last, &class| class.max(last)) as usize;
    let mlp = Mlp::new([inputs.ncols(), hidden, outputs], Activation::Tanh)?;
    let problem = Problem::new(&mlp.model(), Loss::Softmax, &inputs, &classes)?;

    let study = Study {
        training: Some(Training::default()),
        approximations: Some(LADDER.to_vec()),
        metrics: Some(vec![Metric::NewtonStep]),
        ..Study::default()
    };
    let results = study.run(&problem, &mlp.init(&mut seeded(0)))?;
    println!("‖H − approximation‖ / ‖H‖, for {} parameters\n{}\n", problem.dim(), checkpoint_table(&results));

    let panel = |title: &str, axis: Scale, read: fn(&Comparison) -> Option<Measurement>| {
        Plot::new(title, Scale::symlog("epoch", 10.0), axis).with_all(LADDER.map(|rung| {
            let epochs = results.checkpoints.iter().map(|checkpoint| checkpoint.epoch as f64);
            let figures = results.checkpoints.iter().filter_map(|checkpoint| read(&checkpoint.errors[&rung]));
            let margins = figures.clone().map(|figure| 2.0 * figure.standard_error.unwrap_or(0.0));
            Series::marked_line(epochs, figures.map(|figure| figure.value))
                .errors(margins)
                .label(rung.label())
        }))
    };
    let figure = Figure::new([
        panel("Error in the matrix", Scale::log("‖H − approximation‖ / ‖H‖"), |error| {
            Some(error.relative_frobenius)
        }),
        panel("Error in the damped Newton step", "angle, degrees".into(), |error| {
            Some(error.newton_step?.angle_degrees)
        }),
    ]);
    println!("Figure: {}", figure.save("approximation_ladder")?.display());
    Ok(())
}

fn spirals(rows: usize) -> (Array2<f64>, Array1<f64>) {
    let classes = Array1::from_shape_fn(rows, |row| (row % 3) as f64);
    let points = Array2::from_shape_fn((rows, 2), |(row, axis)| {
        let radius = 2.0 * row as f64 / rows as f64;
        let (sin, cos) = (2.0 * radius + classes[row] * std::f64::consts::TAU / 3.0).sin_cos();
        radius * [cos, sin][axis]
    });
    (points + 0.15 * normal((rows, 2), &mut seeded(1)), classes)
}

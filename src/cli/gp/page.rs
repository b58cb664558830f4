//! A model's predictions as the arrays that the page draws.

use ad_core::ndarray::{Array1, ArrayRef1, Axis};
use gp::{AnyModel, Prediction};

use super::predictions::likeliest;
use super::summary::{objective_name, outcome};
use super::{Rows, Run};
use crate::cli::Result;
use crate::report::{GpCurve, GpResults, Observations};

/// What the page shows of each target. It scores the predicted rows, which it calls `split`, or the training rows
/// where those have no targets.
pub(super) fn results(run: &Run, split: &str, predictions: Vec<Prediction>) -> Result<Vec<GpResults>> {
    let Run { model, encoding, predicted, training } = run;
    let (rows, split, predictions) = match training {
        Some(training) if predicted.y.is_none() => {
            (training, training.split, training.predict(|x| model.predict(x))?)
        }
        _ => (predicted, split, predictions),
    };
    let results = |output: usize| {
        let y = rows.y.as_ref().map_or_else(|| Array1::zeros(0), |y| y.column(output).to_owned());
        let (known, fit) = (known_rows(&y), model.fits().get(output));
        let common = GpResults {
            target: run.names().swap_remove(output),
            observations: if model.fits()[0].likelihood().is_binary() {
                Observations::Binary
            } else {
                Observations::Numbers
            },
            objective_name: fit.map_or("", objective_name).into(),
            objective: fit.map_or(Vec::new(), |fit| fit.report().trace.clone()),
            split: split.into(),
            observed: y.select(Axis(0), &known),
            mean: predictions[output].mean.select(Axis(0), &known),
            variance: predictions[output].variance.select(Axis(0), &known),
            curve: None,
            remarks: fit.iter().map(|fit| format!("The fit {}.", outcome(fit))).collect(),
        };
        Ok(match (model, &encoding.input_names()[..]) {
            (AnyModel::Classes(classifier), _) => {
                let guesses = Vec::from_iter((0..y.len()).map(|row| (row, likeliest(&predictions, row))));
                GpResults {
                    target: encoding.target_names().pop().unwrap_or_else(|| "the class".into()),
                    observations: Observations::Classes,
                    observed: guesses
                        .iter()
                        .map(|&(row, class)| f64::from(classifier.classes()[class] == y[row]))
                        .collect(),
                    mean: guesses.iter().map(|&(row, class)| predictions[class].mean[row]).collect(),
                    ..common
                }
            }
            (_, [input]) => GpResults { curve: Some(curve(run, output, input)?), ..common },
            _ => common,
        })
    };
    (0..model.target_dim()).map(results).collect()
}

fn known_rows(y: &ArrayRef1<f64>) -> Vec<usize> {
    (0..y.len()).filter(|&row| !y[row].is_nan()).collect()
}

/// One output's prediction over the range of both tables, with the training points if there are any.
fn curve(Run { model, predicted, training, .. }: &Run, output: usize, input: &str) -> Result<GpCurve> {
    const POINTS: usize = 600;
    const Z_95: f64 = 1.959964;
    let (data, likelihood): (&Rows, _) =
        (training.as_ref().unwrap_or(predicted), model.fits()[0].likelihood());
    let inputs = || data.x.iter().chain(&predicted.x).copied();
    let grid = Array1::linspace(inputs().fold(f64::MAX, f64::min), inputs().fold(f64::MIN, f64::max), POINTS);
    let at = grid.view().insert_axis(Axis(1));
    let observed = model.predict(&at)?.swap_remove(output);
    let edge = |of: &Prediction, side: f64| &of.mean + side * Z_95 * of.variance.sqrt();
    let (lower, upper, band) = if likelihood.is_gaussian() {
        (edge(&observed, -1.0), edge(&observed, 1.0), "95% interval of an observation")
    } else {
        // The expected observation rises with the latent function, so it carries that function's interval over.
        let latent = model.predict_latent(&at)?.swap_remove(output);
        let exactly = |side| Prediction { mean: edge(&latent, side), variance: Array1::zeros(POINTS) };
        let [lower, upper] = [-1.0, 1.0].map(|side| likelihood.observe(&exactly(side)));
        (lower?.mean, upper?.mean, "95% interval of the expected value")
    };
    let points = data.y.as_ref().map(|y| {
        let known = known_rows(&y.column(output));
        (data.x.column(0).select(Axis(0), &known), y.column(output).select(Axis(0), &known))
    });
    let (x, y) = points.unwrap_or_default();
    Ok(GpCurve { input: input.into(), x, y, grid, mean: observed.mean, lower, upper, band: band.into() })
}

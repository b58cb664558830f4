//! A model and its predictions as text, as JSON, and as the arrays that the page draws.

use ad_core::ndarray::{Array1, Axis};
use gp::{Metrics, Model, Prediction};
use serde_json::{Map, Value, json};

use super::{Rows, Run};
use crate::cli::Result;
use crate::plot::significant;
use crate::report::{GpCurve, GpResults, Observations};

fn objective_name(model: &Model) -> &'static str {
    if model.inducing_points().is_some() { "ELBO" } else { "log evidence" }
}

fn outcome(model: &Model) -> String {
    let report = model.report();
    let verdict = if report.converged { "converged" } else { "did not converge" };
    format!("{verdict} in {} iterations ({})", report.iterations, report.stop)
}

/// Labels and text, for the terminal and for the page.
pub(super) fn settings(model: &Model) -> Vec<(String, String)> {
    let inducing = model.inducing_points().map(|z| format!(" with {} inducing points", z.nrows()));
    let (method, kernel, likelihood) = (model.method(), model.kernel(), model.likelihood());
    let objective = significant(model.report().objective, 7);
    let mut settings = vec![
        (
            "Model".into(),
            format!("{method}{}, kernel {kernel}, likelihood {likelihood}", inducing.unwrap_or_default()),
        ),
        ("Fit".into(), format!("{} {objective}; {}", objective_name(model), outcome(model))),
    ];
    for (name, values) in model.hyperparameters() {
        const SHOWN: usize = 12;
        let text: Vec<String> = values.iter().take(SHOWN).map(|&value| significant(value, 4)).collect();
        settings.push((name, text.join(", ") + if values.len() > SHOWN { ", …" } else { "" }));
    }
    settings
}

pub(super) fn metrics(metrics: &Metrics) -> String {
    let share = |name: &str, share: Option<f64>| share.map(|share| format!("{name} {:.1}%", 100.0 * share));
    let parts = [
        share("accuracy", metrics.accuracy),
        Some(format!("RMSE {}", significant(metrics.rmse, 4))),
        Some(format!("mean log density {}", significant(metrics.mean_log_density, 4))),
        share("95% intervals cover", metrics.coverage),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub(super) fn model(model: &Model) -> Value {
    let hyperparameters = model.hyperparameters().into_iter().map(|(name, values)| (name, json!(values)));
    json!({
        "method": model.method().to_string(),
        "kernel": model.kernel().to_string(),
        "likelihood": model.likelihood().to_string(),
        "inducing_points": model.inducing_points().map(|z| z.nrows()),
        "hyperparameters": hyperparameters.collect::<Map<_, _>>(),
    })
}

/// What the page shows. It scores the predicted rows, or the training rows where those have no targets.
pub(super) fn page(run: &Run, prediction: Prediction) -> Result<GpResults> {
    let Run { model, encoding, predicted, training } = run;
    let (rows, prediction) = match training {
        Some(training) if predicted.y.is_none() => (training, training.predict(model)?),
        _ => (predicted, prediction),
    };
    let known = |values: Array1<f64>| if rows.y.is_some() { values } else { Array1::zeros(0) };
    let curve = match &encoding.input_names()[..] {
        [input] => Some(curve(model, input, training.as_ref().unwrap_or(predicted), predicted)?),
        _ => None,
    };
    Ok(GpResults {
        target: encoding.target_names().pop().unwrap_or_else(|| "the target".into()),
        observations: if model.likelihood().is_binary() {
            Observations::Binary
        } else {
            Observations::Numbers
        },
        objective_name: objective_name(model).into(),
        objective: model.report().trace.clone(),
        split: rows.split.into(),
        observed: rows.y.clone().unwrap_or_default(),
        mean: known(prediction.mean),
        variance: known(prediction.variance),
        curve,
        remarks: vec![format!("The fit {}.", outcome(model))],
    })
}

/// The prediction over the range of both tables, with the points of the first.
fn curve(model: &Model, input: &str, data: &Rows, other: &Rows) -> Result<GpCurve> {
    const POINTS: usize = 600;
    const Z_95: f64 = 1.959964;
    let inputs = || data.x.iter().chain(&other.x).copied();
    let grid = Array1::linspace(inputs().fold(f64::MAX, f64::min), inputs().fold(f64::MIN, f64::max), POINTS);
    let at = grid.view().insert_axis(Axis(1));
    let observed = model.predict(&at)?;
    let edge = |of: &Prediction, side: f64| &of.mean + side * Z_95 * of.variance.sqrt();
    let (lower, upper, band) = if model.likelihood().is_gaussian() {
        (edge(&observed, -1.0), edge(&observed, 1.0), "95% interval of an observation")
    } else {
        // The expected observation rises with the latent function, so it carries that function's interval over.
        let latent = model.predict_latent(&at)?;
        let exactly = |side| Prediction { mean: edge(&latent, side), variance: Array1::zeros(POINTS) };
        let [lower, upper] = [-1.0, 1.0].map(|side| model.likelihood().observe(&exactly(side)));
        (lower?.mean, upper?.mean, "95% interval of the expected value")
    };
    let (x, y) = data.y.clone().map(|y| (data.x.column(0).to_owned(), y)).unwrap_or_default();
    Ok(GpCurve { input: input.into(), x, y, grid, mean: observed.mean, lower, upper, band: band.into() })
}

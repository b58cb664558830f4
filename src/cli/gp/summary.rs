//! A model and its scores as text and as JSON.

use gp::{AnyModel, Metrics, Model};
use serde_json::{Map, Value, json};

use super::Run;
use crate::cli::Result;
use crate::plot::significant;

pub(super) fn objective_name(model: &Model) -> &'static str {
    if model.inducing_points().is_some() { "ELBO" } else { "log evidence" }
}

pub(super) fn outcome(model: &Model) -> String {
    let report = model.report();
    let verdict = if report.converged { "converged" } else { "did not converge" };
    format!("{verdict} in {} iterations ({})", report.iterations, report.stop)
}

/// Labels and text, for the terminal and for the page.
pub(super) fn settings(run: &Run) -> Result<Vec<(String, String)>> {
    let mut settings = Vec::new();
    for (model, name) in run.model.fits().iter().zip(run.names()) {
        let of = if run.model.fits().len() > 1 { format!(" of {name}") } else { String::new() };
        let size = match (model.inducing_points(), model.hyperparameter_draws()) {
            (_, draws @ 1..) => format!(" averaged over {draws} draws of the hyperparameters"),
            (Some(points), _) => format!(" with {} inducing points", points.nrows()),
            _ => String::new(),
        };
        let (method, kernel, likelihood) = (model.method(), kernel(run, model), model.likelihood());
        let objective = significant(model.report().objective, 7);
        settings.push((
            format!("Model{of}"),
            format!("{method}{size}, kernel {kernel}, likelihood {likelihood}"),
        ));
        settings
            .push((format!("Fit{of}"), format!("{} {objective}; {}", objective_name(model), outcome(model))));
        settings.extend(
            model.hyperparameters().iter().map(|(name, values)| (format!("{name}{of}"), first_few(values))),
        );
    }
    for (name, row) in run.names().iter().zip(correlations(run)?.into_iter().flatten()) {
        settings.push((format!("Correlations of {name}"), first_few(&row)));
    }
    Ok(settings)
}

fn first_few(values: &[f64]) -> String {
    const SHOWN: usize = 12;
    let text: Vec<String> = values.iter().take(SHOWN).map(|&value| significant(value, 4)).collect();
    text.join(", ") + if values.len() > SHOWN { ", …" } else { "" }
}

/// The kernel with its columns' names. Those of coregionalised outputs come after the inputs.
fn kernel(run: &Run, model: &Model) -> String {
    let names = [run.encoding.input_names(), run.names()].concat();
    model.kernel().to_string_named(|column| names.get(column).cloned().unwrap_or_default())
}

/// Those between coregionalised outputs, by rows.
fn correlations(run: &Run) -> Result<Option<Vec<Vec<f64>>>> {
    Ok(match &run.model {
        AnyModel::Outputs(model) if model.parts().len() < model.output_dim() => {
            Some(model.correlations()?.outer_iter().map(|row| row.to_vec()).collect())
        }
        _ => None,
    })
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

/// `model` and `fit`, which for independent outputs each hold an entry for every target.
pub(super) fn report(run: &Run) -> Result<Value> {
    let each = |describe: &dyn Fn(&Model) -> Value| match run.model.fits() {
        [model] => describe(model),
        several => run.names().into_iter().zip(several.iter().map(describe)).collect::<Map<_, _>>().into(),
    };
    let mut model = each(&|model| {
        let hyperparameters = model.hyperparameters().into_iter().map(|(name, values)| (name, json!(values)));
        json!({
            "method": model.method().to_string(),
            "kernel": kernel(run, model),
            "likelihood": model.likelihood().to_string(),
            "inducing_points": model.inducing_points().map(|z| z.nrows()),
            "hyperparameter_draws": model.hyperparameter_draws(),
            "hyperparameters": hyperparameters.collect::<Map<_, _>>(),
        })
    });
    if let Some(correlations) = correlations(run)? {
        model["correlations"] = json!(correlations);
    }
    Ok(json!({ "model": model, "fit": each(&|model| json!(model.report())) }))
}

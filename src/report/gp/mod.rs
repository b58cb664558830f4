//! The report on a fitted Gaussian process.

mod scores;

use ad_core::Result;
use ad_core::ndarray::Array1;
use scores::{Scored, score};

use super::Provenance;
use super::page::{Page, counted};
use crate::plot::{Color, Figure, Plot, Scale, Series};

/// What the targets are, which decides how calibration is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observations {
    /// Real numbers or counts: by the coverage of intervals about the mean.
    Numbers,
    /// 0 or 1, with the probability of 1 as the mean: by how often each predicted probability comes true.
    Binary,
    /// 1 where the most probable of several classes was right, with its probability as the mean: in the same way.
    Classes,
}

/// A fitted Gaussian process as plain arrays, in the data's own units.
#[derive(Clone, Debug)]
pub struct GpResults {
    /// The target column's name.
    pub target: String,
    /// What the targets are.
    pub observations: Observations,
    /// What the fit maximised, such as `"ELBO"`.
    pub objective_name: String,
    /// Its value at each iteration. It is empty for a model that was loaded.
    pub objective: Vec<f64>,
    /// Which rows were predicted: `"training"` or `"test"`.
    pub split: String,
    /// Those rows' targets. It is empty where they are unknown.
    pub observed: Array1<f64>,
    /// The predictive mean of each.
    pub mean: Array1<f64>,
    /// The predictive variance of each, noise included.
    pub variance: Array1<f64>,
    /// The fit along the input, if there is only one.
    pub curve: Option<GpCurve>,
    /// Sentences that follow the computed findings, such as whether the fit converged.
    pub remarks: Vec<String>,
}

/// Predictions along a single input.
#[derive(Clone, Debug)]
pub struct GpCurve {
    /// The input column's name.
    pub input: String,
    /// The inputs of the data to show.
    pub x: Array1<f64>,
    /// Their targets.
    pub y: Array1<f64>,
    /// Ascending inputs at which the curve is drawn.
    pub grid: Array1<f64>,
    /// The predictive mean on the grid.
    pub mean: Array1<f64>,
    /// The band's lower edge on the grid.
    pub lower: Array1<f64>,
    /// Its upper edge.
    pub upper: Array1<f64>,
    /// What the band is, such as `"95% interval"`.
    pub band: String,
}

/// `report.html` and its figures, each as a file name and contents: the fit along a single input, predicted against
/// observed, calibration, and the objective's trace.
pub fn gp_report(results: &GpResults, provenance: &Provenance) -> Result<Vec<(String, String)>> {
    gp_outputs_report(std::slice::from_ref(results), provenance)
}

/// [`gp_report`] with those figures for each of several outputs. From the second on, their files are numbered.
pub fn gp_outputs_report(outputs: &[GpResults], provenance: &Provenance) -> Result<Vec<(String, String)>> {
    let scores = outputs.iter().map(score).collect::<Result<Vec<_>>>()?;
    let about = |results: &GpResults, text: &str| match outputs {
        [_] => text.to_owned(),
        _ => format!("{}: {text}", results.target),
    };
    let (mut findings, mut summary) = (Vec::new(), Vec::new());
    for (results, scored) in outputs.iter().zip(&scores) {
        let own = scored.iter().flat_map(|scored| &scored.findings).chain(&results.remarks);
        findings.extend(own.map(|finding| about(results, finding)));
        let rows = counted(results.observed.len(), &format!("{} row", results.split));
        summary.extend(scored.as_ref().map(|_| about(results, &format!("Scored on {rows}."))));
    }
    let targets: Vec<_> = outputs.iter().map(|results| &*results.target).collect();
    let mut page =
        Page::new(format!("A Gaussian process for {}", targets.join(", ")), summary.join(" "), findings);

    for (index, (results, scored)) in outputs.iter().zip(scores).enumerate() {
        let mut show = |name: &str, heading: &str, figure: Figure, caption: &str| {
            let name = if index == 0 { name.to_owned() } else { format!("{name}-{}", index + 1) };
            page.figure(&name, &about(results, heading), &figure, caption)
        };
        if let Some(curve) = &results.curve {
            let fit = Plot::new("Data and prediction", &curve.input, &results.target)
                .with(
                    Series::band(&curve.grid, &curve.lower, &curve.upper)
                        .label(&curve.band)
                        .color(Color::Blue),
                )
                .with(Series::points(&curve.x, &curve.y).label("data").color(Color::Grey))
                .with(Series::line(&curve.grid, &curve.mean).label("predictive mean").color(Color::Blue));
            let caption = "The prediction along the input. Points that would overlap are thinned.";
            show("fit", "The fit", Figure::new([fit]), caption)?;
        }
        if let Some(Scored { panels, caption, .. }) = scored {
            show("predictions", "Predictions and calibration", Figure::new(panels), caption)?;
        }
        if !results.objective.is_empty() {
            let caption = "The objective at each iteration, less the priors' penalty. In the second panel, its distance \
                below the best value shows the late progress.";
            show("objective", "The objective's trace", trace(results), caption)?;
        }
    }
    Ok(page.finish(provenance, &[]))
}

fn trace(GpResults { objective, objective_name, .. }: &GpResults) -> Figure {
    let iterations = (0..objective.len()).map(|iteration| iteration as f64);
    let best = objective.iter().copied().fold(f64::MIN, f64::max);
    let (early, gaps): (Vec<f64>, Vec<f64>) = iterations
        .clone()
        .zip(objective.iter().map(|value| best - value))
        .filter(|(_, gap)| *gap > 0.0)
        .unzip();
    let draw =
        |x: Vec<f64>, y: &[f64]| if y.len() <= 40 { Series::marked_line(x, y) } else { Series::line(x, y) };
    Figure::new([
        Plot::new("The objective", "iteration", objective_name).with(draw(iterations.collect(), objective)),
        Plot::new("What was left to gain", "iteration", Scale::log("best value − value"))
            .with(draw(early, &gaps)),
    ])
}

//! The report on a fitted Gaussian process.

use ad_core::ndarray::{Array1, Zip};
use ad_core::{Error, Result, validate};

use super::Provenance;
use super::page::{Page, counted};
use crate::plot::{Color, Figure, Plot, Scale, Series, significant};

/// Central probabilities of a normal distribution, each with its interval's half-width in standard deviations.
const INTERVALS: [(f64, f64); 11] = [
    (0.1, 0.125661),
    (0.2, 0.253347),
    (0.3, 0.385320),
    (0.4, 0.524401),
    (0.5, 0.674490),
    (0.6, 0.841621),
    (0.7, 1.036433),
    (0.8, 1.281552),
    (0.9, 1.644854),
    (0.95, Z_95),
    (0.99, 2.575829),
];
const Z_95: f64 = 1.959964;

/// What the targets are, which decides how calibration is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observations {
    /// Real numbers or counts: by the coverage of intervals about the mean.
    Numbers,
    /// 0 or 1, with the probability of 1 as the mean: by how often each predicted probability comes true.
    Binary,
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
    let GpResults { target, split, observed, mean, variance, .. } = results;
    for (name, values) in [("observed", observed), ("mean", mean), ("variance", variance)] {
        validate::shape(name, values.shape(), observed.shape())?;
        validate::finite(name, values)?;
    }
    if variance.iter().any(|&variance| variance < 0.0) {
        return Err(Error::invalid("variance", "has a negative entry"));
    }
    let scored = (!observed.is_empty()).then(|| match results.observations {
        Observations::Numbers => score_numbers(results),
        Observations::Binary => score_binary(results),
    });
    let findings =
        scored.iter().flat_map(|scored| &scored.findings).chain(&results.remarks).cloned().collect();
    let summary =
        scored.as_ref().map(|_| format!("Scored on {}.", counted(observed.len(), &format!("{split} row"))));
    let mut page =
        Page::new(format!("A Gaussian process for {target}"), summary.unwrap_or_default(), findings);

    if let Some(curve) = &results.curve {
        let fit = Plot::new("Data and prediction", &curve.input, target)
            .with(Series::band(&curve.grid, &curve.lower, &curve.upper).label(&curve.band).color(Color::Blue))
            .with(Series::points(&curve.x, &curve.y).label("data").color(Color::Grey))
            .with(Series::line(&curve.grid, &curve.mean).label("predictive mean").color(Color::Blue));
        page.figure(
            "fit",
            "The fit",
            &Figure::new([fit]),
            "The prediction along the input. Points that would overlap are thinned.",
        )?;
    }
    if let Some(Scored { panels, caption, .. }) = scored {
        page.figure("predictions", "Predictions and calibration", &Figure::new(panels), caption)?;
    }
    if !results.objective.is_empty() {
        let caption = "The objective at each iteration. In the second panel, its distance below the best value shows the late progress.";
        page.figure("objective", "The objective's trace", &trace(results), caption)?;
    }
    Ok(page.finish(provenance, &[]))
}

struct Scored {
    findings: Vec<String>,
    panels: [Plot; 2],
    caption: &'static str,
}

/// Two standard errors of the frequency of an event of probability p in n trials.
fn binomial_error(p: f64, n: usize) -> f64 {
    2.0 * (p * (1.0 - p) / n as f64).sqrt()
}

fn unit_square(title: &str, x: &str, y: &str) -> Plot {
    let [x, y] = [x, y].map(|label| Scale::linear(label).range(-0.03, 1.03));
    Plot::new(title, x, y).with(Series::diagonal().label("perfect calibration"))
}

fn score_numbers(GpResults { target, split, observed, mean, variance, .. }: &GpResults) -> Scored {
    let rows = observed.len();
    let coverage = |z: f64| {
        let inside = Zip::from(observed)
            .and(mean)
            .and(variance)
            .fold(0, |n, y, m, v| n + usize::from((y - m).abs() <= z * v.sqrt()));
        inside as f64 / rows as f64
    };
    let rmse = ((observed - mean).pow2().sum() / rows as f64).sqrt();
    let findings = vec![
        format!(
            "On the {split} rows the root-mean-square error is {}, where the target's standard deviation is {}.",
            significant(rmse, 3),
            significant(observed.std(0.0), 3)
        ),
        format!(
            "The 95% intervals, mean ± 1.96 standard deviations, hold {:.1}% of those targets.",
            100.0 * coverage(Z_95)
        ),
    ];
    let scatter = Plot::new("Predicted against observed", format!("observed {target}"), "predictive mean")
        .with(Series::points(observed, mean).label(format!("{split} rows")))
        .with(Series::diagonal().label("equality"));
    let nominal = INTERVALS.map(|(probability, _)| probability);
    let edge = |side: f64| nominal.map(|p| (p + side * binomial_error(p, rows)).clamp(0.0, 1.0));
    let calibration = unit_square("Calibration", "the interval's probability", "fraction of targets inside")
        .with(Series::band(nominal, edge(-1.0), edge(1.0)).label("perfect calibration"))
        .with(Series::marked_line(nominal, INTERVALS.map(|(_, z)| coverage(z))).label("this model"));
    let caption = "The intervals are those of a normal distribution with the predictive mean and variance. \
        Below the diagonal they are too narrow. The grey band is what chance allows: two standard errors.";
    Scored { findings, panels: [scatter, calibration], caption }
}

fn score_binary(GpResults { split, observed, mean, .. }: &GpResults) -> Scored {
    const BINS: usize = 10;
    let rows = observed.len() as f64;
    // For each tenth of predicted probability: the rows of class 0 and of class 1, and the sum of the predictions.
    let mut bins = [([0, 0], 0.0); BINS];
    for (&y, &p) in observed.iter().zip(mean) {
        let (counts, predicted) = &mut bins[((p * BINS as f64) as usize).min(BINS - 1)];
        counts[usize::from(y > 0.5)] += 1;
        *predicted += p;
    }
    let right = observed.iter().zip(mean).filter(|&(&y, &p)| (y > 0.5) == (p > 0.5)).count();
    let ones = observed.sum() / rows;
    let gap: f64 = bins.iter().map(|(counts, predicted)| (counts[1] as f64 - predicted).abs()).sum();
    let findings = vec![
        format!(
            "On the {split} rows the accuracy is {:.1}%, where always answering the commoner class gives {:.1}%.",
            100.0 * right as f64 / rows,
            100.0 * ones.max(1.0 - ones)
        ),
        format!(
            "Predicted probabilities and observed frequencies differ by {:.3} on average, over ten bins.",
            gap / rows
        ),
    ];
    let centres = (0..BINS).map(|bin| (bin as f64 + 0.5) / BINS as f64);
    let class = |class: usize| {
        Series::marked_line(centres.clone(), bins.map(|(counts, _)| counts[class] as f64))
            .label(format!("observed class {class}"))
    };
    let axis = "predicted probability of class 1";
    let histogram =
        Plot::new("Predicted against observed", axis, "rows in each tenth").with_all([0, 1].map(class));
    let filled = bins.iter().map(|&([zeros, ones], sum)| (zeros + ones, ones, sum)).filter(|bin| bin.0 > 0);
    let predicted = filled.clone().map(|(n, _, sum)| sum / n as f64);
    let frequency = filled.clone().map(|(n, ones, _)| ones as f64 / n as f64);
    let errors = filled.map(|(n, _, sum)| binomial_error((sum / n as f64).clamp(0.0, 1.0), n));
    let calibration = unit_square("Calibration", axis, "observed frequency of class 1")
        .with(Series::marked_line(predicted, frequency).errors(errors).label("this model"));
    let caption =
        "Rows are grouped into tenths of predicted probability. Error bars are two standard errors.";
    Scored { findings, panels: [histogram, calibration], caption }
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

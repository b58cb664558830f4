//! How well a Gaussian process's predictions match the targets, as findings and figures.

use ad_core::ndarray::Zip;
use ad_core::{Error, Result, validate};

use super::{GpResults, Observations};
use crate::plot::{Plot, Scale, Series, significant};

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

pub(super) struct Scored {
    pub findings: Vec<String>,
    pub panels: [Plot; 2],
    pub caption: &'static str,
}

/// Checks the arrays, and scores them if the targets are known.
pub(super) fn score(results: &GpResults) -> Result<Option<Scored>> {
    let GpResults { observed, mean, variance, .. } = results;
    for (name, values) in [("observed", observed), ("mean", mean), ("variance", variance)] {
        validate::shape(name, values.shape(), observed.shape())?;
        validate::finite(name, values)?;
    }
    if variance.iter().any(|&variance| variance < 0.0) {
        return Err(Error::invalid("variance", "has a negative entry"));
    }
    Ok((!observed.is_empty()).then(|| match results.observations {
        Observations::Numbers => score_numbers(results),
        Observations::Binary | Observations::Classes => score_labels(results),
    }))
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

fn score_labels(GpResults { split, observed, mean, observations, .. }: &GpResults) -> Scored {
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
    let (accuracy, event, outcomes) = if *observations == Observations::Classes {
        let accuracy =
            format!("On the {split} rows the most probable class is right in {:.1}%.", 100.0 * ones);
        (accuracy, "the most probable class", ["wrong", "right"])
    } else {
        let accuracy = format!(
            "On the {split} rows the accuracy is {:.1}%, where always answering the commoner class gives {:.1}%.",
            100.0 * right as f64 / rows,
            100.0 * ones.max(1.0 - ones)
        );
        (accuracy, "class 1", ["observed class 0", "observed class 1"])
    };
    let findings = vec![
        accuracy,
        format!(
            "Predicted probabilities and observed frequencies differ by {:.3} on average, over ten bins.",
            gap / rows
        ),
    ];
    let centres = (0..BINS).map(|bin| (bin as f64 + 0.5) / BINS as f64);
    let class = |class: usize| {
        Series::marked_line(centres.clone(), bins.map(|(counts, _)| counts[class] as f64))
            .label(outcomes[class])
    };
    let axis = &format!("predicted probability of {event}");
    let histogram =
        Plot::new("Predicted against observed", axis, "rows in each tenth").with_all([0, 1].map(class));
    let filled = bins.iter().map(|&([zeros, ones], sum)| (zeros + ones, ones, sum)).filter(|bin| bin.0 > 0);
    let predicted = filled.clone().map(|(n, _, sum)| sum / n as f64);
    let frequency = filled.clone().map(|(n, ones, _)| ones as f64 / n as f64);
    let errors = filled.map(|(n, _, sum)| binomial_error((sum / n as f64).clamp(0.0, 1.0), n));
    let calibration = unit_square("Calibration", axis, &format!("observed frequency of {event}"))
        .with(Series::marked_line(predicted, frequency).errors(errors).label("this model"));
    let caption =
        "Rows are grouped into tenths of predicted probability. Error bars are two standard errors.";
    Scored { findings, panels: [histogram, calibration], caption }
}

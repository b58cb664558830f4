//! A strong Wolfe line search that survives trial points where the objective fails.

use ndarray::Array1;

use super::run::{Iterate, Run};
use crate::Result;

/// A step t must achieve this fraction of the decrease that the slope predicts: φ(t) ≤ φ(0) + c₁ t φ′(0).
const DECREASE: f64 = 1e-4;
/// And it must flatten the slope by this factor: |φ′(t)| ≤ c₂ |φ′(0)|.
const CURVATURE: f64 = 0.9;
/// Values closer than this, relative to their size, differ by rounding, and only the slope can be trusted.
const ROUNDING: f64 = 1e-14;
const MAX_TRIALS: usize = 30;

/// How a search ended.
pub(super) enum Search {
    /// At a point that meets both conditions.
    Wolfe(Iterate),
    /// At a point that is lower, but still steep.
    Lower(Iterate),
    /// No trial point was lower.
    Failed,
}

/// φ and φ′ at one step. The value is infinite where the objective failed.
#[derive(Clone, Copy)]
struct Trial {
    step: f64,
    value: f64,
    slope: f64,
}

/// Searches φ(t) = f(x + t d), from t = 1.
pub(super) fn line_search(run: &mut Run, here: &Iterate, direction: &Array1<f64>) -> Result<Search> {
    let origin = Trial { step: 0.0, value: here.value, slope: here.gradient.dot(direction) };
    if !origin.slope.is_finite() || origin.slope >= 0.0 {
        return Ok(Search::Failed);
    }
    // `low` is the lowest acceptable trial. Once `high` is known, a minimum or a failure lies between them.
    let (mut low, mut high, mut lowest) = (origin, None::<Trial>, None);
    let (mut step, mut failures) = (1.0, 0);
    for _ in 0..MAX_TRIALS {
        let mut x = here.x.clone();
        x.scaled_add(step, direction);
        if x == here.x && high.is_some() {
            break;
        }
        let before = low;
        match run.evaluate(x) {
            Ok(point) => {
                let trial = Trial { step, value: point.value, slope: point.gradient.dot(direction) };
                let enough = trial.value <= origin.value + DECREASE * step * origin.slope;
                let level = (trial.value - origin.value).abs() <= ROUNDING * origin.value.abs();
                if (enough || level) && trial.slope.abs() <= -CURVATURE * origin.slope {
                    return Ok(Search::Wolfe(point));
                }
                let downhill = trial.slope * (step - low.step) < 0.0;
                if (enough && trial.value < low.value) || (level && downhill && high.is_none()) {
                    high = if downhill { high } else { Some(low) };
                    low = trial;
                    lowest = (!level).then_some(point).or(lowest);
                } else {
                    high = Some(trial);
                }
            }
            Err(error) if error.is_numerical() => {
                high = Some(Trial { step, value: f64::INFINITY, slope: f64::NAN });
                failures += 1;
            }
            Err(error) => return Err(error),
        }
        step = match high {
            None => cubic_minimum(before, low).unwrap_or(f64::INFINITY).clamp(2.0 * step, 10.0 * step),
            // Creeping up on the edge of the objective's domain would waste evaluations.
            Some(high) if high.value.is_infinite() && lowest.is_some() && failures > 1 => break,
            Some(high) if (high.step - low.step).abs() <= 1e-3 * low.step => break,
            Some(high) => low.step + fraction_towards(low, high) * (high.step - low.step),
        };
    }
    Ok(lowest.map_or(Search::Failed, Search::Lower))
}

/// How far from `low` towards `high` to try next, kept clear of both ends.
fn fraction_towards(low: Trial, high: Trial) -> f64 {
    if high.value.is_infinite() {
        return if low.step == 0.0 { 0.2 } else { 0.5 };
    }
    let fraction = cubic_minimum(low, high).map_or(0.5, |step| (step - low.step) / (high.step - low.step));
    fraction.clamp(0.02, 0.8)
}

/// The minimiser of the cubic that has the values and slopes of both trials, if it has one beyond `a`.
fn cubic_minimum(a: Trial, b: Trial) -> Option<f64> {
    let width = b.step - a.step;
    let theta = a.slope + b.slope - 3.0 * (b.value - a.value) / width;
    let unit = theta.abs().max(a.slope.abs()).max(b.slope.abs());
    let gamma = unit * ((theta / unit).powi(2) - (a.slope / unit) * (b.slope / unit)).sqrt().copysign(width);
    let step = b.step - width * (b.slope + gamma - theta) / (b.slope - a.slope + 2.0 * gamma);
    (step.is_finite() && (step - a.step) * width > 0.0).then_some(step)
}

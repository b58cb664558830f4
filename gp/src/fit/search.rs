//! Improves the first guess at the hyperparameters, by the exact evidence on a subsample.
//!
//! The evidence has a broad optimum that explains everything as noise. A fit falls into it from too long a length
//! scale or too much noise, and a sparse fit also when irrelevant columns spread its inducing points thin.

use ad_core::Result;
use ad_core::ndarray::{Array1, ArrayRef1};
use ad_core::optim::Lbfgs;
use ad_core::random::Rng;

use super::inducing::greedy;
use crate::data::Data;
use crate::objective::Objective;
use crate::parameter::{Domain, Parameter};
use crate::state::State;
use crate::{Bound, Jitter, Likelihood, Method};

const ROWS: usize = 384;
/// The searches' ends are compared on more rows, since a thin subsample understates a short length scale.
const JUDGING_ROWS: usize = 1024;
/// Each starts a search: multiples of the first guess at the noise, which is a tenth of the targets' variance.
const NOISES: [f64; 4] = [1.0, 4.0, 0.1, 1e-3];
/// Multiples of all of a term's length scales together, and in one more search of each column's alone.
const LENGTHS: [f64; 7] = [2.0, 0.5, 0.25, 0.125, 1.0 / 16.0, 1.0 / 32.0, 1.0 / 64.0];
const COLUMN_LENGTHS: [f64; 2] = [0.125, 1.0 / 64.0];
/// With more columns than this, so few rows say little about any one of them.
const MOST_COLUMNS: usize = 64;
/// The spread of a prior on each logarithm, which keeps a column that the subsample finds idle within the fit's reach.
const PRIOR_SPREAD: f64 = 1.5;
const ITERATIONS: usize = 12;

/// A point in the logarithms of the parameters, with its evidence.
struct Guess {
    at: Array1<f64>,
    evidence: f64,
}

impl Guess {
    /// Moves there if that is better. A gain of under a tenth of a nat is no reason to.
    fn consider(&mut self, evidence: Result<f64>, at: Array1<f64>) -> Result<()> {
        match evidence {
            Ok(evidence) if evidence > self.evidence + 0.1 => *self = Self { at, evidence },
            Err(error) if !error.is_numerical() => return Err(error),
            _ => {}
        }
        Ok(())
    }

    /// Considers each factor on all of the `entries` at once.
    fn scan(&mut self, objective: &Objective, entries: &[usize], factors: &[f64]) -> Result<()> {
        let centre = self.at.clone();
        factors.iter().try_for_each(|factor| {
            let mut at = centre.clone();
            entries.iter().for_each(|&entry| at[entry] += factor.ln());
            self.consider(objective.value(&at), at)
        })
    }
}

/// A few steps up the evidence, under a prior around the start.
fn climb(objective: &Objective, start: Array1<f64>) -> Result<Array1<f64>> {
    let loss = |at: &ArrayRef1<f64>| {
        let (evidence, slope) = objective.value_and_grad(at)?;
        let moved = (at.to_owned() - &start) / PRIOR_SPREAD;
        Ok((0.5 * moved.dot(&moved) - evidence, moved / PRIOR_SPREAD - slope))
    };
    match (Lbfgs { max_iterations: ITERATIONS, ..Lbfgs::default() }).minimize(loss, &start) {
        Err(error) if error.is_numerical() => Ok(start),
        outcome => Ok(outcome?.x),
    }
}

/// What a model with only `size` inducing points can reach of the exact evidence.
fn attainable(mut state: State, data: &Data, size: usize, rng: &mut impl Rng) -> Result<f64> {
    if size < data.rows() {
        let points = greedy(&state.kernel, data, size, rng)?;
        state.method = Method::Sgpr(Bound::Tighter);
        state.inducing.parameters = vec![Parameter::given("points", Domain::Real, points.into_dyn())];
    }
    state.objective_on(data)
}

/// Moves the length scales, the variances and the noise of a Gaussian `likelihood`, unless they were given.
/// The model will have `size` inducing points, or rows if it is exact.
pub(super) fn search(
    state: &mut State,
    likelihood: &mut Likelihood,
    data: &Data,
    size: usize,
    rng: &mut impl Rng,
) -> Result<()> {
    let (kernel, mean) = (state.kernel.clone(), state.mean.clone());
    let mut exact = State::new(Method::Exact, kernel, mean, likelihood.clone(), Jitter::Relative(1e-8));
    exact.ranges.clone_from(&state.ranges);
    for (_, parameter) in exact.parameters_mut() {
        parameter.fixed =
            parameter.given || !matches!(parameter.name.as_str(), "length_scale" | "variance" | "noise");
    }
    let layout = exact.layout();
    if layout.is_empty() {
        return Ok(());
    }
    let named = |suffix: &str| -> Vec<Vec<usize>> {
        let arrays = layout.arrays().iter().filter(|array| array.name.ends_with(suffix));
        arrays.map(|array| array.range.clone().collect()).collect()
    };
    let (lengths, noise) = (named(".length_scale"), named(".noise").concat());
    let objective = &Objective::new(exact.clone(), data.subsample(ROWS, rng))?;
    let start = |noise_factor: f64, groups: &[Vec<usize>], factors: &[f64]| {
        let mut guess = Guess { at: objective.start().clone(), evidence: f64::NEG_INFINITY };
        guess.scan(objective, &noise, &[noise_factor])?;
        groups.iter().try_for_each(|entries| guess.scan(objective, entries, factors))?;
        climb(objective, guess.at)
    };
    let levels = NOISES.iter().take(1 + NOISES.len() * noise.len());
    let mut ends: Vec<_> = levels.map(|&level| start(level, &lengths, &LENGTHS)).collect::<Result<_>>()?;
    let separate = lengths.iter().filter(|entries| (2..=MOST_COLUMNS).contains(&entries.len()));
    let columns: Vec<_> = separate.flatten().map(|&entry| vec![entry]).collect();
    if !columns.is_empty() {
        ends.push(start(4.0, &columns, &COLUMN_LENGTHS)?);
    }

    let sample = data.subsample(JUDGING_ROWS, rng);
    let mut best = Guess { at: objective.start().clone(), evidence: f64::NEG_INFINITY };
    for end in ends {
        exact.set_flat(&end)?;
        best.consider(attainable(exact.clone(), &sample, size, rng), end)?;
    }
    exact.set_flat(&best.at)?;
    let found = exact.kernel.groups().flat_map(|group| &group.parameters);
    let own = state.kernel.groups_mut().flat_map(|group| &mut group.parameters);
    own.zip(found).for_each(|(own, found)| own.suggest(found.value.clone()));
    *likelihood = exact.likelihood;
    Ok(())
}

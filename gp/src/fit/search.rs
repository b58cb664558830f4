//! Improves the first guess at the hyperparameters, by the exact evidence on a subsample.
//!
//! The evidence has a broad optimum that explains everything as noise. A fit falls into it from too long a length
//! scale or too much noise, and a sparse fit also when irrelevant columns spread its inducing points thin.

use std::ops::ControlFlow;

use ad_core::Result;
use ad_core::ndarray::{Array1, ArrayRef1};
use ad_core::optim::{Lbfgs, Stop};
use ad_core::random::rand::seq::index;
use ad_core::random::{Rng, seeded};

use super::inducing;
use crate::data::Data;
use crate::objective::Objective;
use crate::parameter::{Parameter, Role};
use crate::state::State;
use crate::{Bound, Jitter, Method};

const ROWS: usize = 384;
/// Each starts a search: multiples of the first guess at the noise, which is a tenth of the targets' variance.
const NOISES: [f64; 4] = [1.0, 4.0, 0.1, 1e-3];
/// Multiples of all of a term's length scales together, and in one more search of each column's alone.
const LENGTHS: [f64; 7] = [2.0, 0.5, 0.25, 0.125, 1.0 / 16.0, 1.0 / 32.0, 1.0 / 64.0];
const COLUMN_LENGTHS: [f64; 2] = [0.125, 1.0 / 64.0];
/// A random subsample is too thin to show a fine scale, so the last search is on this many patches of neighbours.
const PATCHES: usize = 3;
const PATCH_LENGTHS: [f64; 6] = [0.25, 1.0 / 16.0, 1.0 / 64.0, 1.0 / 256.0, 1.0 / 1024.0, 1.0 / 4096.0];
/// With more columns than this, so few rows say little about any one of them.
const MOST_COLUMNS: usize = 64;
const ITERATIONS: usize = 12;
/// Two points are on the same hill if no logarithm differs by this much.
const NEAR: f64 = 0.7;

/// A point in the logarithms of the parameters, with its evidence.
pub(super) struct Guess<T = Array1<f64>> {
    pub at: T,
    evidence: f64,
}

impl<T> Guess<T> {
    pub fn unknown(at: T) -> Self {
        Self { at, evidence: f64::NEG_INFINITY }
    }

    /// Moves there if that is better. A gain of under a tenth of a nat is no reason to.
    pub fn consider(&mut self, evidence: Result<f64>, at: T) -> Result<()> {
        match evidence {
            Ok(evidence) if evidence > self.evidence + 0.1 => *self = Self { at, evidence },
            Err(error) if !error.is_numerical() => return Err(error),
            _ => {}
        }
        Ok(())
    }
}

impl Guess {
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

/// A few steps up the evidence, to one more of the `ends`. It gives up on coming close to one that is as high.
fn climb(objective: &Objective, start: Guess, ends: &mut Vec<Guess>) -> Result<()> {
    let loss =
        |at: &ArrayRef1<f64>| objective.value_and_grad(at).map(|(evidence, slope)| (-evidence, -slope));
    let settings = Lbfgs { max_iterations: ITERATIONS, gradient_tolerance: 0.1, ..Lbfgs::default() };
    let climbed = settings.minimize_with(loss, &start.at, |here| {
        let is_near = |end: &Guess| end.at.iter().zip(here.x).all(|(a, b)| (a - b).abs() < NEAR);
        let is_known = ends.iter().any(|end| is_near(end) && end.evidence >= -here.value);
        if is_known { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    match climbed {
        Ok(minimum) if minimum.stop == Stop::Interrupted => {}
        Ok(minimum) => ends.push(Guess { at: minimum.x, evidence: -minimum.value }),
        Err(error) if error.is_numerical() => ends.push(start),
        Err(error) => return Err(error),
    }
    Ok(())
}

/// An exact GP like this Gaussian model, in which only the chosen parameters move, as logarithms.
pub(super) fn regression(model: &State, moves: impl Fn(&str, &Parameter) -> bool) -> State {
    let mut exact = State { method: Method::Exact, jitter: Jitter::SPARSE, ..model.clone() };
    for (name, parameter) in exact.parameters_mut() {
        (parameter.fixed, parameter.coordinates) = (!moves(&name, parameter), parameter.domain.into());
    }
    exact
}

/// Where each of several searches ends. They move the length scales, the variances and the noise of a Gaussian model,
/// unless those were given.
pub(super) fn search(model: &State, data: &Data, rng: &mut impl Rng) -> Result<Vec<State>> {
    let exact = regression(model, |_, parameter| !parameter.given && parameter.role != Role::Other);
    let layout = exact.layout();
    if layout.is_empty() {
        return Ok(vec![exact]);
    }
    let in_role = |role| -> Vec<Vec<usize>> {
        let arrays =
            exact.learned().zip(layout.arrays()).filter(|((_, parameter), _)| parameter.role == role);
        arrays.map(|(_, array)| array.range.clone().collect()).collect()
    };
    let (lengths, noise) = (in_role(Role::Length), in_role(Role::Noise).concat());
    let scanned = |objective: &Objective, noise_factor: f64, groups: &[Vec<usize>], factors: &[f64]| {
        let mut guess = Guess::unknown(objective.start().clone());
        guess.scan(objective, &noise, &[noise_factor])?;
        groups.iter().try_for_each(|entries| guess.scan(objective, entries, factors)).map(|()| guess)
    };
    let (objective, mut ends) = (&Objective::new(exact.clone(), data.subsample(ROWS, rng))?, Vec::new());
    for &level in NOISES.iter().take(1 + NOISES.len() * noise.len()) {
        climb(objective, scanned(objective, level, &lengths, &LENGTHS)?, &mut ends)?;
    }
    let separate = lengths.iter().filter(|entries| (2..=MOST_COLUMNS).contains(&entries.len()));
    let columns: Vec<_> = separate.flatten().map(|&entry| vec![entry]).collect();
    if !columns.is_empty() {
        climb(objective, scanned(objective, 4.0, &columns, &COLUMN_LENGTHS)?, &mut ends)?;
    }
    // Ends of about the same height are the same end.
    ends.sort_by(|a, b| b.evidence.total_cmp(&a.evidence));
    ends.dedup_by(|lower, higher| higher.evidence - lower.evidence < 1.0);
    if data.rows() > ROWS && !lengths.is_empty() {
        let (objective, mut fine) =
            (&Objective::new(exact.clone(), patches(data, model.width, rng))?, Vec::new());
        climb(objective, scanned(objective, 0.3, &lengths, &PATCH_LENGTHS)?, &mut fine)?;
        ends.append(&mut fine);
    }
    let state_at = |end: Guess| {
        let mut state = exact.clone();
        state.set_flat(&end.at).map(|()| state)
    };
    ends.into_iter().map(state_at).collect()
}

/// The rows that are nearest to each of a few random ones.
fn patches(data: &Data, width: usize, rng: &mut impl Rng) -> Data {
    let (spreads, mut rows) = (data.narrowed(width).column_scales().1, Vec::new());
    for centre in index::sample(rng, data.rows(), PATCHES) {
        let (mut distances, mut order) =
            (data.squared_distances(centre, &spreads), Vec::from_iter(0..data.rows()));
        rows.iter().for_each(|&taken| distances[taken] = f64::INFINITY);
        order.select_nth_unstable_by(ROWS / PATCHES, |&a, &b| distances[a].total_cmp(&distances[b]));
        rows.extend(&order[..ROWS / PATCHES]);
    }
    data.select(&rows)
}

/// Which end does best in a model with `size` inducing points, or rows if it is exact. They are compared on enough
/// rows to show the finest scale that such a model could follow.
pub(super) fn best_for(ends: &[State], data: &Data, size: usize, rng: &mut impl Rng) -> Result<usize> {
    if ends.len() == 1 {
        return Ok(0);
    }
    let sample = data.subsample(size.saturating_mul(16).clamp(1024, 8192), rng);
    let attainable = |end: &State| {
        let mut state = end.clone();
        if size < sample.rows() {
            state.method = Method::Sgpr(Bound::Tighter);
            state.set_inducing_points(inducing::choose(
                &end.kernel,
                &sample.narrowed(end.width),
                size,
                &mut seeded(0),
            )?);
        }
        state.objective_on(&sample)
    };
    let mut best = Guess::unknown(0);
    for (index, end) in ends.iter().enumerate() {
        best.consider(attainable(end), index)?;
    }
    Ok(best.at)
}

//! Starting values for kernels written as code, whose parameters have units that nobody declared.
//!
//! Each positive parameter tries its own start times every likely power of the inputs' spread, while an amplitude
//! holds the kernel's variance at the targets'. Whatever the data's units, the right start is then among those tried.

use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, ArrayRef2, Ix2};
use ad_core::{Function, Result, Var};

use super::search::{Guess, regression};
use crate::Mean;
use crate::data::compute;
use crate::kernel::{AMPLITUDE, Family, Kernel, Scales, Term};
use crate::objective::Objective;
use crate::parameter::{Domain, Parameter, scalar};
use crate::state::State;

const ROWS: usize = 128;
const POWERS: [i32; 5] = [0, 1, 2, -1, -2];
const MULTIPLES: [f64; 4] = [1.0, 4.0, 0.25, 1.0 / 16.0];

/// Rescales each custom term that has no fixed parameter. `proxy` is a Gaussian regression with the same kernel.
pub(super) fn rescale(proxy: &mut State, scales: &Scales) -> Result<()> {
    let is_free = |term: &Term| {
        matches!(term.family, Family::Custom(_)) && term.group.parameters.iter().all(|p| !p.fixed)
    };
    let free: Vec<_> = proxy.kernel.terms().map(is_free).collect();
    let sample = scales.sample.select(&Vec::from_iter(0..scales.sample.rows().min(ROWS)));
    let x = sample.narrowed(proxy.width).inputs;
    for (index, share) in
        proxy.kernel.shares(scales.signal).into_iter().enumerate().filter(|(index, _)| free[*index])
    {
        let term = proxy.kernel.term_mut(index);
        if term.group.find(AMPLITUDE).is_none() {
            term.group.parameters.push(Parameter::given(AMPLITUDE, Domain::Positive, scalar(1.0)));
        }
        let (label, spreads) = (format!("{}.", term.group.label), term.pick(&scales.spreads).ln());
        let mut state = regression(proxy, |name, p| name.starts_with(&label) && p.domain == Domain::Positive);
        state.mean = Mean::zero();
        let objective = Objective::new(state.clone(), sample.clone())?;
        let alone = state.kernel.only(index);
        let variance = Function::trace([objective.start().len()], |flat| {
            alone.bind(&state.values(flat), &[]).diagonal(Var::shared(x.clone())).mean().log()
        })?;
        let amplitude = objective.layout().range(&format!("{label}{AMPLITUDE}"))?.start;
        let score = |at: &mut Array1<f64>| {
            at[amplitude] += share.ln() - variance.value(at)?;
            objective.value(at)
        };
        let mut best = Guess::unknown(objective.start().clone());
        for entry in objective.layout().arrays().iter().cycle().take(2 * objective.layout().arrays().len()) {
            let mean = spreads.sum() / spreads.len() as f64;
            let unit = if entry.range.len() == spreads.len() {
                spreads.clone()
            } else {
                Array1::from_elem(entry.range.len(), mean)
            };
            for (power, multiple) in
                POWERS.into_iter().flat_map(|power| MULTIPLES.map(|multiple| (power, multiple)))
            {
                let mut at = best.at.clone();
                for (place, unit) in entry.range.clone().zip(&unit) {
                    at[place] = objective.start()[place] + f64::from(power) * unit + multiple.ln();
                }
                best.consider(score(&mut at), at)?;
            }
        }
        state.set_flat(&best.at)?;
        let found = state.kernel.term_mut(index).group.parameters.iter().map(|p| p.value.clone());
        let term = proxy.kernel.term_mut(index);
        term.group.parameters.iter_mut().zip(found).for_each(|(own, found)| own.value = found);
        absorb_amplitude(&mut proxy.kernel, index, &x)?;
    }
    Ok(())
}

/// Moves a term's amplitude into a parameter of its own, if it has one that only scales it.
fn absorb_amplitude(kernel: &mut Kernel, index: usize, x: &ArrayRef2<f64>) -> Result<()> {
    let matrix =
        |alone: &Kernel| compute::<Ix2>(|| alone.bind(&alone.constants(), &[]).covariance(Var::constant(x)));
    let mut alone = kernel.only(index);
    let (before, own) = (matrix(&alone)?, &mut kernel.term_mut(index).group.parameters);
    let Some(last) = own.iter().position(|p| p.name == AMPLITUDE) else { return Ok(()) };
    for place in (0..last).filter(|&place| own[place].domain == Domain::Positive).collect::<Vec<_>>() {
        alone.term_mut(0).group.parameters[place].value *= 2.0;
        let after = matrix(&alone);
        alone.term_mut(0).group.parameters[place].value /= 2.0;
        let Ok(after) = after else { continue };
        let ratio = norm(&after) / norm(&before);
        if ratio.log2().abs() > 0.1 && norm(&(&after - ratio * &before)) < 1e-12 * norm(&after) {
            let amplitude = own.remove(last).value.sum();
            own[place].value *= amplitude.powf(ratio.log2().recip());
            break;
        }
    }
    Ok(())
}

//! A Laplace approximation to the posterior of the hyperparameters, from the exact Hessian at its mode.

use ad_core::linalg::{Eigen, matmul, symmetric_eigen};
use ad_core::ndarray::{Array2, ArrayRef1};
use ad_core::{Function, Layout, LinearOperator, Result, Var, vmap};

use crate::Method;
use crate::data::{Data, compute};
use crate::normal::balanced_draws;
use crate::parameter::Domain;
use crate::state::State;

/// The most rows of an averaged model, which holds a Cholesky factor for each draw.
pub(crate) const AVERAGED_ROWS: usize = 400;
/// From this many rows for each hyperparameter on, averaging changes little.
const ROWS_FOR_EACH: usize = 20;
/// The most parameters whose Hessian is formed.
const MOST_PARAMETERS: usize = 128;
const PAIRS: usize = 16;
/// The widest standard deviation, for directions in which neither the data nor a prior has a say.
const WIDEST: f64 = 2.0;
/// A point this many nats below the mode is a small part of a standard deviation away from it.
const NEGLIGIBLE_GAIN: f64 = 0.1;

pub(super) fn is_worthwhile(state: &State, rows: usize) -> bool {
    let count = state.layout().len();
    state.method == Method::Exact && count <= MOST_PARAMETERS && rows < ROWS_FOR_EACH * count
}

/// Whether Newton's step promises no gain that matters. That can be known where rounding hides the gain itself.
pub(super) fn is_at_mode(state: &State, data: &Data, flat: &ArrayRef1<f64>) -> Result<bool> {
    if flat.len() > MOST_PARAMETERS {
        return Ok(false);
    }
    let posterior = log_posterior(state, data)?;
    let whitened = covariance_root(&posterior, flat)?.dot(&posterior.grad(flat)?);
    Ok(0.5 * whitened.dot(&whitened) < NEGLIGIBLE_GAIN)
}

/// Draws of the learned parameters, one in each row, with the positive ones as logarithms.
///
/// The posterior is not normal: it has walls, as where the noise would swamp the data, and curved ridges. So a draw
/// that is less probable than the approximation expects moves towards the mode until it is about as probable.
pub(super) fn draws(state: &State, data: &Data) -> Result<Array2<f64>> {
    let (posterior, mode) = (log_posterior(state, data)?, &state.flat());
    let standard = balanced_draws(PAIRS, mode.len())?;
    let (mut steps, top) = (matmul(&standard, &covariance_root(&posterior, mode)?)?, posterior.value(mode)?);
    for (mut step, standard) in steps.rows_mut().into_iter().zip(standard.rows()) {
        let expected = 0.5 * standard.dot(&standard) + 0.5;
        for _ in 0..8 {
            let fall = match posterior.value(&(mode + &step)) {
                Err(error) if error.is_numerical() => f64::INFINITY,
                value => top - value?,
            };
            if fall <= 1.5 * expected {
                break;
            }
            step *= (expected / fall).sqrt().clamp(0.6, 0.9);
        }
    }
    let plain = |flat| {
        let free = state.layout().split(flat);
        let each = state.learned().map(|(name, p)| (p.decode(free.get(&name)), p.domain));
        Layout::flatten(&Vec::from_iter(
            each.map(|(x, domain)| if domain == Domain::Positive { x.log() } else { x }),
        ))
    };
    compute(|| vmap(plain, Var::constant(&(steps + mode))))
}

fn log_posterior(state: &State, data: &Data) -> Result<Function> {
    Function::trace([state.layout().len()], |flat| {
        let (values, (x, y)) = (state.values(flat), data.on_tape());
        let model = state.bind(&values);
        if state.method == Method::Exact {
            model.less_penalty(model.whitened_evidence(x, y))
        } else {
            model.penalised(x, y, 1.0)
        }
    })
}

/// The symmetric root of the inverse of minus the Hessian.
fn covariance_root(posterior: &Function, flat: &ArrayRef1<f64>) -> Result<Array2<f64>> {
    // With little noise, rounding leaves it visibly short of symmetric.
    let hessian = posterior.hessian_operator(flat)?.apply_rows(&Array2::eye(flat.len()))?;
    let Eigen { values, vectors } = symmetric_eigen(&(-0.5 * (&hessian + &hessian.t())))?;
    matmul(&(&vectors * values.mapv(|value| value.max(WIDEST.powi(-2)).sqrt().recip())), &vectors.t())
}

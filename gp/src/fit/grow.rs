//! How many inducing points a fit has, and where they go.

use ad_core::random::Rng;
use ad_core::{Result, validate};

use super::run::FULL_BATCH_ROWS;
use super::{Gp, Inducing, USUAL_POINTS, inducing};
use crate::Method;
use crate::data::Data;
use crate::state::State;

const FIRST_POINTS: usize = 64;
/// The default budget: at most this many points, and at most this much of rows × points².
const MOST_POINTS: usize = 2048;
const MOST_WORK: f64 = 7e10;
/// How many times dearer a row is in an SVGP's iteration on all rows, with its natural steps.
const SVGP_COST: usize = 32;

impl Gp {
    /// The number of inducing points to begin with, or the rows of an exact GP.
    pub(super) fn first_size(&self, rows: usize) -> usize {
        match self.inducing {
            _ if self.method == Some(Method::Exact) => rows,
            Inducing::UpTo(count) => rows.min(count),
            Inducing::At(ref points) => points.nrows(),
            Inducing::Grown(most) => {
                if rows <= USUAL_POINTS { rows } else { FIRST_POINTS }.min(most.unwrap_or(usize::MAX))
            }
        }
    }

    /// Twice the size, as far as the budget allows. From a third of the rows on, an exact GP costs no more.
    pub(super) fn next_size(&self, state: &State, size: usize, rows: usize) -> Option<usize> {
        let Inducing::Grown(most) = self.inducing else { return None };
        let next = rows.min(2 * size);
        if let Some(most) = most {
            return (size < most).then_some(next.min(most));
        }
        let counted = match state.method {
            Method::Svgp(_) => rows.max(SVGP_COST * rows.min(FULL_BATCH_ROWS)) * state.likelihood.latents(),
            _ => rows,
        };
        let work = counted as f64 * (next * next) as f64;
        let is_affordable = next <= USUAL_POINTS || (next <= MOST_POINTS && work <= MOST_WORK);
        is_affordable.then_some(if self.may_be_exact() && 3 * next >= rows { rows } else { next })
    }

    /// Whether a sparse model of this size has a point on every row, and so is the exact GP. It is then computed as
    /// one, since the jitter on K_zz would swamp a small noise.
    pub(super) fn is_exact_at(&self, size: usize, features: &Data) -> bool {
        self.may_be_exact()
            && size == features.rows()
            && match &self.inducing {
                Inducing::At(points) => points.t() == features.inputs,
                Inducing::Grown(_) if self.method.is_none() => true,
                _ => features.has_distinct_inputs(),
            }
    }

    /// Whether the likelihood allows it, and nothing was chosen that only a sparse model has.
    fn may_be_exact(&self) -> bool {
        self.is_gaussian() && self.jitter.is_none() && self.training.is_none() && self.q.is_none()
    }

    /// Gives a sparse model its inducing points, and the q that was given.
    pub(super) fn place_inducing(
        &self,
        state: &mut State,
        data: &Data,
        size: usize,
        rng: &mut impl Rng,
    ) -> Result<()> {
        let (points, is_settled) = match &self.inducing {
            _ if state.method == Method::Exact => return Ok(()),
            Inducing::At(points) => (points.clone(), false),
            _ => {
                let points = inducing::choose(&state.kernel, &data.narrowed(state.width), size, rng)?;
                // At Z = X the bound is tight. Where their number is free, more points cost less than moving them.
                let is_settled = points.nrows() == data.rows() || self.is_grown();
                (points, is_settled)
            }
        };
        if let Some(q) = &self.q {
            validate::shape("the mean of q", q.mean().shape(), &[points.nrows()])?;
        }
        state.set_q(self.q.as_slice());
        state.set_inducing_points(points).fixed = self.inducing_fixed || is_settled;
        Ok(())
    }
}

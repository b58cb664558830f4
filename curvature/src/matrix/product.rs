//! Products with a matrix. The work that depends on the point alone is kept between them, for as many batches as
//! the budget allows.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ad_core::ndarray::{Array2, ArrayD, ArrayRef2, s};
use ad_core::transform::pushforward;
use ad_core::{CACHE_BUDGET_BYTES, Held, Layout, Plan, Result, Task};

use super::Curvature;
use super::sample::chunks;
use crate::data::{Draws, Rows, Shapes};
use crate::model::with_rank;
use crate::problem::{Runs, Trace};

/// The unit vectors that share one pass over the data hold about this many entries.
const UNIT_ENTRIES: usize = 1 << 18;

/// A plan, held at the point for each of the first batches.
pub(super) struct Kept {
    held: Vec<Held>,
    /// As they stand after those batches.
    draws: Option<Draws>,
}

impl Curvature {
    fn hold(&self, plan: Plan, rows: &Rows, draws: &mut Option<Draws>) -> Result<Held> {
        let params = [self.point.params().clone().into_dyn()].into_iter();
        plan.hold(params.chain(rows.counted.arrays.iter().cloned()).chain(self.noise(draws, rows)?).collect())
    }

    /// Holds the first batch that stays in memory, and as many more as fit in the budget.
    fn keep(&self, plan: impl Fn(&Arc<Shapes>) -> Result<Plan>) -> Result<Kept> {
        let (mut kept, mut bytes) = (Kept { held: Vec::new(), draws: self.draws.clone() }, 0);
        for rows in self.problem().kept().iter().filter(|rows| rows.weight > 0.0) {
            let plan = plan(&rows.counted.shapes)?;
            bytes += plan.held_bytes();
            if bytes > CACHE_BUDGET_BYTES && !kept.held.is_empty() {
                break;
            }
            kept.held.push(self.hold(plan, rows, &mut kept.draws)?);
        }
        Ok(kept)
    }

    /// The problem's [sum](crate::Problem::sum) of `run`, on each batch's `plan` held at this point. `kept` serves
    /// that one plan.
    pub(super) fn sum_held(
        &self,
        kept: &OnceLock<Kept>,
        plan: impl Fn(&Arc<Shapes>) -> Result<Plan>,
        run: impl Fn(&Held) -> Result<Vec<ArrayD<f64>>>,
    ) -> Result<Vec<ArrayD<f64>>> {
        let kept = match kept.get() {
            Some(kept) => kept,
            None => self.keep(&plan).map(|made| kept.get_or_init(|| made))?,
        };
        let (mut held, mut draws) = (kept.held.iter(), None);
        self.problem().sum(|rows| match held.next() {
            Some(held) => run(held),
            None => {
                let draws = draws.get_or_insert_with(|| kept.draws.clone());
                run(&self.hold(plan(&rows.counted.shapes)?, rows, draws)?)
            }
        })
    }

    pub(super) fn product_plan(&self, shapes: &Arc<Shapes>) -> Result<Plan> {
        let record = |trace: &Trace| {
            let (arrays, v) = (trace.params.vars(), trace.params.layout().split(trace.extra[0]));
            let (outputs, cotangents) = trace.heads(|head| self.kind.cotangent(head));
            let seeds: Vec<_> = arrays.iter().copied().zip(v.vars().iter().copied()).collect();
            vec![Layout::flatten(&pushforward(&seeds, &self.kind.adjoints(outputs, cotangents, arrays)))]
        };
        let direction = [self.problem().dim()];
        self.problem().plan(&self.job(("product", [0; 4])), shapes, (&[&direction], Runs::AtPoint), record)
    }

    /// Without weight decay.
    pub(super) fn products(&self, run: impl Fn(&Held) -> Result<Vec<ArrayD<f64>>>) -> Result<ArrayD<f64>> {
        Ok(self.sum_held(&self.products, |shapes| self.product_plan(shapes), run)?.swap_remove(0))
    }

    /// Without weight decay, and in one pass over the data.
    pub(super) fn products_of_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        self.products(|held| Ok(vec![held.run_rows(vectors)?.into_dyn()])).map(with_rank)
    }

    /// Gives `each` these rows of the matrix, without weight decay, a few at a time.
    pub(super) fn by_products(
        &self,
        all: Range<usize>,
        mut each: impl FnMut(Range<usize>, Array2<f64>),
    ) -> Result<()> {
        let (dim, task) = (self.problem().dim(), Task::start("rows of the matrix", all.len()));
        for rows in chunks(all, UNIT_ENTRIES.div_ceil(dim)) {
            task.next(rows.len())?;
            let mut units = Array2::zeros((rows.len(), dim));
            units.slice_mut(s![.., rows.clone()]).diag_mut().fill(1.0);
            each(rows, self.products_of_rows(&units)?);
        }
        Ok(())
    }
}

//! A plan at one point.

use std::sync::{Mutex, PoisonError};

use ndarray::{ArcArray, Array2, ArrayD, ArrayRef2, ArrayView1, ArrayViewD, ArrayViewMut1, IxDyn};
use rayon::prelude::*;

use super::{CACHE_BUDGET_BYTES, Compiled, Plan};
use crate::kernels::{Arena, THREADED_COST};
use crate::{Error, Result, Task, Watch, validate};

/// A [`Plan`] at one point, which keeps the work that depends on that point alone.
pub struct Held {
    plan: Plan,
    point: Vec<ArcArray<f64, IxDyn>>,
    /// A run takes an arena out, so threads that run at once each have their own and none waits.
    arenas: Mutex<Vec<Arena>>,
}

impl Plan {
    /// The memory that a [`Held`] of this plan keeps between runs.
    pub fn held_bytes(&self) -> usize {
        self.0.executor.arena_bytes()
    }
}

impl Held {
    pub(super) fn new(plan: Plan, point: Vec<ArcArray<f64, IxDyn>>) -> Self {
        Self { plan, point, arenas: Mutex::default() }
    }

    /// The outputs for these remaining inputs.
    pub fn run(&self, direction: &[ArrayViewD<f64>]) -> Result<Vec<ArrayD<f64>>> {
        let point = self.point.iter().map(|array| array.view());
        let inputs: Vec<_> = point.chain(direction.iter().map(|array| array.view())).collect();
        let arenas = || self.arenas.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = arenas().pop();
        let mut arena = kept.map_or_else(|| self.plan.0.executor.arena(), Ok)?;
        let outputs = self.plan.run_in(&mut arena, &inputs);
        arenas().push(arena);
        outputs
    }

    /// One run for each row, for a plan with one remaining input and one output, both taken in row-major order.
    pub fn run_rows(&self, directions: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        let Compiled { graph, executor, .. } = &*self.plan.0;
        let ([input], &[output]) = (&graph.inputs[self.point.len()..], graph.outputs.as_slice()) else {
            return Err(Error::invalid(
                "plan",
                "must have one remaining input and one output to run on rows",
            ));
        };
        let (rows, width) = (directions.nrows(), graph.size(output));
        validate::shape("directions", directions.shape(), &[rows, input.iter().product()])?;
        validate::fits("the results", &[rows, width], "run fewer rows at a time")?;
        let (mut results, watch) = (Array2::zeros((rows, width)), Watch::current());
        let task = Task::start("products", rows);
        let run = |(direction, mut result): (ArrayView1<f64>, ArrayViewMut1<f64>)| {
            task.next(1)?;
            let direction = direction.to_shape(input.as_slice()).expect("the sizes agree");
            result.assign(&watch.over(|| self.run(&[direction.view()]))?[0].flatten());
            Ok(())
        };
        // Whole runs keep threads busier than the tiles of one do, but each thread must first do the point's work.
        let threads = rayon::current_num_threads();
        let share = rows >= 8 * threads
            && executor.arena_bytes() * threads <= CACHE_BUDGET_BYTES / 8
            && self.plan.flops() * rows as f64 >= 10.0 * THREADED_COST;
        let mut pairs = directions.rows().into_iter().zip(results.rows_mut());
        if share {
            pairs
                .collect::<Vec<_>>()
                .into_par_iter()
                .map(run)
                .collect::<Vec<_>>()
                .into_iter()
                .collect::<Result<()>>()?;
        } else {
            pairs.try_for_each(run)?;
        }
        Ok(results)
    }
}

//! Trace once, run many times.
//!
//! A graph is simplified (`simplify`), its long axes are cut into tiles (`tiling`), its nodes are ordered into
//! stages (`schedule`), turned into tasks on buffers (`lower`, `fuse`) and given addresses and kernels
//! (`assemble`, `choose`). Tasks on tiny arrays become steps on single numbers (`unroll`, `registers`). A result
//! that is not finite is computed again with more care (`masks`), and then traced to its cause (`diagnose`).

mod assemble;
mod choose;
mod diagnose;
mod draft;
mod fuse;
mod held;
mod lower;
mod masks;
mod registers;
mod schedule;
mod simplify;
mod tiling;
mod unroll;

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ndarray::{ArcArray, ArrayD, ArrayViewD, IxDyn};

pub use self::held::Held;
use self::schedule::{Reuse, Schedule};
pub(crate) use self::simplify::Effort;
use self::tiling::Tiling;
use crate::kernels::{Arena, Outcome, Program};
use crate::tape::{self, Graph, Var};
use crate::{Error, Result, validate};

/// The most memory, 256 MiB, that a plan spends on keeping tiles for a later sweep or a later run at the same
/// point. Past it, they are recomputed, and working memory does not grow with the number of rows.
pub const CACHE_BUDGET_BYTES: usize = 256 << 20;

struct Compiled {
    program: Program,
    /// The number of leading inputs that [`Plan::hold`] takes.
    held: usize,
    flops: f64,
    graph: Graph,
    /// The plan in which masks absorb infinities, with the inputs that it allows to hold one.
    masked: Mutex<Option<(Vec<bool>, Plan)>>,
    probes: OnceLock<Result<Plan>>,
}

/// A traced function of any number of arrays, ready to run. Clones share it.
///
/// Element-wise chains are fused, and long axes are cut into tiles that threads share. The result has the same
/// bits for any number of threads.
///
/// ```
/// use ad_core::{Plan, gradients, ndarray::array};
///
/// let plan = Plan::trace(&[&[2], &[2]], |inputs| gradients(inputs[0].dot(inputs[1]).square(), inputs))?;
/// let (a, b) = (array![1.0, 2.0].into_dyn(), array![3.0, 1.0].into_dyn());
/// assert_eq!(plan.run(&[a.view(), b.view()])?, [10.0 * &b, 10.0 * &a]);
/// # Ok::<(), ad_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan(Arc<Compiled>);

impl Plan {
    /// Records `f` on one input of each shape.
    #[track_caller]
    pub fn trace(shapes: &[&[usize]], f: impl FnOnce(&[Var]) -> Vec<Var>) -> Result<Self> {
        Self::compile(tape::extend(Graph::default(), shapes, |inputs, _| f(inputs))?, None, Effort::Full)
    }

    /// Like [`trace`](Self::trace), for a function whose first inputs, of shapes `point`, stay the same over many
    /// runs while those of shapes `direction` change. See [`hold`](Self::hold).
    #[track_caller]
    pub fn trace_at_point(
        point: &[&[usize]],
        direction: &[&[usize]],
        f: impl FnOnce(&[Var]) -> Vec<Var>,
    ) -> Result<Self> {
        let graph = tape::extend(Graph::default(), &[point, direction].concat(), |inputs, _| f(inputs))?;
        Self::compile(graph, Some(point.len()), Effort::Full)
    }

    pub(crate) fn compile(graph: Graph, held: Option<usize>, effort: Effort) -> Result<Self> {
        let graph = simplify::simplify(graph, effort)?;
        let tiling = if effort == Effort::Full { Tiling::of(&graph) } else { Tiling::default() };
        let draft =
            |reuse| lower::lower(&graph, &tiling, &Schedule::new(&graph, &tiling, held, reuse), effort);
        let kept = Some(draft(Reuse::Keep)).filter(|draft| draft.kept_bytes() <= CACHE_BUDGET_BYTES);
        let mut draft = kept.unwrap_or_else(|| draft(Reuse::Recompute));
        if effort == Effort::Full {
            unroll::unroll(&mut draft);
        }
        let program = assemble::assemble(&graph, draft);
        program.check_memory()?;
        let flops = graph.ids().map(|id| tiling::cost(&graph, id)).sum();
        Ok(Self(Arc::new(Compiled {
            program,
            held: held.unwrap_or(0),
            flops,
            graph,
            masked: Mutex::default(),
            probes: OnceLock::new(),
        })))
    }

    /// The outputs at `inputs`, which may have any strides.
    ///
    /// A NaN or an infinity among them is [`Error::NonFinite`], with the operation and line that first made it.
    pub fn run(&self, inputs: &[ArrayViewD<f64>]) -> Result<Vec<ArrayD<f64>>> {
        self.run_in(&mut self.0.program.arena()?, inputs)
    }

    /// Fixes the `point` inputs of a plan from [`trace_at_point`](Self::trace_at_point). The work that depends on
    /// them alone is done in the first run and kept, within [`CACHE_BUDGET_BYTES`].
    pub fn hold(&self, point: Vec<ArcArray<f64, IxDyn>>) -> Result<Held> {
        if point.len() != self.0.held {
            return Err(Error::invalid(
                "point",
                format!("has {} arrays, expected {}", point.len(), self.0.held),
            ));
        }
        Ok(Held::new(self.clone(), point))
    }

    /// The rough time of a run, as floating-point operations of a matrix product.
    pub fn flops(&self) -> f64 {
        self.0.flops
    }

    #[cfg(test)]
    pub(crate) fn is_tiled(&self) -> bool {
        self.0.program.stages.iter().any(|stage| stage.tiles > 1)
    }

    fn run_in(&self, arena: &mut Arena, inputs: &[ArrayViewD<f64>]) -> Result<Vec<ArrayD<f64>>> {
        let Outcome { outputs, non_finite } = self.0.program.run(arena, inputs)?;
        if non_finite.is_none() {
            return Ok(outputs);
        }
        drop(outputs);
        self.masked(inputs)?.run_or_blame(inputs)
    }

    fn masked(&self, inputs: &[ArrayViewD<f64>]) -> Result<Plan> {
        let infinite: Vec<bool> = inputs.iter().map(|input| !validate::all_finite(input)).collect();
        let cached = || self.0.masked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, plan)) = cached().as_ref().filter(|known| known.0 == infinite) {
            return Ok(plan.clone());
        }
        let plan = Self::compile(masks::with_firm_zeros(&self.0.graph, &infinite)?, None, Effort::Full)?;
        Ok(cached().insert((infinite, plan)).1.clone())
    }

    fn run_or_blame(&self, inputs: &[ArrayViewD<f64>]) -> Result<Vec<ArrayD<f64>>> {
        let Compiled { program, graph, probes, .. } = &*self.0;
        let Outcome { outputs, non_finite } = program.run(&mut program.arena()?, inputs)?;
        let Some(bad) = non_finite else { return Ok(outputs) };
        let probes =
            &probes.get_or_init(|| diagnose::probes(graph)).as_ref().map_err(Error::clone)?.0.program;
        let classes: Vec<f64> =
            probes.run(&mut probes.arena()?, inputs)?.outputs.into_iter().flatten().collect();
        Err(diagnose::blame(graph, &classes, inputs, graph.outputs[bad]))
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Program { inputs, outputs, .. } = &self.0.program;
        f.debug_struct("Plan").field("inputs", inputs).field("outputs", outputs).finish_non_exhaustive()
    }
}

/// Traces `f` and runs it once. Data enter through [`Var::constant`].
///
/// ```
/// use ad_core::{Var, evaluate, ndarray::array};
///
/// let [factor] = evaluate(|| [Var::constant(&array![[4.0, 2.0], [2.0, 10.0]]).cholesky()])?;
/// assert_eq!(factor, array![[2.0, 0.0], [1.0, 3.0]].into_dyn());
/// # Ok::<(), ad_core::Error>(())
/// ```
#[track_caller]
pub fn evaluate<const N: usize>(f: impl FnOnce() -> [Var; N]) -> Result<[ArrayD<f64>; N]> {
    let mut outputs = Plan::trace(&[], |_| f().to_vec())?.run(&[])?.into_iter();
    Ok(std::array::from_fn(|_| outputs.next().expect("a plan has one result for each traced output")))
}

//! Trace once, run many times.
//!
//! | Step | Modules |
//! | --- | --- |
//! | Rewrite the graph | `simplify`, `arrange`, `overlap` |
//! | Cut its long axes into tiles, and order its nodes into stages | `tiling`, `cut`, `schedule` |
//! | Turn them into tasks on buffers | `stages`, `lower`, `order`, `fuse`, `outputs`; for tiny arrays `unroll`, `registers` |
//! | Give those addresses and kernels | `assemble`, `allocate`, `choose`, `verify` |
//! | Compute a result that is not finite again, and find its cause | `masks`, `diagnose` |

mod allocate;
mod arrange;
mod assemble;
mod choose;
mod cut;
mod diagnose;
mod draft;
mod fuse;
mod held;
mod lower;
mod masks;
mod options;
mod order;
mod outputs;
mod overlap;
mod profile;
mod registers;
mod schedule;
mod simplify;
mod stages;
mod tiling;
mod unroll;
mod verify;

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ndarray::{ArcArray, ArrayD, ArrayViewD, IxDyn};

pub use self::held::Held;
pub use self::options::{PlanOptions, Precision};
pub(crate) use self::overlap::with_overlaps;
pub use self::profile::{Profile, Timing, profile};
use self::schedule::{Reuse, Schedule};
pub(crate) use self::simplify::Effort;
use self::tiling::Tiling;
use crate::kernels::{Arena, Executor, Outcome, needs_double};
use crate::tape::{Graph, Recording, Var};
use crate::{Error, Result};

/// The most memory, 256 MiB, that a plan spends on keeping tiles for a later sweep or a later run at the same
/// point. Past it, they are recomputed, and working memory does not grow with the number of rows.
pub const CACHE_BUDGET_BYTES: usize = 256 << 20;

struct Compiled {
    executor: Box<dyn Executor>,
    /// The number of leading inputs that [`Plan::hold`] takes.
    held: usize,
    precision: Precision,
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
        Self::new(Recording::trace(shapes, f)?, PlanOptions::default())
    }

    /// Like [`trace`](Self::trace), for a function whose first inputs, of shapes `point`, stay the same over many
    /// runs while those of shapes `direction` change. See [`hold`](Self::hold).
    #[track_caller]
    pub fn trace_at_point(
        point: &[&[usize]],
        direction: &[&[usize]],
        f: impl FnOnce(&[Var]) -> Vec<Var>,
    ) -> Result<Self> {
        let options = PlanOptions { held: Some(point.len()), ..PlanOptions::default() };
        Self::new(Recording::trace(&[point, direction].concat(), f)?, options)
    }

    /// Plans a function that is already recorded.
    ///
    /// ```
    /// use ad_core::{Plan, PlanOptions, Precision, Recording, ndarray::array};
    ///
    /// let third = Recording::trace(&[&[1]], |x| vec![x[0] / 3.0])?;
    /// let plan = Plan::new(third, PlanOptions { precision: Precision::Single, held: None })?;
    /// assert_eq!(plan.run(&[array![1.0].into_dyn().view()])?[0][0], f64::from(1.0_f32 / 3.0));
    /// # Ok::<(), ad_core::Error>(())
    /// ```
    pub fn new(recording: Recording, options: PlanOptions) -> Result<Self> {
        if options.held.is_some_and(|held| held > recording.0.inputs.len()) {
            return Err(Error::invalid("held", "is more than the number of inputs"));
        }
        Self::compile(Arc::unwrap_or_clone(recording.0), options, Effort::Full)
    }

    pub(crate) fn compile(graph: Graph, options: PlanOptions, effort: Effort) -> Result<Self> {
        let mut graph = simplify::simplify(graph, effort)?;
        if effort == Effort::Full && graph.nodes.iter().any(|node| overlap::windows_of(&node.op).is_some()) {
            graph = simplify::simplify(with_overlaps(&graph)?, effort)?;
        }
        let double = graph.ids().any(|id| needs_double(&graph, id));
        let precision = if double { Precision::Double } else { options.precision };
        let tiling = if effort == Effort::Full { Tiling::of(&graph) } else { Tiling::default() };
        let draft = |reuse| {
            stages::lower(&graph, &tiling, &Schedule::new(&graph, &tiling, options.held, reuse), effort)
        };
        let fits = |draft: &draft::Draft| draft.kept_entries() <= CACHE_BUDGET_BYTES / precision.bytes();
        let mut draft = Some(draft(Reuse::Keep)).filter(fits).unwrap_or_else(|| draft(Reuse::Recompute));
        if effort == Effort::Full {
            unroll::unroll(&mut draft);
        }
        let held = options.held.unwrap_or(0);
        let executor = match precision {
            Precision::Double => assemble::assemble::<f64>(&graph, draft, held).checked()?,
            Precision::Single => assemble::assemble::<f32>(&graph, draft, held).checked()?,
        };
        let flops = graph.ids().map(|id| tiling::cost(&graph, id)).sum();
        let (masked, probes) = Default::default();
        Ok(Self(Arc::new(Compiled { executor, held, precision, flops, graph, masked, probes })))
    }

    /// Another graph, planned in the same precision.
    fn companion(&self, graph: Graph) -> Result<Self> {
        Self::compile(graph, PlanOptions { precision: self.0.precision, held: None }, Effort::Full)
    }

    /// The outputs at `inputs`, which may have any strides.
    ///
    /// A NaN or an infinity among them is [`Error::NonFinite`], with the operation and line that first made it.
    pub fn run(&self, inputs: &[ArrayViewD<f64>]) -> Result<Vec<ArrayD<f64>>> {
        self.run_in(&mut self.0.executor.arena()?, inputs)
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

    fn run_in(&self, arena: &mut Arena, inputs: &[ArrayViewD<f64>]) -> Result<Vec<ArrayD<f64>>> {
        let Outcome { outputs, non_finite } =
            profile::timed(&self.0.graph, |times| self.0.executor.run(arena, inputs, &self.0.graph, times))?;
        if non_finite.is_none() {
            return Ok(outputs);
        }
        drop(outputs);
        self.masked(inputs)?.run_or_blame(inputs)
    }

    fn masked(&self, inputs: &[ArrayViewD<f64>]) -> Result<Plan> {
        let largest = if self.0.precision == Precision::Single { f32::MAX.into() } else { f64::MAX };
        let infinite: Vec<bool> =
            inputs.iter().map(|input| input.iter().any(|x| x.abs() > largest)).collect();
        let cached = || self.0.masked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, plan)) = cached().as_ref().filter(|known| known.0 == infinite) {
            return Ok(plan.clone());
        }
        let plan = self.companion(masks::with_firm_zeros(&self.0.graph, &infinite)?)?;
        Ok(cached().insert((infinite, plan)).1.clone())
    }

    fn run_or_blame(&self, inputs: &[ArrayViewD<f64>]) -> Result<Vec<ArrayD<f64>>> {
        let Compiled { executor, graph, probes, .. } = &*self.0;
        let Outcome { outputs, non_finite } = executor.run(&mut executor.arena()?, inputs, graph, &[])?;
        let Some(bad) = non_finite else { return Ok(outputs) };
        let probes = probes.get_or_init(|| self.companion(diagnose::probes(graph)?));
        let classes: Vec<f64> =
            probes.as_ref().map_err(Error::clone)?.run(inputs)?.into_iter().flatten().collect();
        Err(diagnose::blame(graph, &classes, inputs, graph.outputs[bad]))
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (graph, inputs) = (&self.0.graph, &self.0.graph.inputs);
        let outputs = &Vec::from_iter(graph.outputs.iter().map(|&output| graph.shape(output)));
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

//! Where the time of a computation goes, and what a plan does.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicU64;

use super::Plan;
use crate::tape::{Graph, Id};

/// The time that the steps of one kind took, added over all threads.
#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    /// Their [scope](crate::scope).
    pub scope: String,
    /// The operation that they belong to, or whose derivative they do.
    pub operation: String,
    /// What they run. Fused element-wise steps count towards the first of them.
    pub primitive: &'static str,
    /// Their time.
    pub seconds: f64,
}

/// The result of [`profile`]. It prints as tables by operation and by scope.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// The longest first.
    pub timings: Vec<Timing>,
}

type Key = (String, String, &'static str);

thread_local! {
    static SECONDS: RefCell<Option<BTreeMap<Key, f64>>> = const { RefCell::new(None) };
}

/// Times each step of the plans that `body` starts on this thread.
///
/// ```
/// use ad_core::{Var, evaluate, profile, scope};
///
/// let (_, profile) = profile(|| evaluate(|| [scope("layer", || Var::eye(99).matmul(Var::eye(99)))]));
/// assert!(profile.timings.iter().any(|timing| timing.scope == "layer" && timing.primitive == "matmul"));
/// println!("{profile}");
/// ```
pub fn profile<R>(body: impl FnOnce() -> R) -> (R, Profile) {
    let outer = SECONDS.replace(Some(BTreeMap::new()));
    let result = body();
    let timing = |((scope, operation, primitive), seconds)| Timing { scope, operation, primitive, seconds };
    let mut timings: Vec<Timing> = SECONDS.replace(outer).into_iter().flatten().map(timing).collect();
    timings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    (result, Profile { timings })
}

fn key(graph: &Graph, id: Id) -> Key {
    let [operation, _] = graph.describe(graph.origin(id));
    let primitive = if graph[id].op.is_elementwise() { "element-wise" } else { graph[id].op.name() };
    (graph.scope(id).to_owned(), operation, primitive)
}

/// Gives `run` a counter of nanoseconds for each node, if a profile is being taken.
pub(super) fn timed<R>(graph: &Graph, run: impl FnOnce(&[AtomicU64]) -> R) -> R {
    if SECONDS.with_borrow(Option::is_none) {
        return run(&[]);
    }
    let times: Vec<AtomicU64> = graph.ids().map(|_| 0.into()).collect();
    let result = run(&times);
    SECONDS.with_borrow_mut(|seconds| {
        for (id, time) in
            graph.ids().zip(times.into_iter().map(AtomicU64::into_inner)).filter(|pair| pair.1 > 0)
        {
            *seconds.get_or_insert_default().entry(key(graph, id)).or_default() += 1e-9 * time as f64;
        }
    });
    result
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LINES: usize = 15;
        let total: f64 = self.timings.iter().map(|timing| timing.seconds).sum();
        let mut table = |title: &str, name: fn(&Timing) -> String| {
            let mut sums = BTreeMap::<String, f64>::new();
            self.timings.iter().for_each(|timing| *sums.entry(name(timing)).or_default() += timing.seconds);
            let mut lines = Vec::from_iter(sums);
            lines.sort_by(|a, b| b.1.total_cmp(&a.1));
            writeln!(f, "{:>10.3} ms        by {title}", 1e3 * total)?;
            lines.iter().take(LINES).try_for_each(|(name, seconds)| {
                writeln!(f, "{:>10.3} ms {:>5.1}% {name}", 1e3 * seconds, 100.0 * seconds / total)
            })
        };
        table("operation", |timing| format!("{}: {}", timing.operation, timing.primitive))?;
        table("scope", |timing| timing.scope.clone())
    }
}

/// Each stage with its number of tiles, and each step with the shape of its whole result.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (tiles, nodes) in self.0.executor.outline() {
            if tiles == 1 { writeln!(f, "once:") } else { writeln!(f, "in {tiles} tiles:") }?;
            for id in nodes {
                let ((scope, operation, primitive), shape) = (key(&self.0.graph, id), self.0.graph.shape(id));
                writeln!(f, "{}", format!("  {primitive} {shape:?} for `{operation}` {scope}").trim_end())?;
            }
        }
        Ok(())
    }
}

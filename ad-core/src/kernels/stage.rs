//! One stage of a program: a list of instructions, run once for each tile.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use smallvec::SmallVec;

use super::Kernel;
use super::memory::Scratch;
use crate::hardware::{Real, Turns, all_finite, for_each_tile};
use crate::tape::{Graph, Id};
use crate::{Error, Result, Task, Watch};

/// Less work than this, about ten microseconds, is not worth another thread.
pub(crate) const THREADED_COST: f64 = 4e5;

#[derive(Clone, Copy)]
pub(crate) enum Space {
    Arena,
    Scratch,
    Scalars,
    Input(u32),
    Output(u32),
    Constant(u32),
}

/// In tile t, an operand starts `offset + t * step` entries into its space.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    /// The space's position in a run's table of spaces.
    space: usize,
    offset: usize,
    step: usize,
}

impl Address {
    /// `counts` are those of the program's inputs and outputs.
    pub fn new(space: Space, offset: usize, step: usize, [inputs, outputs]: [usize; 2]) -> Self {
        let space = match space {
            Space::Scratch => 0,
            Space::Arena => 1,
            Space::Scalars => 2,
            Space::Input(index) => 3 + index as usize,
            Space::Output(index) => 3 + inputs + index as usize,
            Space::Constant(index) => 3 + inputs + outputs + index as usize,
        };
        Self { space, offset, step }
    }
}

pub(crate) struct Instruction<T> {
    pub kernel: Arc<dyn Kernel<T>>,
    /// If it adds a tile's result to a total, the kernel of the first tile. Tiles add in order, on any threads.
    pub first: Option<Arc<dyn Kernel<T>>>,
    /// Positions among the stage's addresses.
    pub operands: Range<usize>,
    /// Operands, with their lengths, that are parts of an output. They are checked while they are in cache.
    pub checks: Box<[(usize, usize)]>,
    /// Whether a primed arena already holds its result.
    pub settled: bool,
    /// The node that its time counts towards.
    pub node: Id,
}

pub(crate) struct Stage<T> {
    pub(super) tiles: usize,
    pub(super) cost: f64,
    /// The instructions of a tile; then, if the last tile is shorter, its own.
    pub(super) variants: Vec<Vec<Instruction<T>>>,
    /// In one list, so that a long program streams through the cache.
    addresses: Vec<Address>,
    /// In scratch memory, the kernels' workspace follows the tile's buffers.
    workspace: usize,
    pub(super) scratch: usize,
    /// The most that one instruction has.
    operands: usize,
    pub(super) settled: bool,
}

/// What the stages of one run share.
pub(super) struct Run<'a, T> {
    /// The start of each space, in the order of [`Address::new`]. Scratch memory is each thread's own.
    pub spaces: SmallVec<[*mut T; 16]>,
    pub scratch: &'a Scratch,
    pub graph: &'a Graph,
    pub primed: bool,
    /// Whether every check so far has passed.
    pub finite: AtomicBool,
    pub watch: Watch,
    /// For a run that is long enough to follow.
    pub task: Option<Task>,
    /// Nanoseconds for each node, or nothing.
    pub times: &'a [AtomicU64],
}

// SAFETY: tiles that run at once write disjoint parts of the spaces, and totals are updated in turn.
unsafe impl<T> Sync for Run<'_, T> {}

/// A kernel's complaint about its argument, such as a token past the vocabulary, at the user's line.
#[cold]
fn located(error: Error, graph: &Graph, node: Id) -> Error {
    let Error::InvalidArgument { reason, .. } = error else { return error };
    let [operation, place] = graph.describe(graph.origin(node));
    Error::invalid(format!("`{operation}` at {place}"), reason)
}

impl<T: Real> Stage<T> {
    pub fn new(
        tiles: usize,
        cost: f64,
        variants: Vec<Vec<Instruction<T>>>,
        addresses: Vec<Address>,
        buffers: usize,
    ) -> Self {
        let instructions = || variants.iter().flatten();
        let workspace = buffers.checked_next_multiple_of(64 / size_of::<T>()).unwrap_or(buffers);
        let scratch =
            workspace.saturating_add(instructions().map(|step| step.kernel.workspace()).max().unwrap_or(0));
        let settled = instructions().all(|step| step.settled);
        let operands = instructions().map(|step| step.operands.len()).max().unwrap_or(0);
        Self { tiles, cost, variants, addresses, workspace, scratch, operands, settled }
    }

    fn run_tile(&self, run: &Run<T>, tile: usize, turns: &Turns) -> Result<()> {
        run.task.iter().try_for_each(|task| task.next(self.cost as usize / self.tiles))?;
        let instructions = &self.variants[if tile + 1 == self.tiles { self.variants.len() - 1 } else { 0 }];
        run.scratch.lend(self.scratch, |scratch: *mut T| {
            let mut spaces = run.spaces.clone();
            spaces[0] = scratch;
            let spaces = spaces.as_slice();
            let mut operands = SmallVec::<[_; 32]>::from_elem(std::ptr::null_mut(), self.operands + 1);
            let operands = operands.as_mut_slice();
            for instruction in instructions.iter().filter(|step| !(step.settled && run.primed)) {
                run.watch.check()?;
                let timer = run.times.get(instruction.node as usize).map(|total| (total, Instant::now()));
                let count = instruction.operands.len();
                for (to, at) in operands.iter_mut().zip(&self.addresses[instruction.operands.clone()]) {
                    *to = spaces[at.space].wrapping_add(at.offset + tile * at.step);
                }
                operands[count] = scratch.wrapping_add(self.workspace);
                let operands = &operands[..=count];
                // SAFETY: the planner placed these operands for this kernel, in spaces of the sizes it asked for.
                let outcome = unsafe {
                    match &instruction.first {
                        None => instruction.kernel.run(operands),
                        Some(first) => {
                            turns.take(|| if tile == 0 { first } else { &instruction.kernel }.run(operands))
                        }
                    }
                };
                outcome.map_err(|error| located(error, run.graph, instruction.node))?;
                for &(index, len) in &instruction.checks {
                    // SAFETY: the kernel has just written these entries.
                    if !all_finite(unsafe { std::slice::from_raw_parts(operands[index], len) }) {
                        run.finite.store(false, Ordering::Relaxed);
                    }
                }
                timer.map(|(total, start)| {
                    total.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed)
                });
            }
            Ok(())
        })
    }

    pub(super) fn run(&self, run: &Run<T>) -> Result<()> {
        if self.cost < THREADED_COST {
            return (0..self.tiles).try_for_each(|tile| self.run_tile(run, tile, &Turns::default()));
        }
        for_each_tile(self.tiles, &|tile, turns| self.run_tile(run, tile, turns))
    }
}

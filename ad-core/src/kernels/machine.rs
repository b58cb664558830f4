//! Runs a program: stages in order, each a loop over tiles.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use ndarray::{ArcArray, ArrayD, ArrayViewD, IxDyn};
use smallvec::SmallVec;

use super::combine::{Combine, Mode};
use super::memory::{Arena, with_scratch};
use super::{Kernel, Strides};
use crate::hardware::{all_finite, for_each_tile, reserved};
use crate::ops::Reduce;
use crate::tape::Shape;
use crate::{Error, Result, Task, Watch, validate};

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

pub(crate) struct Instruction {
    pub kernel: Arc<dyn Kernel>,
    /// Positions among the stage's addresses.
    pub operands: Range<usize>,
    /// Operands, with their lengths, that are parts of an output. They are checked while they are in cache.
    pub checks: Box<[(usize, usize)]>,
    /// Whether a primed arena already holds its result.
    pub settled: bool,
}

/// Combines the tiles' partial results, in the order of the tiles, whichever threads computed them.
pub(crate) struct Total {
    first: Combine,
    later: Combine,
    partial: Address,
    total: Address,
    settled: bool,
}

impl Total {
    pub fn new(kind: Reduce, len: usize, partial: Address, total: Address, settled: bool) -> Self {
        let all = Strides::contiguous(&[len]);
        let [first, later] = [Mode::Assign, kind.into()].map(|mode| Combine::new(mode, &all, &all));
        Self { first, later, partial, total, settled }
    }
}

pub(crate) struct Stage {
    pub tiles: usize,
    cost: f64,
    /// The instructions of a tile; then, if the last tile is shorter, its own.
    variants: Vec<Vec<Instruction>>,
    /// In one list, so that a long program streams through the cache.
    addresses: Vec<Address>,
    totals: Vec<Total>,
    /// In scratch memory, the kernels' workspace follows the tile's buffers.
    workspace: usize,
    scratch: usize,
    /// The most that one instruction has.
    operands: usize,
    settled: bool,
}

pub(crate) struct Program {
    pub stages: Vec<Stage>,
    pub arena: usize,
    pub constants: Vec<ArcArray<f64, IxDyn>>,
    pub scalars: Vec<f64>,
    pub inputs: Vec<Shape>,
    pub outputs: Vec<Shape>,
    /// For each output, whether the instructions that write it check it.
    pub checked: Vec<bool>,
}

pub(crate) struct Outcome {
    pub outputs: Vec<ArrayD<f64>>,
    /// The first output that holds a NaN or an infinity.
    pub non_finite: Option<usize>,
}

/// The memory of one run.
struct Memory {
    /// The start of each space, in the order of [`Address::new`]. Scratch memory is each thread's own.
    spaces: SmallVec<[*mut f64; 16]>,
    primed: bool,
    /// Whether every check so far has passed.
    finite: AtomicBool,
    watch: Watch,
    /// For a run that is long enough to follow.
    task: Option<Task>,
}

// SAFETY: tiles that run at once write disjoint parts of this memory, and totals are updated in turn.
unsafe impl Sync for Memory {}

impl Stage {
    pub fn new(
        tiles: usize,
        cost: f64,
        variants: Vec<Vec<Instruction>>,
        addresses: Vec<Address>,
        totals: Vec<Total>,
        buffers: usize,
    ) -> Self {
        let instructions = || variants.iter().flatten();
        let workspace = buffers.checked_next_multiple_of(8).unwrap_or(buffers);
        let scratch =
            workspace.saturating_add(instructions().map(|step| step.kernel.workspace()).max().unwrap_or(0));
        let settled = instructions().all(|step| step.settled);
        let operands = instructions().map(|step| step.operands.len()).max().unwrap_or(0);
        Self { tiles, cost, variants, addresses, totals, workspace, scratch, operands, settled }
    }

    fn run_tile(&self, memory: &Memory, tile: usize, wait_for_turn: &dyn Fn()) -> Result<()> {
        memory.task.iter().try_for_each(|task| task.next(self.cost as usize / self.tiles))?;
        let instructions = &self.variants[if tile + 1 == self.tiles { self.variants.len() - 1 } else { 0 }];
        with_scratch(self.scratch, |scratch| {
            let mut spaces = memory.spaces.clone();
            spaces[0] = scratch;
            let spaces = spaces.as_slice();
            let resolve =
                |at: &Address, tile: usize| spaces[at.space].wrapping_add(at.offset + tile * at.step);
            let mut operands = SmallVec::<[_; 32]>::from_elem(std::ptr::null_mut(), self.operands + 1);
            let operands = operands.as_mut_slice();
            for instruction in instructions.iter().filter(|step| !(step.settled && memory.primed)) {
                memory.watch.check()?;
                let count = instruction.operands.len();
                operands
                    .iter_mut()
                    .zip(&self.addresses[instruction.operands.clone()])
                    .for_each(|(to, at)| *to = resolve(at, tile));
                operands[count] = scratch.wrapping_add(self.workspace);
                let operands = &operands[..=count];
                // SAFETY: the planner placed these operands for this kernel, in spaces of the sizes it asked for.
                unsafe { instruction.kernel.run(operands)? };
                for &(index, len) in &instruction.checks {
                    // SAFETY: the kernel has just written these entries.
                    if !all_finite(unsafe { std::slice::from_raw_parts(operands[index], len) }) {
                        memory.finite.store(false, Ordering::Relaxed);
                    }
                }
            }
            for total in self.totals.iter().filter(|total| !(total.settled && memory.primed)) {
                wait_for_turn();
                let [from, to] = [&total.partial, &total.total].map(|address| resolve(address, 0));
                // SAFETY: both have the total's length, and it is this tile's turn.
                unsafe { if tile == 0 { &total.first } else { &total.later }.apply(from, to) };
            }
            Ok(())
        })
    }

    fn run(&self, memory: &Memory) -> Result<()> {
        if self.tiles == 1 || self.cost < THREADED_COST {
            return (0..self.tiles).try_for_each(|tile| self.run_tile(memory, tile, &|| ()));
        }
        // The earliest tile's failure is reported, whichever thread gets there first.
        let failures = Mutex::new(BTreeMap::new());
        for_each_tile(self.tiles, &|tile, wait_for_turn| {
            if let Err(error) = self.run_tile(memory, tile, wait_for_turn) {
                failures.lock().unwrap_or_else(PoisonError::into_inner).insert(tile, error);
            }
        });
        failures.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().next().map_or(Ok(()), Err)
    }
}

impl Program {
    /// Refuses a program whose results or working memory pass the limit on dense arrays.
    pub fn check_memory(&self) -> Result<()> {
        const ADVICE: &str = "use fewer rows or smaller arrays, or products in place of a dense matrix";
        let scratch = self.stages.iter().map(|stage| stage.scratch).max().unwrap_or(0);
        validate::fits("the working memory of a plan", &[self.arena.saturating_add(scratch)], ADVICE)?;
        self.outputs.iter().try_for_each(|shape| validate::fits("a result", shape, ADVICE))
    }

    pub fn arena(&self) -> Result<Arena> {
        Arena::new(self.arena)
    }

    /// `arena` comes from [`arena`](Self::arena). If it has served a run, the held inputs must be the same.
    pub fn run(&self, arena: &mut Arena, inputs: &[ArrayViewD<f64>]) -> Result<Outcome> {
        if inputs.len() != self.inputs.len() {
            return Err(Error::invalid(
                "inputs",
                format!("found {}, expected {}", inputs.len(), self.inputs.len()),
            ));
        }
        if let Some(index) = (0..inputs.len()).find(|&index| *inputs[index].shape() != *self.inputs[index]) {
            validate::shape(&format!("input {index}"), inputs[index].shape(), &self.inputs[index])?;
        }
        for strided in inputs.iter().filter(|input| !input.is_standard_layout()) {
            validate::fits(
                "a contiguous copy of an input",
                strided.shape(),
                "broadcast it inside the trace",
            )?;
        }
        let inputs: SmallVec<[_; 4]> = inputs.iter().map(|input| input.as_standard_layout()).collect();
        let size = |shape: &Shape| shape.iter().product();
        let mut outputs: SmallVec<[_; 4]> = self.outputs.iter().map(|shape| reserved(size(shape))).collect();
        // Scalars, inputs and constants are only ever read.
        let spaces = [std::ptr::null_mut(), arena.start(), self.scalars.as_ptr().cast_mut()]
            .into_iter()
            .chain(inputs.iter().map(|input| input.as_ptr().cast_mut()))
            .chain(outputs.iter_mut().map(|output| output.as_mut_ptr()))
            .chain(self.constants.iter().map(|constant| constant.as_ptr().cast_mut()));
        let stages = self.stages.iter().filter(|stage| !(stage.settled && arena.primed));
        let cost: f64 = stages.clone().map(|stage| stage.cost).sum();
        let memory = Memory {
            spaces: spaces.collect(),
            primed: arena.primed,
            finite: true.into(),
            watch: Watch::current(),
            task: (cost > 1e3 * THREADED_COST).then(|| Task::start("pass", cost as usize)),
        };
        stages.into_iter().try_for_each(|stage| stage.run(&memory))?;
        arena.primed = true;
        let array = |(mut entries, shape): (Vec<f64>, &Shape)| {
            // SAFETY: no output is settled, so the stages have just written every entry of each.
            unsafe { entries.set_len(size(shape)) };
            ArrayD::from_shape_vec(shape.as_slice(), entries).expect("the sizes agree")
        };
        let outputs: Vec<_> = outputs.into_iter().zip(&self.outputs).map(array).collect();
        let passed = memory.finite.into_inner();
        let is_finite =
            |index: usize| (passed && self.checked[index]) || validate::all_finite(&outputs[index]);
        Ok(Outcome { non_finite: (0..outputs.len()).find(|&index| !is_finite(index)), outputs })
    }
}

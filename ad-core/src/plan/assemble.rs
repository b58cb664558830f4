//! Gives each buffer an address, reusing memory whose last reader has run.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::choose::Kernels;
use super::draft::{Buffer, BufferId, Draft, DraftStage, Home, Task};
use crate::kernels::{Address, Instruction, Program, Space, Stage, Total};
use crate::tape::Graph;

/// Hands out offsets in one block of memory.
#[derive(Default)]
struct Allocator {
    len: usize,
    /// Free offsets by capacity. The last one freed, which is still in cache, goes first.
    free: BTreeMap<usize, Vec<usize>>,
}

/// Whole cache lines, and one more so that arrays of equal size do not compete for the same cache sets.
fn padded(len: usize) -> usize {
    if len < 8 { len } else { len.next_multiple_of(8) + 8 }
}

impl Allocator {
    fn grow(&mut self, len: usize) -> (usize, usize) {
        let offset =
            if len < 8 { self.len } else { self.len.checked_next_multiple_of(8).unwrap_or(self.len) };
        self.len = offset.saturating_add(len);
        (offset, len)
    }

    fn take(&mut self, len: usize) -> (usize, usize) {
        let mut fitting = self.free.range_mut(len..=len.saturating_mul(2));
        fitting
            .find_map(|(&capacity, offsets)| Some((offsets.pop()?, capacity)))
            .unwrap_or_else(|| self.grow(len))
    }

    /// Places the buffers that each step in turn touches. No two of one step overlap.
    fn place(&mut self, steps: &[Vec<BufferId>], buffers: &[Buffer], offsets: &mut [usize]) {
        let last: FxHashMap<BufferId, usize> = steps
            .iter()
            .enumerate()
            .flat_map(|(time, step)| step.iter().map(move |&id| (id, time)))
            .collect();
        let mut live = FxHashMap::default();
        for (time, step) in steps.iter().enumerate() {
            for &id in step {
                let buffer = &buffers[id as usize];
                let copies = if let Home::Kept(tiles) = buffer.home { tiles } else { 1 };
                let len = padded(buffer.len).saturating_mul(copies);
                // A lasting buffer shares with nothing, since later runs repeat the tasks on both sides of it.
                let slot = live
                    .entry(id)
                    .or_insert_with(|| if buffer.lasting { self.grow(len) } else { self.take(len) });
                offsets[id as usize] = slot.0;
            }
            for id in step.iter().filter(|&&id| last[&id] == time && !buffers[id as usize].lasting) {
                if let Some((offset, capacity)) = live.remove(id) {
                    self.free.entry(capacity).or_default().push(offset);
                }
            }
        }
    }
}

struct Assembler<'a> {
    buffers: &'a [Buffer],
    offsets: Vec<usize>,
    /// Of the graph's inputs and outputs.
    counts: [usize; 2],
    /// How many entries of each output the instructions check.
    checked: Vec<usize>,
    kernels: Kernels,
}

impl Assembler<'_> {
    fn touched(&self, task: &Task, wanted: impl Fn(Home) -> bool) -> Vec<BufferId> {
        let all = task.work.operands(self.buffers).into_iter().map(|place| place.buffer);
        all.filter(|&id| wanted(self.buffers[id as usize].home)).collect()
    }

    /// Places the buffers that all threads share. A whole loop is one step.
    fn place_shared(&mut self, stages: &[DraftStage]) -> usize {
        let shared = |home: Home| matches!(home, Home::Whole | Home::Kept(_));
        let mut steps = Vec::new();
        for stage in stages {
            let tasks = stage.variants.iter().flatten().map(|task| self.touched(task, shared));
            if stage.is_whole() {
                steps.extend(tasks);
            } else {
                let totals = stage.totals.iter().map(|total| total.total);
                steps.push(
                    tasks
                        .flatten()
                        .chain(totals.filter(|&id| shared(self.buffers[id as usize].home)))
                        .collect(),
                );
            }
        }
        let mut allocator = Allocator::default();
        allocator.place(&steps, self.buffers, &mut self.offsets);
        allocator.len
    }

    fn address(&self, id: BufferId, offset: usize, step: usize) -> Address {
        let buffer = &self.buffers[id as usize];
        let (space, step) = match buffer.home {
            Home::Input(index) => (Space::Input(index), step),
            Home::Output(index) => (Space::Output(index), step),
            Home::Constant(index) => (Space::Constant(index), step),
            Home::Scalars => (Space::Scalars, 0),
            Home::Tile => (Space::Scratch, 0),
            Home::Whole => (Space::Arena, step),
            Home::Kept(tiles) => (Space::Arena, if tiles == 1 { 0 } else { padded(buffer.len) }),
        };
        Address::new(space, self.offsets[id as usize].saturating_add(offset), step, self.counts)
    }

    fn stage(&mut self, stage: &DraftStage) -> Stage {
        let partials: Vec<BufferId> = stage.totals.iter().map(|total| total.partial).collect();
        let (mut scratch, mut addresses) = (0, Vec::new());
        let variant = |(position, tasks): (usize, &Vec<Task>)| {
            let repeats = if position == 0 { stage.tiles + 1 - stage.variants.len() } else { 1 };
            // Partial results come first and stay to the end, so they lie at the same place in every tile.
            let steps = tasks.iter().map(|task| self.touched(task, |home| home == Home::Tile));
            let steps: Vec<_> =
                [partials.clone()].into_iter().chain(steps).chain([partials.clone()]).collect();
            let mut allocator = Allocator::default();
            allocator.place(&steps, self.buffers, &mut self.offsets);
            scratch = allocator.len.max(scratch);
            let instruction = |task: &Task| {
                let places = task.work.operands(self.buffers);
                let operands = addresses.len()..addresses.len() + places.len();
                addresses
                    .extend(places.iter().map(|place| self.address(place.buffer, place.offset, place.step)));
                let mut checks = Vec::new();
                for (index, place) in places.iter().enumerate().skip(task.work.reads()) {
                    if let Home::Output(output) = self.buffers[place.buffer as usize].home
                        && place.layout.is_contiguous()
                    {
                        checks.push((index, place.layout.size()));
                        self.checked[output as usize] += place.layout.size() * repeats;
                    }
                }
                Instruction {
                    kernel: self.kernels.of(&task.work, self.buffers),
                    operands,
                    checks: checks.into(),
                    settled: task.settled,
                }
            };
            tasks.iter().map(instruction).collect()
        };
        let variants = stage.variants.iter().enumerate().map(variant).collect();
        let totals = stage.totals.iter().map(|total| {
            let Buffer { len, settled, .. } = self.buffers[total.total as usize];
            let (partial, total, kind) =
                (self.address(total.partial, 0, 0), self.address(total.total, 0, 0), total.kind);
            Total::new(kind, len, partial, total, settled)
        });
        Stage::new(stage.tiles, stage.cost, variants, addresses, totals.collect(), scratch)
    }
}

pub(super) fn assemble(graph: &Graph, draft: Draft) -> Program {
    let Draft { buffers, stages, constants, scalars } = draft;
    let mut assembler = Assembler {
        buffers: &buffers,
        offsets: vec![0; buffers.len()],
        counts: [graph.inputs.len(), graph.outputs.len()],
        checked: vec![0; graph.outputs.len()],
        kernels: Kernels::default(),
    };
    let arena = assembler.place_shared(&stages);
    let busy = stages.into_iter().filter(|stage| !stage.variants[0].is_empty());
    Program {
        stages: busy.map(|stage| assembler.stage(&stage)).collect(),
        checked: graph
            .outputs
            .iter()
            .zip(assembler.checked)
            .map(|(&id, checked)| checked == graph.size(id))
            .collect(),
        arena,
        constants,
        scalars,
        inputs: graph.inputs.clone(),
        outputs: graph.outputs.iter().map(|&output| graph.shape(output).clone()).collect(),
    }
}

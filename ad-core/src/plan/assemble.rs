//! Gives each buffer an address, and each task a kernel.

use super::allocate::{Allocator, padded};
use super::choose::Kernels;
use super::draft::{Buffer, BufferId, Draft, DraftStage, Home, Place, Task, Work};
use super::verify;
use crate::hardware::Real;
use crate::kernels::{Address, Instruction, Program, Space, Stage};
use crate::tape::{Graph, Shape};

struct Assembler<'a, T> {
    buffers: &'a [Buffer],
    offsets: Vec<usize>,
    /// Of the graph's inputs and outputs.
    counts: [usize; 2],
    /// How many entries of each output the instructions check.
    checked: Vec<usize>,
    kernels: Kernels<T>,
}

impl<T: Real> Assembler<'_, T> {
    fn touched(&self, task: &Task, wanted: impl Fn(Home) -> bool) -> Vec<BufferId> {
        let all = task.work.operands(self.buffers).into_iter().map(|place| place.buffer);
        all.filter(|&id| wanted(self.buffers[id as usize].home)).collect()
    }

    /// Places the buffers that all threads share. A whole loop is one step.
    fn place_shared(&mut self, stages: &[DraftStage]) -> Allocator {
        let shared = |home: Home| matches!(home, Home::Whole | Home::Kept(_));
        let mut steps = Vec::new();
        for stage in stages {
            let tasks = stage.variants.iter().flatten().map(|task| self.touched(task, shared));
            if stage.is_whole() { steps.extend(tasks) } else { steps.push(tasks.flatten().collect()) }
        }
        let mut allocator = Allocator::default();
        allocator.place(&steps, self.buffers, &mut self.offsets);
        allocator
    }

    fn address(&self, &Place { buffer: id, offset, step, .. }: &Place) -> Address {
        let (buffer, placed) = (&self.buffers[id as usize], self.offsets[id as usize]);
        let (space, start, step) = match buffer.home {
            Home::Input(index) => (Space::Input(index), 0, step),
            Home::Output(index, start) => (Space::Output(index), start, step),
            Home::Constant(index) => (Space::Constant(index), 0, step),
            Home::Scalars => (Space::Scalars, 0, 0),
            Home::Tile => (Space::Scratch, placed, 0),
            Home::Whole => (Space::Arena, placed, step),
            Home::Kept(tiles) => (Space::Arena, placed, if tiles == 1 { 0 } else { padded(buffer.len) }),
        };
        Address::new(space, start.saturating_add(offset), step, self.counts)
    }

    /// For a task that runs in `repeats` tiles.
    fn instruction(&mut self, task: &Task, repeats: usize, addresses: &mut Vec<Address>) -> Instruction<T> {
        let places = task.work.operands(self.buffers);
        let operands = addresses.len()..addresses.len() + places.len();
        addresses.extend(places.iter().map(|place| self.address(place)));
        let mut checks = Vec::new();
        for (index, place) in places.iter().enumerate().skip(task.work.reads()) {
            if let Home::Output(output, _) = self.buffers[place.buffer as usize].home
                && place.layout.is_contiguous()
                && !matches!(task.work, Work::Single { total: Some(_), .. })
            {
                checks.push((index, place.layout.size()));
                self.checked[output as usize] += place.layout.size() * repeats;
            }
        }
        let (kernel, first) =
            (self.kernels.of(&task.work, self.buffers), self.kernels.first(&task.work, self.buffers));
        Instruction { kernel, first, operands, checks: checks.into(), settled: task.settled, node: task.node }
    }

    fn stage(&mut self, stage: &DraftStage) -> Stage<T> {
        let (mut scratch, mut addresses) = (0, Vec::new());
        let variant = |(position, tasks): (usize, &Vec<Task>)| {
            let repeats = if position == 0 { stage.tiles + 1 - stage.variants.len() } else { 1 };
            let last = if position == 0 { repeats } else { stage.tiles } - 1;
            debug_assert!(tasks.iter().all(|task| verify::is_in_bounds(&task.work, self.buffers, last)));
            let steps: Vec<_> =
                tasks.iter().map(|task| self.touched(task, |home| home == Home::Tile)).collect();
            let mut allocator = Allocator::default();
            allocator.place(&steps, self.buffers, &mut self.offsets);
            scratch = allocator.len.max(scratch);
            tasks.iter().map(|task| self.instruction(task, repeats, &mut addresses)).collect()
        };
        let variants = stage.variants.iter().enumerate().map(variant).collect();
        Stage::new(stage.tiles, stage.cost, variants, addresses, scratch)
    }
}

/// The first `held` inputs stay the same between runs at one point.
pub(super) fn assemble<T: Real>(graph: &Graph, draft: Draft, held: usize) -> Program<T> {
    let Draft { buffers, stages, constants, scalars } = draft;
    let mut assembler = Assembler {
        buffers: &buffers,
        offsets: vec![0; buffers.len()],
        counts: [graph.inputs.len(), graph.outputs.len()],
        checked: vec![0; graph.outputs.len()],
        kernels: Kernels::new(),
    };
    let mut arena = assembler.place_shared(&stages);
    let outputs: Vec<Shape> = graph.outputs.iter().map(|&output| graph.shape(output).clone()).collect();
    let converted = graph.inputs.iter().chain(&outputs).filter(|_| T::SINGLE);
    let busy = stages.into_iter().filter(|stage| !stage.variants[0].is_empty());
    Program {
        stages: busy.map(|stage| assembler.stage(&stage)).collect(),
        checked: graph
            .outputs
            .iter()
            .zip(assembler.checked)
            .map(|(&id, checked)| checked == graph.size(id))
            .collect(),
        copies: converted.map(|shape| arena.grow(shape.iter().product()).0).collect(),
        arena: arena.len,
        constants: constants.iter().map(T::share).collect(),
        scalars: scalars.into_iter().map(T::of).collect(),
        held,
        inputs: graph.inputs.clone(),
        outputs,
    }
}

//! Runs a program: takes its inputs in, runs its stages in order, and hands out its results.

use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use ndarray::{ArcArray, ArrayD, ArrayViewD, IxDyn};
use smallvec::SmallVec;

use super::memory::{Arena, doubles};
use super::stage::{Run, Stage, THREADED_COST};
use crate::hardware::{Real, for_each_piece, reserved, vectorised};
use crate::tape::{Graph, Id, Shape};
use crate::{Error, Result, Task, Watch, validate};

/// A graph that is ready to run.
pub(crate) trait Executor: Send + Sync {
    /// The memory that a run needs, and that keeps the work on held inputs.
    fn arena(&self) -> Result<Arena>;

    fn arena_bytes(&self) -> usize;

    /// `arena` comes from [`arena`](Self::arena). If it has served a run, the held inputs must be the same. Each
    /// node's nanoseconds are added to `times`, unless that is empty. `graph` is the one that was planned.
    fn run(
        &self,
        arena: &mut Arena,
        inputs: &[ArrayViewD<f64>],
        graph: &Graph,
        times: &[AtomicU64],
    ) -> Result<Outcome>;

    /// For each stage, its number of tiles, and the node of each step.
    fn outline(&self) -> Vec<(usize, Vec<Id>)>;
}

pub(crate) struct Program<T> {
    pub stages: Vec<Stage<T>>,
    pub arena: usize,
    /// In single precision, where the arena has a copy of each input, and then of each output.
    pub copies: Vec<usize>,
    pub constants: Vec<ArcArray<T, IxDyn>>,
    pub scalars: Vec<T>,
    /// How many leading inputs stay the same while an arena is primed.
    pub held: usize,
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

/// # Safety
/// `target` has room for the entries, and overlaps nothing that is in use.
unsafe fn convert<A: Real, B: Real>(source: &[A], target: *mut B) {
    let target = AtomicPtr::new(target.cast::<MaybeUninit<B>>());
    for_each_piece(source.len(), &|piece| {
        // SAFETY: the caller's promise, and pieces are disjoint.
        let part =
            unsafe { from_raw_parts_mut(target.load(Ordering::Relaxed).add(piece.start), piece.len()) };
        vectorised(
            #[inline(always)]
            || {
                for (to, from) in part.iter_mut().zip(&source[piece]) {
                    to.write(B::of(from.wide()));
                }
            },
        );
    });
}

impl<T: Real> Program<T> {
    /// Refuses a program whose results or working memory pass the limit on dense arrays.
    pub fn checked(self) -> Result<Box<dyn Executor>> {
        const ADVICE: &str = "use fewer rows or smaller arrays, or products in place of a dense matrix";
        let scratch = self.stages.iter().map(|stage| stage.scratch).max().unwrap_or(0);
        validate::fits(
            "the working memory of a plan",
            &[doubles::<T>(self.arena.saturating_add(scratch))],
            ADVICE,
        )?;
        self.outputs.iter().try_for_each(|shape| validate::fits("a result", shape, ADVICE))?;
        Ok(Box::new(self))
    }

    fn check_inputs(&self, inputs: &[ArrayViewD<f64>]) -> Result<()> {
        if inputs.len() != self.inputs.len() {
            return Err(Error::invalid(
                "inputs",
                format!("found {}, expected {}", inputs.len(), self.inputs.len()),
            ));
        }
        if let Some(index) = (0..inputs.len()).find(|&index| *inputs[index].shape() != *self.inputs[index]) {
            validate::shape(&format!("input {index}"), inputs[index].shape(), &self.inputs[index])?;
        }
        let mut strided = inputs.iter().filter(|input| !input.is_standard_layout());
        strided.try_for_each(|input| {
            validate::fits("a contiguous copy of an input", input.shape(), "broadcast it inside the trace")
        })
    }
}

impl<T: Real> Executor for Program<T> {
    fn arena(&self) -> Result<Arena> {
        Arena::new(doubles::<T>(self.arena))
    }

    fn arena_bytes(&self) -> usize {
        size_of::<T>() * self.arena
    }

    fn run(
        &self,
        arena: &mut Arena,
        inputs: &[ArrayViewD<f64>],
        graph: &Graph,
        times: &[AtomicU64],
    ) -> Result<Outcome> {
        self.check_inputs(inputs)?;
        let inputs: SmallVec<[_; 4]> = inputs.iter().map(|input| input.as_standard_layout()).collect();
        let size = |shape: &Shape| shape.iter().product();
        let mut outputs: SmallVec<[_; 4]> = self.outputs.iter().map(|shape| reserved(size(shape))).collect();
        let start = arena.start().cast::<T>();
        // Scalars, inputs and constants are only ever read.
        let given = inputs.iter().map(|input| input.as_ptr().cast_mut());
        let arrays = given.chain(outputs.iter_mut().map(|output| output.as_mut_ptr())).enumerate();
        let spaces = [std::ptr::null_mut(), start, self.scalars.as_ptr().cast_mut()]
            .into_iter()
            .chain(arrays.map(
                |(index, own)| if T::SINGLE { start.wrapping_add(self.copies[index]) } else { own.cast() },
            ))
            .chain(self.constants.iter().map(|constant| constant.as_ptr().cast_mut()));
        let (primed, watch) = (arena.primed, Watch::current());
        let mut stages = self.stages.iter().filter(|stage| !(stage.settled && primed));
        let cost: f64 = stages.clone().map(|stage| stage.cost).sum();
        let task = (cost > 1e3 * THREADED_COST).then(|| Task::start("pass", cost as usize));
        let run = Run {
            graph,
            task,
            spaces: spaces.collect(),
            scratch: &arena.scratch,
            primed,
            finite: true.into(),
            watch,
            times,
        };

        for (input, &copy) in inputs.iter().zip(&self.copies).skip(if primed { self.held } else { 0 }) {
            // SAFETY: the input is contiguous, and the arena has room for one of its shape.
            unsafe { convert(from_raw_parts(input.as_ptr(), input.len()), start.add(copy)) };
        }
        stages.try_for_each(|stage| stage.run(&run))?;
        let passed = run.finite.into_inner();
        drop(run.spaces);
        arena.primed = true;

        let array = |(index, mut entries): (usize, Vec<f64>)| {
            let shape = &self.outputs[index];
            // SAFETY: no output is settled, so the stages have just written every entry of each, or of its copy.
            unsafe {
                if let Some(&copy) = self.copies.get(inputs.len() + index) {
                    convert(from_raw_parts(start.add(copy), size(shape)), entries.as_mut_ptr());
                }
                entries.set_len(size(shape));
            }
            ArrayD::from_shape_vec(shape.as_slice(), entries).expect("the sizes agree")
        };
        let outputs: Vec<_> = outputs.into_iter().enumerate().map(array).collect();
        let is_finite =
            |index: usize| (passed && self.checked[index]) || validate::all_finite(&outputs[index]);
        Ok(Outcome { non_finite: (0..outputs.len()).find(|&index| !is_finite(index)), outputs })
    }

    fn outline(&self) -> Vec<(usize, Vec<Id>)> {
        let nodes = |stage: &Stage<T>| stage.variants[0].iter().map(|step| step.node).collect();
        self.stages.iter().map(|stage| (stage.tiles, nodes(stage))).collect()
    }
}

//! A program whose buffers have no addresses yet.

use std::rc::Rc;
use std::sync::Arc;

use ndarray::{ArcArray, IxDyn};
use smallvec::SmallVec;

use crate::kernels::{Steps, Strides};
use crate::ops::{Op, Reduce};
use crate::tape::Id;

pub(super) type BufferId = u32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Input(u32),
    /// An output, or the part of it from this entry on.
    Output(u32, usize),
    Constant(u32),
    /// The list of the graph's single numbers.
    Scalars,
    /// A whole intermediate array.
    Whole,
    /// One tile of an array, in its thread's scratch memory.
    Tile,
    /// Tiles that outlive their loop, this many side by side.
    Kept(usize),
}

pub(super) struct Buffer {
    pub home: Home,
    pub len: usize,
    /// The stage that writes it.
    pub stage: u32,
    /// Whether later runs at the same point skip the task that writes it.
    pub settled: bool,
    /// Whether those later runs read it all the same.
    pub lasting: bool,
    /// Whether anything reads it, apart from the fused group that writes it.
    pub escapes: bool,
}

/// Where an array's entries lie. In tile t, they are `t * step` further on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub buffer: BufferId,
    pub offset: usize,
    pub step: usize,
    pub layout: Rc<Strides>,
}

/// An argument of a fused operation.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Member(u32),
    Input(u32),
}

pub(super) struct Member {
    pub op: Op,
    pub args: SmallVec<[Source; 3]>,
    pub output: Place,
}

pub(super) enum Work {
    /// Element-wise operations on arrays of one size, run together block by block.
    Fused { inputs: Vec<Place>, members: Vec<Member> },
    /// One primitive. A view stands for a copy. With a `total`, that is how the tiles' results combine in the output.
    Single { op: Op, args: Vec<Place>, output: Place, total: Option<Reduce> },
    /// Operations on single numbers. They read the first `reads` operands, and write the others.
    Steps { steps: Arc<Steps>, operands: Vec<Place>, reads: usize },
}

pub(super) struct Task {
    pub work: Work,
    pub settled: bool,
    /// The node that its time counts towards.
    pub node: Id,
}

pub(super) struct DraftStage {
    pub tiles: usize,
    pub cost: f64,
    /// The tasks of one tile; then, if the last tile is shorter, its own.
    pub variants: Vec<Vec<Task>>,
}

impl DraftStage {
    /// Whether its tasks run once, on whole arrays.
    pub fn is_whole(&self) -> bool {
        self.tiles == 1
    }
}

#[derive(Default)]
pub(super) struct Draft {
    pub buffers: Vec<Buffer>,
    pub stages: Vec<DraftStage>,
    pub constants: Vec<ArcArray<f64, IxDyn>>,
    pub scalars: Vec<f64>,
}

impl Draft {
    /// The entries of the tiles that outlive their loop.
    pub fn kept_entries(&self) -> usize {
        let entries = |buffer: &Buffer| match buffer.home {
            Home::Kept(tiles) => buffer.len.saturating_mul(tiles),
            _ => 0,
        };
        self.buffers.iter().map(entries).fold(0, usize::saturating_add)
    }
}

impl Work {
    /// How many of its operands it reads.
    pub fn reads(&self) -> usize {
        match self {
            Self::Single { args, .. } => args.len(),
            Self::Fused { inputs, .. } => inputs.len(),
            Self::Steps { reads, .. } => *reads,
        }
    }

    /// The places that the kernel is given: those it reads, then those it writes.
    pub fn operands<'a>(&'a self, buffers: &'a [Buffer]) -> Vec<&'a Place> {
        match self {
            Self::Single { args, output, .. } => args.iter().chain([output]).collect(),
            Self::Steps { operands, .. } => operands.iter().collect(),
            Self::Fused { inputs, members } => {
                let outputs = members.iter().map(|member| &member.output);
                inputs.iter().chain(outputs.filter(|place| buffers[place.buffer as usize].escapes)).collect()
            }
        }
    }
}

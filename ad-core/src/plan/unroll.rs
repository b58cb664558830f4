//! Rewrites each run of tasks on tiny arrays as operations on single numbers.
//!
//! Starting a kernel takes some fifteen nanoseconds, and one such operation about one. Within a run, views,
//! copies and concatenations only rename numbers, and cost nothing.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::draft::{Buffer, BufferId, Draft, Home, Place, Source, Task, Work};
use super::registers::{self, Value};
use crate::kernels::{Action, Entry, Strides, over_labels};
use crate::ops::{Binary, Op, Reduce, Unary, View};

/// The largest array that is unrolled: a 3 × 3 matrix.
const MOST_ENTRIES: usize = 9;
/// The most terms of a product or a reduction that is unrolled.
const MOST_TERMS: usize = 32;

/// Positions in a run's list of values.
type Numbers = SmallVec<[u32; MOST_ENTRIES]>;

fn is_tiny(work: &Work, buffers: &[Buffer]) -> bool {
    let len = |place: &Place| buffers[place.buffer as usize].len;
    let (args, output) = match work {
        Work::Fused { inputs, members } => (inputs, &members[0].output),
        Work::Single { args, output, .. } => (args, output),
        Work::Steps { .. } => return false,
    };
    let terms = || match work {
        Work::Single { op: Op::Contract(contract), .. } => {
            Some(contract.0.lengths([&args[0].layout.shape, &args[1].layout.shape])?.iter().product())
        }
        Work::Single { op: Op::View(_) | Op::Reduce(_) | Op::Embed(_), .. } => Some(args[0].layout.size()),
        Work::Single { .. } => None,
        _ => Some(1),
    };
    (1..=MOST_ENTRIES).contains(&len(output))
        && args.iter().all(|arg| arg.layout.size() > 0 && u32::try_from(len(arg)).is_ok())
        && terms().is_some_and(|terms| terms <= MOST_TERMS)
}

/// The values of one run, in which an entry's operand is still its buffer.
struct Run<'a> {
    /// Whether something after the run needs a buffer.
    outlives: &'a dyn Fn(BufferId) -> bool,
    values: Vec<Value>,
    functions: Vec<Unary>,
    /// The entries of each buffer that the run has computed.
    computed: FxHashMap<BufferId, Numbers>,
    loaded: FxHashMap<(Entry, bool), u32>,
    /// Whether the current task is settled.
    settled: bool,
}

impl Run<'_> {
    fn push(&mut self, action: Action) -> u32 {
        self.values.push(Value { action, settled: self.settled });
        self.values.len() as u32 - 1
    }

    /// The entries of `place` that `layout` visits.
    fn read(&mut self, place: &Place, layout: &Strides) -> Numbers {
        let offsets = layout.offsets().map(|offset| place.offset + offset);
        if let Some(numbers) = self.computed.get(&place.buffer) {
            return offsets.map(|offset| numbers[offset]).collect();
        }
        let load = |offset: usize| {
            let key = (Entry { operand: place.buffer, offset: offset as u32 }, self.settled);
            self.loaded.get(&key).copied().unwrap_or_else(|| {
                let value = self.push(Action::Load(key.0));
                self.loaded.insert(key, value);
                value
            })
        };
        offsets.map(load).collect()
    }

    fn write(&mut self, buffer: BufferId, numbers: Numbers) {
        for (offset, &number) in (0..).zip(&numbers).filter(|_| (self.outlives)(buffer)) {
            self.push(Action::Store([number], Entry { operand: buffer, offset }));
        }
        self.computed.insert(buffer, numbers);
    }

    fn elementwise(&mut self, op: &Op, args: &[Numbers]) -> Numbers {
        if let Op::Unary(unary) = op {
            self.functions.push(unary.clone());
        }
        let entry = |i: usize| {
            self.push(match op {
                Op::Unary(_) => Action::Unary([args[0][i]], self.functions.len() as u32 - 1),
                Op::Binary(op) => Action::Binary([args[0][i], args[1][i]], *op),
                _ => Action::Select([args[0][i], args[1][i], args[2][i]]),
            })
        };
        (0..args[0].len()).map(entry).collect()
    }

    /// Every other primitive combines terms into the entries of its output.
    fn single(&mut self, op: &Op, args: &[Place], output: &Strides) -> Numbers {
        let mut terms = Vec::new();
        match op {
            Op::Contract(contract) => {
                let [a, b, c] = over_labels(&contract.0, [&args[0].layout, &args[1].layout, output]);
                let factors = [self.read(&args[0], &a), self.read(&args[1], &b)];
                terms.extend(c.offsets().zip(self.elementwise(&Binary::Mul.into(), &factors)));
            }
            Op::Embed(embed) => {
                for (&span, arg) in embed.0.iter().zip(args) {
                    let (start, part) =
                        output.view(&View::Slice(span.into()), &arg.layout.shape).expect("a slice is a view");
                    terms
                        .extend(part.offsets().map(|offset| start + offset).zip(self.read(arg, &arg.layout)));
                }
            }
            _ => {
                let source = &args[0].layout;
                terms.extend(output.broadcast(&source.shape).offsets().zip(self.read(&args[0], source)));
            }
        }
        let combine = if *op == Op::Reduce(Reduce::Max) { Binary::Maximum } else { Binary::Add };
        let mut entries = [None; MOST_ENTRIES];
        for (offset, term) in terms {
            let total =
                entries[offset].map_or(term, |total| self.push(Action::Binary([total, term], combine)));
            entries[offset] = Some(total);
        }
        entries[..output.size()]
            .iter()
            .map(|entry| entry.unwrap_or_else(|| self.push(Action::Number(0.0))))
            .collect()
    }

    fn add(&mut self, task: Task) {
        self.settled = task.settled;
        match task.work {
            Work::Single { op, args, output, .. } => {
                let numbers = self.single(&op, &args, &output.layout);
                self.write(output.buffer, numbers);
            }
            Work::Fused { inputs, members } => {
                for member in &members {
                    let arg = |source: &Source| {
                        let place = match *source {
                            Source::Input(index) => &inputs[index as usize],
                            Source::Member(index) => &members[index as usize].output,
                        };
                        self.read(place, &place.layout)
                    };
                    let args: SmallVec<[Numbers; 3]> = member.args.iter().map(arg).collect();
                    let numbers = self.elementwise(&member.op, &args);
                    self.write(member.output.buffer, numbers);
                }
            }
            Work::Steps { .. } => unreachable!("steps are not unrolled again"),
        }
    }
}

pub(super) fn unroll(draft: &mut Draft) {
    let Draft { buffers, stages, .. } = draft;
    // Tasks are numbered through all stages. An output is needed after the last of them.
    let after_all = |buffer: &Buffer| if matches!(buffer.home, Home::Output(..)) { usize::MAX } else { 0 };
    let mut needed_until: Vec<usize> = buffers.iter().map(after_all).collect();
    for (time, task) in stages.iter().flat_map(|stage| stage.variants.iter().flatten()).enumerate() {
        for place in task.work.operands(buffers) {
            needed_until[place.buffer as usize] = needed_until[place.buffer as usize].max(time);
        }
    }
    let mut time = 0;
    for stage in stages {
        if !stage.is_whole() {
            time += stage.variants.iter().map(Vec::len).sum::<usize>();
            continue;
        }
        let tiny: Vec<bool> = stage.variants[0].iter().map(|task| is_tiny(&task.work, buffers)).collect();
        let mut tasks = std::mem::take(&mut stage.variants[0]).into_iter();
        for alike in tiny.chunk_by(|a, b| a == b) {
            time += alike.len();
            let tasks = tasks.by_ref().take(alike.len());
            if !alike[0] {
                stage.variants[0].extend(tasks);
                continue;
            }
            let mut run = Run {
                outlives: &|buffer| needed_until[buffer as usize] >= time,
                values: Vec::new(),
                functions: Vec::new(),
                computed: FxHashMap::default(),
                loaded: FxHashMap::default(),
                settled: false,
            };
            let mut node = 0;
            for task in tasks {
                node = task.node;
                run.add(task);
            }
            stage.variants[0].extend(registers::tasks(run.values, run.functions.into(), buffers, node));
        }
    }
}

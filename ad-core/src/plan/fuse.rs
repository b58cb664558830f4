//! Collects the tasks of one stage, merging element-wise operations on arrays of one size.
//!
//! A group stays open, and keeps growing, until something else reads one of its results.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::draft::{Buffer, BufferId, Home, Member, Place, Source, Task, Work};
use crate::ops::Op;
use crate::tape::Id;

/// An open group keeps its inputs alive, so one that reads more than this is closed.
const MOST_WAITING_ENTRIES: usize = 1 << 18;

/// A group's size, and whether it is settled.
type Key = (usize, bool);

#[derive(Default)]
struct Group {
    inputs: Vec<Place>,
    known: FxHashMap<Place, u32>,
    members: Vec<Member>,
    node: Id,
}

pub(super) struct Fuser {
    /// The node that is being lowered.
    pub node: Id,
    stage: u32,
    /// How many tiles run these tasks.
    tiles: usize,
    tasks: Vec<Task>,
    open: BTreeMap<Key, Group>,
    /// The group and the member that will write a buffer.
    pending: FxHashMap<BufferId, (Key, u32)>,
}

impl Fuser {
    pub fn new(stage: usize, tiles: usize) -> Self {
        Self {
            node: 0,
            stage: stage as u32,
            tiles,
            tasks: Vec::new(),
            open: BTreeMap::new(),
            pending: FxHashMap::default(),
        }
    }

    pub fn stage(&self) -> u32 {
        self.stage
    }

    fn close(&mut self, key: Key) {
        if let Some(Group { inputs, members, node, .. }) = self.open.remove(&key) {
            members.iter().for_each(|member| _ = self.pending.remove(&member.output.buffer));
            self.tasks.push(Task { work: Work::Fused { inputs, members }, settled: key.1, node });
        }
    }

    pub fn close_all(&mut self) {
        while let Some(&key) = self.open.keys().next() {
            self.close(key);
        }
    }

    pub fn finish(mut self) -> Vec<Task> {
        self.close_all();
        self.tasks
    }

    /// Notes that a task reads `place` from memory, which decides how long its buffer must live.
    fn read(&mut self, buffers: &mut [Buffer], place: &Place, settled: bool) {
        if let Some(&(key, _)) = self.pending.get(&place.buffer) {
            self.close(key);
        }
        let buffer = &mut buffers[place.buffer as usize];
        buffer.escapes = true;
        buffer.lasting |= buffer.settled && !settled;
        if buffer.home == Home::Tile && (buffer.lasting || buffer.stage != self.stage) {
            buffer.home = Home::Kept(self.tiles);
        }
    }

    /// Adds a task that is not element-wise.
    pub fn single(&mut self, buffers: &mut [Buffer], work: Work, settled: bool) {
        if let Work::Single { args, .. } = &work {
            args.iter().for_each(|arg| self.read(buffers, arg, settled));
        }
        self.tasks.push(Task { work, settled, node: self.node });
    }

    /// The member of the open group whose result `place` is, entry for entry.
    fn member(&self, place: &Place, key: Key) -> Option<u32> {
        let &(own, member) = self.pending.get(&place.buffer)?;
        (own == key && place.layout.is_contiguous()).then_some(member)
    }

    /// Adds an element-wise operation, whose arguments have been broadcast to the shape of `output`.
    pub fn elementwise(
        &mut self,
        buffers: &mut [Buffer],
        op: Op,
        args: &[Place],
        output: Place,
        settled: bool,
    ) {
        let key = (output.layout.size(), settled);
        // Reading one argument from memory may close this very group, and with it the others.
        for _ in 0..2 {
            for arg in args {
                if self.member(arg, key).is_none() {
                    self.read(buffers, arg, settled);
                }
            }
        }
        let mut group =
            self.open.remove(&key).unwrap_or_else(|| Group { node: self.node, ..Group::default() });
        let source = |arg: &Place| match self.member(arg, key) {
            Some(member) => Source::Member(member),
            None => Source::Input(*group.known.entry(arg.clone()).or_insert_with(|| {
                group.inputs.push(arg.clone());
                group.inputs.len() as u32 - 1
            })),
        };
        let args = args.iter().map(source).collect();
        self.pending.insert(output.buffer, (key, group.members.len() as u32));
        group.members.push(Member { op, args, output });
        let full = group.inputs.len() * key.0 > MOST_WAITING_ENTRIES && group.inputs.len() >= 8;
        self.open.insert(key, group);
        if full {
            self.close(key);
        }
    }
}

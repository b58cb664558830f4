//! Has results computed straight into the arrays that a run returns, where they can be.

use rustc_hash::FxHashSet;

use super::draft::{DraftStage, Home, Work};
use super::fuse::Fuser;
use super::lower::{COPY, Lowering};
use crate::ops::{Op, Span};
use crate::tape::Id;

impl Lowering<'_> {
    /// The outputs that only put arrays end to end, such as a flat gradient. Their parts are delivered one by one.
    pub fn joined_outputs(&self) -> FxHashSet<Id> {
        let graph = self.graph;
        let is_joined = |&id: &Id| {
            let Op::Embed(embed) = &graph[id].op else { return false };
            let end = embed.0.iter().zip(&graph[id].args).try_fold(0, |end, (span, &arg)| {
                (*span == Span::new(0, end, 1)).then(|| end + graph.shape(arg)[0])
            });
            end == Some(graph.shape(id)[0])
                && self.tiling.member(id).is_none()
                && !self.schedule.settled[id as usize]
        };
        let mut joined: FxHashSet<Id> = graph.outputs.iter().copied().filter(is_joined).collect();
        graph.nodes.iter().flat_map(|node| &node.args).for_each(|arg| _ = joined.remove(arg));
        joined
    }

    pub fn output_stage(&mut self, joined: &FxHashSet<Id>) -> DraftStage {
        let (graph, mut fuser) = (self.graph, Fuser::new(self.draft.stages.len(), 1));
        for (index, output) in (0..).zip(&graph.outputs) {
            let (mut start, whole) = (0, std::slice::from_ref(output));
            for &id in if joined.contains(output) { &graph[*output].args } else { whole } {
                let (place, home) = (self.whole(id).clone(), Home::Output(index, start));
                let buffer = &mut self.draft.buffers[place.buffer as usize];
                let fills = place.layout.is_contiguous() && place.layout.size() == buffer.len;
                if buffer.home == Home::Whole && !buffer.settled && fills {
                    (buffer.home, buffer.escapes) = (home, true);
                } else {
                    let target = self.allocate(home, graph.shape(id), fuser.stage(), false);
                    fuser.node = *output;
                    let copy = Work::Single { op: COPY, args: vec![place], output: target, total: None };
                    fuser.single(&mut self.draft.buffers, copy, false);
                }
                start += graph.size(id);
            }
        }
        DraftStage { tiles: 1, cost: 0.0, variants: vec![fuser.finish()] }
    }
}

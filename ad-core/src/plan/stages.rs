//! Turns each stage of a schedule into tasks: once for whole arrays, or for one tile.

use super::cut::{Cut, Samples};
use super::draft::{Draft, DraftStage, Home, Place, Work};
use super::fuse::Fuser;
use super::lower::{COPY, Lowering};
use super::order;
use super::schedule::{Schedule, Stage};
use super::simplify::Effort;
use super::tiling::{Tiling, cost};
use crate::ops::{Op, Reduce, Tie};
use crate::tape::{Graph, Id};

impl Lowering<'_> {
    fn whole_stage(&mut self, nodes: impl Iterator<Item = Id>) -> DraftStage {
        let mut fuser = Fuser::new(self.draft.stages.len(), 1);
        for id in nodes {
            let args = self.graph[id].args.iter().map(|&arg| self.whole(arg).clone()).collect();
            fuser.node = id;
            self.wholes[id as usize] = Some(self.node(&mut fuser, args, self.graph.shape(id), None, None));
        }
        DraftStage { tiles: 1, cost: 0.0, variants: vec![fuser.finish()] }
    }

    /// Adds a tile's part of the fuser's node to its total.
    fn total(&mut self, fuser: &mut Fuser, args: Vec<Place>, samples: Option<&Tie>) {
        let (graph, id, settled) = (self.graph, fuser.node, self.is_settled(fuser));
        let can_add = match &graph[id].op {
            Op::Contract(product) => order::shared_lanes(&product.0, &args).is_none(),
            op => matches!(op, Op::Scatter(_)),
        };
        let (op, args) = match samples {
            Some(_) if can_add && self.tiling.is_brief(graph, id) => (graph[id].op.clone(), args),
            _ => (COPY, vec![self.node(fuser, args, graph.shape(id), None, samples)]),
        };
        let total = Some(if let Op::Reduce(kind) = graph[id].op { kind } else { Reduce::Sum });
        let work = Work::Single { op, args, output: self.whole(id).clone(), total };
        fuser.single(&mut self.draft.buffers, work, settled);
    }

    fn tiled_node(&mut self, fuser: &mut Fuser, id: Id, cut: Cut, rows: usize) {
        let (graph, (_, tie)) = (self.graph, self.tiling.member(id).expect("a loop holds only tiled nodes"));
        let arg = |(index, &arg): (usize, &Id)| {
            let tile = self.tiles.get(&(arg, rows)).filter(|_| self.tiling.passes_tile(graph, id, index));
            match (tile, tie.args[index]) {
                (Some((stage, tile)), _) if *stage == fuser.stage() || !self.schedule.whole[arg as usize] => {
                    tile.clone()
                }
                (_, Some(axis)) => self.whole(arg).tile(axis, cut, rows),
                (_, None) => self.whole(arg).clone(),
            }
        };
        let args = graph[id].args.iter().enumerate().map(arg).collect();
        let (mut shape, samples) = (graph.shape(id).clone(), (cut.samples == Samples::Large).then_some(tie));
        fuser.node = id;
        let Some(axis) = tie.output else { return self.total(fuser, args, samples) };
        shape[axis] = rows;
        let target = self.wholes[id as usize].as_ref().map(|whole| whole.tile(axis, cut, rows));
        let direct = target.clone().filter(|target| target.layout.is_contiguous());
        let tile = self.node(fuser, args, &shape, direct, samples);
        if let Some(target) = target.filter(|target| target.buffer != tile.buffer) {
            self.emit(fuser, COPY, vec![tile.clone()], target);
        }
        self.tiles.insert((id, rows), (fuser.stage(), tile));
    }

    fn tiled_stage(&mut self, nodes: &[Id], cut: Cut) -> DraftStage {
        let (graph, stage) = (self.graph, self.draft.stages.len());
        for &id in nodes.iter().filter(|&&id| self.schedule.whole[id as usize]) {
            let whole =
                self.allocate(Home::Whole, graph.shape(id), stage as u32, self.schedule.settled[id as usize]);
            self.draft.buffers[whole.buffer as usize].escapes = true;
            self.wholes[id as usize] = Some(whole);
        }
        let lengths = [(cut.rows, cut.length / cut.rows), (cut.length % cut.rows, 1)];
        let variant = |(rows, tiles): (usize, usize)| {
            let mut fuser = Fuser::new(stage, tiles);
            nodes.iter().for_each(|&id| self.tiled_node(&mut fuser, id, cut, rows));
            fuser.finish()
        };
        let variants = lengths.into_iter().filter(|&(rows, _)| rows > 0).map(variant).collect();
        DraftStage { tiles: cut.tiles(), cost: nodes.iter().map(|&id| cost(graph, id)).sum(), variants }
    }
}

pub(super) fn lower(graph: &Graph, tiling: &Tiling, schedule: &Schedule, effort: Effort) -> Draft {
    let mut lowering = Lowering {
        graph,
        tiling,
        schedule,
        effort,
        draft: Draft::default(),
        layouts: Default::default(),
        wholes: vec![None; graph.nodes.len()],
        tiles: Default::default(),
    };
    let joined = lowering.joined_outputs();
    for Stage { cut, nodes } in &schedule.stages {
        let stage = match cut {
            Some(cut) => lowering.tiled_stage(nodes, tiling.cuts[*cut]),
            None => lowering.whole_stage(nodes.iter().copied().filter(|id| !joined.contains(id))),
        };
        lowering.draft.stages.push(stage);
    }
    let outputs = lowering.output_stage(&joined);
    lowering.draft.stages.push(outputs);
    lowering.draft
}

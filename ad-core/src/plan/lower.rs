//! Turns a schedule into tasks on buffers. Views become strides, and cost nothing.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::draft::{Buffer, BufferId, Draft, DraftStage, Home, Place, Total};
use super::fuse::Fuser;
use super::schedule::{Schedule, Stage};
use super::simplify::Effort;
use super::tiling::{Cut, Tiling, cost};
use crate::kernels::{Strides, better_order};
use crate::ops::{Leaf, Op, Reduce, View};
use crate::tape::{Graph, Id, Shape};

const COPY: Op = Op::View(View::Reshape);

struct Lowering<'a> {
    graph: &'a Graph,
    tiling: &'a Tiling,
    schedule: &'a Schedule,
    effort: Effort,
    draft: Draft,
    layouts: FxHashMap<Shape, Rc<Strides>>,
    wholes: Vec<Option<Place>>,
    /// A node's tile, by the tile's length, with the stage that computed it.
    tiles: FxHashMap<(Id, usize), (u32, Place)>,
}

/// The tile of `whole` with `rows` rows along `axis`.
fn tile_of(whole: &Place, axis: usize, cut: Cut, rows: usize) -> Place {
    let mut layout = Strides::clone(&whole.layout);
    layout.shape[axis] = rows;
    Place { step: cut.rows * layout.strides[axis], layout: Rc::new(layout), ..whole.clone() }
}

impl Lowering<'_> {
    fn allocate(&mut self, home: Home, shape: &Shape, stage: u32, settled: bool) -> Place {
        let layout =
            self.layouts.entry(shape.clone()).or_insert_with(|| Rc::new(Strides::contiguous(shape))).clone();
        self.draft.buffers.push(Buffer {
            home,
            len: layout.size(),
            stage,
            settled,
            lasting: false,
            escapes: false,
        });
        Place { buffer: self.draft.buffers.len() as BufferId - 1, offset: 0, step: 0, layout }
    }

    fn whole(&self, id: Id) -> &Place {
        self.wholes[id as usize].as_ref().expect("the schedule computes a whole value before its uses")
    }

    fn leaf(&mut self, leaf: &Leaf, shape: &Shape) -> Place {
        let (home, offset) = match leaf {
            Leaf::Input(index) => (Home::Input(*index), 0),
            Leaf::Scalar(bits) => {
                self.draft.scalars.push(f64::from_bits(*bits));
                (Home::Scalars, self.draft.scalars.len() - 1)
            }
            Leaf::Constant(array) => {
                self.draft.constants.push((*array.0).clone());
                (Home::Constant(self.draft.constants.len() as u32 - 1), 0)
            }
            Leaf::Placeholder => unreachable!("`simplify` refuses placeholders"),
        };
        Place { offset, ..self.allocate(home, shape, 0, false) }
    }

    /// A copy of `source`, with the same shape, whose axes lie in memory in this order.
    fn packed(
        &mut self,
        fuser: &mut Fuser,
        source: Place,
        order: &[usize],
        home: Home,
        settled: bool,
    ) -> Place {
        let shape = order.iter().map(|&axis| source.layout.shape[axis]).collect();
        let copy = self.allocate(home, &shape, fuser.stage(), settled);
        let mut layout = Strides::clone(&source.layout);
        order.iter().zip(&copy.layout.strides).for_each(|(&axis, &stride)| layout.strides[axis] = stride);
        let copy = Place { layout: Rc::new(layout), ..copy };
        fuser.single(&mut self.draft.buffers, COPY, vec![source], copy.clone(), settled);
        copy
    }

    /// Computes a node, or a tile of it, into `output` if that is given and the node is not a view.
    fn node(
        &mut self,
        fuser: &mut Fuser,
        id: Id,
        mut args: Vec<Place>,
        shape: &Shape,
        output: Option<Place>,
    ) -> Place {
        let (op, settled) = (&self.graph[id].op, self.schedule.settled[id as usize]);
        match op {
            Op::Leaf(leaf) => return self.leaf(leaf, shape),
            Op::View(view) => {
                if let Some((offset, layout)) = args[0].layout.view(view, shape) {
                    return Place {
                        offset: args[0].offset + offset,
                        layout: Rc::new(layout),
                        ..args[0].clone()
                    };
                }
            }
            _ => {}
        }
        let home = if self.tiling.member(id).is_some() { Home::Tile } else { Home::Whole };
        let output = output.unwrap_or_else(|| self.allocate(home, shape, fuser.stage(), settled));
        if op.is_elementwise() {
            let broadcast = |mut arg: Place| {
                if arg.layout.shape == *shape {
                    return arg;
                }
                // An operand that is read many times over is worth one copy that makes its rows contiguous.
                if arg.layout.has_strided_rows() && output.layout.size() >= 4 * arg.layout.size() {
                    let order: Shape = (0..arg.layout.shape.len()).collect();
                    arg = self.packed(fuser, arg, &order, home, settled);
                }
                Place { layout: Rc::new(arg.layout.broadcast(shape)), ..arg }
            };
            let args: Vec<Place> = args.into_iter().map(broadcast).collect();
            fuser.elementwise(&mut self.draft.buffers, op.clone(), &args, output.clone(), settled);
            if self.effort == Effort::None {
                fuser.close_all();
            }
        } else if matches!(op, Op::View(_)) {
            let layout = Rc::new(Strides::contiguous(&args[0].layout.shape));
            fuser.single(&mut self.draft.buffers, COPY, args, Place { layout, ..output.clone() }, settled);
        } else {
            if let Op::Contract(contract) = op {
                for side in [0, 1] {
                    if let Some(order) = better_order(&contract.0, [&args[0].layout, &args[1].layout], side) {
                        args[side] = self.packed(fuser, args[side].clone(), &order, home, settled);
                    }
                }
            }
            fuser.single(&mut self.draft.buffers, op.clone(), args, output.clone(), settled);
        }
        output
    }

    fn whole_stage(&mut self, nodes: &[Id]) -> DraftStage {
        let mut fuser = Fuser::new(self.draft.stages.len(), 1);
        for &id in nodes {
            let args = self.graph[id].args.iter().map(|&arg| self.whole(arg).clone()).collect();
            self.wholes[id as usize] = Some(self.node(&mut fuser, id, args, self.graph.shape(id), None));
        }
        DraftStage { tiles: 1, cost: 0.0, variants: vec![fuser.finish()], totals: Vec::new() }
    }

    fn tiled_node(&mut self, fuser: &mut Fuser, id: Id, cut: Cut, rows: usize, partial: Option<&Place>) {
        let (graph, (_, tie)) = (self.graph, self.tiling.member(id).expect("a loop holds only tiled nodes"));
        let arg = |(index, &arg): (usize, &Id)| {
            let tile = self.tiles.get(&(arg, rows)).filter(|_| self.tiling.passes_tile(graph, id, index));
            match (tile, tie.args[index]) {
                (Some((stage, tile)), _) if *stage == fuser.stage() || !self.schedule.whole[arg as usize] => {
                    tile.clone()
                }
                (_, Some(axis)) => tile_of(self.whole(arg), axis, cut, rows),
                (_, None) => self.whole(arg).clone(),
            }
        };
        let args = graph[id].args.iter().enumerate().map(arg).collect();
        let mut shape = graph.shape(id).clone();
        let Some(axis) = tie.output else {
            self.node(fuser, id, args, &shape, partial.cloned());
            return;
        };
        shape[axis] = rows;
        let target = self.wholes[id as usize].as_ref().map(|whole| tile_of(whole, axis, cut, rows));
        let direct = target.clone().filter(|target| target.layout.is_contiguous());
        let tile = self.node(fuser, id, args, &shape, direct);
        if let Some(target) = target.filter(|target| target.buffer != tile.buffer) {
            let settled = self.schedule.settled[id as usize];
            fuser.single(&mut self.draft.buffers, COPY, vec![tile.clone()], target, settled);
        }
        self.tiles.insert((id, rows), (fuser.stage(), tile));
    }

    fn tiled_stage(&mut self, nodes: &[Id], cut: Cut) -> DraftStage {
        let (graph, stage) = (self.graph, self.draft.stages.len());
        let (mut totals, mut partials) = (Vec::new(), FxHashMap::default());
        for &id in nodes.iter().filter(|&&id| self.schedule.whole[id as usize]) {
            let settled = self.schedule.settled[id as usize];
            let whole = self.allocate(Home::Whole, graph.shape(id), stage as u32, settled);
            self.draft.buffers[whole.buffer as usize].escapes = true;
            if self.tiling.member(id).is_some_and(|(_, tie)| tie.output.is_none()) {
                let partial = self.allocate(Home::Tile, graph.shape(id), stage as u32, settled);
                let kind = if let Op::Reduce(kind) = graph[id].op { kind } else { Reduce::Sum };
                totals.push(Total { kind, partial: partial.buffer, total: whole.buffer });
                partials.insert(id, partial);
            }
            self.wholes[id as usize] = Some(whole);
        }
        let lengths = [(cut.rows, cut.length / cut.rows), (cut.length % cut.rows, 1)];
        let variant = |(rows, tiles): (usize, usize)| {
            let mut fuser = Fuser::new(stage, tiles);
            nodes.iter().for_each(|&id| self.tiled_node(&mut fuser, id, cut, rows, partials.get(&id)));
            fuser.finish()
        };
        let variants = lengths.into_iter().filter(|&(rows, _)| rows > 0).map(variant).collect();
        DraftStage {
            tiles: cut.tiles(),
            cost: nodes.iter().map(|&id| cost(graph, id)).sum(),
            variants,
            totals,
        }
    }

    /// Has each result computed straight into its output where it can be, and copies the others.
    fn output_stage(&mut self) -> DraftStage {
        let mut fuser = Fuser::new(self.draft.stages.len(), 1);
        for (index, &id) in (0..).zip(&self.graph.outputs) {
            let place = self.whole(id).clone();
            let buffer = &mut self.draft.buffers[place.buffer as usize];
            let fills = place.layout.is_contiguous() && place.layout.size() == buffer.len;
            if buffer.home == Home::Whole && !buffer.settled && fills {
                (buffer.home, buffer.escapes) = (Home::Output(index), true);
            } else {
                let output = self.allocate(Home::Output(index), self.graph.shape(id), fuser.stage(), false);
                fuser.single(&mut self.draft.buffers, COPY, vec![place], output, false);
            }
        }
        DraftStage { tiles: 1, cost: 0.0, variants: vec![fuser.finish()], totals: Vec::new() }
    }
}

pub(super) fn lower(graph: &Graph, tiling: &Tiling, schedule: &Schedule, effort: Effort) -> Draft {
    let mut lowering = Lowering {
        graph,
        tiling,
        schedule,
        effort,
        draft: Draft::default(),
        layouts: FxHashMap::default(),
        wholes: vec![None; graph.nodes.len()],
        tiles: FxHashMap::default(),
    };
    for Stage { cut, nodes } in &schedule.stages {
        let stage = match cut {
            Some(cut) => lowering.tiled_stage(nodes, tiling.cuts[*cut]),
            None => lowering.whole_stage(nodes),
        };
        lowering.draft.stages.push(stage);
    }
    let outputs = lowering.output_stage();
    lowering.draft.stages.push(outputs);
    lowering.draft
}

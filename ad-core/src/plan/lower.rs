//! Turns a schedule into tasks on buffers. Views become strides, and cost nothing.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cut::{Cut, Samples};
use super::draft::{Buffer, BufferId, Draft, DraftStage, Home, Place};
use super::fuse::Fuser;
use super::order;
use super::schedule::{Schedule, Stage};
use super::simplify::Effort;
use super::tiling::{Tiling, cost};
use crate::kernels::Strides;
use crate::ops::{Leaf, Op, Reduce, Tie, View};
use crate::tape::{Graph, Id, Shape};

pub(super) const COPY: Op = Op::View(View::Reshape);

pub(super) struct Lowering<'a> {
    pub graph: &'a Graph,
    pub tiling: &'a Tiling,
    pub schedule: &'a Schedule,
    effort: Effort,
    pub draft: Draft,
    layouts: FxHashMap<Shape, Rc<Strides>>,
    wholes: Vec<Option<Place>>,
    /// A node's tile, by the tile's length, with the stage that computed it.
    tiles: FxHashMap<(Id, usize), (u32, Place)>,
}

impl Place {
    fn with(&self, layout: Strides) -> Self {
        Self { layout: Rc::new(layout), ..self.clone() }
    }

    /// The tile with `rows` rows along `axis`.
    fn tile(&self, axis: usize, cut: Cut, rows: usize) -> Self {
        let mut layout = Strides::clone(&self.layout);
        layout.shape[axis] = rows;
        Self { step: cut.rows * layout.strides[axis], ..self.with(layout) }
    }
}

impl Lowering<'_> {
    /// A buffer in row-major order.
    pub fn allocate(&mut self, home: Home, shape: &Shape, stage: u32, settled: bool) -> Place {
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

    /// A buffer for the node that is being lowered, with its axes in this order in memory, or else row-major.
    fn temporary(&mut self, fuser: &Fuser, shape: &Shape, order: Option<&Shape>) -> Place {
        let home = if self.tiling.member(fuser.node).is_some() { Home::Tile } else { Home::Whole };
        let place = self.allocate(home, shape, fuser.stage(), self.is_settled(fuser));
        order.map(|order| place.with(Strides::in_order(shape, order))).unwrap_or(place)
    }

    fn is_settled(&self, fuser: &Fuser) -> bool {
        self.schedule.settled[fuser.node as usize]
    }

    fn emit(&mut self, fuser: &mut Fuser, op: Op, args: Vec<Place>, output: Place) {
        let settled = self.is_settled(fuser);
        fuser.single(&mut self.draft.buffers, op, args, output, settled);
    }

    pub fn whole(&self, id: Id) -> &Place {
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

    /// A copy of `source`, with the same shape.
    fn packed(&mut self, fuser: &mut Fuser, source: Place, order: Option<&Shape>) -> Place {
        let copy = self.temporary(fuser, &source.layout.shape, order);
        self.emit(fuser, COPY, vec![source], copy.clone());
        copy
    }

    /// The fuser sees each array with its axes in the output's `order`, so it works through memory in sequence.
    fn elementwise(
        &mut self,
        fuser: &mut Fuser,
        op: &Op,
        args: Vec<Place>,
        output: &Place,
        order: Option<&Shape>,
    ) {
        let shape = &output.layout.shape;
        let arranged =
            |place: Place| order.map(|order| place.with(place.layout.permuted(order))).unwrap_or(place);
        let mut operand = |arg: Place| {
            if arg.layout.shape == *shape {
                return arranged(arg);
            }
            let aligned =
                [&Shape::from_elem(1, shape.len() - arg.layout.shape.len()), &arg.layout.shape[..]].concat();
            let mut arg = arranged(arg.with(arg.layout.broadcast(&aligned)));
            // An operand that is read many times over is worth one copy that makes its rows contiguous.
            if arg.layout.has_strided_rows() && output.layout.size() >= 4 * arg.layout.size() {
                arg = self.packed(fuser, arg, None);
            }
            arg.with(arg.layout.broadcast(&arranged(output.clone()).layout.shape))
        };
        let args: Vec<Place> = args.into_iter().map(&mut operand).collect();
        let settled = self.is_settled(fuser);
        fuser.elementwise(&mut self.draft.buffers, op.clone(), &args, arranged(output.clone()), settled);
        if self.effort == Effort::None {
            fuser.close_all();
        }
    }

    /// Computes the fuser's node, or a tile of it, into `output` if that is given and the node is not a view.
    /// `samples` is the loop over samples, if they are large.
    fn node(
        &mut self,
        fuser: &mut Fuser,
        mut args: Vec<Place>,
        shape: &Shape,
        output: Option<Place>,
        samples: Option<&Tie>,
    ) -> Place {
        let op = &self.graph[fuser.node].op;
        match op {
            Op::Leaf(leaf) => return self.leaf(leaf, shape),
            Op::View(view) => {
                if let Some((offset, layout)) = args[0].layout.view(view, shape) {
                    return Place { offset: args[0].offset + offset, ..args[0].with(layout) };
                }
            }
            _ => {}
        }
        let samples = samples.filter(|_| output.is_none());
        let order = samples.map(|tie| order::of(op, &args, tie, shape));
        let output = output.unwrap_or_else(|| self.temporary(fuser, shape, order.as_ref()));
        if op.is_elementwise() {
            self.elementwise(fuser, op, args, &output, order.as_ref());
        } else if matches!(op, Op::View(_)) {
            let own = &args[0].layout.shape;
            let order = order::with_outermost(own.len(), samples.and_then(|tie| tie.args[0]));
            let target = output.with(Strides::in_order(own, &order));
            self.emit(fuser, COPY, args, target);
        } else {
            let lanes = samples.and(op.labels()).and_then(|labels| order::shared_lanes(labels, &args));
            for (side, axis) in lanes.into_iter().flat_map(|lanes| lanes.args).flatten().enumerate() {
                if args[side].layout.strides[axis] != 1 {
                    let order = order::with_innermost(args[side].layout.shape.len(), Some(axis));
                    args[side] = self.packed(fuser, args[side].clone(), Some(&order));
                }
            }
            self.emit(fuser, op.clone(), args, output.clone());
        }
        output
    }

    fn whole_stage(&mut self, nodes: impl Iterator<Item = Id>) -> DraftStage {
        let mut fuser = Fuser::new(self.draft.stages.len(), 1);
        for id in nodes {
            let args = self.graph[id].args.iter().map(|&arg| self.whole(arg).clone()).collect();
            fuser.node = id;
            self.wholes[id as usize] = Some(self.node(&mut fuser, args, self.graph.shape(id), None, None));
        }
        DraftStage { tiles: 1, cost: 0.0, variants: vec![fuser.finish()] }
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
        let Some(axis) = tie.output else {
            let kind = if let Op::Reduce(kind) = graph[id].op { kind } else { Reduce::Sum };
            let (partial, settled) = (self.node(fuser, args, &shape, None, samples), self.is_settled(fuser));
            return fuser.total(kind, partial, self.whole(id).clone(), settled);
        };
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
        layouts: FxHashMap::default(),
        wholes: vec![None; graph.nodes.len()],
        tiles: FxHashMap::default(),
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

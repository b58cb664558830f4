//! Turns nodes into tasks on buffers. Views become strides, and cost nothing.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cut::Cut;
use super::draft::{Buffer, BufferId, Draft, Home, Place, Work};
use super::fuse::Fuser;
use super::order;
use super::schedule::Schedule;
use super::simplify::Effort;
use super::tiling::Tiling;
use crate::kernels::Strides;
use crate::ops::{Leaf, Op, Tie, View};
use crate::tape::{Graph, Id, Shape};

pub(super) const COPY: Op = Op::View(View::Reshape);

pub(super) struct Lowering<'a> {
    pub graph: &'a Graph,
    pub tiling: &'a Tiling,
    pub schedule: &'a Schedule,
    pub effort: Effort,
    pub draft: Draft,
    pub layouts: FxHashMap<Shape, Rc<Strides>>,
    pub wholes: Vec<Option<Place>>,
    /// A node's tile, by the tile's length, with the stage that computed it.
    pub tiles: FxHashMap<(Id, usize), (u32, Place)>,
}

impl Place {
    fn with(&self, layout: Strides) -> Self {
        Self { layout: Rc::new(layout), ..self.clone() }
    }

    /// The tile with `rows` rows along `axis`.
    pub fn tile(&self, axis: usize, cut: Cut, rows: usize) -> Self {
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

    pub fn is_settled(&self, fuser: &Fuser) -> bool {
        self.schedule.settled[fuser.node as usize]
    }

    pub fn emit(&mut self, fuser: &mut Fuser, op: Op, args: Vec<Place>, output: Place) {
        let settled = self.is_settled(fuser);
        fuser.single(&mut self.draft.buffers, Work::Single { op, args, output, total: None }, settled);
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
    pub fn node(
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
            let axes = lanes.iter().flat_map(|lanes| lanes.args.iter().flatten().copied()).cycle();
            for (side, axis) in (0..args.len()).zip(axes) {
                if args[side].layout.strides[axis] != 1 {
                    let order = order::with_innermost(args[side].layout.shape.len(), Some(axis));
                    args[side] = self.packed(fuser, args[side].clone(), Some(&order));
                }
            }
            self.emit(fuser, op.clone(), args, output.clone());
        }
        output
    }
}

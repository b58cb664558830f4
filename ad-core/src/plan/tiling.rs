//! Finds the long axes of a graph, such as the rows of the data, and cuts them into tiles.
//!
//! From the costliest node, one of its loops is followed through every neighbour that shares it. Those nodes
//! then run together, tile by tile. This happens after differentiation, so a sum over rows needs no rule of its
//! own: its gradient is simply more nodes along the same axis. Tile edges depend on the shapes alone.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::kernels::THREADED_COST;
use crate::ops::{Op, Tie};
use crate::tape::{Graph, Id, Shape};

/// A node of less cost starts no search.
const SEED_COST: f64 = 1e4;
/// The entries of the widest array in one tile: 64 KiB, so that a tile's arrays stay in the second-level cache.
const TILE_ENTRIES: usize = 8192;
const SHORTEST_AXIS: usize = 16;

/// One axis, as it is cut. Every tile but the last has `rows` rows.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub length: usize,
    pub rows: usize,
}

impl Cut {
    pub fn tiles(self) -> usize {
        self.length.div_ceil(self.rows)
    }
}

#[derive(Default)]
pub(super) struct Tiling {
    pub cuts: Vec<Cut>,
    /// For each tiled node, its cut and the loop that is cut.
    members: FxHashMap<Id, (usize, Tie)>,
}

fn with_shapes<R>(graph: &Graph, id: Id, rule: impl FnOnce(&[&Shape], &Shape) -> R) -> R {
    let args: SmallVec<[&Shape; 4]> = graph[id].args.iter().map(|&arg| graph.shape(arg)).collect();
    rule(&args, graph.shape(id))
}

pub(super) fn cost(graph: &Graph, id: Id) -> f64 {
    with_shapes(graph, id, |args, output| graph[id].op.cost(args, output))
}

fn ties(graph: &Graph, id: Id) -> Vec<Tie> {
    with_shapes(graph, id, |args, output| graph[id].op.ties(args, output))
}

/// The nodes that share one loop, and what tiling them is worth.
struct Candidate {
    members: FxHashMap<Id, Tie>,
    cut: Cut,
    cost: f64,
    gain: f64,
}

impl Tiling {
    pub fn of(graph: &Graph) -> Self {
        let mut tiling = Self::default();
        let costs = graph.ids().map(|id| (id, cost(graph, id)));
        let mut seeds: Vec<(Id, f64)> = costs.filter(|seed| seed.1 >= SEED_COST).collect();
        if seeds.is_empty() {
            return tiling;
        }
        seeds.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut users = vec![SmallVec::<[(Id, u32); 2]>::new(); graph.nodes.len()];
        for id in graph.ids() {
            (0..).zip(&graph[id].args).for_each(|(index, &arg)| users[arg as usize].push((id, index)));
        }
        let mut tried = vec![false; graph.nodes.len()];
        for (seed, _) in seeds {
            if tried[seed as usize] {
                continue;
            }
            // Between equals the leading axis wins, since its tiles are contiguous in the whole array.
            let mut loops = ties(graph, seed);
            loops.sort_by_key(|tie| tie.output.unwrap_or(usize::MAX));
            let candidates = loops.into_iter().filter_map(|tie| tiling.follow(graph, &users, seed, tie));
            let Some(best) = candidates.reduce(|best, next| if next.gain > best.gain { next } else { best })
            else {
                continue;
            };
            best.members.keys().for_each(|&id| tried[id as usize] = true);
            if best.cost >= THREADED_COST {
                tiling
                    .members
                    .extend(best.members.into_iter().map(|(id, tie)| (id, (tiling.cuts.len(), tie))));
                tiling.cuts.push(best.cut);
            }
        }
        // A view of a whole array is free, and is better left whole.
        for id in graph.ids() {
            if matches!(graph[id].op, Op::View(_)) && !tiling.passes_tile(graph, id, 0) {
                tiling.members.remove(&id);
            }
        }
        tiling
    }

    /// The cut that a node is tiled by, and its loop.
    pub fn member(&self, id: Id) -> Option<(usize, &Tie)> {
        self.members.get(&id).map(|(cut, tie)| (*cut, tie))
    }

    /// Whether a tile of `id` needs only the same tile of its argument `index`, and not the whole of it.
    pub fn passes_tile(&self, graph: &Graph, id: Id, index: usize) -> bool {
        self.member(id).is_some_and(|(cut, tie)| {
            let source = self.member(graph[id].args[index]);
            source.is_some_and(|(other, own)| {
                other == cut && own.output.is_some() && own.output == tie.args[index]
            })
        })
    }

    fn follow(
        &self,
        graph: &Graph,
        users: &[SmallVec<[(Id, u32); 2]>],
        seed: Id,
        tie: Tie,
    ) -> Option<Candidate> {
        let on_args =
            graph[seed].args.iter().zip(&tie.args).find_map(|(&arg, &axis)| Some(graph.shape(arg)[axis?]));
        let length = on_args.filter(|&length| length >= SHORTEST_AXIS)?;
        let mut members = FxHashMap::from_iter([(seed, tie)]);
        let mut open = std::collections::VecDeque::from([seed]);
        while let Some(id) = open.pop_front() {
            let tie = members[&id].clone();
            let mut join = |next: Id, shares: &dyn Fn(&Tie) -> bool| {
                if !self.members.contains_key(&next)
                    && !members.contains_key(&next)
                    && let Some(tie) = ties(graph, next).into_iter().find(shares)
                {
                    members.insert(next, tie);
                    open.push_back(next);
                }
            };
            for (&arg, &axis) in graph[id].args.iter().zip(&tie.args).filter(|(_, axis)| axis.is_some()) {
                join(arg, &|other| other.output == axis);
            }
            for &(user, index) in users[id as usize].iter().filter(|_| tie.output.is_some()) {
                join(user, &|other| other.args[index as usize] == tie.output);
            }
        }
        let needed_whole = |(id, tie): &(&Id, &Tie)| {
            let takes_tile = |&(user, index): &(Id, u32)| {
                members.get(&user).is_some_and(|own| own.args[index as usize] == tie.output)
            };
            tie.output.is_some() && cost(graph, **id) > 0.0 && !users[**id as usize].iter().all(takes_tile)
        };
        let stored = members.iter().filter(needed_whole).map(|(&id, _)| graph.size(id) as f64).sum();
        Some(Candidate::new(graph, members, length, stored))
    }
}

impl Candidate {
    /// `stored` counts the entries of the members that something else needs whole.
    fn new(graph: &Graph, members: FxHashMap<Id, Tie>, length: usize, stored: f64) -> Self {
        // In entries: one row of the widest array, the largest array that every tile reads or adds to whole,
        // and all that a tile adds to.
        let (mut widest, mut shared, mut totals, mut work) = (1, 0, 0, 0.0);
        for (&id, tie) in &members {
            work += cost(graph, id);
            let whole = graph[id].args.iter().zip(&tie.args).filter(|(_, axis)| axis.is_none());
            shared = whole.map(|(&arg, _)| graph.size(arg)).fold(shared, usize::max);
            if tie.output.is_none() {
                totals += graph.size(id);
                shared = shared.max(graph.size(id));
            } else if !matches!(graph[id].op, Op::View(_)) {
                widest = widest.max(graph.size(id) / length);
            }
        }
        // A matrix product reads its shared factor once for each tile, so a large one wants long tiles.
        let amortised =
            (4 * shared / widest).min(if shared > 1 << 19 { 512 } else { 256 }).min((1 << 21) / widest);
        // Vectors run along the rows, so even the widest tile has a few, unless memory forbids it.
        let least = ((1 << 15) / widest).clamp(16, 32).min((1 << 20) / widest).max(1);
        let longest = if widest == 1 && shared > TILE_ENTRIES { amortised } else { TILE_ENTRIES / widest };
        let tiles = length.div_ceil(longest.max(amortised).max(least)).next_multiple_of(2);
        let rows = length.div_ceil(tiles);
        let rows = if rows < 8 { rows.next_power_of_two() } else { rows.next_multiple_of(8) };
        // Array rows that are a multiple of 2 KiB apart would all compete for two sets of the fastest cache.
        let cut = Cut { length, rows: if rows.is_multiple_of(256) && tiles > 2 { rows + 8 } else { rows } };
        // Tiles too large for the cache run more slowly, totals must be added up, and whole arrays stored.
        let oversize = (widest as f64 * cut.rows as f64 / TILE_ENTRIES as f64).log2().max(0.0);
        let gain = work / (1.0 + 0.03 * oversize) - 16.0 * cut.tiles() as f64 * totals as f64 - 4.0 * stored;
        Self { members, cut, cost: work, gain }
    }
}

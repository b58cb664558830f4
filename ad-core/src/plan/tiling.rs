//! Finds the long axes of a graph, such as the rows of the data, and cuts them into tiles.
//!
//! From the costliest node, one of its loops is followed through every neighbour that shares it. Those nodes
//! then run together, tile by tile. This happens after differentiation, so a sum over rows needs no rule of its
//! own: its gradient is simply more nodes along the same axis. Tile edges depend on the shapes alone.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cut::{Cut, Load, SHORTEST_AXIS};
use crate::kernels::THREADED_COST;
use crate::ops::{Op, Tie};
use crate::tape::{Graph, Id, Shape};

/// A node of less cost starts no search.
const SEED_COST: f64 = 1e4;
/// A node that tiles run in turn leaves threads idle for at most this share of a tile.
const BRIEF_SHARE: f64 = 1.0 / 32.0;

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
            if best.cut.work >= THREADED_COST {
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

    /// Whether a tiled node is so small a part of its loop that tiles can take turns to run it.
    pub fn is_brief(&self, graph: &Graph, id: Id) -> bool {
        self.member(id).is_some_and(|(cut, _)| cost(graph, id) <= BRIEF_SHARE * self.cuts[cut].work)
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
        let length = on_args
            .filter(|&length| length >= SHORTEST_AXIS || length > 1 && cost(graph, seed) >= THREADED_COST)?;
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
        let load = Load::of(graph, &members, length);
        let cut = load.cut()?;
        Some(Candidate { members, cut, gain: load.gain(cut, stored) })
    }
}

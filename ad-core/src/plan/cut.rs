//! How long the tiles of a loop are, and what cutting it gains. Sizes are in entries.

use rustc_hash::FxHashMap;

use super::tiling::cost;
use crate::ops::{Op, Tie};
use crate::tape::{Graph, Id};

/// The widest array of a tile: 64 KiB, so that a tile's arrays stay in the second-level cache.
const TILE_ENTRIES: usize = 8192;
/// Fewer small samples than this do not fill the vectors of two tiles.
pub(super) const SHORTEST_AXIS: usize = 16;
/// The entries of a vector. Tiles of small samples are a whole number of them.
const LANES: usize = 8;
/// A product reads its shared factor once for each tile, so a tile's widest array should be this many times larger.
const AMORTISATION: usize = 4;
/// Products gain nothing from more rows than this, or than twice this if their factor is [`LARGE_FACTOR`].
const ENOUGH_ROWS: usize = 256;
/// A factor that does not fit the second-level cache.
const LARGE_FACTOR: usize = 1 << 19;
/// A tile's widest array grows to at most this for the sake of products, and to half of it for that of vectors.
const WIDEST_TILE: usize = 1 << 21;
/// Array rows that are a multiple of 2 KiB apart would all compete for two sets of the fastest cache.
const ALIASED_ROWS: usize = 256;

/// A sample that takes more work than this, and fills a tile, has matrix products of its own.
const LARGE_SAMPLE_WORK: f64 = 1e7;
/// It still runs across samples, if they fill vectors, unless each tile reads more weights than this.
const LARGE_MODEL: f64 = 2.5e5;
/// The work that a tile of large samples should do for each entry of the weights that it reads or adds to.
const WORK_PER_WEIGHT: f64 = 600.0;
/// The widest array of such a tile, unless one sample's is wider: 128 MiB in double precision.
const WIDEST_LARGE_TILE: usize = 1 << 24;

/// The share of speed that is lost each time that a tile doubles past [`TILE_ENTRIES`].
const OVERSIZE_LOSS: f64 = 0.03;
/// The work of adding an entry to a total, and of storing one for a later loop.
const ADDING_WORK: f64 = 16.0;
const STORING_WORK: f64 = 4.0;

/// What one position along a loop holds, which decides the [order](super::order) of its arrays in memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Samples {
    Small,
    Large,
}

/// One axis, as it is cut. Every tile but the last has `rows` rows.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub length: usize,
    pub rows: usize,
    pub samples: Samples,
    /// Of all its nodes.
    pub work: f64,
}

impl Cut {
    pub fn tiles(self) -> usize {
        self.length.div_ceil(self.rows)
    }
}

/// What the nodes of one loop do.
pub(super) struct Load {
    length: usize,
    work: f64,
    /// One row of the widest array.
    widest: usize,
    /// The largest array that every tile reads or adds to whole, and all such arrays together.
    shared: usize,
    weights: f64,
    /// All that a tile adds to.
    totals: f64,
}

impl Load {
    pub fn of(graph: &Graph, members: &FxHashMap<Id, Tie>, length: usize) -> Self {
        let mut load = Self { length, work: 0.0, widest: 1, shared: 0, weights: 0.0, totals: 0.0 };
        for (&id, tie) in members {
            load.work += cost(graph, id);
            let whole = graph[id].args.iter().zip(&tie.args).filter(|(_, axis)| axis.is_none());
            for size in
                whole.map(|(&arg, _)| arg).chain(tie.output.is_none().then_some(id)).map(|id| graph.size(id))
            {
                load.shared = load.shared.max(size);
                load.weights += size as f64;
            }
            if tie.output.is_none() {
                load.totals += graph.size(id) as f64;
            } else if !matches!(graph[id].op, Op::View(_)) {
                load.widest = load.widest.max(graph.size(id) / length);
            }
        }
        load
    }

    /// The rows of an even number of tiles, each of at most `longest`.
    fn even(&self, longest: usize) -> usize {
        self.length.div_ceil(self.length.div_ceil(longest.max(1)).next_multiple_of(2))
    }

    fn rows_of_small_samples(&self) -> usize {
        let Self { widest, shared, .. } = *self;
        let enough = if shared > LARGE_FACTOR { 2 * ENOUGH_ROWS } else { ENOUGH_ROWS };
        let amortised = (AMORTISATION * shared / widest).min(enough).min(WIDEST_TILE / widest);
        // Vectors run along the rows, so even the widest tile has a few, unless memory forbids it.
        let least = (4 * TILE_ENTRIES / widest).clamp(2 * LANES, 4 * LANES).min(WIDEST_TILE / 2 / widest);
        let cached = if widest == 1 && shared > TILE_ENTRIES { 0 } else { TILE_ENTRIES / widest };
        match self.even(cached.max(amortised).max(least)) {
            rows if rows < LANES => rows.next_power_of_two(),
            rows => {
                let whole = rows.next_multiple_of(LANES);
                whole + if whole.is_multiple_of(ALIASED_ROWS) && self.length > 2 * rows { LANES } else { 0 }
            }
        }
    }

    pub fn cut(&self) -> Option<Cut> {
        let (length, each) = (self.length, self.work / self.length as f64);
        let few_lanes = length < 2 * SHORTEST_AXIS || 2 * LANES * self.widest > WIDEST_TILE / 2;
        if self.widest > TILE_ENTRIES && each > LARGE_SAMPLE_WORK && (few_lanes || self.weights > LARGE_MODEL)
        {
            let amortised = (WORK_PER_WEIGHT * self.weights / each).ceil() as usize;
            let rows = self.even(amortised.min(WIDEST_LARGE_TILE / self.widest));
            return Some(Cut { length, rows, samples: Samples::Large, work: self.work });
        }
        (length >= SHORTEST_AXIS).then(|| Cut {
            length,
            rows: self.rows_of_small_samples(),
            samples: Samples::Small,
            work: self.work,
        })
    }

    /// The work that the cut covers, less what it adds. `stored` counts the entries that something else needs whole.
    pub fn gain(&self, cut: Cut, stored: f64) -> f64 {
        let oversize = (self.widest as f64 * cut.rows as f64 / TILE_ENTRIES as f64).log2().max(0.0);
        self.work / (1.0 + OVERSIZE_LOSS * oversize)
            - ADDING_WORK * cut.tiles() as f64 * self.totals
            - STORING_WORK * stored
    }
}

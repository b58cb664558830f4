//! A matrix as coloured cells.

use std::ops::Range;

use ad_core::ndarray::{Array2, ArrayRef2};
use ad_core::{Error, Result, validate};
use maud::{Markup, html};

use super::Scale;
use super::color::diverging;
use super::scale::Span;
use super::svg::{Drawing, INK, fit, heading, px, text, text_width, upright_text};
use super::ticks::ticks;

/// Shades on each side of zero.
const SHADES: i32 = 16;
/// The colour scale is linear below this fraction of its limit, and logarithmic above.
const LINEAR_FRACTION: f64 = 1e-3;
const LEFT: f64 = 34.0;
const TOP: f64 = 32.0;
const SIDE: f64 = 320.0;

/// A matrix on a symmetric-log colour scale: blue below zero, white at zero, red above.
///
/// Past 150 rows or columns, a cell covers several entries and shows the one of greatest magnitude.
#[derive(Clone, Debug)]
pub struct HeatMap {
    title: String,
    shape: (usize, usize),
    cells: Result<Array2<f64>>,
    blocks: Vec<(String, Range<usize>)>,
    limit: Option<f64>,
}

impl HeatMap {
    /// The most cells along a side.
    pub(crate) const MAX_CELLS: usize = 150;

    /// A map of the matrix, with its first row at the top. An empty or non-finite matrix fails when it is drawn.
    pub fn new(title: impl Into<String>, matrix: &ArrayRef2<f64>) -> Self {
        Self {
            title: title.into(),
            shape: matrix.dim(),
            cells: pool(matrix),
            blocks: Vec::new(),
            limit: None,
        }
    }

    /// Rules off these named ranges of rows and columns, such as a network's layers.
    pub fn blocks(self, blocks: impl IntoIterator<Item = (impl ToString, Range<usize>)>) -> Self {
        Self { blocks: blocks.into_iter().map(|(name, range)| (name.to_string(), range)).collect(), ..self }
    }

    /// Ends the colour scale at ±`limit`, so that maps can share one. Otherwise it ends at the greatest magnitude.
    pub fn limit(self, limit: f64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    pub(super) fn draw(&self) -> Result<Drawing> {
        let cells = self.cells.as_ref().map_err(Clone::clone)?;
        let limit = self.limit.unwrap_or_else(|| cells.fold(0.0, |most, cell| cell.abs().max(most)));
        validate::non_negative("the heat map's limit", limit)?;
        let limit = if limit < 1e-290 { 1.0 } else { limit };
        let scale =
            Scale::symlog("", LINEAR_FRACTION * limit).range(-limit, limit).span(std::iter::empty())?;
        let body = html! {
            (heading(&self.title))
            (shaded(cells, &scale.clone().between(-f64::from(SHADES), f64::from(SHADES))))
            (self.block_marks())
            rect x=(LEFT) y=(TOP) width=(SIDE) height=(SIDE) fill="none" stroke="#777777" {}
            (color_bar(&scale.between(TOP + SIDE, TOP)))
        };
        Ok(Drawing { title: self.title.clone(), height: TOP + SIDE + 28.0, body })
    }

    /// A rule at each block's start, and its name on both axes. A name that would run into the last one is left out.
    fn block_marks(&self) -> Markup {
        let (rows, columns) = self.shape;
        let along = |index: usize, count: usize| px(SIDE * index.min(count) as f64 / count as f64);
        let (mut rules, mut names) = (String::new(), Vec::new());
        let (mut ruled_to, mut named_to) = (0.0, f64::MIN);
        for (name, range) in &self.blocks {
            let (x, y) = (along(range.start, columns), along(range.start, rows));
            if x >= ruled_to + 1.0 {
                rules += &format!("M{} {TOP}v{SIDE}M{LEFT} {}h{SIDE}", LEFT + x, TOP + y);
                ruled_to = x;
            }
            let name = fit(name, 120.0);
            let half = text_width(&name) / 2.0;
            let [x, y] = [columns, rows].map(|count| {
                ((along(range.start, count) + along(range.end, count)) / 2.0)
                    .clamp(half - 8.0, SIDE + 24.0 - half)
            });
            if x - half >= named_to {
                names.push(html! { (text(LEFT + x, TOP + SIDE + 16.0, "middle", &name)) (upright_text(LEFT - 7.0, TOP + y, &name)) });
                named_to = x + half + 4.0;
            }
        }
        html! {
            @if !rules.is_empty() { path d=(rules) stroke=(INK) stroke-width="0.8" {} }
            @for name in names { (name) }
            @if self.blocks.is_empty() {
                (text(LEFT + SIDE / 2.0, TOP + SIDE + 16.0, "middle", format!("{columns} columns")))
                (upright_text(LEFT - 7.0, TOP + SIDE / 2.0, &format!("{rows} rows")))
            }
        }
    }
}

fn pool(matrix: &ArrayRef2<f64>) -> Result<Array2<f64>> {
    validate::finite("the heat map's matrix", matrix)?;
    if matrix.is_empty() {
        return Err(Error::invalid("the heat map's matrix", "is empty"));
    }
    let (rows, columns) = matrix.dim();
    let mut cells = Array2::<f64>::zeros((rows.min(HeatMap::MAX_CELLS), columns.min(HeatMap::MAX_CELLS)));
    let cell_of = |index: usize, count: usize| index * count.min(HeatMap::MAX_CELLS) / count;
    let across: Vec<usize> = (0..columns).map(|column| cell_of(column, columns)).collect();
    for (index, row) in matrix.outer_iter().enumerate() {
        let mut line = cells.row_mut(cell_of(index, rows));
        for (&entry, &cell) in row.iter().zip(&across) {
            if entry.abs() > line[cell].abs() {
                line[cell] = entry;
            }
        }
    }
    Ok(cells)
}

fn shade_color(shade: i32) -> String {
    diverging(f64::from(shade) / f64::from(SHADES))
}

/// One path for each shade, of strokes a cell thick along runs of that shade. `scale` maps a value to its shade.
fn shaded(cells: &Array2<f64>, scale: &Span) -> Markup {
    // Each shade's path, and the cell where its pen rests.
    let mut paths = vec![(String::new(), (0, 0)); 2 * SHADES as usize + 1];
    for (y, row) in (0..).zip(cells.rows()) {
        let shades: Vec<i32> = row
            .iter()
            .map(|&cell| (scale.pixel_or_edge(cell).round() as i32).clamp(-SHADES, SHADES))
            .collect();
        let mut x = 0;
        for run in shades.chunk_by(|a, b| a == b) {
            let (path, pen) = &mut paths[(run[0] + SHADES) as usize];
            *path += &format!("m{} {}h{}", x - pen.0, y - pen.1, run.len());
            x += run.len() as i32;
            *pen = (x, y);
        }
    }
    let (rows, columns) = cells.dim();
    html! {
        svg x=(LEFT) y=(TOP) width=(SIDE) height=(SIDE) viewBox=(format!("0 -0.5 {columns} {rows}"))
            preserveAspectRatio="none" shape-rendering="crispEdges" fill="none" {
            @for (shade, (path, _)) in (-SHADES..).zip(paths) {
                @if shade != 0 && !path.is_empty() { path d=(path) stroke=(shade_color(shade)) {} }
            }
        }
    }
}

fn color_bar(scale: &Span) -> Markup {
    let left = LEFT + SIDE + 14.0;
    let edge = |shade: f64| (TOP + SIDE / 2.0 * (1.0 - shade / f64::from(SHADES))).clamp(TOP, TOP + SIDE);
    html! {
        g shape-rendering="crispEdges" {
            @for shade in -SHADES..=SHADES {
                @let [top, bottom] = [0.5, -0.5].map(|side| edge(f64::from(shade) + side));
                rect x=(left) y=(top) width="12" height=(bottom - top) fill=(shade_color(shade)) {}
            }
        }
        rect x=(left) y=(TOP) width="12" height=(SIDE) fill="none" stroke="#777777" {}
        @for tick in ticks(scale, |_| 22.0) {
            path d=(format!("M{} {}h4", left + 12.0, px(tick.pixel))) stroke="#777777" {}
            (text(left + 19.0, tick.pixel + 4.0, "start", &tick))
        }
    }
}

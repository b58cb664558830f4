//! Draws one series, thinned to what the panel can show.

use std::collections::HashSet;

use maud::{Markup, html};

use super::Color;
use super::scale::Span;
use super::series::{Kind, Series};
use super::svg::{INK, px};

/// A longer line or band is cut into this many runs, and keeps the extremes of each.
const MAX_RUNS: usize = 800;
const MAX_MARKERS: usize = 1500;

/// A point in pixels, and its index in the series.
#[derive(Clone, Copy)]
struct Dot {
    index: usize,
    x: f64,
    y: f64,
}

/// A series on its axes.
pub(super) struct Marks<'a> {
    pub series: &'a Series,
    pub color: Color,
    pub x: &'a Span,
    pub y: &'a Span,
    /// For bars: this series' place among those side by side, and their number.
    pub slot: (usize, usize),
}

impl Marks<'_> {
    fn dot(&self, index: usize) -> Option<Dot> {
        let Series { x, y, upper, .. } = self.series;
        let height = match upper {
            Some(upper) => self.y.pixel(upper[index]).filter(|_| !y[index].is_nan()),
            None => self.y.pixel(y[index]),
        };
        Some(Dot { index, x: self.x.pixel(x[index])?, y: height? })
    }

    fn dots(&self) -> Vec<Dot> {
        let count = if self.series.is_rule() { 0 } else { self.series.x.len() };
        (0..count).filter_map(|index| self.dot(index)).collect()
    }

    /// The drawing, and the number of values that have no place on these axes.
    pub fn draw(&self) -> (Markup, usize) {
        let dots = self.dots();
        let drawing = match self.series.kind {
            Kind::Line => html! { (self.stroke(&polyline(&dots))) (self.error_bars(&self.distinct(&dots))) },
            Kind::MarkedLine => html! { (self.stroke(&polyline(&dots))) (self.markers(&dots)) },
            Kind::Points => self.markers(&dots),
            Kind::Band => self.band(&dots),
            Kind::Bars => self.bars(&dots),
            Kind::Horizontal | Kind::Vertical | Kind::Diagonal => return (self.stroke(&self.rule()), 0),
        };
        (drawing, self.series.x.len() - dots.len())
    }

    /// The series in small, centred on a point of the legend.
    pub fn swatch(&self, x: f64, y: f64) -> Markup {
        let line = || self.stroke(&format!("M{} {}h20", px(x - 10.0), px(y)));
        let hollow = (0..self.series.x.len()).any(|index| self.series.error(index) > 0.0);
        let marker = || self.shapes(&[Dot { index: 0, x, y }], 3.0, |_| hollow);
        let patch = format!("M{} {}h20v10h-20z", px(x - 10.0), px(y - 5.0));
        match self.series.kind {
            Kind::MarkedLine => html! { (line()) (marker()) },
            Kind::Points => marker(),
            Kind::Band | Kind::Bars => self.fill(&patch),
            _ => line(),
        }
    }

    fn stroke(&self, path: &str) -> Markup {
        html! {
            path d=(path) fill="none" stroke=(self.color.hex()) stroke-linejoin="round"
                stroke-width=(if self.series.is_rule() { 1.2 } else { 1.7 })
                stroke-dasharray=[self.series.dashed.then_some("5 3")] {}
        }
    }

    fn fill(&self, path: &str) -> Markup {
        html! { path d=(path) fill=(self.color.hex()) fill-opacity=[(self.series.kind == Kind::Band).then_some(0.22)] {} }
    }

    fn rule(&self) -> String {
        let (x, y) = (self.x, self.y);
        let path = match self.series.kind {
            Kind::Horizontal => {
                y.pixel(self.series.y[0]).map(|at| format!("M{} {}H{}", px(x.from), px(at), px(x.to)))
            }
            Kind::Vertical => {
                x.pixel(self.series.x[0]).map(|at| format!("M{} {}V{}", px(at), px(y.from), px(y.to)))
            }
            _ => {
                let along = |index| {
                    let value = x.value_at(index as f64 / 64.0);
                    Some(Dot { index, x: x.pixel(value)?, y: y.pixel(value)? })
                };
                Some(polyline(&(0..=64).filter_map(along).collect::<Vec<_>>()))
            }
        };
        path.unwrap_or_default()
    }

    /// One visible dot from each cell of a grid, coarsened until few enough remain. So outliers are always kept.
    fn distinct(&self, dots: &[Dot]) -> Vec<Dot> {
        let mut kept: Vec<Dot> =
            dots.iter().copied().filter(|dot| self.x.shows(dot.x) && self.y.shows(dot.y)).collect();
        let mut cell = 1.0;
        while kept.len() > MAX_MARKERS {
            let mut seen = HashSet::new();
            kept.retain(|dot| seen.insert(((dot.x / cell) as i32, (dot.y / cell) as i32)));
            cell *= 1.3;
        }
        kept
    }

    fn markers(&self, dots: &[Dot]) -> Markup {
        let dots = self.distinct(dots);
        let (radius, opacity) = if dots.len() > 60 { (1.5, Some(0.65)) } else { (3.0, None) };
        html! {
            g opacity=[opacity] {
                (self.error_bars(&dots))
                (self.shapes(&dots, radius, |dot| self.series.error(dot.index) > 0.0))
            }
        }
    }

    fn shapes(&self, dots: &[Dot], radius: f64, is_hollow: impl Fn(&Dot) -> bool) -> Markup {
        let (shape, color) =
            (self.series.marker.unwrap_or(self.color.marker()).path(radius), self.color.hex());
        let (hollow, solid): (Vec<Dot>, Vec<Dot>) = dots.iter().partition(|dot| is_hollow(dot));
        html! {
            @for (dots, fill) in [(solid, color), (hollow, "#ffffff")] {
                @let path: String = dots.iter().map(|dot| format!("M{} {}{shape}", px(dot.x), px(dot.y))).collect();
                @if !path.is_empty() { path d=(path) fill=(fill) stroke=(color) stroke-width=(radius / 2.5) {} }
            }
        }
    }

    fn error_bars(&self, dots: &[Dot]) -> Markup {
        let bar = |dot: &Dot| {
            let (y, error) = (self.series.y[dot.index], self.series.error(dot.index));
            let [low, high] = [y - error, y + error].map(|end| px(self.y.pixel_or_edge(end)));
            (error > 0.0).then(|| format!("M{} {low}V{high}", px(dot.x)))
        };
        let path: String = dots.iter().filter_map(bar).collect();
        let width = if dots.len() > 60 { 0.5 } else { 1.2 };
        html! { @if !path.is_empty() { path d=(path) stroke=(self.color.hex()) stroke-width=(width) {} } }
    }

    fn band(&self, dots: &[Dot]) -> Markup {
        let edges: Vec<[f64; 3]> = runs(dots)
            .flat_map(|run| {
                // Pixels grow downwards.
                let top = run.iter().map(|dot| dot.y).fold(f64::MAX, f64::min);
                let lower = run.iter().map(|dot| self.y.pixel_or_edge(self.series.y[dot.index]));
                let bottom = lower.fold(f64::MIN, f64::max);
                [run[0], run[run.len() - 1]].into_iter().take(run.len()).map(move |dot| [dot.x, top, bottom])
            })
            .collect();
        let outline = edges
            .iter()
            .map(|edge| (edge[0], edge[1]))
            .chain(edges.iter().rev().map(|edge| (edge[0], edge[2])));
        let corners: Vec<String> = outline.map(|(x, y)| format!("{} {}", px(x), px(y))).collect();
        html! { @if !corners.is_empty() { (self.fill(&format!("M{}z", corners.join("L")))) } }
    }

    fn bars(&self, dots: &[Dot]) -> Markup {
        let (place, count) = (self.slot.0 as f64, self.slot.1 as f64);
        let (low, high) = self.y.limits();
        let thickness = (0.7 * self.y.length() / (high - low) / count).min(26.0);
        let (mut boxes, mut whiskers) = (String::new(), String::new());
        for dot in dots.iter().filter(|dot| self.y.shows(dot.y)).take(MAX_MARKERS) {
            let top = dot.y + thickness * (place - count / 2.0);
            let base = px(self.x.pixel_or_edge(0.0));
            boxes += &format!("M{base} {}H{}v{}H{base}z", px(top), px(dot.x), px(thickness));
            let (length, error) = (self.series.x[dot.index], self.series.error(dot.index));
            if error > 0.0 {
                let [left, right] = [length - error, length + error].map(|end| px(self.x.pixel_or_edge(end)));
                whiskers += &format!("M{left} {}v6m0 -3H{right}m0 -3v6", px(top + thickness / 2.0 - 3.0));
            }
        }
        html! { (self.fill(&boxes)) @if !whiskers.is_empty() { path d=(whiskers) fill="none" stroke=(INK) {} } }
    }
}

fn runs(dots: &[Dot]) -> impl Iterator<Item = &[Dot]> {
    dots.chunks(dots.len().div_ceil(MAX_RUNS).max(1))
}

/// A path through each run's ends and extremes, broken where a run starts after a gap.
fn polyline(dots: &[Dot]) -> String {
    let mut path = String::new();
    let mut next = None;
    for run in runs(dots) {
        let by_height = |a: &&Dot, b: &&Dot| a.y.total_cmp(&b.y);
        let ends = [run.first(), run.iter().min_by(by_height), run.iter().max_by(by_height), run.last()];
        let mut kept: Vec<&Dot> = ends.into_iter().flatten().collect();
        kept.sort_by_key(|dot| dot.index);
        kept.dedup_by_key(|dot| dot.index);
        for (place, dot) in kept.iter().enumerate() {
            let command = if place > 0 || next == Some(dot.index) { 'L' } else { 'M' };
            path += &format!("{command}{} {}", px(dot.x), px(dot.y));
        }
        next = run.last().map(|dot| dot.index + 1);
    }
    path
}

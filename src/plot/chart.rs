//! A panel of series on two axes: its frame, ticks and legend.

use ad_core::Result;
use maud::{Markup, html};

use super::marks::Marks;
use super::scale::{Spacing, Span};
use super::series::Kind;
use super::svg::{Drawing, LINE, WIDTH, fit, heading, px, text, text_width, upright_text};
use super::ticks::{Tick, ticks};
use super::{Color, Scale, Series};

const TOP: f64 = 32.0;
const RIGHT: f64 = WIDTH - 20.0;
const HEIGHT: f64 = 230.0;

/// Series on a pair of axes. Later series are drawn over earlier ones.
#[derive(Clone, Debug)]
pub struct Plot {
    title: String,
    x: Scale,
    y: Scale,
    series: Vec<Series>,
}

impl Plot {
    /// An empty plot. A string stands for a linear axis with that label.
    pub fn new(title: impl Into<String>, x: impl Into<Scale>, y: impl Into<Scale>) -> Self {
        Self { title: title.into(), x: x.into(), y: y.into(), series: Vec::new() }
    }

    /// The plot with one more series.
    pub fn with(self, series: Series) -> Self {
        self.with_all([series])
    }

    /// The plot with each of these series.
    pub fn with_all(mut self, series: impl IntoIterator<Item = Series>) -> Self {
        self.series.extend(series);
        self
    }

    /// Adds a series in place, as a loop needs.
    pub fn add(&mut self, series: Series) {
        self.series.push(series);
    }

    /// Each series' colour: its own, else that of the first with its label, else the next that no series has asked for.
    fn colors(&self) -> Vec<Color> {
        let taken = |color: &Color| self.series.iter().any(|series| series.color == Some(*color));
        let free: Vec<Color> = (0..8).map(Color::nth).filter(|color| !taken(color)).collect();
        let mut fresh = free.into_iter().cycle();
        let mut colors: Vec<Color> = Vec::new();
        for series in &self.series {
            let namesake = self
                .series
                .iter()
                .zip(&colors)
                .find(|(other, _)| other.label.is_some() && other.label == series.label);
            let chosen = series.color.or(namesake.map(|(_, &color)| color));
            colors.push(chosen.or_else(|| fresh.next()).unwrap_or(Color::Black));
        }
        colors
    }

    pub(super) fn draw(&self) -> Result<Drawing> {
        self.series.iter().try_for_each(Series::validate)?;
        let (across, up): (Vec<_>, Vec<_>) = self.series.iter().map(|series| series.extents().into()).unzip();
        let is_bars = |series: &&Series| series.kind == Kind::Bars;
        let bar_series = self.series.iter().filter(is_bars).count();

        let y = self.y.span(up.into_iter().flatten())?;
        let y = match &self.y.spacing {
            Spacing::Categories(names) => {
                y.between(TOP, TOP + HEIGHT.max((names.len() * (10 + 8 * bar_series.max(1))) as f64))
            }
            _ => y.between(TOP + HEIGHT, TOP),
        };
        let bottom = TOP + y.length();
        let y_ticks = ticks(&y, |_| 18.0);
        let label_room = if self.y.label.is_empty() { 14.0 } else { 34.0 };
        let left = (label_room + y_ticks.iter().map(Tick::width).fold(0.0, f64::max)).max(62.0).round();
        let x = self.x.span(across.into_iter().flatten())?.between(left, RIGHT);
        let mut x_ticks = ticks(&x, |tick| tick.width() + 18.0);
        x_ticks.retain(|tick| tick.pixel + tick.width() / 2.0 < WIDTH);

        let marks: Vec<Marks> = (self.series.iter().zip(self.colors()).enumerate())
            .map(|(index, (series, color))| {
                let slot = (self.series[..index].iter().filter(is_bars).count(), bar_series);
                Marks { series, color, x: &x, y: &y, slot }
            })
            .collect();
        let (drawn, left_out): (Vec<Markup>, Vec<usize>) = marks.iter().map(Marks::draw).unzip();
        let left_out: usize = left_out.into_iter().sum();
        let (legend, end) = legend(&marks, left.min(62.0), bottom + 56.0);

        let (width, height) = (x.length(), y.length());
        let body = html! {
            (heading(&self.title))
            (grid(&x, &x_ticks, &y, &y_ticks))
            // A nested viewport clips without the identifier that a clip path needs.
            svg x=(left) y=(TOP) width=(width) height=(height) viewBox=(format!("{left} {TOP} {width} {height}")) {
                @for series in drawn { (series) }
            }
            rect x=(left) y=(TOP) width=(width) height=(height) fill="none" stroke="#777777" {}
            (text(left + width / 2.0, bottom + 36.0, "middle", fit(&self.x.label, width)))
            (upright_text(17.0, TOP + height / 2.0, &fit(&self.y.label, height + 20.0)))
            (legend)
            @if left_out > 0 {
                g fill="#666666" font-style="italic" {
                    (text(left.min(62.0), end, "start", format!("Values with no place on these axes: {left_out}")))
                }
            }
        };
        Ok(Drawing { title: self.title.clone(), height: end + if left_out > 0 { 14.0 } else { -2.0 }, body })
    }
}

fn grid(x: &Span, x_ticks: &[Tick], y: &Span, y_ticks: &[Tick]) -> Markup {
    let bottom = TOP + y.length();
    let down = x_ticks.iter().map(|tick| format!("M{} {TOP}V{}", px(tick.pixel), bottom + 4.0));
    let ruled = y_ticks.iter().filter(|_| !matches!(y.spacing, Spacing::Categories(_)));
    let across = ruled.map(|tick| format!("M{} {}H{}", x.from - 4.0, px(tick.pixel), x.to));
    html! {
        path d=(down.chain(across).collect::<String>()) stroke="#e4e4e4" {}
        @for tick in x_ticks { (text(tick.pixel, bottom + 18.0, "middle", tick)) }
        @for tick in y_ticks { (text(x.from - 7.0, tick.pixel + 4.0, "end", tick)) }
    }
}

/// One entry for each label, wrapped into lines from the baseline `top`. Also gives the next free baseline.
fn legend(marks: &[Marks], left: f64, top: f64) -> (Markup, f64) {
    let mut entries = Vec::new();
    let (mut x, mut y) = (left, top);
    for (index, first) in marks.iter().enumerate() {
        let same = |other: &&Marks| other.series.label == first.series.label;
        let Some(label) =
            first.series.label.as_ref().filter(|_| !marks[..index].iter().any(|other| same(&other)))
        else {
            continue;
        };
        let label = fit(label, WIDTH - left - 30.0);
        let width = 25.0 + text_width(&label);
        if x + width > WIDTH - 4.0 {
            (x, y) = (left, y + LINE);
        }
        entries.push(html! {
            @for member in marks.iter().filter(same) { (member.swatch(x + 10.0, y - 4.0)) }
            (text(x + 25.0, y, "start", label))
        });
        x += width + 12.0;
    }
    let next = if entries.is_empty() { top } else { y + LINE };
    (html! { @for entry in entries { (entry) } }, next)
}

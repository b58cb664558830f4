//! Where an axis's ticks go, and how they read.

use maud::{Markup, Render, html};

use super::scale::{Spacing, Span};
use super::svg::{fit, text_width};

/// The widest that a category's name is drawn.
const CATEGORY_WIDTH: f64 = 160.0;

pub(super) struct Tick {
    pub pixel: f64,
    text: String,
    exponent: Option<i32>,
}

impl Tick {
    pub fn width(&self) -> f64 {
        text_width(&self.text) + self.exponent.map_or(0.0, |exponent| 5.4 * exponent.to_string().len() as f64)
    }
}

impl Render for Tick {
    fn render(&self) -> Markup {
        html! {
            (self.text)
            @if let Some(exponent) = self.exponent { tspan dy="-5" font-size="9" { (minus(exponent)) } }
        }
    }
}

fn minus(number: impl ToString) -> String {
    number.to_string().replace('-', "−")
}

/// The densest round ticks for which each has `room(tick)` pixels to itself.
pub(super) fn ticks(span: &Span, room: impl Fn(&Tick) -> f64) -> Vec<Tick> {
    let (low, high) = span.limits();
    let crowded = |ticks: &[Tick]| {
        ticks
            .windows(2)
            .any(|pair| (pair[1].pixel - pair[0].pixel).abs() < (room(&pair[0]) + room(&pair[1])) / 2.0)
    };
    let first_that_fits = |choices: &mut dyn Iterator<Item = Vec<f64>>| {
        choices.map(|values| label(span, values)).find(|ticks| !crowded(ticks)).unwrap_or_default()
    };
    let even = || first_that_fits(&mut (2..=7).rev().map(|count| evenly_spaced(low, high, count)));
    let by_decade = match &span.spacing {
        Spacing::Linear => return even(),
        Spacing::Categories(names) => {
            let tick = |(index, name): (usize, &String)| {
                Some(Tick {
                    pixel: span.pixel(index as f64)?,
                    text: fit(name, CATEGORY_WIDTH),
                    exponent: None,
                })
            };
            return names.iter().enumerate().filter_map(tick).collect();
        }
        Spacing::Log => {
            let leading: [&[f64]; 2] = [&[1.0, 2.0, 5.0], &[1.0, 3.0]];
            let fine =
                leading.into_iter().filter(|_| high < 1e3 * low).map(|digits| decades(low, high, digits, 1));
            first_that_fits(&mut fine.chain((1..200).map(|stride| decades(low, high, &[1.0], stride))))
        }
        Spacing::Symlog { threshold } => first_that_fits(&mut (1..400).map(|choice| {
            // Alternately skip the decade nearest zero, and widen the stride.
            let stride = (choice + 1) / 2;
            let least = threshold * if choice % 2 == 1 { 1.0 } else { 10f64.powi(stride) };
            let side = decades(least, high.max(-low), &[1.0], stride as usize);
            side.iter().rev().map(|value| -value).chain([0.0]).chain(side.iter().copied()).collect()
        })),
    };
    if by_decade.len() >= 3 || high > 30.0 * low.abs() && by_decade.len() == 2 { by_decade } else { even() }
}

/// About `count` multiples of 1, 2 or 5 times a power of ten.
fn evenly_spaced(low: f64, high: f64, count: usize) -> Vec<f64> {
    let rough = (high - low) / count as f64;
    let decade = 10f64.powf(rough.log10().floor());
    let step = decade * [1.0, 2.0, 5.0].into_iter().find(|digit| digit * decade >= rough).unwrap_or(10.0);
    (0..=count).map(|index| ((low / step).ceil() + index as f64) * step).collect()
}

/// Each digit times every `stride`th power of ten, from `low` on.
fn decades(low: f64, high: f64, digits: &[f64], stride: usize) -> Vec<f64> {
    let exponents = low.log10().floor() as i32..=high.log10().ceil() as i32;
    let kept = exponents.filter(|exponent| exponent % stride as i32 == 0);
    let values = kept.flat_map(|exponent| digits.iter().map(move |digit| digit * 10f64.powi(exponent)));
    values.filter(|value| *value >= low * (1.0 - 1e-9)).collect()
}

/// Ticks for the values that the axis shows: all plain decimals or all powers of ten, with no needless digit.
fn label(span: &Span, values: Vec<f64>) -> Vec<Tick> {
    let shown =
        values.into_iter().filter_map(|value| Some((value, span.pixel(value).filter(|&p| span.shows(p))?)));
    let shown: Vec<(f64, f64)> = shown.collect();
    let plain = shown.iter().all(|(value, _)| *value == 0.0 || (0.99e-3..0.99e5).contains(&value.abs()));
    let tick = |&(value, pixel): &(f64, f64)| {
        // Fourteen digits drop the rounding error of a multiple of the step.
        let rounded = format!("{value:.13e}").parse().unwrap_or(value) + 0.0;
        let scientific = format!("{rounded:e}");
        let (text, exponent) = match scientific.split_once('e') {
            Some((digits, exponent)) if !plain && value != 0.0 => {
                let text = if digits.trim_start_matches('-') == "1" {
                    format!("{digits}0")
                } else {
                    format!("{digits}×10")
                };
                (text, exponent.parse().ok())
            }
            _ => (rounded.to_string(), None),
        };
        Tick { pixel, text: minus(text), exponent }
    };
    shown.iter().map(tick).collect()
}

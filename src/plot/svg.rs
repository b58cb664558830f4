//! Text and documents in SVG. All text passes through maud, which escapes it.

use maud::{Markup, html};

/// A panel's width, in pixels. It fits a phone at four fifths of its size.
pub(super) const WIDTH: f64 = 440.0;
/// The height of a line of text.
pub(super) const LINE: f64 = 17.0;
pub(super) const INK: &str = "#222222";

/// A drawn panel, [`WIDTH`] wide.
pub(super) struct Drawing {
    pub title: String,
    pub height: f64,
    pub body: Markup,
}

/// An SVG element that stands alone or inside a page. It has no identifiers, which would clash between figures.
pub(super) fn document(title: &str, width: f64, height: f64, body: &Markup) -> Markup {
    html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox=(format!("0 0 {width} {height}")) width=(width) height=(height)
            role="img" aria-label=(fit(title, 4.0 * WIDTH))
            font-family="Helvetica, Arial, sans-serif" font-size="12" fill=(INK) {
            rect width="100%" height="100%" fill="#ffffff" {}
            (body)
        }
    }
}

/// A coordinate rounded to a tenth of a pixel.
pub(super) fn px(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}

/// Text with its baseline at `y`. The anchor is `"start"`, `"middle"` or `"end"`.
pub(super) fn text(x: f64, y: f64, anchor: &str, content: impl maud::Render) -> Markup {
    html! { text x=(px(x)) y=(px(y)) text-anchor=(anchor) { (content) } }
}

/// Text centred on a point, and read from the bottom up.
pub(super) fn upright_text(x: f64, y: f64, content: &str) -> Markup {
    html! { text transform=(format!("translate({} {})rotate(-90)", px(x), px(y))) text-anchor="middle" { (content) } }
}

/// A panel's title.
pub(super) fn heading(title: &str) -> Markup {
    html! { text x="8" y="18" font-size="13" font-weight="bold" { (fit(title, (WIDTH - 16.0) / 1.13)) } }
}

/// A little over the width of a character in 12-pixel Helvetica.
fn advance(character: char) -> f64 {
    match character {
        'i' | 'j' | 'l' | 'f' | 't' | 'r' | 'I' | ' ' | '.' | ',' | ':' | '\'' | '(' | ')' | '/' | '-' => 3.6,
        'm' | 'w' | 'M' | 'W' | '@' | '%' | '\u{2e80}'.. => 12.0,
        'A'..='Z' => 8.6,
        _ => 6.8,
    }
}

pub(super) fn text_width(content: &str) -> f64 {
    content.chars().map(advance).sum()
}

/// The text cut to a width with an ellipsis, with spaces for the characters that XML forbids.
pub(super) fn fit(content: &str, width: f64) -> String {
    let printable =
        content.chars().map(|c| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c });
    let whole: String = printable.collect();
    if text_width(&whole) <= width {
        return whole;
    }
    let mut used = 12.0;
    let kept = whole.chars().take_while(|&character| {
        used += advance(character);
        used <= width
    });
    kept.chain(['…']).collect()
}

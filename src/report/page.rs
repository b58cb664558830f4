//! The page that both reports fill in. All text passes through maud, which escapes it.

use ad_core::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::plot::{Figure, Table};

/// What a reader needs to reproduce a run.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The command line.
    pub command: String,
    /// The settings that the results do not record themselves, as labels and text.
    pub settings: Vec<(String, String)>,
}

pub(super) struct Page {
    title: String,
    summary: String,
    findings: Vec<String>,
    sections: Vec<Markup>,
    figures: Vec<(String, String)>,
}

impl Page {
    pub fn new(title: impl Into<String>, summary: String, findings: Vec<String>) -> Self {
        Self { title: title.into(), summary, findings, sections: Vec::new(), figures: Vec::new() }
    }

    /// A section around one figure, which is also kept as `NAME.svg`.
    pub fn figure(&mut self, name: &str, heading: &str, figure: &Figure, caption: &str) -> Result<()> {
        let file = format!("{name}.svg");
        self.sections.push(html! {
            h2 { (heading) }
            figure {
                div.panels { @for panel in figure.to_svg_panels()? { (PreEscaped(panel)) } }
                figcaption { (caption) " " a href=(file) { (file) } }
            }
        });
        self.figures.push((file, figure.to_svg()?));
        Ok(())
    }

    /// A table in the latest section.
    pub fn table(&mut self, table: &Table) {
        self.sections.push(html! { div.scroll { (table) } });
    }

    /// `report.html`, then the figures. `settings` follow those of the provenance.
    pub fn finish(self, provenance: &Provenance, settings: &[(&str, String)]) -> Vec<(String, String)> {
        let given = provenance.settings.iter().map(|(label, text)| (label.as_str(), text));
        let is_new = |label: &str| !given.clone().any(|(other, _)| other.eq_ignore_ascii_case(label));
        let own = settings.iter().map(|(label, text)| (*label, text)).filter(|(label, _)| is_new(label));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header { h1 { (self.title) } p { (self.summary) } }
                    ul { @for finding in &self.findings { li { (finding) } } }
                    @for section in &self.sections { (section) }
                    h2 { "To reproduce this" }
                    @if !provenance.command.is_empty() { pre { (provenance.command) } }
                    dl {
                        @for (label, text) in given.clone().chain(own) { dt { (label) } dd { (text) } }
                        dt { "version" } dd { "curvlab " (env!("CARGO_PKG_VERSION")) }
                    }
                }
            }
        };
        [("report.html".into(), page.into_string())].into_iter().chain(self.figures).collect()
    }
}

/// A whole number with its noun: "1 row", "1,797 rows".
pub(super) fn counted(count: usize, noun: &str) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{} {noun}{}", groups.join(","), if count == 1 { "" } else { "s" })
}

//! Panels in a grid.

use std::fs;
use std::path::{Path, PathBuf};

use ad_core::{Error, Result};
use maud::html;

use super::svg::{Drawing, WIDTH, document};
use super::{HeatMap, Plot};

/// Where [`Figure::save`] writes, under the working directory.
pub const OUTPUT_FOLDER: &str = "curvlab-out";

/// One cell of a [`Figure`].
#[derive(Clone, Debug)]
pub enum Panel {
    /// Series on axes.
    Plot(Plot),
    /// A matrix.
    HeatMap(HeatMap),
}

impl From<Plot> for Panel {
    fn from(plot: Plot) -> Self {
        Self::Plot(plot)
    }
}

impl From<HeatMap> for Panel {
    fn from(map: HeatMap) -> Self {
        Self::HeatMap(map)
    }
}

/// Panels in a grid, filled row by row.
#[derive(Clone, Debug)]
pub struct Figure {
    panels: Vec<Panel>,
    columns: Option<usize>,
}

impl Figure {
    /// A figure of these panels: two rows of two if there are four, and otherwise rows of up to three.
    pub fn new(panels: impl IntoIterator<Item = impl Into<Panel>>) -> Self {
        Self { panels: panels.into_iter().map(Into::into).collect(), columns: None }
    }

    /// The figure with one more panel, of either kind.
    pub fn with(mut self, panel: impl Into<Panel>) -> Self {
        self.panels.push(panel.into());
        self
    }

    /// Sets the number of panels in a row.
    pub fn columns(self, columns: usize) -> Self {
        Self { columns: Some(columns), ..self }
    }

    fn draw(&self) -> Result<Vec<Drawing>> {
        if self.panels.is_empty() || self.columns == Some(0) {
            return Err(Error::invalid("figure", "needs at least one panel and one column"));
        }
        let draw = |panel: &Panel| match panel {
            Panel::Plot(plot) => plot.draw(),
            Panel::HeatMap(map) => map.draw(),
        };
        self.panels.iter().map(draw).collect()
    }

    /// The figure as an SVG document.
    ///
    /// Fails if a series' arrays differ in length, an axis cannot show the range that it was given,
    /// or a heat map's matrix is empty or not finite.
    pub fn to_svg(&self) -> Result<String> {
        let panels = self.draw()?;
        let columns = self.columns.unwrap_or(if panels.len() == 4 { 2 } else { 3 }).min(panels.len());
        let (mut placed, mut top) = (Vec::new(), 0.0);
        for row in panels.chunks(columns) {
            for (column, panel) in row.iter().enumerate() {
                placed.push(html! { g transform=(format!("translate({} {top})", WIDTH * column as f64)) { (panel.body) } });
            }
            top += row.iter().map(|panel| panel.height).fold(0.0, f64::max);
        }
        let titles: Vec<&str> = panels.iter().map(|panel| panel.title.as_str()).collect();
        let body = html! { @for panel in placed { (panel) } };
        Ok(document(&titles.join("; "), WIDTH * columns as f64, top, &body).into_string())
    }

    /// Each panel as an SVG element of its own, so that a page can reflow them.
    pub fn to_svg_panels(&self) -> Result<Vec<String>> {
        Ok(self
            .draw()?
            .iter()
            .map(|panel| document(&panel.title, WIDTH, panel.height, &panel.body).into_string())
            .collect())
    }

    /// Writes the figure to `curvlab-out/NAME.svg`, making the folder if need be, and returns that path.
    pub fn save(&self, name: &str) -> Result<PathBuf> {
        let svg = self.to_svg()?;
        let path = Path::new(OUTPUT_FOLDER).join(format!("{name}.svg"));
        fs::create_dir_all(OUTPUT_FOLDER).and_then(|()| fs::write(&path, svg)).map_err(|error| {
            Error::invalid(path.display().to_string(), format!("cannot be written: {error}"))
        })?;
        Ok(path)
    }
}

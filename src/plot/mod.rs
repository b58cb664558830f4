//! Figures as SVG, and tables as text, for the reports and for scripts.
//!
//! | Type | Job |
//! | --- | --- |
//! | [`Series`] | data drawn one way: a line, points, a band, bars or a rule |
//! | [`Scale`] | an axis, with its label: linear, log, symmetric log or categories |
//! | [`Plot`], [`HeatMap`] | one panel |
//! | [`Figure`] | panels in a grid, as an SVG document |
//! | [`Table`] | aligned text |
//!
//! The palette is safe for colour-blind readers, legends sit under the axes, and a series or a matrix is thinned to
//! what a panel can show, so its SVG stays under about 250 kB for any amount of data.
//!
//! ```
//! use curvlab::plot::{Scale, Figure, Plot, Series, Table};
//!
//! let probes = [4.0, 16.0, 64.0];
//! let errors = [0.52, 0.24, 0.13];
//! let plot = Plot::new("Hutchinson's error", Scale::log("probes"), Scale::log("relative error"))
//!     .with(Series::points(probes, errors).errors([0.05, 0.02, 0.01]).label("measured"))
//!     .with(Series::line(probes, probes.map(|m: f64| 1.0 / m.sqrt())).dashed().label("theory"));
//! assert!(Figure::new([plot]).to_svg()?.contains("theory")); // `.save("name")` writes curvlab-out/name.svg
//!
//! let mut table = Table::new(["estimator", "probes", "error"]);
//! table.row("Hutchinson").cell(64).cell(0.13);
//! assert!(table.to_string().ends_with("Hutchinson      64  0.1300"));
//! # Ok::<(), curvlab::ad_core::Error>(())
//! ```

mod chart;
mod color;
mod figure;
mod heat_map;
mod marks;
mod scale;
mod series;
mod svg;
mod table;
mod ticks;

pub use chart::Plot;
pub use color::{Color, Marker};
pub use figure::{Figure, OUTPUT_FOLDER, Panel};
pub use heat_map::HeatMap;
pub use scale::Scale;
pub use series::{Series, Values};
pub use table::{Cell, Row, Table, significant};

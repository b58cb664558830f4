//! Reports as self-contained HTML pages, with each figure also as its own SVG file.
//!
//! The functions here return each file's name and contents, and write nothing.

mod gp;
mod page;
mod study;

pub use gp::{GpCurve, GpResults, Observations, gp_outputs_report, gp_report};
pub use page::Provenance;
pub use study::{checkpoint_table, left_out_note, study_json, study_report};

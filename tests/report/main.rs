//! Figures, tables and the HTML reports.
#![cfg(feature = "cli")]

mod plot;

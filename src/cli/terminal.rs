//! What the program prints. A closed pipe is ignored, since the files are the results.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(super) fn say(text: impl Display) {
    let _ = writeln!(stdout(), "{text}");
}

pub(super) fn note(text: impl Display) {
    say(format_args!("note: {text}"));
}

pub(super) fn error(text: impl Display) {
    let clear_bar = if stderr().is_terminal() { "\r\x1b[2K" } else { "" };
    let _ = writeln!(stderr(), "{clear_bar}error: {text}");
}

/// A bar on standard error, if that is a terminal. Dropping it clears it.
pub(super) fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>3} {bar:24} {pos}/{len} {wide_msg}");
    let bar = ProgressBar::new(1)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

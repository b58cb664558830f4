//! The command line: thin shells that read files, call the libraries and write the results.
//!
//! | Module | Job |
//! | --- | --- |
//! | `study`, `gp` | one command each |
//! | `columns` | the options that choose a table's columns |
//! | `results` | the report and the other files of a run |
//! | `terminal` | printed lines and the progress bar |

mod columns;
mod gp;
mod results;
mod study;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Every error ends the program with its message, so none needs a type of its own.
type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Measure curvature. With no command, runs the study on built-in data.
#[derive(Parser)]
#[command(name = "curvlab", version)]
enum Command {
    /// Compare a network's exact Hessian with its approximations
    Study(study::Arguments),
    /// Fit a Gaussian process to a table, and predict
    Gp(gp::Arguments),
}

/// Runs the program on the process's arguments.
pub fn main() -> ExitCode {
    let mut words: Vec<_> = std::env::args_os().collect();
    let is_study_option = |word: &str| word.starts_with("--") && !["--help", "--version"].contains(&word);
    if words.get(1).is_none_or(|word| word.to_str().is_some_and(is_study_option)) {
        words.insert(words.len().min(1), "study".into());
    }
    let command = Command::parse_from(words);
    // Without the handler an interrupt still spares earlier results, so failing to set it is no reason to stop.
    let _ = ctrlc::set_handler(|| {
        crate::io::output::abandon();
        terminal::error("interrupted");
        std::process::exit(130)
    });
    let outcome = ad_core::linalg::reserve_workspace().map_err(Into::into).and_then(|()| match command {
        Command::Study(arguments) => study::run(&arguments),
        Command::Gp(arguments) => gp::run(&arguments),
    });
    outcome.map_or_else(
        |error| {
            terminal::error(error);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

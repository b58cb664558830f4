//! The command line: thin shells that read files, call the libraries and write the results.
//!
//! | Module | Job |
//! | --- | --- |
//! | `study`, `gp` | one command each |
//! | `columns` | the options that choose a table's columns |
//! | `results` | the report and the other files of a run |
//! | `signals` | ending on a signal, with nothing left behind |
//! | `terminal` | printed lines and the progress bar |

mod columns;
mod gp;
mod results;
mod signals;
mod study;
mod terminal;

use std::ffi::OsString;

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

/// Runs the program, once in a process, on its name and arguments. Returns the exit code.
pub fn run(mut words: Vec<OsString>) -> u8 {
    results::record_command(&words);
    let is_study_option = |word: &str| word.starts_with("--") && !["--help", "--version"].contains(&word);
    if words.get(1).is_none_or(|word| word.to_str().is_some_and(is_study_option)) {
        words.insert(words.len().min(1), "study".into());
    }
    let command = match Command::try_parse_from(words) {
        Ok(command) => command,
        Err(message) => {
            let _ = message.print();
            return message.exit_code() as u8;
        }
    };
    signals::catch_interrupt();
    let outcome = ad_core::linalg::reserve_workspace().map_err(Into::into).and_then(|()| match command {
        Command::Study(arguments) => study::run(&arguments),
        Command::Gp(arguments) => gp::run(&arguments),
    });
    outcome.map_err(terminal::error).map_or(1, |()| 0)
}

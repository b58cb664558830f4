//! Ends the program on a signal without leaving unfinished files behind.
//!
//! Without a handler a signal still spares earlier results, so failing to set one is no reason to stop.

use super::terminal;

fn stop(reason: &str, code: i32) -> ! {
    crate::io::output::abandon();
    terminal::error(reason);
    std::process::exit(code)
}

pub(super) fn catch_interrupt() {
    let _ = ctrlc::set_handler(|| stop("interrupted", 130));
}

/// From now on SIGTERM cleans up, and SIGHUP lets the writing finish. Until files are being written there is nothing
/// to clean up, and both keep their own meaning, which `nohup` may have changed.
pub(super) fn catch_termination() {
    #[cfg(unix)]
    {
        use signal_hook::consts::{SIGHUP, SIGTERM};
        let (caught, ready) = std::sync::mpsc::channel::<()>();
        // A thread that cannot be started must not leave the signals caught and unheard.
        let _ = std::thread::Builder::new().spawn(move || {
            let signals = signal_hook::iterator::Signals::new([SIGHUP, SIGTERM]);
            drop(caught);
            if signals.is_ok_and(|mut signals| signals.forever().any(|signal| signal == SIGTERM)) {
                stop("terminated", 128 + SIGTERM);
            }
        });
        let _ = ready.recv();
    }
}

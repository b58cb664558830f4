//! The program, and the readers of users' files.
#![cfg(feature = "cli")]

mod dates;
mod encoding;
mod exported;
mod formats;
mod gp;
mod gp_models;
mod mutation;
mod output;
mod program;
mod study;
mod suspects;
mod tables;
mod weights;

/// Asserts that a message is one line that holds each fragment.
#[track_caller]
fn assert_says(message: impl ToString, fragments: &[&str]) {
    let message = message.to_string();
    assert_eq!(message.trim_end().lines().count(), 1, "{message}");
    for fragment in fragments {
        assert!(message.contains(fragment), "`{fragment}` is not in: {message}");
    }
}

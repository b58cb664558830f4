//! The engine through its public interface: known answers, random graphs, replay, and bad input.

mod bad_input;
mod cases;
mod errors;
mod generate;
mod graphs;
mod large_samples;
mod masks;
mod reference;
mod replay;
mod tails;

use ad_core::ndarray::{ArrayRef, Dimension};

/// Entry by entry, relative to the largest expected entry or to 1.
#[track_caller]
fn assert_close<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>, what: &str) {
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let tolerance = 1e-11 * expected.fold(1.0, |largest, x| x.abs().max(largest));
    let wrong = found.iter().zip(expected).find(|(a, b)| a.is_nan() || (*a - *b).abs() > tolerance);
    assert_eq!(wrong, None, "{what}");
}

/// The message of a result that must be an error.
#[track_caller]
fn message<T>(result: ad_core::Result<T>) -> String {
    result.err().expect("an error").to_string()
}

#[track_caller]
fn assert_mentions(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

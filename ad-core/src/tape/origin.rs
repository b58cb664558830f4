//! What the nodes being recorded answer for: an operation, a line and a scope.

use std::panic::Location;

use super::{Origin, Tape, with};

impl Tape {
    /// The scope `name` within the current one.
    pub(super) fn nested_scope(&mut self, name: &str) -> u32 {
        let path = match (self.graph.scopes[self.scope].as_str(), name) {
            ("", only) | (only, "") => only.to_owned(),
            (outer, _) => format!("{outer}/{name}"),
        };
        self.graph.scopes.intern(path)
    }
}

/// Runs `body`, whose nodes all answer for `origin`.
pub(crate) fn on_behalf_of<R>(origin: Origin, body: impl FnOnce() -> R) -> R {
    let outer = with(|tape| tape.origin.replace(origin)).flatten();
    let result = body();
    with(|tape| tape.origin = outer);
    result
}

/// Runs `body` as one operation on the caller's line, unless it is itself a part of one.
#[track_caller]
pub(crate) fn operation<R>(name: &'static str, body: impl FnOnce() -> R) -> R {
    let caller = Location::caller();
    match with(|tape| tape.origin_or(name, caller)) {
        Some(origin) => on_behalf_of(origin, body),
        None => body(),
    }
}

/// Names the part of a model that `body` records, so that its share of the curvature can be reported.
///
/// Scopes nest: `scope("block", || scope("norm", ..))` names a part `block/norm`.
pub fn scope<R>(name: &str, body: impl FnOnce() -> R) -> R {
    let outer = with(|tape| {
        let inner = tape.nested_scope(name);
        std::mem::replace(&mut tape.scope, inner)
    });
    let result = body();
    with(|tape| tape.scope = outer.unwrap_or(tape.scope));
    result
}

/// Has errors in `body` name this operation and place, for code that was not written in Rust.
///
/// ```
/// use ad_core::{Var, evaluate, written_at};
///
/// let error = evaluate(|| [written_at("torch.log", "net.py:7", || Var::scalar(-1.0).log())]).unwrap_err();
/// assert_eq!(error.to_string(), "`torch.log` at net.py:7 produced NaN");
/// ```
pub fn written_at<R>(operation: &str, place: &str, body: impl FnOnce() -> R) -> R {
    let outer =
        with(|tape| tape.foreign.replace(tape.graph.foreign.intern([operation.into(), place.into()])));
    let result = body();
    with(|tape| tape.foreign = outer.flatten());
    result
}

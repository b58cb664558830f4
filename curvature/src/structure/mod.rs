//! Structured approximations.

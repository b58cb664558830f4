//! The error of one matrix as an approximation of another.

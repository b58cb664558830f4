//! The Hessian-vs-GGN study.

//! The `curvlab` program.

fn main() {}

//! Symmetric linear operators, and solvers that need only their products.

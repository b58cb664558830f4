//! The Laplace approximation.

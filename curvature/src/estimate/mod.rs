//! Traces, diagonals, norms and spectra from products.

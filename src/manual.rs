//! Compiles and runs the manual's code as doctests. Each page has one line here.

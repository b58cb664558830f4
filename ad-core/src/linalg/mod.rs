//! Dense linear algebra on plain arrays.

//! The crate's tests, in one binary.

mod blocks;
mod defaults;
mod far_rows;
mod fitting;
mod hard_data;
mod identities;
mod kernels;
mod likelihoods;
mod linear;
mod peers;
mod refusals;
mod rows;
mod saving;
mod several;
mod sine;
mod support;
mod using;

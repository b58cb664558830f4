//! Bayesian linear regression, by updates of natural parameters.

mod fourier;
mod natural;
mod regression;
mod save;
mod update;

pub use fourier::FourierFeatures;
pub use natural::{DiagonalNatural, FullNatural};
pub use regression::LinearRegression;
pub(crate) use update::check_step;
pub use update::{DiagonalUpdate, blr_diag_update, blr_full_update};

//! Compiles and runs the manual's code as doctests. Each page has one line here.

#[cfg(feature = "cli")]
#[doc = include_str!("../docs/command-line.md")]
mod command_line {}

#[doc = include_str!("../docs/autodiff.md")]
mod autodiff {}

#[doc = include_str!("../docs/curvature.md")]
mod curvature {}

#[doc = include_str!("../docs/importing.md")]
mod importing {}

#[doc = include_str!("../docs/estimators.md")]
mod estimators {}

#[doc = include_str!("../docs/laplace.md")]
mod laplace {}

#[doc = include_str!("../docs/gp.md")]
mod gp {}

#[doc = include_str!("../docs/gp-fitting.md")]
mod gp_fitting {}

#[doc = include_str!("../docs/gp-models.md")]
mod gp_models {}

#[cfg(feature = "cli")]
#[doc = include_str!("../docs/study.md")]
mod study {}

#[doc = include_str!("../docs/coming-from.md")]
mod coming_from {}

#[doc = include_str!("../docs/troubleshooting.md")]
mod troubleshooting {}

#[doc = include_str!("../README.md")]
mod readme {}

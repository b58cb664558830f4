//! Automatic differentiation on a flat tape, to any order, with fused, tiled and threaded execution.
//!
//! Write a function on [`Var`]s and trace it once. Every derivative comes from that one recording.
//!
//! ```
//! use ad_core::{Function, Var, ndarray::array};
//!
//! let a = array![[2.0, 1.0], [1.0, 3.0]];
//! let f = Function::trace([2], |x| 0.5 * x.dot(Var::constant(&a).matmul(x)))?;
//! assert_eq!(f.grad(&array![1.0, 0.0])?, array![2.0, 1.0]);
//! assert_eq!(f.hessian(&array![1.0, 0.0])?, a);
//! # Ok::<(), ad_core::Error>(())
//! ```
//!
//! | For | Use |
//! | --- | --- |
//! | Arrays inside a trace | [`Var`], [`select`], [`concatenate`], [`stack`], [`einsum`], [`custom_jvp`], [`scope`] |
//! | Named parameter arrays | [`Layout`], [`Params`] |
//! | Derivatives on plain arrays | [`Function`] |
//! | Transforms inside a trace | [`grad`], [`value_and_grad`], [`jvp`], [`vjp`], [`hvp`], [`jacobian`], [`hessian`], [`vmap`], [`gradients`] |
//! | Several inputs and outputs | [`Plan`], [`evaluate`], [`Recording`], [`Precision`], [`profile()`] |
//! | Progress, and stopping from another thread | [`Watch`], [`Task`] |
//! | Building your own transforms | [`transform`] |
//! | Testing a derivative rule | [`check_derivatives`] |
//! | Operators and solvers | [`LinearOperator`], [`operator`], [`linalg`] |
//! | Minimising | [`optim`] |
//! | Seeds, and checks on arguments | [`random`], [`validate`] |

mod cache;
mod check;
mod error;
mod function;
mod hardware;
mod kernels;
mod layout;
pub mod linalg;
pub mod operator;
mod ops;
pub mod optim;
mod plan;
pub mod random;
mod tape;
pub mod transform;
pub mod validate;
mod watch;

pub use cache::Cache;
pub use check::check_derivatives;
pub use error::{Error, Result};
pub use function::Function;
pub use layout::{Entry, Layout, Params};
pub use ndarray;
pub use operator::LinearOperator;
pub use ops::{Window, concatenate, custom_jvp, einsum, select, stack};
pub use plan::{CACHE_BUDGET_BYTES, Held, Plan, PlanOptions, Precision, Profile, Timing, evaluate, profile};
pub use tape::{Recording, Var, scope, written_at};
pub use transform::functional::{
    Vars, grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp, vmap,
};
pub use watch::{Progress, Task, Watch};

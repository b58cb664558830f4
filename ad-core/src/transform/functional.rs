//! Transforms of closures inside a trace.

use super::{pullback, pushforward, vmap_last};
use crate::tape::{Var, operation, shape_error};

/// The gradient of a recorded value with one entry, in each of `wrt`.
#[track_caller]
pub fn gradients(output: Var, wrt: &[Var]) -> Vec<Var> {
    operation("grad", || {
        if output.size() != 1 {
            shape_error("grad", format!("the output has shape {:?}, and must be one number", output.dims()));
        }
        pullback(&[(output, Var::ones(output.dims()))], wrt)
    })
}

/// f(x) and ∇f(x), for a function whose result is one number.
#[track_caller]
pub fn value_and_grad(f: impl FnOnce(Var) -> Var, x: Var) -> (Var, Var) {
    let x = x.fresh();
    let y = f(x);
    (y, gradients(y, &[x])[0])
}

/// ∇f(x), for a function whose result is one number. Uses of `x` that `f` captures are held constant.
///
/// ```
/// use ad_core::{Var, evaluate, grad};
///
/// let [second] = evaluate(|| [grad(|x| grad(|x| x.powi(4), x), Var::scalar(2.0))])?;
/// assert_eq!(second.sum(), 48.0);
/// # Ok::<(), ad_core::Error>(())
/// ```
#[track_caller]
pub fn grad(f: impl FnOnce(Var) -> Var, x: Var) -> Var {
    value_and_grad(f, x).1
}

/// J v, the derivative of `f` at `x` along `tangent`, by forward mode.
#[track_caller]
pub fn jvp(f: impl FnOnce(Var) -> Var, x: Var, tangent: Var) -> Var {
    let x = x.fresh();
    pushforward(&[(x, tangent)], &[f(x)])[0]
}

/// Jᵀ u, for a `cotangent` with the shape of f(x), by reverse mode.
#[track_caller]
pub fn vjp(f: impl FnOnce(Var) -> Var, x: Var, cotangent: Var) -> Var {
    let x = x.fresh();
    pullback(&[(f(x), cotangent)], &[x])[0]
}

/// ∇²f(x) v, by forward mode over reverse mode.
#[track_caller]
pub fn hvp(f: impl FnOnce(Var) -> Var, x: Var, tangent: Var) -> Var {
    let x = x.fresh();
    pushforward(&[(x, tangent)], &[grad(f, x)])[0]
}

/// What [`vmap`] takes and gives: one [`Var`], or several as `[Var; N]`.
pub trait Vars: Copy {
    /// The arrays, in order.
    fn as_vars(&self) -> &[Var];

    /// The value whose arrays are `var(0)`, `var(1)` and so on.
    fn from_fn(var: impl Fn(usize) -> Var) -> Self;
}

impl Vars for Var {
    fn as_vars(&self) -> &[Var] {
        std::slice::from_ref(self)
    }

    fn from_fn(var: impl Fn(usize) -> Var) -> Self {
        var(0)
    }
}

impl<const N: usize> Vars for [Var; N] {
    fn as_vars(&self) -> &[Var] {
        self
    }

    fn from_fn(var: impl Fn(usize) -> Var) -> Self {
        std::array::from_fn(var)
    }
}

/// Applies `f` to each slice of `xs` along its first axis, and stacks the results along a first axis.
///
/// `f` is traced once, for one sample. What it captures is shared by all samples. Its argument and its result may
/// each be one array or several.
///
/// ```
/// use ad_core::{Var, evaluate, vmap, ndarray::array};
///
/// let [sums, products] = evaluate(|| {
///     let (rows, scales) = (array![[1.0, 2.0], [3.0, 4.0]], array![10.0, 100.0]);
///     vmap(|[row, scale]| [row.sum(), scale * row], [Var::constant(&rows), Var::constant(&scales)])
/// })?;
/// assert_eq!(sums, array![3.0, 7.0].into_dyn());
/// assert_eq!(products, array![[10.0, 20.0], [300.0, 400.0]].into_dyn());
/// # Ok::<(), ad_core::Error>(())
/// ```
#[track_caller]
pub fn vmap<X: Vars, Y: Vars>(f: impl FnOnce(X) -> Y, xs: X) -> Y {
    let last = |x: Var| x.ndim().saturating_sub(1);
    let batches: Vec<_> =
        operation("vmap", || xs.as_vars().iter().map(|&x| x.move_axis(0, last(x))).collect());
    let ys = vmap_last(&batches, |x| f(X::from_fn(|i| x[i])).as_vars().to_vec());
    operation("vmap", || Y::from_fn(|i| ys[i].move_axis(last(ys[i]), 0)))
}

/// Every unit array in the shape of `of`, along a last axis.
fn basis(of: Var) -> Var {
    Var::eye(of.size()).reshape([of.dims().as_slice(), &[of.size()]].concat())
}

/// ∂f/∂x, whose shape is that of f(x) followed by that of `x`. It takes the mode with fewer passes.
#[track_caller]
pub fn jacobian(f: impl FnOnce(Var) -> Var, x: Var) -> Var {
    let x = x.fresh();
    jacobian_between(x, f(x))
}

#[track_caller]
pub(crate) fn jacobian_between(x: Var, y: Var) -> Var {
    operation("jacobian", || {
        let matrix = if x.size() <= y.size() {
            vmap_last(&[basis(x)], |v| pushforward(&[(x, v[0])], &[y]))[0].reshape([y.size(), x.size()])
        } else {
            vmap_last(&[basis(y)], |u| pullback(&[(y, u[0])], &[x]))[0].reshape([x.size(), y.size()]).t()
        };
        matrix.reshape([y.dims(), x.dims()].concat())
    })
}

/// ∇²f(x), whose shape is that of `x` twice.
#[track_caller]
pub fn hessian(f: impl FnOnce(Var) -> Var, x: Var) -> Var {
    let x = x.fresh();
    let gradient = grad(f, x);
    let columns = operation("hessian", || vmap_last(&[basis(x)], |v| pushforward(&[(x, v[0])], &[gradient])));
    columns[0].reshape([x.dims(), x.dims()].concat())
}

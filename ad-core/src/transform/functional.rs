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

/// Applies `f` to each slice of `xs` along its first axis, and stacks the results along a first axis.
///
/// `f` is traced once, for one sample. What it captures is shared by all samples. For several arrays, see
/// [`vmap_last`].
#[track_caller]
pub fn vmap(f: impl FnOnce(Var) -> Var, xs: Var) -> Var {
    let last = |x: Var| x.ndim().saturating_sub(1);
    let batch = operation("vmap", || xs.move_axis(0, last(xs)));
    let ys = vmap_last(&[batch], |x| vec![f(x[0])])[0];
    ys.move_axis(last(ys), 0)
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
        let basis = |of: Var| Var::eye(of.size()).reshape([of.dims().as_slice(), &[of.size()]].concat());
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
    let basis = Var::eye(x.size()).reshape([x.dims().as_slice(), &[x.size()]].concat());
    let columns = operation("hessian", || vmap_last(&[basis], |v| pushforward(&[(x, v[0])], &[gradient])));
    columns[0].reshape([x.dims(), x.dims()].concat())
}

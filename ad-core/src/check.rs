//! Checks every derivative of a function against something independent.

use ndarray::{ArrayD, ArrayRef, ArrayViewD, Axis, Dimension};

use crate::plan::Effort;
use crate::random::{normal, seeded};
use crate::tape::{self, Graph};
use crate::{Error, Plan, Result, Var, jvp, stack, vjp, vmap};

/// How closely identities that hold exactly must agree, relative to the size of their terms.
const ROUNDING: f64 = 1e-9;
/// The same for a fourth-order finite difference.
const DIFFERENCING: f64 = 1e-6;
const STEP: f64 = 1e-4;

struct Checker {
    /// The point, two directions and a cotangent.
    inputs: [ArrayD<f64>; 4],
}

impl Checker {
    fn plan(&self, effort: Effort, f: impl FnOnce([Var; 4]) -> Var) -> Result<Plan> {
        let shapes = self.inputs.each_ref().map(|input| input.shape());
        let graph = tape::extend(Graph::default(), &shapes, |x, _| vec![f([x[0], x[1], x[2], x[3]])])?;
        Plan::compile(graph, Default::default(), effort)
    }

    /// Runs a plan with the point moved by `distance` along the first direction.
    fn run(&self, plan: &Plan, distance: f64) -> Result<ArrayD<f64>> {
        let [x, v, w, u] = &self.inputs;
        Ok(plan.run(&[(x + distance * v).view(), v.view(), w.view(), u.view()])?.swap_remove(0))
    }

    /// The value of `f`, once its fused and tiled plan has agreed with the plain one.
    fn value(&self, what: &str, f: impl Fn([Var; 4]) -> Var) -> Result<ArrayD<f64>> {
        let fast = self.run(&self.plan(Effort::Full, &f)?, 0.0)?;
        let plain = self.run(&self.plan(Effort::None, &f)?, 0.0)?;
        agree(&format!("{what}, fused against unfused"), fast.view(), plain.view(), ROUNDING)?;
        Ok(fast)
    }

    fn difference(&self, f: impl Fn([Var; 4]) -> Var) -> Result<ArrayD<f64>> {
        let plan = self.plan(Effort::Full, f)?;
        let central = |step: f64| Ok::<_, Error>(self.run(&plan, step)? - self.run(&plan, -step)?);
        Ok((8.0 * central(STEP)? - central(2.0 * STEP)?) / (12.0 * STEP))
    }
}

fn agree(check: &str, found: ArrayViewD<f64>, expected: ArrayViewD<f64>, tolerance: f64) -> Result<()> {
    let largest = |array: ArrayViewD<f64>| array.fold(0.0, |largest, x| x.abs().max(largest));
    let error = largest((&found - &expected).view()) / largest(expected).max(1.0);
    if error <= tolerance {
        Ok(())
    } else {
        Err(Error::CheckFailed { check: check.into(), error, tolerance })
    }
}

/// Checks the derivatives of `f` at `x`, along seeded random directions. Use it on your own operations.
///
/// | Check | Against |
/// | --- | --- |
/// | forward mode, first and second order | finite differences, to 10⁻⁶ |
/// | reverse mode | the adjoint identity ⟨u, J v⟩ = ⟨Jᵀu, v⟩ |
/// | the four nestings of the two modes | each other |
/// | `vmap` of `f` and of its gradient, and the gradient of `vmap` | a loop |
/// | each fused, tiled plan | the same operations run one by one |
///
/// Errors are relative to the largest expected entry, or absolute if that is below 1. The entries of `x` should be
/// of order 1, and 0.01 or more from any kink of `f`. The first failure is [`Error::CheckFailed`].
///
/// ```
/// use ad_core::{check_derivatives, ndarray::array};
///
/// let x = array![0.3, -0.7];
/// check_derivatives(|x| x.map("sinh", f64::sinh, |_, y| (1.0 + y.square()).sqrt()), &x)?;
/// assert!(check_derivatives(|x| x.map("sinh", f64::sinh, |_, y| y), &x).is_err());
/// # Ok::<(), ad_core::Error>(())
/// ```
pub fn check_derivatives<D: Dimension>(f: impl Fn(Var) -> Var, x: &ArrayRef<f64, D>) -> Result<()> {
    check(&f, x.view().into_dyn())
}

fn check(f: &dyn Fn(Var) -> Var, x: ArrayViewD<f64>) -> Result<()> {
    let y = Plan::trace(&[x.shape()], |x| vec![f(x[0])])?.run(std::slice::from_ref(&x))?.swap_remove(0);
    let rng = &mut seeded(0);
    let inputs = [x.to_owned(), normal(x.shape(), rng), normal(x.shape(), rng), normal(y.shape(), rng)];
    let checker = Checker { inputs };
    let [_, v, w, u] = &checker.inputs;
    let dot = |a: &ArrayD<f64>, b: &ArrayD<f64>| ndarray::arr0((a * b).sum()).into_dyn();

    let forward = checker.value("jvp", |[x, v, ..]| jvp(f, x, v))?;
    agree(
        "jvp against finite differences",
        forward.view(),
        checker.difference(|[x, ..]| f(x))?.view(),
        DIFFERENCING,
    )?;
    let reverse = checker.value("vjp", |[x, _, _, u]| vjp(f, x, u))?;
    agree("the adjoint identity", dot(&reverse, v).view(), dot(u, &forward).view(), ROUNDING)?;

    let product = checker.value("forward over reverse", |[x, v, _, u]| jvp(|x| vjp(f, x, u), x, v))?;
    let differenced = checker.difference(|[x, _, _, u]| vjp(f, x, u))?;
    agree(
        "forward over reverse against finite differences",
        product.view(),
        differenced.view(),
        DIFFERENCING,
    )?;
    let nesting = |name: &str, expected: &ArrayD<f64>, nested: &dyn Fn([Var; 4]) -> Var| {
        agree(name, checker.value(name, nested)?.view(), expected.view(), ROUNDING)
    };
    nesting("reverse over reverse", &product, &|[x, v, _, u]| vjp(|x| vjp(f, x, u), x, v))?;
    nesting("reverse over forward", &product, &|[x, v, _, u]| vjp(|x| jvp(f, x, v), x, u))?;
    nesting("forward over forward", &dot(&product, w), &|[x, v, w, u]| jvp(|x| jvp(f, x, v), x, w).dot(u))?;

    let points = |[x, v, w, _]: [Var; 4]| [x, x + STEP * v, x - STEP * w];
    let looped = |g: &dyn Fn(Var, Var) -> Var| {
        let each =
            |index: usize| checker.run(&checker.plan(Effort::Full, |x| g(points(x)[index], x[3]))?, 0.0);
        let rows = [each(0)?, each(1)?, each(2)?];
        Ok::<_, Error>(ndarray::stack(Axis(0), &rows.each_ref().map(|row| row.view())).expect("one shape"))
    };
    nesting("vmap against a loop", &looped(&|x, _| f(x))?, &|x| vmap(f, stack(&points(x), 0)))?;
    let gradients = looped(&|x, u| vjp(f, x, u))?;
    nesting("vmap of vjp against a loop", &gradients, &|x| {
        vmap(|point| vjp(f, point, x[3]), stack(&points(x), 0))
    })?;
    nesting("vjp of vmap against a loop", &gradients, &|x| {
        vjp(|batch| vmap(f, batch), stack(&points(x), 0), stack(&[x[3]; 3], 0))
    })
}

//! A traced function of one array, with its derivatives on plain arrays.

use std::fmt;
use std::sync::OnceLock;

use ndarray::{Array, Array1, Array2, ArrayD, ArrayRef, ArrayRef1, ArrayRef2, ArrayViewD, Axis, Dimension};

use crate::plan::Effort;
use crate::tape::{self, Graph, Var};
use crate::transform::functional::jacobian_between;
use crate::transform::{pullback, pushforward};
use crate::{Error, Held, Layout, LinearOperator, Params, Plan, PlanOptions, Result, gradients, validate};

#[derive(Clone, Copy)]
enum Job {
    Value,
    Gradient,
    Jvp,
    Vjp,
    Hvp,
    /// [`Hvp`](Self::Hvp), keeping the point's work for further products.
    HeldHvp,
    Jacobian,
}

/// A function of one array, traced once. Each derivative is planned when it is first asked for, and then reused.
///
/// ```
/// use ad_core::{Function, ndarray::array};
///
/// let f = Function::trace([2], |x| (1.0 - x.at(0)).square() + 100.0 * (x.at(1) - x.at(0).square()).square())?;
/// assert_eq!(f.value_and_grad(&array![0.0, 0.0])?, (1.0, array![-2.0, 0.0]));
/// assert_eq!(f.hvp(&array![1.0, 1.0], &array![1.0, 0.0])?, array![802.0, -400.0]);
/// # Ok::<(), ad_core::Error>(())
/// ```
pub struct Function {
    graph: Graph,
    plans: [OnceLock<Result<Plan>>; 7],
}

/// `result` in the shape and dimension type of `like`, which has the same size.
fn shaped_like<D: Dimension>(result: ArrayD<f64>, like: &ArrayRef<f64, D>) -> Array<f64, D> {
    result.into_shape_with_order(like.raw_dim()).expect("a derivative has the size of its argument")
}

impl Function {
    /// Records `f` on an array of this shape. The first mistake in `f` is returned, with its line.
    #[track_caller]
    pub fn trace(shape: impl AsRef<[usize]>, f: impl FnOnce(Var) -> Var) -> Result<Self> {
        let graph = tape::extend(Graph::default(), &[shape.as_ref()], |inputs, _| vec![f(inputs[0])])?;
        Ok(Self { graph, plans: Default::default() })
    }

    /// Records a function of several named arrays. Its argument, and its gradient, is their flat vector.
    #[track_caller]
    pub fn trace_named(layout: &Layout, f: impl FnOnce(&Params) -> Var) -> Result<Self> {
        Self::trace([layout.len()], |flat| f(&layout.split(flat)))
    }

    /// The shape of the argument.
    pub fn input_shape(&self) -> &[usize] {
        &self.graph.inputs[0]
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> &[usize] {
        self.graph.shape(self.graph.outputs[0])
    }

    fn plan(&self, job: Job) -> Result<&Plan> {
        if matches!(job, Job::Gradient | Job::Hvp | Job::HeldHvp) {
            self.require_number()?;
        }
        let build = || {
            let direction: &[&[usize]] = match job {
                Job::Value | Job::Gradient | Job::Jacobian => &[],
                Job::Jvp | Job::Hvp | Job::HeldHvp => &[self.input_shape()],
                Job::Vjp => &[self.output_shape()],
            };
            let graph = tape::extend(self.graph.clone(), direction, |inputs, outputs| {
                let (x, y) = (inputs[0], outputs[0]);
                match job {
                    Job::Value => vec![y],
                    Job::Gradient => vec![y, gradients(y, &[x])[0]],
                    Job::Jvp => pushforward(&[(x, inputs[1])], &[y]),
                    Job::Vjp => pullback(&[(y, inputs[1])], &[x]),
                    Job::Hvp | Job::HeldHvp => pushforward(&[(x, inputs[1])], &gradients(y, &[x])),
                    Job::Jacobian => vec![jacobian_between(x, y)],
                }
            })?;
            let held = matches!(job, Job::HeldHvp).then_some(1);
            Plan::compile(graph, PlanOptions { held, ..PlanOptions::default() }, Effort::Full)
        };
        self.plans[job as usize].get_or_init(build).as_ref().map_err(Error::clone)
    }

    fn require_number(&self) -> Result<()> {
        match self.output_shape() {
            shape if shape.iter().all(|&length| length == 1) => Ok(()),
            shape => Err(Error::invalid(
                "function",
                format!("has a result of shape {shape:?}, and not one number"),
            )),
        }
    }

    fn run(&self, job: Job, inputs: &[ArrayViewD<f64>]) -> Result<ArrayD<f64>> {
        Ok(self.plan(job)?.run(inputs)?.swap_remove(0))
    }

    /// f(x).
    pub fn eval<D: Dimension>(&self, x: &ArrayRef<f64, D>) -> Result<ArrayD<f64>> {
        self.run(Job::Value, &[x.view().into_dyn()])
    }

    /// f(x), where that is one number.
    pub fn value<D: Dimension>(&self, x: &ArrayRef<f64, D>) -> Result<f64> {
        self.require_number()?;
        Ok(self.eval(x)?.sum())
    }

    /// f(x) and ∇f(x), in one pass.
    pub fn value_and_grad<D: Dimension>(&self, x: &ArrayRef<f64, D>) -> Result<(f64, Array<f64, D>)> {
        let mut outputs = self.plan(Job::Gradient)?.run(&[x.view().into_dyn()])?;
        Ok((outputs[0].sum(), shaped_like(outputs.swap_remove(1), x)))
    }

    /// ∇f(x).
    pub fn grad<D: Dimension>(&self, x: &ArrayRef<f64, D>) -> Result<Array<f64, D>> {
        Ok(self.value_and_grad(x)?.1)
    }

    /// J v, the derivative at `x` along `v`.
    pub fn jvp<D: Dimension>(&self, x: &ArrayRef<f64, D>, v: &ArrayRef<f64, D>) -> Result<ArrayD<f64>> {
        self.run(Job::Jvp, &[x.view().into_dyn(), v.view().into_dyn()])
    }

    /// Jᵀ u, for `u` in the shape of f(x).
    pub fn vjp<D: Dimension, E: Dimension>(
        &self,
        x: &ArrayRef<f64, D>,
        u: &ArrayRef<f64, E>,
    ) -> Result<Array<f64, D>> {
        Ok(shaped_like(self.run(Job::Vjp, &[x.view().into_dyn(), u.view().into_dyn()])?, x))
    }

    /// ∇²f(x) v. For many products at one point, [`hessian_operator`](Self::hessian_operator) is quicker.
    pub fn hvp<D: Dimension>(&self, x: &ArrayRef<f64, D>, v: &ArrayRef<f64, D>) -> Result<Array<f64, D>> {
        Ok(shaped_like(self.run(Job::Hvp, &[x.view().into_dyn(), v.view().into_dyn()])?, x))
    }

    /// ∂f/∂x, whose shape is that of f(x) followed by that of `x`.
    pub fn jacobian<D: Dimension>(&self, x: &ArrayRef<f64, D>) -> Result<ArrayD<f64>> {
        self.run(Job::Jacobian, &[x.view().into_dyn()])
    }

    /// ∇²f(x) as a matrix, over the entries of `x` in row-major order.
    pub fn hessian<D: Dimension>(&self, x: &ArrayRef<f64, D>) -> Result<Array2<f64>> {
        self.hessian_operator(x)?.to_dense()
    }

    /// ∇²f(x) as an operator on the entries of `x` in row-major order. Its products share one forward pass.
    pub fn hessian_operator<D: Dimension>(
        &self,
        x: &ArrayRef<f64, D>,
    ) -> Result<impl LinearOperator + use<D>> {
        validate::shape("point", x.shape(), self.input_shape())?;
        let plan = self.plan(Job::HeldHvp)?;
        let held = plan.hold(vec![x.as_standard_layout().into_owned().into_dyn().into_shared()])?;
        Ok(Hessian { held, dim: x.len(), flops: plan.flops() })
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({:?} -> {:?})", self.input_shape(), self.output_shape())
    }
}

struct Hessian {
    held: Held,
    dim: usize,
    flops: f64,
}

impl LinearOperator for Hessian {
    fn dim(&self) -> usize {
        self.dim
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        validate::shape("vector", v.shape(), &[self.dim()])?;
        Ok(self.apply_rows(&v.view().insert_axis(Axis(0)))?.remove_axis(Axis(0)))
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        self.held.run_rows(vectors)
    }

    fn product_flops(&self) -> f64 {
        self.flops
    }
}

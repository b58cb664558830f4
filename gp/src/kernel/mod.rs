//! Covariance functions, and their sums and products.

mod bound;
mod columns;
mod distance;
mod expression;
mod family;
mod period;
mod start;

use std::ops::{Add, Mul};
use std::sync::Arc;

use ad_core::ndarray::{Array1, Array2, ArrayRef2};
use ad_core::{Error, Result, Var, validate};
pub(crate) use bound::BoundKernel;
pub(crate) use distance::Route;
pub(crate) use family::{AMPLITUDE, Family};
pub(crate) use start::Scales;

use crate::data::{compute, ranges, transposed};
use crate::parameter::{Domain, Extent, Group, Hyperparameters, Parameter, Role, Values, setters};

/// A covariance function k(x, x′).
///
/// Below, σ² is the parameter `variance`, ℓ is `length_scale`, and r² = Σ_d (x_d − x′_d)² / ℓ_d². A fit takes the
/// starting value of any parameter that was not set from the data, with one length scale for each input column.
/// Outside a fit such a parameter is 1, or 0 if it may be negative.
///
/// Kernels combine with `+` and `*`, or are parsed from text. In a combination, a setter reaches every term by the
/// short name (`variance`) and one term by the full name (`rbf.variance`, then `rbf_2.variance`).
///
/// ```
/// use gp::Kernel;
///
/// let seasonal = Kernel::periodic().with("period", 1.0)?.fix("period")? * Kernel::matern32();
/// let kernel = Kernel::rbf() + seasonal;
/// assert_eq!(kernel.to_string(), "rbf+periodic*matern32");
/// # Ok::<(), gp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The expression in postfix order.
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Step {
    Term(Term),
    Combine(Operator),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operator {
    Sum,
    Product,
}

#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub family: Family,
    pub group: Group,
    /// The input columns that it reads, if not all of them.
    pub columns: Option<Vec<usize>>,
}

impl Kernel {
    fn of(family: Family) -> Self {
        let group = Group::new(family.name(), family.parameters());
        Self { steps: vec![Step::Term(Term { family, group, columns: None })] }
    }

    /// σ² exp(−r² / 2).
    pub fn rbf() -> Self {
        Self::of(Family::Rbf)
    }

    /// σ² exp(−r).
    pub fn matern12() -> Self {
        Self::of(Family::Matern12)
    }

    /// σ² (1 + s) exp(−s), with s = √3 r.
    pub fn matern32() -> Self {
        Self::of(Family::Matern32)
    }

    /// σ² (1 + s + s² / 3) exp(−s), with s = √5 r.
    pub fn matern52() -> Self {
        Self::of(Family::Matern52)
    }

    /// σ² (1 + r² / 2α)^−α, where α is `alpha`.
    pub fn rational_quadratic() -> Self {
        Self::of(Family::RationalQuadratic)
    }

    /// σ² exp(−2 Σ_d sin²(π (x_d − x′_d) / p_d) / ℓ_d²). A fit starts p, the `period`, at a periodogram's peak.
    pub fn periodic() -> Self {
        Self::of(Family::Periodic)
    }

    /// Σ_d σ_d² (x_d − c_d)(x′_d − c_d). The `offset` c is fixed, and a fit takes it to be the inputs' mean.
    pub fn linear() -> Self {
        Self::of(Family::Linear)
    }

    /// σ².
    pub fn constant() -> Self {
        Self::of(Family::Constant)
    }

    /// σ² between a row and itself, and zero between any two rows, even equal ones.
    pub fn white() -> Self {
        Self::of(Family::White)
    }

    /// xᵀF Fᵀx′, where `factor` holds the rows of a lower-triangular F. On the one-hot columns of some categories,
    /// F Fᵀ is the covariance between them.
    pub fn coregion() -> Self {
        Self::of(Family::Coregion)
    }

    /// σ² g(r²), for a `profile` g that acts on each entry of an array.
    ///
    /// ```
    /// let cauchy = gp::Kernel::stationary(|_, r2| (1.0 + r2).recip());
    /// ```
    pub fn stationary(profile: impl Fn(Hyperparameters, Var) -> Var + Send + Sync + 'static) -> Self {
        Self::of(Family::Stationary(Arc::new(profile)))
    }

    /// Any covariance function, written for one pair of input rows and batched by the engine.
    ///
    /// Unless one of its parameters is fixed, a fit rescales their starting values to the data's units. If none of
    /// them scales the whole kernel, the fit adds one that does, `fitted_amplitude`.
    ///
    /// ```
    /// use gp::{Domain, Kernel};
    ///
    /// let quadratic = Kernel::custom(|p, x, y| (p.get("bias") + x.dot(y)).square());
    /// let quadratic = quadratic.parameter("bias", Domain::Positive, &[1.0])?;
    /// # Ok::<(), gp::Error>(())
    /// ```
    pub fn custom(k: impl Fn(Hyperparameters, Var, Var) -> Var + Send + Sync + 'static) -> Self {
        Self::of(Family::Custom(Arc::new(k)))
    }

    /// Declares a parameter of a [`custom`](Self::custom) or [`stationary`](Self::stationary) kernel: a scalar if
    /// `start` has one value, and otherwise a vector.
    pub fn parameter(mut self, name: &str, domain: Domain, start: &[f64]) -> Result<Self> {
        match &mut self.steps[..] {
            [Step::Term(Term { family: Family::Custom(_) | Family::Stationary(_), group, .. })] => {
                group.declare(name, domain, start)?;
                Ok(self)
            }
            _ => Err(Error::invalid(name, "can be declared only on one custom or stationary kernel")),
        }
    }

    /// Makes the input columns share each length scale that is left to the data.
    pub fn isotropic(mut self) -> Self {
        let parameters = self.groups_mut().flat_map(|group| &mut group.parameters);
        parameters.filter(|p| p.role == Role::Length && !p.given).for_each(|p| p.extent = Extent::Scalar);
        self
    }

    setters!();

    /// k(aᵢ, bⱼ) for each row of `a` and each row of `b`.
    pub fn cross(&self, a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        validate::fits("the kernel matrix", &[a.nrows(), b.nrows()], "use fewer rows at a time")?;
        let (a, b) = (transposed("inputs", a, a.ncols())?, transposed("other inputs", b, a.ncols())?);
        self.check_columns(a.nrows())?;
        compute(|| self.bind(&self.constants(), &ranges(&a)).cross(Var::shared(a), Var::shared(b)))
    }

    /// The covariance of the rows of `x`. It differs from `cross(x, x)` only by a [`white`](Self::white) term.
    pub fn covariance(&self, x: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        validate::fits("the kernel matrix", &[x.nrows(), x.nrows()], "use `diagonal`, or fewer rows")?;
        let x = transposed("inputs", x, x.ncols())?;
        self.check_columns(x.nrows())?;
        compute(|| self.bind(&self.constants(), &ranges(&x)).covariance(Var::shared(x)))
    }

    /// The diagonal of [`covariance`](Self::covariance).
    pub fn diagonal(&self, x: &ArrayRef2<f64>) -> Result<Array1<f64>> {
        let x = transposed("inputs", x, x.ncols())?;
        self.check_columns(x.nrows())?;
        compute(|| self.bind(&self.constants(), &[]).diagonal(Var::shared(x)))
    }

    /// [`cross`](Self::cross) inside a trace: differentiable in the points, with the parameters as constants.
    pub fn cross_on_tape(&self, a: Var, b: Var) -> Var {
        let checked = match (&a.shape()[..], &b.shape()[..]) {
            (&[_, columns], &[_, others]) if columns == others => self.check_columns(columns),
            (a, b) => {
                Err(Error::invalid("inputs", format!("must be M × D and N × D, found {a:?} and {b:?}")))
            }
        };
        checked.map_or_else(Var::fail, |()| self.bind(&self.constants(), &[]).cross(a.t(), b.t()))
    }

    pub(crate) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.steps.iter().filter_map(|step| if let Step::Term(term) = step { Some(term) } else { None })
    }

    pub(crate) fn terms_mut(&mut self) -> impl Iterator<Item = &mut Term> {
        self.steps.iter_mut().filter_map(|step| if let Step::Term(term) = step { Some(term) } else { None })
    }

    pub(crate) fn term_mut(&mut self, index: usize) -> &mut Term {
        self.terms_mut().nth(index).expect("the index is that of a term")
    }

    /// One term, under the name that it has here.
    pub(crate) fn only(&self, index: usize) -> Self {
        Self { steps: self.terms().skip(index).take(1).cloned().map(Step::Term).collect() }
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &Group> {
        self.terms().map(|term| &term.group)
    }

    pub(crate) fn groups_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.terms_mut().map(|term| &mut term.group)
    }

    pub(crate) fn constants(&self) -> Values {
        Values::constants(self.groups())
    }

    /// Evaluates the expression, with the terms from left to right.
    pub(crate) fn fold<T>(
        &self,
        mut leaf: impl FnMut(&Term) -> T,
        combine: impl Fn(Operator, T, T) -> T,
    ) -> T {
        let mut stack = Vec::new();
        let pop = |stack: &mut Vec<T>| stack.pop().expect("steps are in postfix order");
        for step in &self.steps {
            let value = match step {
                Step::Term(term) => leaf(term),
                Step::Combine(operator) => {
                    let right = pop(&mut stack);
                    combine(*operator, pop(&mut stack), right)
                }
            };
            stack.push(value);
        }
        pop(&mut stack)
    }

    fn combine(mut self, operator: Operator, other: Self) -> Self {
        self.steps.extend(other.steps);
        self.steps.push(Step::Combine(operator));
        let mut counts = std::collections::HashMap::new();
        for Term { family, group, .. } in self.terms_mut() {
            let count = counts.entry(family.name()).and_modify(|count| *count += 1).or_insert(1);
            group.label =
                if *count == 1 { family.name().into() } else { format!("{}_{count}", family.name()) };
        }
        self
    }
}

impl Add for Kernel {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(Operator::Sum, other)
    }
}

impl Mul for Kernel {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.combine(Operator::Product, other)
    }
}

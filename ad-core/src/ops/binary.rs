//! Element-wise functions of two or three arrays, with NumPy's broadcasting.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Sub, SubAssign};

use super::{Batch, Call, Op, Primitive, sum_of};
use crate::tape::{Shape, Var, record, shape_error};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(strum::VariantNames, strum::IntoStaticStr))]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Maximum,
    Minimum,
    Less,
    LessEqual,
    Equal,
}

impl Primitive for Binary {
    fn name(&self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Div => "div",
            Self::Pow => "pow",
            Self::Maximum => "maximum",
            Self::Minimum => "minimum",
            Self::Less => "lt",
            Self::LessEqual => "le",
            Self::Equal => "equal",
        }
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        let (a, b, y, ta, tb) = (call.args[0], call.args[1], call.output, tangents[0], tangents[1]);
        let minus = |left: Option<Var>, right: Option<Var>| match (left, right) {
            (Some(left), Some(right)) => Some(left - right),
            _ => left.or_else(|| right.map(|right| -right)),
        };
        match self {
            Self::Add => sum_of([ta, tb]),
            Self::Sub => minus(ta, tb),
            Self::Mul => sum_of([ta.map(|t| t * b), tb.map(|t| a * t)]),
            Self::Div => minus(ta, tb.map(|t| t * y)).map(|t| t / b),
            // The guards give the limits of 0 · ∞: ∂a⁰/∂a = 0 and ∂0ᵇ/∂b = 0.
            Self::Pow => sum_of([
                ta.map(|t| t * (b * select(a.equal(0.0) * b.equal(0.0), 1.0, a).pow(b - 1.0))),
                tb.map(|t| t * (y * select(a.equal(0.0), 1.0, a).log())),
            ]),
            // A tie gives half to each side.
            Self::Maximum | Self::Minimum => {
                let share = |own: Var, other: Var| own.equal(y) * (1.0 - 0.5 * other.equal(y));
                sum_of([ta.map(|t| t * share(a, b)), tb.map(|t| t * share(b, a))])
            }
            Self::Less | Self::LessEqual | Self::Equal => None,
        }
    }

    fn transpose(&self, call: &Call, index: usize, cotangent: Var) -> Option<Var> {
        let shape = call.args[index].dims();
        let other = call.args[1 - index];
        match (self, index) {
            (Self::Add, _) | (Self::Sub, 0) => Some(cotangent.sum_to(&shape)),
            (Self::Sub, _) => Some(-cotangent.sum_to(&shape)),
            (Self::Mul, _) => Some((cotangent * other).sum_to(&shape)),
            (Self::Div, 0) => Some((cotangent / other).sum_to(&shape)),
            _ => None,
        }
    }

    fn batch(&self, batch: &Batch) -> Var {
        elementwise(*self, &[batch.broadcastable(0), batch.broadcastable(1)])
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Select;

impl Primitive for Select {
    fn name(&self) -> &'static str {
        "select"
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        tangents[1].or(tangents[2])?;
        let branch = |index: usize| tangents[index].unwrap_or_else(|| Var::scalar(0.0));
        Some(select(call.args[0], branch(1), branch(2)))
    }

    fn transpose(&self, call: &Call, index: usize, cotangent: Var) -> Option<Var> {
        let masked = match index {
            0 => return None,
            1 => select(call.args[0], cotangent, 0.0),
            _ => select(call.args[0], 0.0, cotangent),
        };
        Some(masked.sum_to(&call.args[index].dims()))
    }

    fn batch(&self, batch: &Batch) -> Var {
        select(batch.broadcastable(0), batch.broadcastable(1), batch.broadcastable(2))
    }
}

/// `if_true` where `condition` is not zero, and `if_false` elsewhere.
///
/// The untaken branch drops out of every derivative, even where it is infinite or NaN:
///
/// ```
/// use ad_core::{Function, ndarray::array, select};
///
/// let f = Function::trace([1], |x| select(x.gt(0.0), x.sqrt(), x).sum())?;
/// assert_eq!(f.grad(&array![-1.0])?, array![1.0]);
/// # Ok::<(), ad_core::Error>(())
/// ```
#[track_caller]
pub fn select(condition: Var, if_true: impl Into<Var>, if_false: impl Into<Var>) -> Var {
    elementwise(Select, &[condition, if_true.into(), if_false.into()])
}

/// The shape that both broadcast to, by NumPy's rule.
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from_slice(long);
    for (length, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *length == 1 {
            *length = other;
        } else if other != 1 && other != *length {
            return None;
        }
    }
    Some(shape)
}

#[track_caller]
fn elementwise(primitive: impl Into<Op>, args: &[Var]) -> Var {
    let op = primitive.into();
    let mut shape = Shape::new();
    for arg in args {
        let other = arg.dims();
        match broadcast_shapes(&shape, &other) {
            Some(both) => shape = both,
            None => {
                return shape_error(op.name(), format!("shapes {shape:?} and {other:?} do not broadcast"));
            }
        }
    }
    record(op, args, &shape)
}

/// Element-wise functions of two arrays. A comparison gives 1 or 0, or NaN if either side is NaN.
impl Var {
    /// xʸ with a variable exponent. For a constant one, use [`powf`](Self::powf).
    #[track_caller]
    pub fn pow(self, exponent: Var) -> Self {
        elementwise(Binary::Pow, &[self, exponent])
    }

    /// The larger of the two. At a tie each has derivative ½.
    #[track_caller]
    pub fn maximum(self, other: impl Into<Var>) -> Self {
        elementwise(Binary::Maximum, &[self, other.into()])
    }

    /// The smaller of the two. At a tie each has derivative ½.
    #[track_caller]
    pub fn minimum(self, other: impl Into<Var>) -> Self {
        elementwise(Binary::Minimum, &[self, other.into()])
    }

    /// x < y.
    #[track_caller]
    pub fn lt(self, other: impl Into<Var>) -> Self {
        elementwise(Binary::Less, &[self, other.into()])
    }

    /// x ≤ y.
    #[track_caller]
    pub fn le(self, other: impl Into<Var>) -> Self {
        elementwise(Binary::LessEqual, &[self, other.into()])
    }

    /// x > y.
    #[track_caller]
    pub fn gt(self, other: impl Into<Var>) -> Self {
        other.into().lt(self)
    }

    /// x ≥ y.
    #[track_caller]
    pub fn ge(self, other: impl Into<Var>) -> Self {
        other.into().le(self)
    }

    /// x = y.
    #[track_caller]
    pub fn equal(self, other: impl Into<Var>) -> Self {
        elementwise(Binary::Equal, &[self, other.into()])
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $assign:ident $assign_method:ident;)*) => {$(
        impl<T: Into<Var>> $operator<T> for Var {
            type Output = Var;

            #[track_caller]
            fn $method(self, other: T) -> Var {
                elementwise(Binary::$operator, &[self, other.into()])
            }
        }

        impl $operator<Var> for f64 {
            type Output = Var;

            #[track_caller]
            fn $method(self, other: Var) -> Var {
                Var::scalar(self).$method(other)
            }
        }

        impl<T: Into<Var>> $assign<T> for Var {
            #[track_caller]
            fn $assign_method(&mut self, other: T) {
                *self = (*self).$method(other);
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign;
    Sub sub SubAssign sub_assign;
    Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign;
}

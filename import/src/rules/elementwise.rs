//! Arithmetic, elementary functions, comparisons and logic.

use std::f64::consts::{LOG2_E, LOG10_E, PI};

use ad_core::{Var, custom_jvp, select};

use super::Rule::{Binary, One, Unary};
use super::{Call, Table, refuse, scaled, truth};
use crate::archive::{Dtype, Kind};

pub(super) const RULES: Table = &[
    ("add", One(add)),
    ("sub", One(|c| c.x() - scaled(c.y(), c.number("alpha", 1.0)))),
    ("rsub", One(|c| c.y() - scaled(c.x(), c.number("alpha", 1.0)))),
    ("mul", Binary(|x, y| x * y)),
    ("div true_divide", One(divide)),
    ("floor_divide", Binary(|x, y| (x / y).floor())),
    ("remainder", Binary(|x, y| x - y * (x / y).floor())),
    ("fmod", Binary(|x, y| x - y * trunc(x / y))),
    ("pow", One(power)),
    ("maximum", Binary(|x, y| x.maximum(y))),
    ("minimum", Binary(|x, y| x.minimum(y))),
    ("clamp clip clamp_min clamp_max", One(clamp)),
    ("neg", Unary(|x| -x)),
    ("abs", Unary(Var::abs)),
    ("sign sgn", Unary(Var::sign)),
    ("floor", Unary(Var::floor)),
    ("ceil", Unary(|x| -(-x).floor())),
    ("trunc", Unary(trunc)),
    ("round", One(|c| rounded(c.x(), 10f64.powf(c.number("decimals", 0.0))))),
    ("reciprocal", Unary(Var::recip)),
    ("square", Unary(Var::square)),
    ("sqrt", Unary(Var::sqrt)),
    ("rsqrt", Unary(|x| x.sqrt().recip())),
    ("exp", Unary(Var::exp)),
    ("expm1", Unary(Var::expm1)),
    ("log", Unary(Var::log)),
    ("log1p", Unary(Var::log1p)),
    ("log2", Unary(|x| x.log() * LOG2_E)),
    ("log10", Unary(|x| x.log() * LOG10_E)),
    ("logaddexp", Binary(log_add_exp)),
    ("xlogy", Binary(|x, y| x * select(x.equal(0.0) * y.le(0.0), 1.0, y).log())),
    ("erf", Unary(Var::erf)),
    ("erfc", Unary(Var::erfc)),
    ("lgamma", Unary(Var::lgamma)),
    ("special_log_ndtr", Unary(Var::log_normal_cdf)),
    ("sin", Unary(Var::sin)),
    ("cos", Unary(Var::cos)),
    ("tan", Unary(|x| x.map("tan", f64::tan, |_, y| 1.0 + y.square()))),
    ("asin", Unary(|x| x.map("asin", f64::asin, |x, _| one_minus_square(x).sqrt().recip()))),
    ("acos", Unary(|x| x.map("acos", f64::acos, |x, _| -one_minus_square(x).sqrt().recip()))),
    ("atan", Unary(Var::atan)),
    ("atan2", Binary(atan2)),
    ("sinh", Unary(sinh)),
    ("cosh", Unary(cosh)),
    ("tanh", Unary(Var::tanh)),
    ("asinh", Unary(|x| x.map("asinh", f64::asinh, |x, _| (1.0 + x.square()).sqrt().recip()))),
    ("acosh", Unary(|x| x.map("acosh", f64::acosh, |x, _| (-one_minus_square(x)).sqrt().recip()))),
    ("atanh", Unary(|x| 0.5 * (x.log1p() - (-x).log1p()))),
    ("eq", Binary(|x, y| x.equal(y))),
    ("ne", Binary(|x, y| 1.0 - x.equal(y))),
    ("lt", Binary(|x, y| x.lt(y))),
    ("le", Binary(|x, y| x.le(y))),
    ("gt", Binary(|x, y| x.gt(y))),
    ("ge", Binary(|x, y| x.ge(y))),
    ("isnan", Unary(|x| stepwise(x, |x| x.is_nan().into()))),
    ("isinf", Unary(|x| stepwise(x, |x| x.is_infinite().into()))),
    ("isfinite", Unary(|x| stepwise(x, |x| x.is_finite().into()))),
    ("where", One(|c| select(c.x(), c.y(), c.var("other")))),
    ("masked_fill", One(|c| select(c.var("mask"), c.cast("value"), c.x()))),
    ("logical_not", Unary(|x| x.equal(0.0))),
    ("logical_and", Binary(|x, y| truth(x) * truth(y))),
    ("logical_or", Binary(|x, y| truth(x).maximum(truth(y)))),
    ("logical_xor", Binary(|x, y| (truth(x) - truth(y)).abs())),
    ("bitwise_not", One(|c| all_bits(c) - c.x())),
    ("bitwise_and __and__", One(common_bits)),
    ("bitwise_or __or__", One(|c| c.x() + c.y() - common_bits(c))),
    ("bitwise_xor __xor__", One(|c| c.x() + c.y() - 2.0 * common_bits(c))),
];

fn add(c: &Call) -> Var {
    let sum = c.x() + scaled(c.y(), c.number("alpha", 1.0));
    if c.gives(Kind::Boolean) { truth(sum) } else { sum }
}

fn divide(c: &Call) -> Var {
    let quotient = c.x() / c.y();
    match c.text("rounding_mode") {
        None => quotient,
        Some("floor") => quotient.floor(),
        Some("trunc") => trunc(quotient),
        Some(other) => refuse(format!("the rounding mode {other:?} is not known")),
    }
}

fn power(c: &Call) -> Var {
    let power = c.constant("exponent").map_or_else(|| c.x().pow(c.y()), |exponent| c.x().powf(exponent));
    if c.gives(Kind::Integer) { trunc(power) } else { power }
}

/// At a bound that is a number the derivative is 0. A bound that is a tensor takes half of it, unless both are equal.
fn clamp(c: &Call) -> Var {
    let (x, low, high) = (c.x(), c.optional("min"), c.optional("max"));
    if c.meta("min").or(c.meta("max")).is_none() {
        let x = low.map_or(x, |low| select(x.le(low), low, x));
        return high.map_or(x, |high| select(x.ge(high), high, x));
    }
    let shared = high.into_iter().fold(low.into_iter().fold(x, Var::maximum), Var::minimum);
    let Some((low, high)) = low.zip(high) else { return shared };
    select(low.equal(high), select(x.lt(low), low, select(x.gt(high), high, x)), shared)
}

/// A function that is constant between its jumps.
fn stepwise(x: Var, value: fn(f64) -> f64) -> Var {
    x.stop_gradient().map("step", value, |_, _| Var::scalar(0.0))
}

pub(super) fn trunc(x: Var) -> Var {
    x.sign() * x.abs().floor()
}

/// To the nearest multiple of 1 / `parts`, with ties to even.
pub(super) fn rounded(x: Var, parts: f64) -> Var {
    stepwise(x * parts, f64::round_ties_even) / parts
}

fn one_minus_square(x: Var) -> Var {
    (1.0 - x) * (1.0 + x)
}

fn sinh(x: Var) -> Var {
    x.map("sinh", f64::sinh, |x, _| cosh(x))
}

fn cosh(x: Var) -> Var {
    x.map("cosh", f64::cosh, |x, _| sinh(x))
}

fn log_add_exp(x: Var, y: Var) -> Var {
    let shape = (x + y).shape();
    ad_core::stack(&[x.broadcast_to(&shape), y.broadcast_to(&shape)], 0).logsumexp_axis(0)
}

fn atan2(y: Var, x: Var) -> Var {
    let angle = |[y, x]: [Var; 2]| {
        let right = select(y, (y / x.abs()).atan(), 0.0);
        select(x.lt(0.0), select(y.lt(0.0), -PI, PI) - right, right)
    };
    custom_jvp([y, x], angle, |[y, x], _, [dy, dx]| {
        let square = x.square() + y.square();
        (x * dy - y * dx) / select(square.gt(0.0), square, 1.0)
    })
}

/// The number whose bits are all set.
fn all_bits(c: &Call) -> f64 {
    match c.result().map(|meta| meta.dtype) {
        Some(Dtype::BYTE) => 255.0,
        _ if c.gives(Kind::Boolean) => 1.0,
        _ => -1.0,
    }
}

/// x & y in two's complement, for whole numbers below 2⁵² in size.
fn common_bits(c: &Call) -> Var {
    const BITS: usize = 52;
    if c.gives(Kind::Boolean) {
        return c.x() * c.y();
    }
    let worth = Var::scalar(2.0).pow(Var::arange(BITS));
    let bits = |x: Var| {
        let shifted = (x.insert_axis(x.ndim()) / worth).floor();
        shifted - 2.0 * (0.5 * shifted).floor()
    };
    // A negative result is counted by its clear bits, which are few, so single precision holds it too.
    let (both, negative) = (bits(c.x()) * bits(c.y()), c.x().lt(0.0) * c.y().lt(0.0));
    let total = |bits: Var| (bits * worth).sum_axis(negative.ndim());
    select(negative, -1.0 - total(1.0 - both), total(both))
}

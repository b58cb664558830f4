//! The value of each element-wise primitive, over one block.

use super::{math, special};
use crate::ops::{Binary, Unary};

/// An argument of a binary operation.
#[derive(Clone, Copy)]
pub(super) enum Block<'a> {
    Each(&'a [f64]),
    All(f64),
}

// Macros and not closures, because an expression is vectorised only if it is inlined into its loop.
macro_rules! each {
    ($output:ident, $input:expr, |$x:ident| $value:expr) => {
        for (y, &$x) in $output.iter_mut().zip($input) {
            *y = $value;
        }
    };
}

#[inline(always)]
pub(super) fn unary(op: &Unary, input: &[f64], output: &mut [f64]) {
    match op {
        Unary::Neg => each!(output, input, |x| -x),
        Unary::Square => each!(output, input, |x| x * x),
        Unary::Sqrt => each!(output, input, |x| x.sqrt()),
        Unary::Power(bits) => power(f64::from_bits(*bits), input, output),
        Unary::Exp => each!(output, input, |x| math::exp(x)),
        Unary::Expm1 => each!(output, input, |x| math::expm1(x)),
        Unary::Log => each!(output, input, |x| math::log(x)),
        Unary::Log1p => each!(output, input, |x| math::log1p(x)),
        Unary::Sin | Unary::Cos => {
            let quarters = u64::from(*op == Unary::Cos);
            each!(output, input, |x| math::sine(x, quarters));
            if input.iter().fold(false, |any, x| any | (x.abs() > math::SINE_LIMIT)) {
                for (y, x) in output.iter_mut().zip(input).filter(|(_, x)| x.abs() > math::SINE_LIMIT) {
                    *y = if quarters == 0 { x.sin() } else { x.cos() };
                }
            }
        }
        Unary::Atan => each!(output, input, |x| x.atan()),
        Unary::Tanh => each!(output, input, |x| math::tanh(x)),
        Unary::Sigmoid => each!(output, input, |x| math::sigmoid(x)),
        Unary::Softplus => each!(output, input, |x| math::softplus(x)),
        Unary::Relu => each!(output, input, |x| math::relu(x)),
        Unary::Abs => each!(output, input, |x| x.abs()),
        Unary::Sign => each!(output, input, |x| math::sign(x)),
        Unary::Erf => each!(output, input, |x| libm::erf(x)),
        Unary::LogNormalCdf => each!(output, input, |x| special::log_normal_cdf(x)),
        Unary::Lgamma => each!(output, input, |x| libm::lgamma(x)),
        Unary::Polygamma(order) => each!(output, input, |x| special::polygamma(*order, x)),
        Unary::Classify => {
            each!(output, input, |x| f64::from(u8::from(!x.is_finite()) + u8::from(x.is_nan())))
        }
        Unary::Map(map) => each!(output, input, |x| (map.0.value)(x)),
    }
}

/// Small whole powers go by repeated multiplication, which is vectorised.
#[inline(always)]
fn power(exponent: f64, input: &[f64], output: &mut [f64]) {
    if exponent.fract() != 0.0 || !(1.0..=8.0).contains(&exponent.abs()) {
        return each!(output, input, |x| x.powf(exponent));
    }
    output.copy_from_slice(input);
    for _ in 1..exponent.abs() as u32 {
        output.iter_mut().zip(input).for_each(|(y, x)| *y *= x);
    }
    if exponent < 0.0 {
        output.iter_mut().for_each(|y| *y = 1.0 / *y);
    }
}

#[inline(always)]
pub(super) fn binary(op: Binary, left: Block, right: Block, output: &mut [f64]) {
    macro_rules! pairs {
        (|$a:ident, $b:ident| $value:expr) => {
            match (left, right) {
                (Block::Each(left), Block::Each(right)) => {
                    for ((y, &$a), &$b) in output.iter_mut().zip(left).zip(right) {
                        *y = $value;
                    }
                }
                (Block::Each(left), Block::All($b)) => each!(output, left, |$a| $value),
                (Block::All($a), Block::Each(right)) => each!(output, right, |$b| $value),
                (Block::All($a), Block::All($b)) => output.fill($value),
            }
        };
    }
    match op {
        Binary::Add => pairs!(|a, b| a + b),
        Binary::Sub => pairs!(|a, b| a - b),
        Binary::Mul => pairs!(|a, b| a * b),
        Binary::Div => pairs!(|a, b| a / b),
        Binary::Pow => pairs!(|a, b| a.powf(b)),
        Binary::Maximum => pairs!(|a, b| math::maximum(a, b)),
        Binary::Minimum => pairs!(|a, b| -math::maximum(-a, -b)),
        Binary::Less => pairs!(|a, b| math::indicator(a < b, a, b)),
        Binary::LessEqual => pairs!(|a, b| math::indicator(a <= b, a, b)),
        Binary::Equal => pairs!(|a, b| math::indicator(a == b, a, b)),
    }
}

#[inline(always)]
pub(super) fn select(condition: &[f64], if_true: &[f64], if_false: &[f64], output: &mut [f64]) {
    for (((y, &condition), &a), &b) in output.iter_mut().zip(condition).zip(if_true).zip(if_false) {
        let chosen = if condition == 0.0 { b } else { a };
        *y = if condition.is_nan() { condition } else { chosen };
    }
}

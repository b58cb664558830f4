//! The value of each element-wise primitive, over one block.

use super::blocks::Rows;
use super::{inlined, math, special};
use crate::ops::{Binary, Unary};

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
        Unary::TanhSlope => each!(output, input, |x| math::tanh_slope(x)),
        Unary::Sigmoid => each!(output, input, |x| math::sigmoid(x)),
        Unary::Softplus => each!(output, input, |x| math::softplus(x)),
        Unary::Relu => each!(output, input, |x| math::relu(x)),
        Unary::Abs => each!(output, input, |x| x.abs()),
        Unary::Sign => each!(output, input, |x| math::sign(x)),
        Unary::Floor => each!(output, input, |x| x.floor()),
        Unary::Erf => each!(output, input, |x| math::erf(x)),
        Unary::Erfc => each!(output, input, |x| math::erfc(x)),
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

/// One row after another, each of `width` entries.
///
/// # Safety
/// The arguments have as many rows as `output`, which they do not overlap.
#[inline(always)]
pub(super) unsafe fn binary(op: Binary, [left, right]: [Rows; 2], width: usize, output: &mut [f64]) {
    macro_rules! rows {
        (|$a:ident, $b:ident| $value:expr, $left_step:literal, $right_step:literal) => {{
            let (mut x, mut y, mut rest) = (left.first, right.first, &mut *output);
            while let Some((row, later)) = rest.split_at_mut_checked(width) {
                // SAFETY: the caller's promise.
                unsafe {
                    row_of::<$left_step, $right_step>(
                        x,
                        y,
                        row,
                        #[inline(always)]
                        |$a, $b| $value,
                    )
                };
                (x, y, rest) = (x.wrapping_add(left.step), y.wrapping_add(right.step), later);
            }
        }};
    }
    macro_rules! pairs {
        (|$a:ident, $b:ident| $value:expr) => {
            match (left.repeats, right.repeats) {
                (false, false) => rows!(|$a, $b| $value, 1, 1),
                (false, true) => rows!(|$a, $b| $value, 1, 0),
                (true, false) => rows!(|$a, $b| $value, 0, 1),
                (true, true) => rows!(|$a, $b| $value, 0, 0),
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

/// Eight entries at a time, written out, since the compiler's own unrolling leaves short rows to scalar code.
///
/// # Safety
/// Each argument has an entry for each of `row`'s, at its stride `A` or `B`.
#[inline(always)]
unsafe fn row_of<const A: usize, const B: usize>(
    a: *const f64,
    b: *const f64,
    row: &mut [f64],
    op: impl Fn(f64, f64) -> f64,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let (first_a, first_b, len) = (*a, *b, row.len());
        let at = inlined(
            #[inline(always)]
            |i: usize| op(if A == 0 { first_a } else { *a.add(i) }, if B == 0 { first_b } else { *b.add(i) }),
        );
        if len < 8 {
            return row.iter_mut().enumerate().for_each(|(i, y)| *y = at(i));
        }
        let output = row.as_mut_ptr();
        let eight = inlined(
            #[inline(always)]
            |i: usize| {
                let values =
                    [at(i), at(i + 1), at(i + 2), at(i + 3), at(i + 4), at(i + 5), at(i + 6), at(i + 7)];
                output.add(i).cast::<[f64; 8]>().write(values);
            },
        );
        let mut start = 0;
        while start + 8 < len {
            eight(start);
            start += 8;
        }
        // The last eight may overlap those before them, which are then written twice with the same values.
        eight(len - 8);
    }
}

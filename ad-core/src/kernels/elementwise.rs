//! The value of each element-wise primitive, over one block.

use std::mem::MaybeUninit;

use super::blocks::Rows;
use super::{inlined, math, special};
use crate::hardware::Real;
use crate::ops::{Binary, Unary};

#[inline(always)]
pub(super) fn unary<T: Real>(op: &Unary, input: &[T], output: &mut [MaybeUninit<T>]) {
    // Macros and not closures, because an expression is vectorised only if it is inlined into its loop.
    macro_rules! each {
        (|$x:ident| $value:expr) => {
            for (y, &$x) in output.iter_mut().zip(input) {
                y.write($value);
            }
        };
    }
    macro_rules! in_double {
        (|$x:ident| $value:expr) => {
            each!(|x| T::of(match x.wide() {
                $x => $value,
            }))
        };
    }
    match op {
        Unary::Neg => each!(|x| -x),
        Unary::Square => each!(|x| x * x),
        Unary::Sqrt => each!(|x| x.sqrt()),
        // Small whole powers go by repeated multiplication, which is vectorised.
        Unary::Power(bits) => match f64::from_bits(*bits) {
            power if power.fract() != 0.0 || power.abs() > 8.0 => in_double!(|x| x.powf(power)),
            power if power < 0.0 => each!(|x| T::of(1.0) / small_power(x, -power as u32)),
            power => each!(|x| small_power(x, power as u32)),
        },
        Unary::Exp => each!(|x| math::exp(x)),
        Unary::Expm1 => in_double!(|x| math::expm1(x)),
        Unary::Log => in_double!(|x| math::log(x)),
        Unary::Log1p => in_double!(|x| math::log1p(x)),
        Unary::Sin | Unary::Cos => {
            let quarters = u64::from(*op == Unary::Cos);
            in_double!(|x| math::sine(x, quarters));
            let is_far = |x: &T| x.abs() > T::of(math::SINE_LIMIT);
            if input.iter().fold(false, |any, x| any | is_far(x)) {
                for (y, x) in output.iter_mut().zip(input).filter(|(_, x)| is_far(x)) {
                    y.write(if quarters == 0 { x.sin() } else { x.cos() });
                }
            }
        }
        Unary::Atan => each!(|x| x.atan()),
        Unary::Tanh => each!(|x| math::tanh_and_slope(x)[0]),
        Unary::TanhSlope => each!(|x| math::tanh_and_slope(x)[1]),
        Unary::Sigmoid => each!(|x| math::sigmoid(x)),
        Unary::Softplus => in_double!(|x| math::softplus(x)),
        Unary::Relu => each!(|x| math::relu(x)),
        Unary::Abs => each!(|x| x.abs()),
        Unary::Sign => each!(|x| math::sign(x)),
        Unary::Floor => each!(|x| x.floor()),
        Unary::Erf => in_double!(|x| math::erf(x)),
        Unary::Erfc => each!(|x| math::erfc(x)),
        Unary::LogNormalCdf => in_double!(|x| special::log_normal_cdf(x)),
        Unary::Lgamma => in_double!(|x| libm::lgamma(x)),
        Unary::Polygamma(order) => in_double!(|x| special::polygamma(*order, x)),
        Unary::Classify => in_double!(|x| f64::from(u8::from(!x.is_finite()) + u8::from(x.is_nan()))),
        Unary::Map(map) => in_double!(|x| (map.0.value)(x)),
    }
}

#[inline(always)]
pub(super) fn tanh_and_slope<T: Real>(
    input: &[T],
    values: &mut [MaybeUninit<T>],
    slopes: &mut [MaybeUninit<T>],
) {
    for ((&x, value), slope) in input.iter().zip(values).zip(slopes) {
        let both = math::tanh_and_slope(x);
        (*value, *slope) = (MaybeUninit::new(both[0]), MaybeUninit::new(both[1]));
    }
}

/// xⁿ for n below 16, by squaring.
#[inline(always)]
fn small_power<T: Real>(mut x: T, n: u32) -> T {
    let mut product = T::of(1.0);
    for bit in 0..4 {
        product *= if n >> bit & 1 == 1 { x } else { T::of(1.0) };
        x = x * x;
    }
    product
}

/// Functions of three numbers. A product and a sum are rounded twice, as the two operations would be.
#[derive(Clone, Copy)]
pub(super) enum Ternary {
    Select,
    /// ab + c.
    ProductPlus,
    /// ab − c.
    ProductMinus,
    /// c − ab.
    MinusProduct,
}

/// Calls [`row_of`] on one row after another, each of `width` entries.
macro_rules! rows {
    ($args:ident, $width:ident, $output:ident, [$($step:literal),*], $op:expr) => {{
        let (mut starts, mut rest) = ($args.map(|arg| arg.first), &mut *$output);
        while let Some((row, later)) = rest.split_at_mut_checked($width) {
            row_of::<T, $($step),*>(starts, row, $op);
            starts.iter_mut().zip(&$args).for_each(|(start, arg)| *start = start.wrapping_add(arg.step));
            rest = later;
        }
    }};
}

/// # Safety
/// The arguments have as many rows of `width` entries as `output`, which they do not overlap.
#[inline(always)]
pub(super) unsafe fn binary<T: Real>(
    op: Binary,
    [left, right]: [Rows<T>; 2],
    width: usize,
    output: &mut [MaybeUninit<T>],
) {
    let args = [left, right, right];
    macro_rules! pairs {
        (|$a:ident, $b:ident| $value:expr) => {{
            let op = inlined(
                #[inline(always)]
                |$a: T, $b: T, _| $value,
            );
            // SAFETY: the caller's promise.
            unsafe {
                match (left.repeats, right.repeats) {
                    (false, false) => rows!(args, width, output, [1, 1, 0], op),
                    (false, true) => rows!(args, width, output, [1, 0, 0], op),
                    (true, false) => rows!(args, width, output, [0, 1, 0], op),
                    (true, true) => rows!(args, width, output, [0, 0, 0], op),
                }
            }
        }};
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

/// # Safety
/// As for [`binary`], and the first argument does not repeat along a row.
#[inline(always)]
pub(super) unsafe fn ternary<T: Real>(
    op: Ternary,
    args: [Rows<T>; 3],
    width: usize,
    output: &mut [MaybeUninit<T>],
) {
    macro_rules! triples {
        (|$a:ident, $b:ident, $c:ident| $value:expr) => {{
            let op = inlined(
                #[inline(always)]
                |$a: T, $b: T, $c: T| $value,
            );
            // SAFETY: the caller's promise.
            unsafe {
                match (args[1].repeats, args[2].repeats) {
                    (false, false) => rows!(args, width, output, [1, 1, 1], op),
                    (false, true) => rows!(args, width, output, [1, 1, 0], op),
                    (true, false) => rows!(args, width, output, [1, 0, 1], op),
                    (true, true) => rows!(args, width, output, [1, 0, 0], op),
                }
            }
        }};
    }
    match op {
        Ternary::Select => triples!(|condition, a, b| math::select(condition, a, b)),
        Ternary::ProductPlus => triples!(|a, b, c| a * b + c),
        Ternary::ProductMinus => triples!(|a, b, c| a * b - c),
        Ternary::MinusProduct => triples!(|a, b, c| c - a * b),
    }
}

/// A cache line at a time, written out, since the compiler's own unrolling leaves short rows to scalar code.
///
/// # Safety
/// Each argument has an entry for each of `row`'s, at its stride `A`, `B` or `C`.
#[inline(always)]
unsafe fn row_of<T: Real, const A: usize, const B: usize, const C: usize>(
    [a, b, c]: [*const T; 3],
    row: &mut [MaybeUninit<T>],
    op: impl Fn(T, T, T) -> T,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let (first, len, line) = ([*a, *b, *c], row.len(), 64 / size_of::<T>());
        let at = inlined(
            #[inline(always)]
            |i: usize| {
                let x = if A == 0 { first[0] } else { *a.add(i) };
                op(x, if B == 0 { first[1] } else { *b.add(i) }, if C == 0 { first[2] } else { *c.add(i) })
            },
        );
        if len < line {
            return row.iter_mut().enumerate().for_each(|(i, y)| _ = y.write(at(i)));
        }
        let output = row.as_mut_ptr();
        let eight = inlined(
            #[inline(always)]
            |i: usize| [at(i), at(i + 1), at(i + 2), at(i + 3), at(i + 4), at(i + 5), at(i + 6), at(i + 7)],
        );
        let write_line = inlined(
            #[inline(always)]
            |i: usize| match T::SINGLE {
                true => output.add(i).cast::<[[T; 8]; 2]>().write([eight(i), eight(i + 8)]),
                false => output.add(i).cast::<[T; 8]>().write(eight(i)),
            },
        );
        let mut start = 0;
        while start + line < len {
            write_line(start);
            start += line;
        }
        // The last line may overlap the one before it, which is then written twice with the same values.
        write_line(len - line);
    }
}

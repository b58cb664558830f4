//! Elementary functions without branches or tables, so that a loop over them compiles to vector code.
//!
//! Each reduces its argument to a short interval and evaluates a polynomial there. The tests bound their errors.
//! Those that activations need are written for both precisions, and the others are rounded from `f64`.

use std::f64::consts::{FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, LOG2_E, SQRT_2};

use crate::hardware::Real;

const ROUND: f64 = f64::ROUND;
/// ln 2 − `LN_2`.
const LN_2_LOW: f64 = 2.319_046_813_846_299_6e-17;

/// Σ c[i] xⁱ, as two interleaved chains, which halves the latency of Horner's rule.
#[inline(always)]
pub(super) fn polynomial<T: Real>(x: T, c: &[f64]) -> T {
    let (square, mut index) = (x * x, c.len() - 2);
    let (mut first, mut second) = (T::of(c[index + 1]), T::of(c[index]));
    while index > 0 {
        index -= 1;
        (first, second) = (second, first.mul_add(square, T::of(c[index])));
    }
    first.mul_add(x, second)
}

/// signⁱ / (first + step · i)! for each i.
const fn reciprocal_factorials<const N: usize>(first: usize, step: usize, sign: f64) -> [f64; N] {
    let (mut terms, mut factorial, mut reached, mut power, mut i) = ([0.0; N], 1.0, 0, 1.0, 0);
    while i < N {
        while reached < first + step * i {
            reached += 1;
            factorial *= reached as f64;
        }
        terms[i] = power / factorial;
        power *= sign;
        i += 1;
    }
    terms
}

/// Clamps, and keeps NaN.
#[inline(always)]
fn clamp<T: Real>(x: T, low: f64, high: f64) -> T {
    let x = if x < T::of(low) { T::of(low) } else { x };
    if x > T::of(high) { T::of(high) } else { x }
}

/// (k + `ROUND`, eʳ − 1), where x = k ln 2 + r and |r| ≤ ½ ln 2.
#[inline(always)]
fn reduce_exponential<T: Real>(x: T) -> (T, T) {
    /// The polynomial through (eʳ − 1 − r) / r² at the Chebyshev points of that interval.
    #[rustfmt::skip]
    const SERIES: [f64; 10] = [
        0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062,
        0.0013888888917213717, 0.00019841269863053618, 2.4801521295954376e-5, 2.7557268459997064e-6,
        2.7620088445409746e-7, 2.510038549551032e-8,
    ];
    let rounded = x.mul_add(T::of(LOG2_E), T::ROUND);
    let (k, high) = (rounded - T::ROUND, T::of(LN_2));
    let r = k.mul_add(T::of(high.wide() - LN_2 - LN_2_LOW), k.mul_add(-high, x));
    (rounded, (r * r).mul_add(polynomial(r, &SERIES[..if T::SINGLE { 6 } else { 10 }]), r))
}

#[inline(always)]
pub(super) fn exp<T: Real>(x: T) -> T {
    let limit = if T::SINGLE { 105.0 } else { 746.0 };
    let (rounded, series) = reduce_exponential(clamp(x, -limit, limit));
    // 2ᵏ in two halves, so that overflow and gradual underflow come out right.
    let half = (rounded - T::ROUND).mul_add(T::of(0.5), T::ROUND);
    let scale = T::power_of_two(half);
    series.mul_add(scale, scale) * T::power_of_two(rounded - (half - T::ROUND))
}

#[inline(always)]
pub(super) fn expm1(x: f64) -> f64 {
    let (rounded, series) = reduce_exponential(clamp(x, -40.0, 710.0));
    let half = f64::power_of_two(rounded - 1.0);
    if x.abs() < 1e-300 { x } else { 2.0 * series.mul_add(half, half - 0.5) }
}

/// tanh x and sech² x, from one exponential and one division. A slope too small for a normal number is zero.
#[inline(always)]
pub(super) fn tanh_and_slope<T: Real>(x: T) -> [T; 2] {
    let (exponent, least) = (T::of(-2.0) * x.abs(), if T::SINGLE { -87.5 } else { -708.5 });
    let (rounded, series) = reduce_exponential(clamp(exponent, least, f64::INFINITY));
    let scale = if exponent < T::of(least) { T::of(0.0) } else { T::power_of_two(rounded) };
    let (small, less_one) = (series.mul_add(scale, scale), series.mul_add(scale, scale - T::of(1.0)));
    let quotient = T::of(1.0) / (T::of(1.0) + small);
    [(less_one * quotient).copysign(x), T::of(4.0) * small * quotient * quotient]
}

#[inline(always)]
pub(super) fn sigmoid<T: Real>(x: T) -> T {
    let small = exp(-x.abs());
    (if x >= T::of(0.0) { T::of(1.0) } else { small }) / (T::of(1.0) + small)
}

/// log x = k ln 2 + 2 atanh s, where x = 2ᵏ (1 + f), s = f / (2 + f) and 1 + f is within √2 of 1.
#[inline(always)]
pub(super) fn log(x: f64) -> f64 {
    const SERIES: [f64; 10] = {
        let (mut terms, mut i) = ([0.0; 10], 0);
        while i < 10 {
            terms[i] = 2.0 / (2 * i + 3) as f64;
            i += 1;
        }
        terms
    };
    const LIFT: f64 = (1u64 << 54) as f64;
    let subnormal = x < f64::MIN_POSITIVE;
    let bits = if subnormal { x * LIFT } else { x }.to_bits();
    let exponent = bits.wrapping_add(1f64.to_bits() - (0.5 * SQRT_2).to_bits()) >> 52;
    let k =
        f64::from_bits(ROUND.to_bits() | exponent) - if subnormal { ROUND + 1077.0 } else { ROUND + 1023.0 };
    let f = f64::from_bits(bits.wrapping_sub(exponent.wrapping_sub(1023) << 52)) - 1.0;
    let s = f / (2.0 + f);
    let rest = s * (s * s).mul_add(polynomial(s * s, &SERIES), -f);
    let finite = k.mul_add(LN_2, f + k.mul_add(LN_2_LOW, rest));
    let special = if x == 0.0 { f64::NEG_INFINITY } else { f64::NAN };
    let positive = if x == f64::INFINITY { x } else { finite };
    if x > 0.0 { positive } else { special }
}

#[inline(always)]
pub(super) fn log1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    // What the sum lost to rounding, times the logarithm's slope.
    let lost = (x - (sum - 1.0)) / sum;
    log(sum) + if lost.is_nan() { 0.0 } else { lost }
}

#[inline(always)]
pub(super) fn softplus(x: f64) -> f64 {
    relu(x) + log1p(exp(-x.abs()))
}

/// erfc |x| = e^(−x²) g / (|x| + 3), where g is smooth in t = (|x| − 3) / (|x| + 3).
#[inline(always)]
pub(super) fn erfc<T: Real>(x: T) -> T {
    /// The polynomial through g at the Chebyshev points of t in \[−1, 25/31\], which is |x| up to 28.
    #[rustfmt::skip]
    const SCALED: [f64; 23] = [
        1.0740069070883398, -0.8833944531698837, 0.5902283571041004, -0.3104672619005527, 0.11952776128738794,
        -0.026827234624950198, -0.0012124166297047625, 0.003034062007973329, -0.000548309659577885,
        -0.0002767778983471239, 0.00010756124911146757, 3.0398391001005668e-5, -1.7469493531903413e-5,
        -4.74978324582527e-6, 2.76233565354979e-6, 9.995012088631186e-7, -4.0247942021736004e-7,
        -2.3318719338409497e-7, 4.009259410305053e-8, 4.8813017932609656e-8, 2.4829562265305744e-9,
        -6.384304468234438e-9, -1.6131849000325598e-9,
    ];
    /// The same for single precision, up to 11.
    #[rustfmt::skip]
    const SHORT: [f64; 10] = [
        1.074006905, -0.88339447, 0.590228481, -0.310466335, 0.119526904, -0.026838795, -0.001217949, 0.003082171,
        -0.000493628, -0.000331863,
    ];
    let (size, three) = (clamp(x.abs(), f64::NEG_INFINITY, if T::SINGLE { 11.0 } else { 28.0 }), T::of(3.0));
    let (square, scale) = (size * size, T::of(1.0) / (size + three));
    let scaled = polynomial((size - three) * scale, if T::SINGLE { &SHORT } else { &SCALED }) * scale;
    // The exponential would magnify the square's rounding error, which is taken back to first order.
    let tail = exp(-square) * scaled.mul_add(size.mul_add(-size, square), scaled);
    if x < T::of(0.0) { T::of(2.0) - tail } else { tail }
}

/// The Taylor series below 1, and 1 − erfc x from there on.
#[inline(always)]
pub(super) fn erf(x: f64) -> f64 {
    const SERIES: [f64; 18] = {
        let (mut terms, mut i) = (reciprocal_factorials::<18>(0, 1, -1.0), 0);
        while i < 18 {
            terms[i] *= FRAC_2_SQRT_PI / (2 * i + 1) as f64;
            i += 1;
        }
        terms
    };
    let size = clamp(x.abs(), f64::NEG_INFINITY, 6.0);
    let (near, far) = (size * polynomial(size * size, &SERIES), 1.0 - erfc(size));
    if size < 1.0 { near } else { far }.copysign(x)
}

/// The largest argument for which [`sine`] is accurate.
pub(super) const SINE_LIMIT: f64 = 1e9;

/// sin(x + quarters · π/2).
#[inline(always)]
pub(super) fn sine(x: f64, quarters: u64) -> f64 {
    const SINE: [f64; 8] = reciprocal_factorials(3, 2, -1.0);
    const COSINE: [f64; 8] = reciprocal_factorials(2, 2, -1.0);
    /// π/2 − `FRAC_PI_2`, to twice the precision.
    const REST: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];
    let rounded = x.mul_add(FRAC_2_PI, ROUND);
    let k = rounded - ROUND;
    let r = k.mul_add(-REST[1], k.mul_add(-REST[0], k.mul_add(-FRAC_PI_2, x)));
    let (square, quadrant) = (r * r, rounded.to_bits().wrapping_add(quarters));
    let odd = (-r * square).mul_add(polynomial(square, &SINE), r);
    let even = (-square).mul_add(polynomial(square, &COSINE), 1.0);
    f64::from_bits(if quadrant & 1 == 0 { odd } else { even }.to_bits() ^ (quadrant & 2) << 62)
}

#[inline(always)]
pub(super) fn relu<T: Real>(x: T) -> T {
    if x < T::of(0.0) { T::of(0.0) } else { x }
}

#[inline(always)]
pub(super) fn sign<T: Real>(x: T) -> T {
    if x.abs() > T::of(0.0) { T::of(1.0).copysign(x) } else { x }
}

/// The larger, or NaN if either is.
#[inline(always)]
pub(super) fn maximum<T: Real>(a: T, b: T) -> T {
    if (a > b) | a.is_nan() { a } else { b }
}

/// NaN if the condition is.
#[inline(always)]
pub(super) fn select<T: Real>(condition: T, if_true: T, if_false: T) -> T {
    let chosen = if condition == T::of(0.0) { if_false } else { if_true };
    if condition.is_nan() { condition } else { chosen }
}

/// A comparison as 1 or 0, or NaN if either side is, so that no comparison hides one.
#[inline(always)]
pub(super) fn indicator<T: Real>(holds: bool, a: T, b: T) -> T {
    let known = if holds { T::of(1.0) } else { T::of(0.0) };
    if a.is_nan() | b.is_nan() { T::nan() } else { known }
}

#[cfg(test)]
mod tests;

//! Bounds on the errors of the elementary functions.

use super::*;

/// Numbers of every size and sign, many of ordinary size, and the special ones.
fn arguments() -> impl Iterator<Item = f64> {
    let wide = (-7440..7090).map(|i| (f64::from(i) * 0.100_01).exp());
    let ordinary = (0..75_000).map(|i| f64::from(i) * 0.010_000_37);
    let near_one = (1..5000).map(|i| 1.0 + f64::from(i - 2500) * 1.37e-4);
    wide.chain(ordinary).chain(near_one).chain([0.0, 1.0, f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x])
}

#[track_caller]
fn assert_within_ulps(ours: fn(f64) -> f64, reference: fn(f64) -> f64, limit: f64, ulps: u64) {
    for x in arguments().filter(|x| x.is_nan() || x.abs() <= limit) {
        let (found, expected) = (ours(x), reference(x));
        let close = found == expected || found.to_bits().abs_diff(expected.to_bits()) <= ulps;
        assert!(close || found.is_nan() && expected.is_nan(), "at {x:e}: {found:e}, expected {expected:e}");
    }
}

#[test]
fn errors_are_a_few_ulps() {
    let all = f64::INFINITY;
    assert_within_ulps(exp, f64::exp, all, 1);
    assert_within_ulps(expm1, f64::exp_m1, all, 2);
    assert_within_ulps(log, f64::ln, all, 1);
    assert_within_ulps(log1p, f64::ln_1p, all, 2);
    assert_within_ulps(erf, libm::erf, all, 4);
    assert_within_ulps(erfc, libm::erfc, all, 6);
    assert_within_ulps(|x| tanh_and_slope(x)[1], |x| x.cosh().powi(-2), 350.0, 6);
    assert_within_ulps(|x| tanh_and_slope(x)[0], f64::tanh, all, 4);
    assert_within_ulps(sigmoid, |x| x.min(0.0).exp() / (1.0 + (-x.abs()).exp()), all, 4);
    assert_within_ulps(softplus, |x| x.max(0.0) + (-x.abs()).exp().ln_1p(), all, 4);
    assert_within_ulps(|x| sine(x, 0), f64::sin, SINE_LIMIT, 2);
    assert_within_ulps(|x| sine(x, 1), f64::cos, SINE_LIMIT, 2);
}

#[test]
fn errors_in_single_precision_are_a_few_ulps() {
    let check = |single: fn(f32) -> f32, double: fn(f64) -> f64| {
        for x in arguments().map(|x| x as f32).filter(|x| !x.is_nan()) {
            let (found, expected) = (single(x), double(x.into()) as f32);
            assert!(
                found.to_bits().abs_diff(expected.to_bits()) <= 6,
                "at {x:e}: {found:e}, expected {expected:e}"
            );
        }
        assert!(single(f32::NAN).is_nan());
    };
    check(exp, exp);
    check(|x| tanh_and_slope(x)[0], f64::tanh);
    check(|x| tanh_and_slope(x.clamp(-43.0, 43.0))[1], |x| x.clamp(-43.0, 43.0).cosh().powi(-2));
    check(sigmoid, sigmoid);
    check(erfc, erfc);
}

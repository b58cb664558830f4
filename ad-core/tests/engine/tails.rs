//! Saturated functions keep their relative accuracy, in every nesting of the two modes.

use ad_core::ndarray::array;
use ad_core::{Function, Var};
use approx::assert_relative_eq;

use crate::cases::assert_derivatives;

fn cross_entropy(logits: Var) -> Var {
    -logits.log_softmax(0).at(0)
}

#[test]
fn a_confident_softmax_keeps_its_gradient_and_curvature() {
    for gap in [40.0_f64, 300.0] {
        let (x, e) = ([gap, 0.0], (-gap).exp());
        let value = |f: fn(Var) -> Var, x: [f64; 2]| Function::trace([2], f)?.value(&array![x[0], x[1]]);
        assert_relative_eq!(value(cross_entropy, x).unwrap(), e, epsilon = 0.0, max_relative = 1e-14);
        assert_relative_eq!(
            value(Var::logsumexp, [0.0, -gap]).unwrap(),
            e,
            epsilon = 0.0,
            max_relative = 1e-14
        );
        let third = [-e, e, e, -e, e, -e, -e, e];
        assert_derivatives(cross_entropy, &x, &[&[-e, e], &[e, -e, -e, e], &third]);
        assert_derivatives(|x| -x.log_softmax(0).at(1), &x, &[&[1.0, -1.0], &[e, -e, -e, e]]);
        assert_derivatives(Var::logsumexp, &x, &[&[1.0, e], &[e, -e, -e, e], &third]);
        assert_derivatives(|x| x.softmax(0).at(0), &x, &[&[e, -e], &[-e, e, e, -e]]);
        assert_derivatives(|x| x.softmax(0).at(1), &x, &[&[-e, e], &[e, -e, -e, e]]);
    }
}

#[test]
fn a_common_offset_of_the_logits_does_not_matter() {
    assert_eq!(Function::trace([2], cross_entropy).unwrap().value(&array![1e16, 1e16]), Ok(2f64.ln()));
    assert_derivatives(cross_entropy, &[1e16, 1e16], &[&[-0.5, 0.5], &[0.25, -0.25, -0.25, 0.25]]);
}

#[test]
fn saturated_activations_keep_their_slopes() {
    let e = (-40f64).exp();
    for sign in [1.0, -1.0] {
        assert_derivatives(Var::tanh, &[20.0 * sign], &[&[4.0 * e], &[-8.0 * e * sign], &[16.0 * e]]);
        assert_derivatives(Var::sigmoid, &[40.0 * sign], &[&[e], &[-e * sign], &[e]]);
    }
    assert_derivatives(Var::sigmoid, &[1e-20], &[&[0.25], &[-0.125e-20]]);
    let slope = -std::f64::consts::FRAC_2_SQRT_PI * (-100f64).exp();
    assert_derivatives(Var::erfc, &[10.0], &[&[slope], &[-20.0 * slope]]);
}

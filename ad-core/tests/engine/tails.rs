//! Saturated functions keep their relative accuracy, in every nesting of the two modes.

use ad_core::ndarray::array;
use ad_core::{Function, Plan, PlanOptions, Precision, Recording, Var};
use approx::assert_relative_eq;

use crate::cases::{assert_derivatives, nested, nestings};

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

#[test]
fn single_precision_keeps_the_tails_too() {
    let e = (-20f64).exp();
    let softmax: [&[f64]; 3] = [&[e], &[-e, e], &[e, -e, -e, e]];
    let tanh: [&[f64]; 3] = [&[1.0], &[2.0 * e, 0.0], &[-2.0 * e, 0.0, 0.0, 0.0]];
    for (f, expected) in [(cross_entropy as fn(Var) -> Var, softmax), (|x| (0.5 * x.at(0)).tanh(), tanh)] {
        for modes in (0..3).flat_map(nestings) {
            let recording = Recording::trace(&[&[2]], |x| vec![nested(&f, x[0], &modes)]).unwrap();
            let plan =
                Plan::new(recording, PlanOptions { precision: Precision::Single, held: None }).unwrap();
            let found = plan.run(&[array![20.0, 0.0].into_dyn().view()]).unwrap().remove(0);
            for (found, expected) in found.iter().zip(expected[modes.len()]) {
                assert_relative_eq!(found, expected, epsilon = 0.0, max_relative = 1e-6);
            }
        }
    }
}

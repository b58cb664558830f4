//! Inputs at which differentiation commonly gives a wrong number or a NaN, each with its known answer.

use ad_core::ndarray::{Array1, Array2, Axis, ShapeBuilder, array, s};
use ad_core::random::{normal, seeded};
use ad_core::{Error, Function, Result, Var, check_derivatives, custom_jvp, evaluate, jvp, stack, vjp, vmap};
use approx::assert_relative_eq;

use crate::{assert_close, assert_mentions, message};

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Forward,
    Reverse,
}

/// The derivatives of every entry of `f` in the vector `x`, on a new first axis for each of `modes`.
pub fn nested(f: &dyn Fn(Var) -> Var, x: Var, modes: &[Mode]) -> Var {
    let Some((mode, inner)) = modes.split_first() else { return f(x) };
    let g = |x: Var| nested(f, x, inner);
    match mode {
        Mode::Forward => {
            stack(&Vec::from_iter((0..x.size()).map(|i| jvp(g, x, Var::eye(x.size()).at(i)))), 0)
        }
        Mode::Reverse => {
            let y = g(x);
            let row = |i: usize| vjp(g, x, Var::eye(y.size()).at(i).reshape(y.shape()));
            stack(&Vec::from_iter((0..y.size()).map(row)), 1).reshape([x.shape(), y.shape()].concat())
        }
    }
}

pub fn nestings(order: usize) -> impl Iterator<Item = Vec<Mode>> {
    (0..1 << order)
        .map(move |bits: usize| (0..order).map(|i| [Mode::Forward, Mode::Reverse][bits >> i & 1]).collect())
}

/// The derivative of this order, flattened, by every nesting of the two modes.
pub fn derivatives(f: impl Fn(Var) -> Var, x: &[f64], order: usize) -> Vec<(Vec<Mode>, Result<Vec<f64>>)> {
    let each = |modes: Vec<Mode>| {
        let result =
            Function::trace([x.len()], |x| nested(&f, x, &modes)).unwrap().eval(&Array1::from(x.to_vec()));
        (modes, result.map(|array| array.into_iter().collect()))
    };
    nestings(order).map(each).collect()
}

/// `expected[k]` is the derivative of order k + 1. Each entry must hold to 10⁻¹³ of itself, so a zero exactly.
#[track_caller]
pub fn assert_derivatives(f: impl Fn(Var) -> Var, x: &[f64], expected: &[&[f64]]) {
    for (order, expected) in (1..).zip(expected) {
        for (modes, found) in derivatives(&f, x, order) {
            let found = found.unwrap();
            let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-13 * b.abs();
            let agrees = found.len() == expected.len() && found.iter().zip(*expected).all(close);
            assert!(agrees, "{modes:?} at {x:?}: found {found:?}, expected {expected:?}");
        }
    }
}

#[test]
fn powers_at_zero_are_right_to_every_order() {
    let forms: [fn(Var) -> Var; 4] =
        [|x| x.powi(4), |x| x.powf(4.0), |x| x.square().square(), |x| x.pow(Var::scalar(4.0))];
    for f in forms {
        assert_derivatives(f, &[0.0], &[&[0.0], &[0.0], &[0.0], &[24.0], &[0.0]]);
    }
    for f in [|x: Var| x.dot(x), |x: Var| x.square().sum()] {
        assert_derivatives(f, &[0.0, 0.0], &[&[0.0, 0.0], &[2.0, 0.0, 0.0, 2.0]]);
    }
}

#[test]
fn an_inner_derivative_is_not_confused_with_an_outer_one() {
    for inner in [Mode::Forward, Mode::Reverse] {
        assert_derivatives(|x| x * nested(&|y| x + y, Var::ones([1]), &[inner]), &[3.0], &[&[1.0], &[0.0]]);
        assert_derivatives(|x| x * nested(&|y| x + y, x, &[inner]), &[3.0], &[&[1.0], &[0.0]]);
        assert_derivatives(|x| x * nested(&|y| x * y, x, &[inner]), &[3.0], &[&[6.0], &[2.0]]);
    }
}

#[test]
fn a_stopped_value_is_constant_to_every_order() {
    assert_derivatives(|x| x * x.stop_gradient(), &[3.0], &[&[3.0], &[0.0]]);
}

#[test]
fn softplus_keeps_its_relative_accuracy_in_both_tails() {
    const TAIL: f64 = 4.248_354_255_291_589e-18;
    assert_derivatives(Var::softplus, &[0.0], &[&[0.5], &[0.25]]);
    assert_derivatives(Var::softplus, &[40.0], &[&[1.0], &[TAIL]]);
    assert_derivatives(Var::softplus, &[-40.0], &[&[TAIL], &[TAIL]]);
    assert_derivatives(|f| f.softplus() - f, &[-40.0], &[&[-1.0], &[TAIL]]);
    assert_derivatives(|f| f.softplus() - 0.0 * f, &[40.0], &[&[1.0], &[TAIL]]);
}

#[test]
fn the_probit_log_likelihood_keeps_its_curvature_far_to_the_left() {
    // The first three derivatives of log Φ, from the closed forms in 80-digit arithmetic.
    let known: [(f64, [&[f64]; 3]); 3] = [
        (-10.5, [&[10.593_583_926_132_379], &[-0.991_389_175_620_322_1], &[1.558_600_640_387_008_9e-3]]),
        (-1e3, [&[1_000.000_999_998], &[-0.999_999_000_006], &[1.999_976_000_299_996e-9]]),
        (-1e9, [&[1e9], &[-1.0], &[2e-27]]),
    ];
    known.iter().for_each(|(x, expected)| assert_derivatives(Var::log_normal_cdf, &[*x], expected));
    for (_, found) in derivatives(Var::log_normal_cdf, &[-9.5], 2) {
        assert_relative_eq!(found.unwrap()[0], -0.989_595_179_778_888_6, max_relative = 1e-11);
    }
}

#[test]
fn saturated_functions_stay_finite() {
    for (x, step) in [(1000.0, 1.0), (-1000.0, 0.0)] {
        let all = |x: Var| [x.softplus(), x.sigmoid(), x.tanh(), x.pad(0, 1, 0).logsumexp()];
        let values = evaluate(|| all(Var::constant(&array![x]))).unwrap().map(|value| value.sum());
        assert_eq!(values, [step * x, step, x.signum(), step * x]);
        for (index, slope) in [step, 0.0, 0.0, step].into_iter().enumerate() {
            assert_derivatives(|x| all(x)[index], &[x], &[&[slope], &[0.0]]);
        }
        assert_derivatives(Var::logsumexp, &[x, x], &[&[0.5, 0.5], &[0.25, -0.25, -0.25, 0.25]]);
    }
}

#[test]
fn logsumexp_ignores_a_masked_entry() {
    assert_derivatives(Var::logsumexp, &[f64::NEG_INFINITY, 1.0], &[&[0.0, 1.0], &[0.0; 4]]);
}

#[test]
fn the_softmax_loss_is_curved_where_its_logits_tie() {
    let expected: [&[f64]; 2] = [&[-0.5, 0.5], &[0.25, -0.25, -0.25, 0.25]];
    assert_derivatives(|f| f.logsumexp() - f.at(0), &[0.5, 0.5], &expected);
    assert_derivatives(|f| -f.softmax(0).at(0).log(), &[0.5, 0.5], &expected);
}

#[test]
fn kinks_follow_one_convention_in_both_modes() {
    assert_derivatives(Var::relu, &[0.0], &[&[0.0], &[0.0]]);
    assert_derivatives(Var::abs, &[0.0], &[&[0.0], &[0.0]]);
    assert_derivatives(Var::max, &[2.0, 1.0, 2.0], &[&[0.5, 0.0, 0.5], &[0.0; 9]]);
    assert_derivatives(|x| x.at(0).maximum(x.at(1)), &[2.0, 2.0], &[&[0.5, 0.5], &[0.0; 4]]);
    assert_derivatives(|x| x.at(0).minimum(x.at(1)), &[2.0, 2.0], &[&[0.5, 0.5], &[0.0; 4]]);
    assert_derivatives(|x| x.maximum(x), &[2.0], &[&[1.0], &[0.0]]);
}

#[test]
fn the_gradient_of_a_log_determinant_is_the_symmetric_inverse() {
    let inverse = array![[2.0, -1.0], [-1.0, 3.0]] / 5.0;
    // The second derivative along E and F is −tr(A⁻¹ sym(E) A⁻¹ sym(F)).
    let second = Array2::from_shape_fn((4, 4), |(row, column)| {
        let (i, j, k, l) = (row / 2, row % 2, column / 2, column % 2);
        -0.5 * (inverse[[i, k]] * inverse[[j, l]] + inverse[[i, l]] * inverse[[j, k]])
    });
    for f in [|a: Var| 2.0 * a.cholesky().diagonal().log().sum(), Var::logdet_spd] {
        let expected = [inverse.as_slice().unwrap(), second.as_slice().unwrap()];
        assert_derivatives(|x| f(x.reshape([2, 2])), &[3.0, 1.0, 1.0, 2.0], &expected);
    }
}

#[test]
fn an_indefinite_matrix_is_an_error_with_its_pivot() {
    for (n, pivot) in [(3, 0), (3, 2), (300, 271)] {
        let diagonal = Array1::from_shape_fn(n, |i| if i == pivot { -1.0 } else { 1.0 });
        let f = Function::trace([n], |d| d.diag().cholesky().sum()).unwrap();
        assert_eq!(f.grad(&diagonal), Err(Error::NotPositiveDefinite { pivot }));
    }
}

#[test]
fn strides_do_not_change_a_result() {
    let rng = &mut seeded(0);
    let (wide, columns, row) = (normal((6, 8), rng), normal((3, 4).f(), rng), normal((1, 4), rng));
    let f = Function::trace([3, 4], |x| x.matmul(x.t()).tanh().at(0).dot(x.t().at(1))).unwrap();
    let tall = wide.slice(s![..4, ..3]);
    for x in [wide.slice(s![..;2, ..;-2]), columns.view(), tall.t(), row.broadcast((3, 4)).unwrap()] {
        let plain = Array2::from_shape_fn((3, 4), |index| x[index]);
        assert_eq!(f.value_and_grad(&x), f.value_and_grad(&plain));
        assert_eq!(f.hvp(&x, &x), f.hvp(&plain, &plain));
        assert_eq!(f.hessian(&x), f.hessian(&plain));
        let constants = evaluate(|| [Var::constant(&x), Var::shared(x.to_owned().into_shared())]).unwrap();
        assert_eq!(constants, [plain.clone().into_dyn(), plain.into_dyn()]);
    }
}

#[test]
fn a_custom_operation_needs_one_rule() {
    let norm =
        |x: Var| custom_jvp([x], |[x]| x.stop_gradient().square().sum().sqrt(), |[x], y, [t]| x.dot(t) / y);
    assert_derivatives(norm, &[3.0, 4.0], &[&[0.6, 0.8], &[0.128, -0.096, -0.096, 0.072]]);
    let rows = normal((4, 3), &mut seeded(0));
    let f = Function::trace([4, 3], |rows| vmap(norm, rows)).unwrap();
    assert_close(&f.eval(&rows).unwrap(), &rows.pow2().sum_axis(Axis(1)).sqrt().into_dyn(), "norms");
    check_derivatives(|rows| vmap(norm, rows), &rows).unwrap();
    check_derivatives(|rows| vmap(|row| norm(row * rows.at(0)) * norm(rows.at(1)), rows), &rows).unwrap();
}

#[test]
fn vmap_takes_and_gives_several_arrays() {
    let (rows, scales) = (normal((4, 3), &mut seeded(0)), normal(4, &mut seeded(1)));
    let each = |[row, scale]: [Var; 2]| [row.sum(), scale * row];
    let [sums, scaled] = evaluate(|| vmap(each, [Var::constant(&rows), Var::constant(&scales)])).unwrap();
    assert_close(&sums, &rows.sum_axis(Axis(1)).into_dyn(), "sums");
    assert_close(&scaled, &(&rows * &scales.insert_axis(Axis(1))).into_dyn(), "scaled rows");
    check_derivatives(|rows| vmap(each, [rows, rows.sum_axis(1).sin()])[1], &rows).unwrap();
    let unequal = message(evaluate(|| vmap(each, [Var::ones([4, 3]), Var::ones([5])])));
    assert_mentions(&unequal, &["`vmap`", "batch axis"]);
}

#[test]
fn a_var_from_another_trace_is_an_error() {
    let mut stale = None;
    Function::trace([2], |x| *stale.insert(x)).unwrap();
    let (result, line) = (Function::trace([2], |x| x + stale.unwrap()), line!());
    assert_mentions(&message(result), &["another trace", &format!("cases.rs:{line}:")]);
    assert_mentions(&message(Function::trace([2], |_| stale.unwrap())), &["another trace", "cases.rs"]);

    let outer = Function::trace([2], |x| {
        assert_mentions(&message(evaluate(|| [x.exp()])), &["another trace"]);
        x.sum()
    });
    assert_eq!(outer.unwrap().value(&array![1.0, 2.0]), Ok(3.0));
}

#[test]
fn a_million_operations_need_no_stack() {
    const PAIRS: i32 = 500_000;
    const GROWTH: f64 = 1.0 + 1e-6;
    let run = || {
        let f = Function::trace([1], |x| {
            let growth = Var::scalar(GROWTH);
            (0..PAIRS).fold(x, |y, _| -(y * growth)).square()
        });
        let (f, x, curvature) = (f.unwrap(), array![0.5], 2.0 * GROWTH.powi(2 * PAIRS));
        assert_relative_eq!(f.grad(&x).unwrap()[0], 0.5 * curvature, max_relative = 1e-9);
        assert_relative_eq!(f.hvp(&x, &array![1.0]).unwrap()[0], curvature, max_relative = 1e-9);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
}

//! Every public function on empty, mismatched, huge and non-finite input: a right answer or an error, never a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ad_core::ndarray::{Array1, Array2, ArrayD, array};
use ad_core::random::{normal, seeded};
use ad_core::transform::*;
use ad_core::*;

use crate::{assert_mentions, message};

/// Every public operation on the tape, on two arrays of any shapes.
const OPERATIONS: &[fn(Var, Var) -> Var] = &[
    |a, b| (a + b) * (a - b) / (2.0 + b.square()),
    |a, b| a.exp().pow(b) + a.powi(3) + a.exp().powf(0.5) + a.powi(0) + a.exp().recip(),
    |a, b| a.maximum(b + 9.0) + a.minimum(b + 9.0) + a.lt(9.0) + a.le(9.0) + a.equal(b + 9.0),
    |a, b| select(a.gt(9.0), b, a) + select(b.ge(9.0), 1.0, a),
    |a, _| a.expm1() + a.exp().log1p() + a.exp().log() + a.exp().sqrt() + a.exp().lgamma(),
    |a, _| {
        a.sin() + a.cos() + a.atan() + a.tanh() + a.sigmoid() + a.softplus() + a.erf() + a.log_normal_cdf()
    },
    |a, _| (a + 9.0).relu() + (a + 9.0).abs() + (a + 9.0).sign() + -a,
    |a, b| a.sum() + b.sum_axis(0),
    |a, b| a.mean() + b.mean_axis(1),
    |a, b| a.max() + b.max_axis(0),
    |a, b| a.logsumexp() + b.logsumexp_axis(1),
    |a, _| a.softmax(0),
    |a, _| a.softmax(usize::MAX),
    |a, b| a.log_softmax(b.ndim()) + a.erfc() + (0.01 * a + 0.5).floor(),
    |a, b| a.slice_step(0, .., b.size()).sum() + a.slice_step(0, .., usize::MAX).remove_axis(0),
    |a, b| a.windows(0, Window { size: b.size(), stride: b.ndim(), dilation: usize::MAX }),
    |a, b| a.windows(0, Window { size: b.size(), stride: usize::MAX, dilation: 1 }),
    |a, b| a.overlap_add(0, Window { size: 2, stride: 1, dilation: 1 }, b.size()),
    |a, b| a.take_along_axis(0, b.gt(9.0)),
    |a, b| a.scatter_add(1, b.gt(9.0), b.size()),
    |a, b| a.reshape(b.shape()) + b.flatten().sum(),
    |a, _| a.reshape([usize::MAX, 2, 0]),
    |a, b| a.broadcast_to(b.shape()),
    |a, b| a.insert_axis(b.ndim()).t(),
    |a, b| a.permute(b.shape()),
    |a, b| a.move_axis(b.ndim(), 0),
    |a, b| a.slice(0, b.size()..) + a.slice(0, ..=0).sum(),
    |a, _| a.slice(0, ..=usize::MAX),
    |a, b| a.at(b.ndim()),
    |a, _| a.at(usize::MAX),
    |a, b| a.pad(b.ndim(), 1, b.size()),
    |a, _| a.pad(0, usize::MAX, usize::MAX),
    |a, b| a.gather(b.gt(9.0)),
    |a, b| concatenate(&[a, b], 0),
    |a, b| concatenate(&[a, b, a], 1),
    |_, _| concatenate(&[], 0) + stack(&[], 0),
    |a, b| stack(&[a, b], 1),
    |a, b| a.diagonal() + b.diag(),
    |a, b| a.tril() + b.triu(),
    |a, b| a.matmul(b),
    |a, b| a.dot(b),
    |a, b| einsum("ij,jk->k", a, b),
    |a, b| einsum("i,->", a, b),
    |a, b| einsum("ii,é->é", a, b),
    |a, _| (a + 9.0 * Var::eye(a.dim(0))).cholesky(),
    |a, _| (a + 9.0 * Var::eye(a.dim(0))).logdet_spd(),
    |a, b| (a + 9.0 * Var::eye(a.dim(0))).solve_spd(b),
    |a, b| (a + 9.0).solve_lower(b) + (a + 9.0).solve_lower_transposed(b),
    |a, _| a.map("sinh", f64::sinh, |_, y| (1.0 + y.square()).sqrt()),
    |a, b| custom_jvp([a, b], |[a, b]| a * b, |[a, b], _, [da, db]| da * b + a * db),
    |a, _| custom_jvp([], |[]| Var::ones(a.shape()), |_, y, _| y) * a,
    |a, b| scope("", || scope("inner", || a * b)) + 0.0 * a.stop_gradient(),
    |a, b| grad(|a| (a * b).sin().sum(), a) * value_and_grad(Var::sin, b).0,
    |a, b| jvp(Var::sin, a, b) + vjp(Var::sin, a, b) + hvp(|a| a.sin().sum(), a, b),
    |a, b| jacobian(|a| a.sin() * b, a),
    |a, b| hessian(|a| (a * b).sin().sum(), a),
    |a, b| vmap(|row| row.sin() * b, a),
    |a, b| vmap(|_| b, a),
    |a, b| vmap(|row| vmap(|other| row.dot(other), b), a),
    |a, b| vmap(|row| (row.exp().diag() + 0.1).solve_spd(b), a),
    |a, b| vmap_last(&[a, b], |x| vec![x[0] * x[1]])[0],
    |a, _| vmap_last(&[], |_| vec![a])[0],
    |a, b| gradients(a.dot(b), &[b, b])[1] + pullback(&[], &[a])[0] + pushforward(&[], &[b])[0],
    |a, b| pullback_curved_in(&[(a.sin(), b)], &[a], |_| true)[0],
    |a, b| a + (pullback(&[(a, b)], &[]).len() + scopes_between(&[a], a * b).len()) as f64,
    |a, b| {
        affine_layers(&[a, b], a.matmul(b))
            .iter()
            .map(|layer| layer.sites[0].input().sum())
            .fold(a, |a, b| a + b)
    },
    |a, b| Layout::flatten(&[a, b]) + Layout::flatten(&[]).sum(),
    |a, b| Layout::new().with("w", b.shape()).split(a).replace("w", b).get("w"),
    |a, _| a + Var::zeros([usize::MAX]) + Var::eye(usize::MAX) + Var::arange(usize::MAX),
];

const SHAPES: &[&[usize]] = &[&[], &[0], &[1], &[2], &[0, 0], &[2, 0], &[0, 2], &[1, 1], &[2, 2], &[2, 1, 2]];

/// Runs `case` on every operation and pair of shapes, and lists those for which it fails or panics.
#[track_caller]
fn for_every_case(case: impl Fn(&dyn Fn(Var) -> Var, usize) -> Result<(), String>) {
    let mut failures = Vec::new();
    for (index, operation) in OPERATIONS.iter().enumerate() {
        let mut pairs = SHAPES.iter().flat_map(|a| SHAPES.iter().map(move |b| (a, b)));
        failures.extend(pairs.find_map(|(a, b)| {
            let layout = Layout::new().with("a", a).with("b", b);
            let f = |flat: Var| {
                let params = layout.split(flat);
                operation(params.get("a"), params.get("b"))
            };
            let outcome = catch_unwind(AssertUnwindSafe(|| case(&f, layout.len())));
            let failure = outcome.unwrap_or_else(|_| Err("a panic".into())).err()?;
            Some(format!("operation {index} on {a:?} and {b:?}: {failure}"))
        }));
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn whatever_has_a_value_has_right_derivatives() {
    for_every_case(|f, length| {
        let x = 0.5 * normal(length, &mut seeded(0));
        match Function::trace([length], f).and_then(|function| function.eval(&x)) {
            Ok(_) => check_derivatives(f, &x).map_err(|error| error.to_string()),
            Err(Error::Shape { .. } | Error::NonFinite { .. } | Error::NotPositiveDefinite { .. }) => Ok(()),
            Err(Error::InvalidArgument { reason, .. }) if reason.contains("is not a position") => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    });
}

#[test]
fn no_result_holds_a_nan_or_an_infinity() {
    for_every_case(|f, length| {
        let Ok(f) = Function::trace([length], f) else { return Ok(()) };
        let results =
            [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 0.0].into_iter().flat_map(|bad| {
                let x = Array1::from_shape_fn(length, |i| if i % 3 == 0 { bad } else { 0.5 });
                [f.eval(&x), f.jacobian(&x)]
            });
        results.flatten().flatten().find(|x| !x.is_finite()).map_or(Ok(()), |x| Err(x.to_string()))
    });
}

#[test]
fn the_first_error_survives_every_later_operation() {
    let first = Error::invalid("first", "error");
    for operation in OPERATIONS {
        let result = Function::trace([2, 2], |x| {
            let poison = Var::fail(first.clone());
            [operation(x, x), operation(x, poison), operation(poison, x), operation(poison, poison)][0]
        });
        assert_eq!(result.unwrap_err(), first);
    }
}

#[test]
fn what_is_made_outside_a_trace_is_refused_inside_one() {
    let mut stale = None;
    Function::trace([2, 2], |x| *stale.insert(x)).unwrap();
    let stale = stale.unwrap();
    for operation in OPERATIONS {
        let outside = operation(stale, Var::ones([2, 2]));
        assert_mentions(&message(Function::trace([], |x| x + outside)), &["another trace"]);
        assert!(Function::trace([2, 2], |x| operation(stale, x)).is_err());
    }
}

#[test]
fn a_panic_in_a_trace_leaves_the_enclosing_one_intact() {
    let f = Function::trace([2], |x| {
        assert!(catch_unwind(|| Function::trace([3], |_| panic!("the user's own"))).is_err());
        x.sum()
    });
    assert_eq!(f.unwrap().value(&array![1.0, 2.0]), Ok(3.0));
}

#[test]
fn arguments_of_the_wrong_shape_are_refused() {
    let (f, vector) = (Function::trace([2], |x| x.dot(x)).unwrap(), Function::trace([2], Var::exp).unwrap());
    let (x, long) = (array![1.0, 2.0], array![1.0, 2.0, 3.0]);
    let messages = [
        message(f.eval(&long)),
        message(f.value(&long)),
        message(f.grad(&long)),
        message(f.jvp(&x, &long)),
        message(vector.vjp(&x, &long)),
        message(f.hvp(&long, &x)),
        message(f.hvp(&x, &long)),
        message(f.jacobian(&long)),
        message(f.hessian(&long)),
        message(f.hessian_operator(&x).unwrap().apply(&long)),
    ];
    messages.iter().for_each(|text| assert_mentions(text, &["[3]", "[2]"]));
    assert_mentions(&message(f.grad(&Array2::zeros((2, 1)))), &["[2, 1]", "[2]"]);
    for text in [message(vector.value(&x)), message(vector.grad(&x)), message(vector.hessian(&x))] {
        assert_mentions(&text, &["[2]", "one number"]);
    }

    let plan = Plan::trace_at_point(&[&[2]], &[&[2]], |x| vec![x[0] * x[1]]).unwrap();
    let (x, long) = (x.into_dyn(), long.into_dyn());
    assert_mentions(&message(plan.run(&[x.view()])), &["found 1", "expected 2"]);
    assert_mentions(&message(plan.hold(vec![])), &["0 arrays", "expected 1"]);
    assert_mentions(&message(plan.hold(vec![x.to_shared()]).unwrap().run(&[])), &["expected"]);
    let held = plan.hold(vec![long.into_shared()]).and_then(|held| held.run(&[x.view()]));
    assert_mentions(&message(held), &["[3]", "[2]"]);
}

#[test]
fn functions_of_nothing_have_empty_derivatives() {
    let (f, x) = (Function::trace_named(&Layout::new(), |_| Var::scalar(2.0)).unwrap(), Array1::zeros(0));
    assert_eq!(f.value_and_grad(&x), Ok((2.0, x.clone())));
    assert_eq!(f.hessian(&x), Ok(Array2::zeros((0, 0))));
    assert_eq!(f.jacobian(&x), Ok(ArrayD::zeros(vec![0])));
    assert_eq!(evaluate(|| []), Ok([]));
}

#[test]
fn huge_arrays_are_refused_before_they_are_allocated() {
    const MILLION: usize = 1_000_000;
    let x = Array1::ones(MILLION);
    let refused = [
        message(Function::trace([MILLION], Var::exp).unwrap().jacobian(&x)),
        message(Function::trace([MILLION], |x| x.dot(x)).unwrap().hessian(&x)),
        message(Function::trace([MILLION], |x| x.diag().logdet_spd()).unwrap().value(&x)),
        message(evaluate(|| [Var::ones([MILLION, MILLION])])),
        message(evaluate(|| [Var::ones([1 << 29, 1 << 29]).exp().cholesky().sum()])),
        message(evaluate(|| [Var::arange(1 << 40).sum()])),
    ];
    refused.iter().for_each(|text| assert_mentions(text, &["bytes"]));
    assert_mentions(&message(Function::trace([usize::MAX, 2], Var::sum)), &["cannot be addressed"]);
    let layout = Layout::new().with("a", [usize::MAX, 2]).with("b", [2]);
    assert_mentions(&message(Function::trace_named(&layout, |p| p.get("b"))), &["cannot be addressed"]);
}

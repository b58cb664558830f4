//! An error names the operation, the shapes and the user's own line.

use ad_core::ndarray::{Array1, array};
use ad_core::*;

use crate::{assert_mentions, message};

/// A function, the line that it is written on, and words that its error must hold.
type Case = (fn(Var) -> Var, u32, &'static [&'static str]);

#[track_caller]
fn assert_all(cases: &[Case], run: impl Fn(fn(Var) -> Var) -> Result<()>) {
    let unclear = |&(f, line, words): &Case| {
        let text = run(f).err().map_or("no error".into(), |error| error.to_string());
        let clear =
            text.contains(&format!("errors.rs:{line}:")) && words.iter().all(|word| text.contains(word));
        (!clear).then(|| format!("line {line}: {text}"))
    };
    let unclear: Vec<_> = cases.iter().filter_map(unclear).collect();
    assert!(unclear.is_empty(), "{unclear:#?}");
}

#[test]
fn a_shape_error_names_the_operation_the_shapes_and_the_line() {
    let cases: &[Case] = &[
        (|x| x + x.t(), line!(), &["`add`", "[2, 3]", "[3, 2]"]),
        (|x| (x / x.t()).exp().matmul(x).sum(), line!(), &["`div`", "[2, 3]", "[3, 2]"]),
        (|x| x.gt(x.t()), line!(), &["[2, 3]", "[3, 2]"]),
        (|x| select(x, x.t(), 0.0), line!(), &["`select`", "[2, 3]", "[3, 2]"]),
        (|x| x.matmul(x), line!(), &["`matmul`", "[2, 3] and [2, 3]"]),
        (|x| x.dot(x.t()), line!(), &["`dot`", "[2, 3] and [3, 2]"]),
        (|x| einsum("ij,jk->ik", x, x), line!(), &["`einsum`", "[2, 3] and [2, 3]"]),
        (|x| einsum("ij,kl", x, x), line!(), &["`einsum`", "ij,kl"]),
        (|x| x.reshape([5]), line!(), &["`reshape`", "[2, 3]", "[5]"]),
        (|x| x.broadcast_to([3, 3]), line!(), &["`broadcast_to`", "[2, 3]", "[3, 3]"]),
        (|x| x.permute([1, 1]), line!(), &["`permute`", "[1, 1]", "[2, 3]"]),
        (|x| x.move_axis(0, 2), line!(), &["`move_axis`", "[2, 3]"]),
        (|x| x.insert_axis(3), line!(), &["`insert_axis`", "[2, 3]"]),
        (|x| x.slice(1, 2..4), line!(), &["`slice`", "2..4", "[2, 3]"]),
        (|x| x.at(2), line!(), &["`at`", "[2, 3]"]),
        (|x| x.pad(2, 1, 1), line!(), &["`pad`", "[2, 3]"]),
        (|x| x.sum().gather(x), line!(), &["`gather`", "[]"]),
        (|x| x.mean_axis(2), line!(), &["`mean`", "[2, 3]", "axis 2"]),
        (|x| x.softmax(2), line!(), &["`softmax`", "[2, 3]", "axis 2"]),
        (|x| x.slice(0, ..0).max(), line!(), &["`max`", "[0, 3]"]),
        (|x| concatenate(&[x, x.t()], 0), line!(), &["`concatenate`", "[2, 3]", "[3, 2]"]),
        (|x| stack(&[x, x.t()], 0), line!(), &["`stack`", "[2, 3]", "[3, 2]"]),
        (|x| x.diag(), line!(), &["`diag`", "[2, 3]"]),
        (|x| x.flatten().tril(), line!(), &["`tril`", "[6]"]),
        (|x| x.cholesky(), line!(), &["`cholesky`", "[2, 3]"]),
        (|x| x.logdet_spd(), line!(), &["`logdet_spd`", "[2, 3]"]),
        (|x| Var::eye(3).solve_spd(x), line!(), &["`solve_spd`", "[3, 3]", "[2, 3]"]),
        (|x| Var::eye(3).solve_lower(x), line!(), &["`solve_lower`", "[3, 3]", "[2, 3]"]),
        (|x| grad(Var::exp, x), line!(), &["`grad`", "[2, 3]"]),
        (|x| jvp(Var::exp, x, x.t()), line!(), &["`jvp`", "[2, 3]", "[3, 2]"]),
        (|x| vjp(Var::exp, x, x.t()), line!(), &["`vjp`", "[2, 3]", "[3, 2]"]),
        (|x| hvp(Var::sum, x, x.t()), line!(), &["[2, 3]", "[3, 2]"]),
        (|x| vmap(Var::exp, x.sum()), line!(), &["`vmap`", "[]"]),
        (|x| vmap(|row| row + Var::ones([2]), x), line!(), &["`add`", "[3] and [2]"]),
        (|x| Layout::new().with("w", [5]).split(x).get("w"), line!(), &["`split`", "[2, 3]", "[5]"]),
        (|x| jvp(|x| custom_jvp([x], |[x]| x, |_, _, [t]| t.t()), x, x), line!(), &["custom_jvp", "[3, 2]"]),
        (|x| vjp(|x| custom_jvp([x], |[x]| x, |_, _, [t]| t * t), x, x), line!(), &["not linear"]),
        (|x| vjp(|x| custom_jvp([x], |[x]| x, |_, _, [t]| t.exp()), x, x), line!(), &["not linear"]),
    ];
    assert_all(cases, |f| Function::trace([2, 3], f).map(drop));
}

#[test]
fn a_non_finite_result_names_the_operation_that_first_made_it() {
    let cases: &[Case] = &[
        (|x| (x - 1.0).log().tanh(), line!(), &["`log`", "NaN"]),
        (|x| x.log() * 2.0, line!(), &["`log`", "infinity"]),
        (|x| (x / x).relu().maximum(0.0), line!(), &["`div`", "NaN"]),
        (|x| select((x - 1.0).sqrt().gt(0.0), x, 1.0), line!(), &["`sqrt`", "NaN"]),
        (|x| (710.0 + x).exp().softmax(0), line!(), &["`exp`", "infinity"]),
        (|x| x.sqrt(), line!(), &["derivative of sqrt"]),
        (|x| x.slice(0, ..0).mean() + x, line!(), &["`mean`", "NaN"]),
        (|x| x.slice(0, ..1).diag().solve_lower(Var::ones([1])), line!(), &["`solve_lower`"]),
        (|x| (x.slice(0, ..2) - 1.0).sqrt().diag().logdet_spd(), line!(), &["`sqrt`", "NaN"]),
        (|x| x.map("odd", |_| f64::NAN, |x, _| x), line!(), &["`odd`", "NaN"]),
        // A deliberate mask is not the cause.
        (|x| select(x.gt(0.0), f64::NEG_INFINITY, (x - 1.0).log()).logsumexp(), line!(), &["`log`", "NaN"]),
        (|x| (Var::constant(&array![f64::NEG_INFINITY]).exp() + x).recip(), line!(), &["`div`", "infinity"]),
    ];
    // One bad entry, in a short array and in a tiled one.
    for length in [3, 100_003] {
        let x = Array1::from_shape_fn(length, |i| if i == 0 { 0.0 } else { 2.0 });
        assert_all(cases, |f| Function::trace([length], |x| f(x).sum())?.grad(&x).map(drop));
    }
}

#[test]
fn a_non_finite_input_is_named_with_its_entry() {
    let f = Function::trace([3], |x| x.square().sum()).unwrap();
    assert_mentions(&message(f.grad(&array![1.0, 2.0, f64::NAN])), &["input 0", "entry 2", "NaN"]);
    let product = f.hvp(&Array1::ones(3), &array![1.0, f64::INFINITY, 1.0]);
    assert_mentions(&message(product), &["input 1", "entry 1", "inf"]);
}

#[test]
fn a_bad_position_is_named_when_the_function_runs() {
    let f = Function::trace([1], |position| Var::arange(3).gather(position)).unwrap();
    for position in [3.0, -1.0, 0.5, f64::NAN, f64::INFINITY, 1e300] {
        assert_mentions(
            &message(f.eval(&array![position])),
            &["`gather` at", "errors.rs:", &position.to_string(), "length 3"],
        );
    }
}

#[test]
fn an_unknown_parameter_is_named_beside_the_known_ones() {
    let layout = Layout::new().with("weight", [2]).with("twice", [1]).with("twice", [1]);
    assert_mentions(&message(Function::trace_named(&layout, |p| p.get("wieght"))), &["wieght", "weight"]);
    assert_mentions(&message(layout.range("twice")), &["twice", "more than one"]);
    assert_mentions(&message(layout.view(&array![1.0], "weight")), &["[1]", "[4]"]);
    let replaced =
        Function::trace_named(&layout, |p| p.clone().replace("weight", Var::ones([3])).get("weight"));
    assert_mentions(&message(replaced), &["weight", "[3]", "[2]"]);
}

#[test]
fn a_recording_keeps_its_places_and_scopes_wherever_it_is_called() {
    let body = |x: &[Var]| vec![scope("inner", || written_at("aten.sqrt", "net.py:3", || x[0].sqrt()))];
    let recording = Recording::trace(&[&[2]], body).unwrap();
    let f = Function::trace([2], |x| {
        let y = scope("outer", || recording.call(&[x])[0]);
        assert_eq!(transform::scopes_between(&[x], y), ["outer/inner"]);
        y.sum()
    });
    let error = message(f.unwrap().grad(&array![1.0, 0.0]));
    assert_eq!(error, "`derivative of aten.sqrt` at net.py:3 produced an infinity");
    assert_mentions(&message(Function::trace([3], |x| recording.call(&[x])[0])), &["[[3]]", "[[2]]"]);
    let mistake = Function::trace([3], |x| written_at("aten.mm", "net.py:4", || x.matmul(Var::ones([2]))));
    assert_mentions(&message(mistake), &["`aten.mm` at net.py:4", "[3] and [2]"]);
}

//! What is masked, not selected or given weight zero drops out. No other 0 · ∞ does.

use ad_core::ndarray::{Array2, array};
use ad_core::{Function, Plan, Var, grad, select, vmap};

use crate::cases::{assert_derivatives, derivatives};
use crate::{assert_mentions, message};

type Form = fn(Var) -> Var;

const MASK: f64 = f64::NEG_INFINITY;

#[test]
fn an_untaken_branch_drops_out() {
    let forms: [Form; 5] = [
        |x| select(x.gt(0.0), x.sqrt(), x),
        |x| select(x.gt(0.0), x.log().square().sin() / x, x),
        |x| select(x.gt(0.0), select(x.sqrt().gt(1.0), x.sqrt(), x.log()), x),
        |x| x.gt(0.0) * x.sqrt() + x.le(0.0) * x,
        |x| x.relu().sqrt() + x.maximum(0.0).sqrt() + x,
    ];
    for f in forms {
        assert_derivatives(f, &[-1.0], &[&[1.0], &[0.0]]);
    }
    assert_derivatives(forms[0], &[0.0], &[&[1.0], &[0.0]]);
}

#[test]
fn an_entry_that_is_not_used_drops_out() {
    let (x, expected): (_, [&[f64]; 2]) = ([4.0, 0.0], [&[0.25, 0.0], &[-1.0 / 16.0, 0.0, 0.0, 0.0]]);
    let weights = || Var::constant(&array![1.0, 0.0]);
    let forms: [&dyn Fn(Var) -> Var; 4] =
        [&|x| x.log().at(0), &|x| x.log().gather(Var::scalar(0.0)), &|x| (weights() * x.log()).sum(), &|x| {
            weights().dot(x.log())
        }];
    forms.into_iter().for_each(|f| assert_derivatives(f, &x, &expected));
}

#[test]
fn masked_logits_drop_out() {
    let loss = |x: Var| -Var::constant(&array![1.0, 0.0, 0.0]).dot(x.log_softmax(0));
    assert_eq!(Function::trace([3], loss).unwrap().value(&array![0.0, 0.0, MASK]), Ok(2f64.ln()));
    let hessian = [0.25, -0.25, 0.0, -0.25, 0.25, 0.0, 0.0, 0.0, 0.0];
    assert_derivatives(loss, &[0.0, 0.0, MASK], &[&[-0.5, 0.5, 0.0], &hessian]);

    let mut hessian = [0.0; 16];
    hessian[..6].copy_from_slice(&[0.25, -0.25, 0.0, 0.0, -0.25, 0.25]);
    let forms: [Form; 2] =
        [|x| x.logsumexp_axis(1).logsumexp(), |x| x.exp().sum_axis(1).log().exp().sum().log()];
    for f in forms {
        assert_derivatives(
            |x| f(x.reshape([2, 2])),
            &[0.0, 0.0, MASK, MASK],
            &[&[0.5, 0.5, 0.0, 0.0], &hessian],
        );
    }
}

#[test]
fn a_row_of_weight_zero_drops_out_of_a_tiled_product() {
    const ROWS: usize = 20_000;
    let plan = Plan::trace(&[&[2], &[ROWS, 2], &[ROWS]], |x| {
        let each = |w: Var, [row, weight]: [Var; 2]| select(weight, weight * w.dot(row.log()).square(), 0.0);
        vec![grad(|w| vmap(|sample| each(w, sample), [x[1], x[2]]).sum(), x[0])]
    });
    let rows = Array2::from_shape_fn((ROWS, 2), |(row, _)| if row == 7 { 0.0 } else { 1f64.exp() });
    let (w, weights) = (array![1.0, 1.0], rows.column(0).mapv(|x| f64::from(x > 0.0)));
    let found = plan.unwrap().run(&[w.view().into_dyn(), rows.view().into_dyn(), weights.view().into_dyn()]);
    assert_eq!(found.unwrap()[0], array![4.0, 4.0].into_dyn() * (ROWS - 1) as f64);
}

#[test]
fn a_zero_that_would_move_absorbs_nothing() {
    // At 0 each has a slope other than 0, so 0 would be a wrong number.
    let forms: [(Form, u32); 3] = [
        (|x| x.sqrt().square(), line!()),
        (|x| x.sqrt().dot(x.sqrt()), line!()),
        (|x| x.log().pad(0, 1, 0).logsumexp(), line!()),
    ];
    for (f, line) in forms {
        for (_, result) in derivatives(f, &[0.0], 1) {
            assert_mentions(&message(result), &[&format!("masks.rs:{line}:")]);
        }
    }
    let mean = Function::trace([2], |x| (x * x.gt(0.0)).sum() / x.gt(0.0).sum()).unwrap();
    assert_mentions(&message(mean.value(&array![-1.0, -2.0])), &["`div`", "NaN"]);
}

//! Runs the derivative checker over every primitive, and fails if one is left out.

use std::collections::BTreeSet;

use ndarray::{Array2, array};
use strum::VariantNames;

use super::*;
use crate::plan::with_overlaps;
use crate::random::{RngExt, seeded};
use crate::tape::{self, Graph};
use crate::{Function, Plan, check_derivatives, grad, vmap};

fn positive_definite(x: Var) -> Var {
    x.matmul(x.t()) + Var::eye(x.dim(0)) + 0.1 * x.slice(1, ..x.dim(0))
}

/// Functions of a matrix with entries in (0.2, 1.2), which has more columns than rows.
const CASES: &[fn(Var) -> Var] = &[
    |x| -x.square() + x.sqrt() + x.powf(1.7) + x.powi(3) + x.powi(-2) + x.recip(),
    |x| x.exp() + x.expm1() * x.log() + x.log1p(),
    |x| x.sin() * (3.0 * x).cos() + x.atan(),
    |x| x.tanh() + (x - 0.7).sigmoid() + (x - 0.7).softplus(),
    |x| (x - 2.0).relu() + x.relu().square() + (-x).abs() * x.sign() * x,
    |x| x.erf() + x.erfc().log() + (0.5 * x).floor() + (-4.0 * x).log_normal_cdf() + x.lgamma(),
    |x| x * x.unary(Unary::Classify).cos(),
    |x| x.map("cbrt", f64::cbrt, |_, y| 1.0 / (3.0 * y.square())),
    |x| x.pow(x.at(0)) / (x.at(1) - 3.0) - x.sum_axis(1).insert_axis(1) * x,
    |x| {
        x.square().maximum(x.at(0) - 2.0) * x.minimum(x.at(1) + 2.0)
            + (x - 2.0).maximum(x)
            + (x + 2.0).minimum(x)
    },
    |x| select(x.lt(2.0), x.exp(), x.at(0)) + select(x.ge(2.0), 1.0, x.square()) + x.equal(5.0),
    |x| {
        x.t().reshape([x.dim(0), 1, x.dim(1)]).permute([2, 0, 1]).exp().broadcast_to([
            2,
            x.dim(1),
            x.dim(0),
            2,
        ])
    },
    |x| x.slice(1, 1..3).sum() * x.at(1).at(2) + x.slice(0, ..2).square().mean(),
    |x| concatenate(&[x.exp(), Var::ones([x.dim(0), 2]), x], 1).pad(0, 1, 2).square(),
    |x| stack(&[x.at(0), x.at(1).square()], 1),
    |x| {
        x.square().mean_axis(0) * x.logsumexp_axis(0)
            + x.logsumexp()
            + x.softmax(1)
            + (5.0 * x).log_softmax(0) * (5.0 * x).softmax(0)
    },
    |x| {
        (x + 2.0 * Var::arange(x.dim(1))).max_axis(1).square()
            + (x + 2.0 * Var::arange(x.size()).reshape(x.dims())).max()
    },
    |x| x.matmul(x.t()).matmul(x.exp()).matmul(x.at(0)) * x.dot(x.sin()),
    |x| {
        stack(&[x, x.exp()], 0).matmul(stack(&[x.t(), x.t().sin()], 0))
            + stack(&[x, x.cos()], 0).matmul(x.t())
    },
    |x| {
        einsum("ij,kj->ki", x, x.exp()).sum_axis(0)
            + einsum("ij,ik->i", x, x)
            + einsum("ij,ij->i", x, x.sin())
    },
    |x| einsum("i,j->ji", x.at(0), x.t().at(1)),
    |x| x.square().gather(Var::constant(&array![[2.0, 0.0], [2.0, 1.0]])).exp(),
    |x| x.t().exp().gather(x.at(0).gt(0.0) + 1.0) + Var::arange(4).gather(x.t().gt(0.0)),
    |x| {
        let positions = (0.5 * Var::arange(x.dim(1))).floor().insert_axis(0);
        x.exp().take_along_axis(1, positions) * x.scatter_add(1, positions, x.dim(1))
    },
    |x| {
        let window = Window { size: 2, stride: 1, dilation: 2 };
        x.windows(1, window).sin().overlap_add(1, window, x.dim(1) + 1).slice_step(1, 1.., 2)
    },
    |x| {
        let window = Window { size: 2, stride: 1, dilation: 1 };
        einsum(
            "ouv,uivj->oij",
            x.slice(0, ..3).slice(1, ..4).reshape([3, 2, 2]),
            x.sin().windows(1, window).windows(0, window),
        )
    },
    |x| x.windows(0, Window { size: 2, stride: 2, dilation: 1 }).exp(),
    |x| x.exp().tril() + x.square().triu() + x.diagonal().diag().matmul(x),
    |x| positive_definite(x).cholesky(),
    |x| positive_definite(x).solve_lower(x) + positive_definite(x).solve_lower_transposed(x.exp()),
    |x| {
        positive_definite(x).solve_lower(x.t().at(0))
            * positive_definite(x).solve_lower_transposed(Var::arange(x.dim(0)))
    },
    |x| (Var::eye(x.dim(0)) + 0.1).solve_lower(x.exp()),
    |x| positive_definite(x).solve_spd(x) * positive_definite(x).solve_spd(x.t().at(1)).insert_axis(1),
    |x| positive_definite(x).logdet_spd(),
    |x| positive_definite(x).whitened_gram(x.exp()),
    |x| grad(|a| a.logdet_spd(), positive_definite(x)),
    |x| vmap(|row| (row.diag() + 0.1 * x.sum()).solve_spd(x.at(0)) * (row.diag() + 0.3).logdet_spd(), x),
    |x| custom_jvp([x, x.at(0)], |[a, b]| (a * b).stop_gradient(), |[a, b], _, [da, db]| da * b + a * db),
];

fn point(rows: usize, columns: usize) -> Array2<f64> {
    let rng = &mut seeded(1);
    Array2::from_shape_simple_fn((rows, columns), || rng.random_range(0.2..1.2))
}

fn check_all(x: &Array2<f64>) {
    let check =
        |(index, case)| check_derivatives(case, x).err().map(|error| format!("case {index}: {error}"));
    assert_eq!(CASES.iter().enumerate().filter_map(check).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_rule_passes_the_checker() {
    check_all(&point(3, 4));
}

#[test]
fn every_rule_passes_the_checker_when_tiled() {
    for (index, case) in CASES.iter().enumerate() {
        // The same loop for every case: one long enough to cut, with enough work to share.
        let batch = |inputs: &[Var]| vec![vmap(|x| grad(|x| case(x).sin().sum(), x), inputs[0])];
        let (plan, small) = (Plan::trace(&[&[20_000, 3, 4]], batch).unwrap(), point(3, 4).into_dyn());
        assert!(plan.to_string().contains(" tiles:"), "case {index}");
        let alone = Function::trace([3, 4], |x| case(x).sin().sum()).unwrap().grad(&small).unwrap();
        let errors = &plan.run(&[small.broadcast(vec![20_000, 3, 4]).unwrap()]).unwrap()[0] - &alone;
        assert!(errors.iter().all(|error| error.abs() < 1e-9), "case {index}");
    }
    check_all(&point(35, 131));
}

#[test]
fn the_cases_reach_every_primitive() {
    let traced =
        |inputs: &[Var], _: &[Var]| CASES.iter().map(|case| grad(|x| case(x).sum(), inputs[0])).collect();
    let graph = tape::extend(Graph::default(), &[&[3, 4]], traced).unwrap();
    let member = |op: &Op| -> &'static str {
        match op {
            Op::Leaf(op) => op.into(),
            Op::Unary(op) => op.into(),
            Op::Binary(op) => op.into(),
            Op::View(op) => op.into(),
            Op::Reduce(op) => op.into(),
            Op::Triangular(op) => op.into(),
            op => op.into(),
        }
    };
    let planned = with_overlaps(&graph).unwrap();
    let reached: BTreeSet<&str> = graph
        .nodes
        .iter()
        .chain(&planned.nodes)
        .flat_map(|node| [(&node.op).into(), member(&node.op)])
        .collect();
    let members = [Leaf::VARIANTS, Unary::VARIANTS, Binary::VARIANTS, View::VARIANTS, Reduce::VARIANTS];
    let all = [&members.concat(), Triangular::VARIANTS, Op::VARIANTS].concat();
    assert_eq!(all.into_iter().filter(|name| !reached.contains(name)).collect::<Vec<_>>(), [""; 0]);
}

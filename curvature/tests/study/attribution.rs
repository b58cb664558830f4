use curvature::ad_core::random::{normal, seeded};
use curvature::ad_core::{Layout, LinearOperator, Var, scope};
use curvature::compare::{CompareOptions, Measurement, Method};
use curvature::ndarray::{Array1, Array2, array};
use curvature::study::attribute;
use curvature::{Loss, Model, Point, Problem};

use crate::{assert_covers, assert_exact, classifier, frobenius};

/// For f = exp(a b x) on one row, R = r f (∇u ∇uᵀ + ∇²u) with u = a b x: one term from each part.
#[test]
fn the_terms_match_a_closed_form() {
    let model = Model::new(Layout::new().with("a", []).with("b", []), |p, x| {
        let u = scope("product", || p.get("a") * p.get("b") * x);
        scope("exp", || u.exp())
    });
    let (a, b, x, target) = (0.5, -0.8, 1.5, 2.0);
    let problem = Problem::new(&model, Loss::Squared, &array![x], &array![target]).unwrap();
    let split = attribute(&problem.at(&array![a, b]).unwrap(), CompareOptions::default()).unwrap();

    let f = f64::exp(a * b * x);
    let weight = (f - target) * f;
    let product = weight * array![[0.0, x], [x, 0.0]];
    let exp = weight * x * x * array![[b * b, a * b], [a * b, a * a]];
    let residual = &product + &exp;
    assert_exact(split.frobenius, frobenius(&residual));
    let expected = [
        ("product", product, [weight * x, -weight * x]),
        ("exp", exp, [weight * x * x * (a * a + b * b), 0.0]),
    ];
    assert_eq!(split.parts.len(), 2);
    for ((name, found), (expected_name, term, [least, greatest])) in split.parts.iter().zip(expected) {
        assert_eq!(name, expected_name);
        assert_exact(found.frobenius, frobenius(&term));
        assert_exact(found.share, (&term * &residual).sum() / residual.pow2().sum());
        assert_exact(found.least_eigenvalue.unwrap(), least);
        assert_exact(found.greatest_eigenvalue.unwrap(), greatest);
    }
}

#[test]
fn estimates_cover_the_exact_figures_and_their_shares_sum_to_one() {
    let (problem, params) = classifier();
    let [exact, estimated] = [Method::Exact, Method::Estimated].map(|method| {
        attribute(&problem.at(&params).unwrap(), CompareOptions { method, ..Default::default() }).unwrap()
    });
    for ((_, estimate), (_, exact)) in estimated.parts.iter().zip(&exact.parts) {
        assert_covers(estimate.frobenius, exact.frobenius);
        assert_covers(estimate.share, exact.share);
    }
    for split in [exact, estimated] {
        assert!((split.parts.iter().map(|(_, term)| term.share.value).sum::<f64>() - 1.0).abs() < 1e-12);
    }
}

type Naming = fn(kind: &str, module: &str, body: &dyn Fn() -> Var) -> Var;

/// Two blocks of attention, an RMS norm and a gated GELU, all in plain arithmetic. `name` puts each step in a scope.
fn transformer(name: Naming) -> Point {
    let arrays =
        (0..2).flat_map(|block| ["query", "key", "up", "gate"].map(|array| format!("{block}.{array}")));
    let layout = arrays.fold(Layout::new(), |layout, array| layout.with(&array, [3, 3]));
    let model = Model::new(layout, move |p, tokens| {
        (0..2).fold(tokens, |x, block| {
            let step = |kind: &str, module: &str, body: &dyn Fn() -> Var| {
                name(kind, &format!("blocks.{block}.{module}"), body)
            };
            let linear = |array: &str, x: Var| x.matmul(p.get(&format!("{block}.{array}")));
            let scores = step("product", "attention", &|| linear("query", x).matmul(linear("key", x).t()));
            let weights = step("softmax", "attention", &|| scores.softmax(1));
            let x = x + step("product", "attention", &|| weights.matmul(x));
            let y =
                step("normalisation", "norm", &|| x / (x.square().mean_axis(1).insert_axis(1) + 0.1).sqrt());
            let u = step("product", "mlp.up", &|| linear("up", y));
            let u =
                step("activation", "mlp.act", &|| 0.5 * u * (1.0 + (0.8 * (u + 0.04 * u.powi(3))).tanh()));
            x + step("product", "mlp.gate", &|| u * linear("gate", y))
        })
    });
    let rng = &mut seeded(2);
    let problem =
        Problem::new(&model, Loss::Squared, &normal((5, 4, 3), rng), &normal((5, 4, 3), rng)).unwrap();
    problem.at(&(0.5 * normal(72, rng))).unwrap()
}

/// The sum of the dense terms of the parts that `is_inside` accepts.
fn dense_term(point: &Point, is_inside: impl Fn(&str) -> bool) -> Array2<f64> {
    let parts = point.problem().parts().iter().filter(|part| is_inside(part));
    parts.fold(Array2::zeros((72, 72)), |sum, part| {
        sum + point.residual_term(part).unwrap().to_dense().unwrap()
    })
}

#[test]
fn modules_roles_and_kinds_of_operation_have_the_shares_of_their_dense_terms() {
    let by_module = transformer(|_, module, body| scope(module, body));
    let by_kind = transformer(|kind, _, body| scope(kind, body));
    let residual = by_module.residual().to_dense().unwrap();
    let share = |term: Array2<f64>| (term * &residual).sum() / residual.pow2().sum();
    for method in [Method::Exact, Method::Estimated] {
        let split =
            attribute(&by_module, CompareOptions { method, probes: 128, ..Default::default() }).unwrap();
        let check = |found: Measurement, expected: f64| match method {
            Method::Exact => assert_exact(found, expected),
            _ => assert_covers(found, Measurement::exact(expected)),
        };
        assert_eq!((split.modules.len(), split.roles.len(), split.operations.len()), (15, 5, 4));
        for (index, module) in split.modules.iter().enumerate() {
            check(module.share, share(dense_term(&by_module, |part| part.starts_with(&module.name))));
            let children = split.modules.iter().filter(|child| child.parent == Some(index));
            let shares: Array1<f64> = children.map(|child| child.share.value).collect();
            assert!(shares.is_empty() || (shares.sum() - module.share.value).abs() < 1e-12);
        }
        assert!((split.share("blocks").unwrap().value - 1.0).abs() < 1e-12 && split.share("block").is_none());
        for (role, found) in &split.roles {
            check(
                *found,
                share(dense_term(&by_module, |part| part.ends_with(role.strip_prefix("blocks.*").unwrap()))),
            );
        }
        for (kind, found) in &split.operations {
            check(*found, share(dense_term(&by_kind, |part| part == kind)));
        }
        for (name, term) in &split.parts {
            check(term.frobenius, frobenius(&dense_term(&by_module, |part| part == name)));
        }
        let with_ends = split.parts.iter().filter(|part| part.1.greatest_eigenvalue.is_some()).count();
        assert_eq!(with_ends, if method == Method::Exact { 10 } else { 4 });
    }
}

use curvature::ad_core::{Layout, scope};
use curvature::compare::{CompareOptions, Method};
use curvature::ndarray::array;
use curvature::study::attribute;
use curvature::{Loss, Model, Problem};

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
        assert_exact(found.least_eigenvalue, least);
        assert_exact(found.greatest_eigenvalue, greatest);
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

use approx::assert_relative_eq;
use curvature::ad_core::linalg::{gram, symmetric_eigen, symmetric_eigenvalues};
use curvature::ad_core::operator::{Diagonal, from_fn};
use curvature::ad_core::random::{normal, seeded};
use curvature::compare::*;
use curvature::estimate::LanczosOptions;
use curvature::ndarray::{Array1, Array2, ArrayRef2, array, s};

use crate::{Counted, assert_refused, norm, spectrum, with_spectrum};

const ROWS: usize = 140;

pub fn everything(method: Method) -> CompareOptions {
    use Metric::*;
    CompareOptions {
        metrics: vec![Spectral, Diagonal, BlockSpectral, TopEigenpairs, NegativeCurvature, NewtonStep],
        blocks: vec![0..100, 100..130, 130..ROWS],
        top_k: 3,
        gradient: Some(normal(ROWS, &mut seeded(9))),
        damping: Some(0.3),
        method,
        probes: 128,
        lanczos: LanczosOptions { tolerance: 1e-8, max_steps: 200 },
        solve_products: 1000,
        ..Default::default()
    }
}

/// An indefinite matrix, and a positive semi-definite part of it.
pub fn pair() -> (Array2<f64>, Array2<f64>) {
    let b = with_spectrum(&spectrum(ROWS, |i| 10.0 * 0.85f64.powf(i)), 0);
    (&b + with_spectrum(&Array1::linspace(-0.6, 0.4, ROWS), 1), b)
}

/// Each figure of a comparison, beside its value from the definition.
fn figures(gap: Comparison, a: &Array2<f64>, b: &Array2<f64>) -> Vec<(Measurement, f64)> {
    let options = everything(Method::Exact);
    let spectral =
        |m: &ArrayRef2<f64>| symmetric_eigenvalues(&gram(m).unwrap()).unwrap().last().unwrap().sqrt();
    let e = a - b;
    let mut figures = vec![
        (gap.frobenius, norm(&e)),
        (gap.relative_frobenius, norm(&e) / norm(a)),
        (gap.relative_spectral.unwrap(), spectral(&e) / spectral(a)),
        (gap.relative_diagonal.unwrap(), norm(&e.diag()) / norm(&a.diag())),
    ];
    let blocks = gap.blocks.unwrap();
    assert_eq!(blocks.len(), 6);
    for block in blocks {
        let part = s![options.blocks[block.row].clone(), options.blocks[block.column].clone()];
        let (e, a) = (e.slice(part), a.slice(part));
        figures.push((block.frobenius, norm(&e)));
        figures.push((block.relative_frobenius, norm(&e) / norm(&a)));
        figures.push((block.relative_spectral.unwrap(), spectral(&e) / spectral(&a)));
    }
    let [eigen_a, eigen_b] = [a, b].map(|m| symmetric_eigen(m).unwrap());
    let (top, negative) = (gap.top_eigenpairs.unwrap(), gap.negative_curvature.unwrap());
    for (eigen, top, negative) in [
        (&eigen_a, top.eigenvalues.reference, negative.reference),
        (&eigen_b, top.eigenvalues.approximation, negative.approximation),
    ] {
        figures.extend(top.into_iter().zip(eigen.values.iter().rev().copied()));
        let below = eigen.values.mapv(|x| x.min(0.0));
        figures.push((negative.most_negative, below[0]));
        figures.push((negative.frobenius_share, norm(&below) / norm(&eigen.values)));
        assert!(negative.count.is_none_or(|count| count == below.iter().filter(|&&x| x < 0.0).count()));
    }
    let [u, v] = [&eigen_a, &eigen_b].map(|eigen| eigen.vectors.slice(s![.., ROWS - 3..]));
    figures.push((top.overlap, u.t().dot(&v).pow2().sum() / 3.0));
    let gradient = options.gradient.unwrap();
    let [x, y] =
        [&eigen_a, &eigen_b].map(|e| e.vectors.dot(&(e.vectors.t().dot(&gradient) / (&e.values + 0.3))));
    let step = gap.newton_step.unwrap();
    figures.push((step.relative_error, norm(&(&x - &y)) / norm(&x)));
    figures.push((step.angle_degrees, (x.dot(&y) / norm(&x) / norm(&y)).acos().to_degrees()));
    figures
}

#[test]
fn exact_figures_match_their_definitions() {
    let (a, b) = pair();
    let gap = Reference::new(&a, everything(Method::default())).unwrap().compare(&b).unwrap();
    assert_eq!(gap.products, 0);
    for (found, expected) in figures(gap, &a, &b) {
        assert!(found.is_exact());
        assert_relative_eq!(found.value, expected, max_relative = 1e-10);
    }
}

#[test]
fn estimated_figures_are_within_their_errors() {
    let (a, b) = pair();
    let gap = Reference::new(&a, everything(Method::Estimated)).unwrap().compare(&b).unwrap();
    for (found, expected) in figures(gap, &a, &b) {
        assert!(!found.is_exact());
        let allowed = found.standard_error.map_or(1e-4 * expected.abs(), |error| 4.0 * error);
        assert!((found.value - expected).abs() <= allowed, "{found:?} against {expected}");
        assert!(found.standard_error.is_none_or(|error| error <= 0.25 * expected), "{found:?}");
    }
}

#[test]
fn work_on_the_reference_is_done_once() {
    let (a, b) = pair();
    let (a, b) = (Counted::new(a), Counted::new(b));
    let metrics = vec![Metric::Diagonal, Metric::BlockFrobenius, Metric::TopEigenpairs, Metric::NewtonStep];
    let reference = Reference::new(&a, CompareOptions { metrics, ..everything(Method::Estimated) }).unwrap();
    let first = reference.compare(&b).unwrap();
    assert_eq!(first.products, a.take() + b.take());
    let second = reference.compare(&b).unwrap();
    assert_eq!((a.take(), b.take()), (0, second.products));
    assert_eq!(Comparison { products: 0, ..first }, Comparison { products: 0, ..second });
}

#[test]
fn the_limits_choose_between_exact_and_estimated() {
    let (a, b) = pair();
    let costly = Counted::new(b.clone());
    let gap = |method, approximation| {
        let options = CompareOptions { method, ..Default::default() };
        Reference::new(&a, options).unwrap().compare(approximation).unwrap()
    };
    let short_of_memory = gap(Method::Affordable { bytes: 1000, flops: 1e9 }, &b);
    assert!(
        !short_of_memory.relative_frobenius.is_exact()
            && short_of_memory.relative_diagonal.unwrap().is_exact()
    );
    assert!(gap(Method::Affordable { bytes: 1 << 30, flops: 1e5 }, &b).relative_frobenius.is_exact());
    let mixed = gap(Method::Affordable { bytes: 1 << 30, flops: 1e5 }, &costly);
    assert_eq!(mixed.products, costly.take());
    let (found, exact) = (mixed.relative_diagonal.unwrap(), short_of_memory.relative_diagonal.unwrap());
    assert!((found.value - exact.value).abs() < 4.0 * found.standard_error.unwrap());
}

#[test]
fn a_large_pair_is_compared_in_few_products() {
    let d = spectrum(150_000, |i| (1.0 + i).recip());
    let (a, b) = (Diagonal::new(d.clone()).unwrap(), Diagonal::new(0.75 * d).unwrap());
    let gap = compare(&a, &b).unwrap();
    assert!(gap.products < 100 && gap.relative_diagonal.unwrap().is_exact());
    assert_relative_eq!(gap.relative_frobenius.value, 0.25, max_relative = 1e-10);
    assert_relative_eq!(gap.relative_spectral.unwrap().value, 0.25, max_relative = 1e-5);
    assert_refused(
        Reference::new(&a, CompareOptions { method: Method::Exact, ..Default::default() }),
        "bytes",
    );
}

#[test]
fn shares_sum_to_one() {
    let (a, b) = pair();
    let rest = &a - &b;
    for method in [Method::Exact, Method::Estimated] {
        let reference = Reference::new(&a, everything(method)).unwrap();
        let [first, second] = [&b, &rest].map(|term| reference.attribute(term).unwrap());
        assert_relative_eq!(first.share.value + second.share.value, 1.0, max_relative = 1e-12);
        assert_relative_eq!(second.least_eigenvalue.unwrap().value, -0.6, max_relative = 1e-10);
        assert_relative_eq!(second.greatest_eigenvalue.unwrap().value, 0.4, max_relative = 1e-10);
        let figures = [
            (second.share, (&rest * &a).sum() / (&a * &a).sum()),
            (second.frobenius, norm(&rest)),
            (reference.frobenius().unwrap(), norm(&a)),
        ];
        for (found, expected) in figures {
            assert!(
                (found.value - expected).abs() <= found.standard_error.map_or(1e-12, |error| 4.0 * error)
            );
        }
    }
}

#[test]
fn equal_and_zero_matrices_give_no_nan() {
    let (a, zero) = (pair().0, Array2::zeros((ROWS, ROWS)));
    for method in [Method::Exact, Method::Estimated] {
        for (a, b, error) in
            [(&a, &a, 0.0), (&zero, &zero, 0.0), (&zero, &a, f64::INFINITY), (&a, &zero, 1.0)]
        {
            let options = CompareOptions { damping: None, probes: 8, ..everything(method) };
            let gap = Reference::new(a, options).unwrap().compare(b).unwrap();
            assert!(!format!("{gap:?}").contains("NaN"), "{gap:?}");
            assert_relative_eq!(gap.relative_frobenius.value, error, max_relative = 1e-12);
            assert_relative_eq!(gap.relative_spectral.unwrap().value, error, max_relative = 1e-12);
        }
    }
}

#[test]
fn only_what_is_known_is_serialised() {
    let gap = compare(&array![[2.0]], &array![[1.0]]).unwrap();
    let half = serde_json::json!({ "value": 0.5 });
    let expected = serde_json::json!({
        "relative_frobenius": half, "frobenius": { "value": 1.0 },
        "relative_spectral": half, "relative_diagonal": half, "products": 0,
    });
    assert_eq!(serde_json::to_value(gap).unwrap(), expected);
}

#[test]
fn bad_input_is_refused() {
    let (eye, base) = (Array2::<f64>::eye(ROWS), everything(Method::default()));
    assert_refused(compare(&eye, &array![[1.0]]), "[1, 1]");
    assert_refused(compare(&Array2::<f64>::eye(0), &Array2::<f64>::eye(0)), "no rows");
    assert_refused(compare(&eye, &(&eye * f64::NAN)), "NaN");
    assert_refused(compare(&from_fn(2, |v| Ok(array![v[1], 0.0])), &Array2::<f64>::eye(2)), "not symmetric");
    for (options, words) in [
        (CompareOptions { blocks: vec![], ..base.clone() }, "blocks"),
        (CompareOptions { blocks: vec![0..9, 8..20], ..base.clone() }, "overlap"),
        (CompareOptions { blocks: vec![0..9, 9..999], ..base.clone() }, "9..999"),
        (CompareOptions { gradient: None, ..base.clone() }, "gradient"),
        (CompareOptions { gradient: Some(array![1.0]), ..base.clone() }, "shape"),
        (CompareOptions { probes: 1, ..base.clone() }, "probes"),
        (CompareOptions { top_k: 0, ..base.clone() }, "top_k"),
    ] {
        assert_refused(Reference::new(&eye, options), words);
    }
}

#[test]
fn a_singular_matrix_has_no_converged_step() {
    let (a, options) = (pair().0, CompareOptions { damping: Some(0.0), ..everything(Method::Exact) });
    let gap = Reference::new(&a, options).unwrap().compare(&Array2::<f64>::ones((ROWS, ROWS))).unwrap();
    assert!(gap.relative_frobenius.is_exact() && !gap.newton_step.unwrap().relative_error.converged);
}

#[test]
fn each_end_of_the_spectrum_converges_on_its_own() {
    let a = Diagonal::new(spectrum(5000, |i| if i == 0.0 { 3.0 } else { i / 5000.0 })).unwrap();
    let lanczos = LanczosOptions { tolerance: 1e-8, max_steps: 30 };
    let options = CompareOptions { method: Method::Estimated, lanczos, ..Default::default() };
    let Extremes { least, greatest } = Reference::new(&a, options).unwrap().extremes().unwrap();
    assert!(greatest.converged && !least.converged);
}

/// A few negative eigenvalues hide beside a bulk that holds nearly all of a random vector.
#[test]
fn nothing_derived_from_an_open_least_eigenvalue_looks_converged() {
    let values = spectrum(20_000, |i| if i < 5.0 { -0.01 } else { 0.01 + 1e3 * 0.9f64.powf(i) });
    let a = Diagonal::new(values).unwrap();
    let options = CompareOptions {
        metrics: vec![Metric::NewtonStep, Metric::NegativeCurvature],
        gradient: Some(Array1::ones(20_000)),
        method: Method::Estimated,
        probes: 8,
        ..Default::default()
    };
    let reference = Reference::new(&a, options.clone()).unwrap();
    let (least, gap) = (reference.extremes().unwrap().least, reference.compare(&a).unwrap());
    let (step, negative) = (gap.newton_step.unwrap(), gap.negative_curvature.unwrap().reference);
    assert!(least.value > 0.0);
    for figure in [
        least,
        step.damping,
        step.relative_error,
        step.angle_degrees,
        negative.most_negative,
        negative.frobenius_share,
    ] {
        assert!(!figure.converged && !figure.is_exact() && figure.standard_error != Some(0.0), "{figure:?}");
    }

    let guess = spectrum(20_000, |i| f64::from(i == 0.0));
    let least = Reference::new(&a, options).unwrap().least_near(guess).extremes().unwrap().least;
    assert_relative_eq!(least.value, -0.01, max_relative = 1e-2);
}

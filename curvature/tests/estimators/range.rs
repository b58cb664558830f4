//! Scaling a matrix scales every figure and its error, also where squares would leave the range.

use approx::assert_relative_eq;
use curvature::ad_core::random::seeded;
use curvature::compare::{CompareOptions, Method, Reference};
use curvature::estimate::*;
use curvature::ndarray::{Array2, array};

use crate::comparison::{everything, pair};

/// Powers of two near 10⁻¹⁷⁰ and 10¹⁷⁰.
fn scales() -> [f64; 2] {
    [2f64.powi(-564), 2f64.powi(564)]
}

#[track_caller]
fn assert_scale_free(figures: impl Fn(f64) -> Vec<f64>) {
    let plain = figures(1.0);
    for scale in scales() {
        for (index, (found, expected)) in figures(scale).iter().zip(&plain).enumerate() {
            let is_close = (found - expected).abs() <= 1e-7 * expected.abs() + 1e-12;
            assert!(is_close, "figure {index} at {scale:e}: {found} against {expected}");
        }
    }
}

#[test]
fn the_norm_of_a_tiny_or_huge_identity() {
    for scale in [1e-170, 1e170] {
        let found = frobenius_norm(&(Array2::<f64>::eye(2) * scale), 8, &mut seeded(0)).unwrap();
        assert_relative_eq!(found.value / scale, 2f64.sqrt(), max_relative = 1e-15);
    }
}

#[test]
fn estimates_and_their_errors() {
    let a = pair().0;
    assert_scale_free(|scale| {
        let (a, rng) = (&a * scale, &mut seeded(0));
        let scalars = [
            hutchinson_trace(&a, 16, rng),
            hutchpp_trace(&a, 18, rng),
            xtrace(&a, 16, rng),
            frobenius_norm(&a, 16, rng),
        ];
        let mut figures: Vec<f64> =
            scalars.into_iter().map(Result::unwrap).flat_map(|e| [e.value, e.standard_error]).collect();
        for diagonal in [hutchinson_hessian_diag(&a, 16, rng).unwrap(), xdiag(&a, 16, rng).unwrap()] {
            figures.extend(diagonal.value.into_iter().chain(diagonal.standard_error));
        }
        figures.extend(lanczos(&a, 3, End::Magnitude, Default::default(), rng).unwrap().values);
        figures.extend(extreme_eigenvalues(&a, Default::default(), rng).unwrap().values);
        let density =
            spectral_density(&a, QuadratureOptions { probes: 4, steps: 8, ..Default::default() }, rng);
        let trace = density.unwrap().trace_of(f64::abs).unwrap();
        figures.into_iter().chain([trace.value, trace.standard_error]).map(|figure| figure / scale).collect()
    });
}

#[test]
fn comparisons_and_their_errors() {
    let (a, b) = pair();
    for method in [Method::Exact, Method::Estimated] {
        assert_scale_free(|scale| {
            let (a, b) = (&a * scale, &b * scale);
            let options = CompareOptions { damping: None, probes: 8, ..everything(method) };
            let gap = Reference::new(&a, options).unwrap().compare(&b).unwrap();
            let step = gap.newton_step.unwrap();
            let mut figures = vec![
                gap.relative_frobenius,
                gap.relative_spectral.unwrap(),
                gap.relative_diagonal.unwrap(),
                gap.top_eigenpairs.unwrap().overlap,
                gap.negative_curvature.unwrap().reference.frobenius_share,
                step.relative_error,
                step.angle_degrees,
            ];
            figures.extend(
                gap.blocks.unwrap().iter().flat_map(|e| [e.relative_frobenius, e.relative_spectral.unwrap()]),
            );
            let relative =
                figures.iter().flat_map(|figure| [figure.value, figure.standard_error.unwrap_or(0.0)]);
            relative.chain([gap.frobenius.value / scale, step.damping.value / scale]).collect()
        });
    }
}

#[test]
fn an_error_far_below_the_reference_is_not_lost() {
    let (a, b) = (Array2::from_diag(&array![1.0, 0.0]), array![[1.0, 0.0], [0.0, 1e-170]]);
    let options = CompareOptions { method: Method::Estimated, ..Default::default() };
    let gap = Reference::new(&a, options).unwrap().compare(&b).unwrap();
    for figure in [gap.relative_frobenius, gap.relative_diagonal.unwrap()] {
        assert_relative_eq!(figure.value / 1e-170, 1.0, max_relative = 1e-12);
    }
}

use approx::assert_relative_eq;
use curvature::Result;
use curvature::ad_core::LinearOperator;
use curvature::ad_core::operator::{Diagonal, from_fn};
use curvature::ad_core::random::seeded;
use curvature::estimate::*;
use curvature::ndarray::{Array1, Array2, array};

use crate::{Counted, assert_refused, norm, spectrum, with_spectrum};

pub type Estimator<T> = fn(&dyn LinearOperator, Budget, u64) -> Result<Estimate<T>>;
pub const HUTCHINSON: Estimator<f64> = |a, budget, seed| hutchinson_trace(a, budget, &mut seeded(seed));
pub const HUTCHPP: Estimator<f64> = |a, budget, seed| hutchpp_trace(a, budget, &mut seeded(seed));
pub const XTRACE: Estimator<f64> = |a, budget, seed| xtrace(a, budget, &mut seeded(seed));
pub const FROBENIUS: Estimator<f64> = |a, budget, seed| frobenius_norm(a, budget, &mut seeded(seed));
pub const DIAGONAL: Estimator<Array1<f64>> =
    |a, budget, seed| hutchinson_hessian_diag(a, budget, &mut seeded(seed));
pub const XDIAG: Estimator<Array1<f64>> = |a, budget, seed| xdiag(a, budget, &mut seeded(seed));

#[test]
fn rademacher_probes_are_exact_on_a_diagonal_matrix() {
    let d = Array1::linspace(-1.0, 3.0, 131);
    let a = Diagonal::new(d.clone()).unwrap();
    let diagonal = DIAGONAL(&a, 5.into(), 0).unwrap();
    assert_eq!((&diagonal.value, norm(&diagonal.standard_error)), (&d, 0.0));
    assert_relative_eq!(HUTCHINSON(&a, 5.into(), 0).unwrap().value, d.sum(), max_relative = 1e-14);
    assert_relative_eq!(FROBENIUS(&a, 5.into(), 0).unwrap().value, norm(&d), max_relative = 1e-14);
}

#[test]
fn hutchinsons_standard_errors_match_the_theory() {
    let a = with_spectrum(&spectrum(70, |i| i - 20.0), 0);
    let m = 4000;
    for (probes, own_weight) in [(Probes::Rademacher, 0.0), (Probes::Gaussian, 2.0)] {
        let budget = Budget::from(m).probes(probes);
        let squares = a.diag().pow2();
        let others = a.pow2().sum_axis(curvature::ndarray::Axis(1)) - &squares;
        let expected = ((&others + own_weight * &squares) / m as f64).sqrt();
        let diagonal = DIAGONAL(&a, budget, 1).unwrap();
        // A standard deviation from 4,000 samples of kurtosis at most 15 is itself within 3% per standard error.
        assert!((&diagonal.standard_error / &expected).iter().all(|ratio| (ratio - 1.0).abs() < 0.12));
        assert!(((diagonal.value - a.diag()) / &expected).iter().all(|z| z.abs() < 4.0));
        let expected = ((2.0 * others.sum() + own_weight * squares.sum()) / m as f64).sqrt();
        assert_relative_eq!(HUTCHINSON(&a, budget, 2).unwrap().standard_error, expected, max_relative = 0.05);
    }
}

#[test]
fn sketches_are_exact_on_low_rank_on_zero_and_with_more_probes_than_rows() {
    let rank_two = with_spectrum(&spectrum(90, |i| [3.0, -1.0, 0.0][(i as usize).min(2)]), 1);
    let sparse = Array2::from_diag(&spectrum(90, |i| f64::from(i < 2.0)));
    let small = with_spectrum(&spectrum(7, |i| i + 1.0), 2);
    for a in [&rank_two * 1e150, &rank_two * 1e-150, rank_two, sparse, Array2::zeros((90, 90)), small] {
        let tolerance = 1e-9 * norm(&a);
        for probes in [Probes::Rademacher, Probes::Gaussian] {
            let budget = Budget::from(48).probes(probes);
            for estimator in [HUTCHPP, XTRACE] {
                let trace = estimator(&a, budget, 3).unwrap();
                assert!((trace.value - a.diag().sum()).abs() <= tolerance, "{trace:?}");
                assert!(trace.standard_error <= tolerance, "{trace:?}");
            }
            let diagonal = XDIAG(&a, budget, 3).unwrap();
            assert!(
                norm(&(diagonal.value - a.diag())) <= tolerance
                    && norm(&diagonal.standard_error) <= tolerance
            );
        }
    }
}

#[test]
fn a_sketch_of_dependent_probes_stays_unbiased() {
    // A quarter of the time, three Rademacher probes see only one direction of this rank-2 matrix.
    let a = Array2::from_diag(&spectrum(20, |i| [2.0, 1.0, 0.0][(i as usize).min(2)]));
    let traces = Array1::from_shape_fn(2000, |seed| XTRACE(&a, 6.into(), seed as u64).unwrap().value);
    assert!((traces.mean().unwrap() - 3.0).abs() < 4.0 * traces.std(1.0) / 2000f64.sqrt());
}

#[test]
fn sketches_beat_hutchinson_on_a_decaying_spectrum() {
    let a = with_spectrum(&spectrum(150, |i| 0.7f64.powf(i)), 3);
    let error = |estimator: Estimator<f64>| {
        norm(&Array1::from_shape_fn(20, |seed| {
            estimator(&a, 60.into(), seed as u64).unwrap().value - a.diag().sum()
        }))
    };
    assert!(error(HUTCHPP) < 0.02 * error(HUTCHINSON) && error(XTRACE) < 0.2 * error(HUTCHPP));
    let error =
        |estimator: Estimator<Array1<f64>>| norm(&(estimator(&a, 60.into(), 0).unwrap().value - a.diag()));
    assert!(error(XDIAG) < 0.002 * error(DIAGONAL));
}

#[test]
fn a_tolerance_stops_early_and_products_are_counted() {
    let a = Counted::new(with_spectrum(&spectrum(300, |i| 1.0 + 20.0 / (1.0 + i)), 4));
    for estimator in [HUTCHINSON, HUTCHPP, XTRACE, FROBENIUS] {
        let fixed = estimator(&a, 51.into(), 0).unwrap();
        assert!(fixed.converged && (50..=51).contains(&fixed.products) && fixed.products == a.take());
        let loose = estimator(&a, Budget::from(280).until(Tolerance::Relative(0.02)), 0).unwrap();
        assert!(loose.converged && loose.standard_error <= 0.02 * loose.value, "{loose:?}");
        assert!(loose.products < 280 && loose.products == a.take());
        let tight = estimator(&a, Budget::from(200).until(Tolerance::Absolute(1e-6)), 0).unwrap();
        assert!(!tight.converged && tight.products == 200 && a.take() == 200, "{tight:?}");
    }
    for estimator in [DIAGONAL, XDIAG] {
        let found = estimator(&a, Budget::from(2000).until(Tolerance::Relative(0.12)), 0).unwrap();
        assert!(found.converged && norm(&found.standard_error) <= 0.12 * norm(&found.value));
        assert!(found.products < 2000 && found.products == a.take());
    }
}

#[test]
fn a_trace_of_zero_never_meets_a_relative_tolerance() {
    let a = with_spectrum(&Array1::linspace(-1.0, 1.0, 130), 5);
    for seed in 0..30 {
        for estimator in [HUTCHINSON, HUTCHPP, XTRACE] {
            let trace = estimator(&a, Budget::from(120).until(Tolerance::Relative(0.5)), seed).unwrap();
            assert!(!trace.converged && trace.products == 120, "{trace:?}");
        }
    }
}

#[test]
fn one_probe_has_no_finite_error_and_an_empty_matrix_has_trace_zero() {
    let a = array![[1.0, 2.0], [2.0, 1.0]];
    let one = DIAGONAL(&a, 1.into(), 0).unwrap();
    assert!(one.standard_error[0].is_infinite() && one.margin_of_error().is_none());
    assert!(FROBENIUS(&a, 1.into(), 0).unwrap().standard_error.is_infinite());
    for estimator in [HUTCHINSON, HUTCHPP, XTRACE, FROBENIUS] {
        assert_eq!(estimator(&Array2::<f64>::eye(0), 8.into(), 0).unwrap().value, 0.0);
    }
    assert!(DIAGONAL(&Array2::<f64>::eye(0), 8.into(), 0).unwrap().value.is_empty());
}

#[test]
fn bad_operators_and_budgets_are_refused() {
    fn check<T>(estimator: Estimator<T>) {
        let eye = Array2::<f64>::eye(30);
        assert_refused(estimator(&eye, 0.into(), 0), "budget");
        assert_refused(estimator(&eye, Budget::from(9).until(Tolerance::Relative(f64::NAN)), 0), "tolerance");
        assert_refused(estimator(&(&eye * f64::NAN), 9.into(), 0), "NaN");
        assert_refused(estimator(&Array2::<f64>::ones((30, 31)), 9.into(), 0), "square");
        assert_refused(estimator(&from_fn(30, |_| Ok(Array1::ones(2))), 9.into(), 0), "shape");
    }
    [HUTCHINSON, HUTCHPP, XTRACE, FROBENIUS].into_iter().for_each(check);
    [DIAGONAL, XDIAG].into_iter().for_each(check);
}

use approx::assert_relative_eq;
use curvature::Error;
use curvature::ad_core::LinearOperator;
use curvature::ad_core::operator::{Diagonal, from_fn};
use curvature::ad_core::random::seeded;
use curvature::estimate::*;
use curvature::ndarray::{Array1, Array2, array};

use crate::{Counted, assert_refused, norm, spectrum, with_spectrum};

/// The pairs are these eigenvalues with orthonormal vectors, and the residuals are what they claim.
#[track_caller]
fn assert_pairs(a: &Array2<f64>, pairs: &Eigenpairs, expected: &[f64]) {
    assert!(pairs.converged, "{:?}", pairs.residuals);
    assert!(norm(&(&pairs.values - &Array1::from(expected.to_vec()))) < 1e-9, "{}", pairs.values);
    let vectors = &pairs.vectors;
    assert!(norm(&(vectors.t().dot(vectors) - Array2::<f64>::eye(expected.len()))) < 1e-12);
    let residuals = a.dot(vectors) - vectors * &pairs.values;
    for (residual, claimed) in residuals.columns().into_iter().zip(&pairs.residuals) {
        assert!((norm(&residual) - claimed).abs() < 1e-12);
    }
}

#[test]
fn each_end_is_found_through_restarts() {
    let a = Counted::new(with_spectrum(&spectrum(300, |i| 0.01 * i - 2.0), 0));
    let (options, rng) = (LanczosOptions::default(), &mut seeded(0));
    for (end, expected) in [
        (End::Largest, [0.99, 0.98, 0.97]),
        (End::Smallest, [-2.0, -1.99, -1.98]),
        (End::Magnitude, [-2.0, -1.99, -1.98]),
    ] {
        let pairs = lanczos(&a, 3, end, options, rng).unwrap();
        assert!(pairs.products > 64 && pairs.products == a.take());
        assert_pairs(&a.0, &pairs, &expected);
    }
    assert_pairs(&a.0, &extreme_eigenvalues(&a, options, rng).unwrap(), &[-2.0, 0.99]);
}

#[test]
fn close_and_repeated_eigenvalues_are_right_or_not_converged() {
    let with_top = |top: &[f64]| {
        with_spectrum(&spectrum(200, |i| top.get(i as usize).copied().unwrap_or(0.009 * i - 0.9)), 1)
    };
    let (close, repeated) = (with_top(&[1.0, 0.999, -1.0]), with_top(&[2.0, 2.0, 2.0, 1.5]));
    let mut converged = 0;
    for (seed, max_steps) in (1..=120).step_by(7).enumerate() {
        let (options, rng) = (LanczosOptions { max_steps, ..Default::default() }, &mut seeded(seed as u64));
        let top = lanczos(&close, 1, End::Largest, options, rng).unwrap();
        let far = lanczos(&close, 2, End::Magnitude, options, rng).unwrap();
        assert!(!top.converged || (top.values[0] - 1.0).abs() < 1e-12);
        assert!(!far.converged || (far.values[0] * far.values[1] + 1.0).abs() < 1e-12);
        converged += usize::from(top.converged && far.converged);
    }
    assert!((1..17).contains(&converged), "both outcomes occur");
    let pairs = lanczos(&repeated, 4, End::Largest, LanczosOptions::default(), &mut seeded(0)).unwrap();
    assert_pairs(&repeated, &pairs, &[2.0, 2.0, 2.0, 1.5]);
}

#[test]
fn lanczos_is_right_on_rank_two_on_zero_and_on_small_matrices() {
    let (options, rng) = (LanczosOptions::default(), &mut seeded(1));
    for n in [4, 66, 150] {
        let a = with_spectrum(&spectrum(n, |i| [3.0, 1.0, 0.0][(i as usize).min(2)]), 2);
        let pairs = lanczos(&a, 4, End::Largest, options, rng).unwrap();
        assert_pairs(&a, &pairs, &[3.0, 1.0, 0.0, 0.0]);
        assert!(norm(&(pairs.low_rank().unwrap().to_dense().unwrap() - &a)) < 1e-12);
        for level in [0.0, 2.0] {
            let flat = Array2::eye(n) * level;
            assert_pairs(&flat, &lanczos(&flat, 3, End::Magnitude, options, rng).unwrap(), &[level; 3]);
            assert_eq!(
                extreme_eigenvalues(&flat, options, rng).unwrap().values.round(),
                array![level, level]
            );
        }
        let exhaustive = LanczosOptions { tolerance: 0.0, max_steps: 100 };
        assert_relative_eq!(
            lanczos(&a, 3, End::Largest, exhaustive, rng).unwrap().values[1],
            1.0,
            epsilon = 1e-12
        );
    }
    assert_eq!(extreme_eigenvalues(&array![[5.0]], options, rng).unwrap().values, array![5.0, 5.0]);
}

#[test]
fn a_loose_tolerance_still_finds_a_spike_above_a_flat_spectrum() {
    let a = Diagonal::new(spectrum(100_000, |i| if i == 7.0 { 1.1 } else { 1.0 })).unwrap();
    let options = LanczosOptions { tolerance: 1e-2, ..Default::default() };
    assert_relative_eq!(
        lanczos(&a, 1, End::Largest, options, &mut seeded(0)).unwrap().values[0],
        1.1,
        epsilon = 1e-9
    );
}

#[test]
fn quadrature_is_exact_on_a_diagonal_matrix_with_few_values() {
    let d = spectrum(500, |i| [0.5, 2.0, 7.0][i as usize % 3]);
    let a = Counted::new(Diagonal::new(d.clone()).unwrap());
    let density = spectral_density(&a, QuadratureOptions::default(), &mut seeded(0)).unwrap();
    let found = density.log_determinant().unwrap();
    assert_eq!((found.converged, found.products, a.take()), (true, 48, 48));
    assert_relative_eq!(found.value, d.ln().sum(), max_relative = 1e-12);
    assert_relative_eq!(density.trace_of(|x| x * x).unwrap().value, d.dot(&d), max_relative = 1e-12);
}

#[test]
fn the_density_matches_the_smoothed_spectrum() {
    let values = spectrum(200, |i| (i / 100.0).powi(2) - 1.0);
    let options = QuadratureOptions { probes: 32, steps: 40, ..Default::default() };
    let density = spectral_density(&with_spectrum(&values, 3), options, &mut seeded(0)).unwrap();
    let (points, width) = (Array1::linspace(-1.0, 3.0, 9), 0.3);
    let found = density.density(&points, width).unwrap();
    let height = (width * std::f64::consts::TAU.sqrt()).recip();
    let expected = points.mapv(|x| height * (-0.5 * ((&values - x) / width).pow2()).exp().mean().unwrap());
    assert!(
        found.converged && ((found.value - expected) / found.standard_error).iter().all(|z| z.abs() < 4.0)
    );
    assert!(!density.density(&points, 0.01).unwrap().converged);
}

#[test]
fn a_log_determinant_with_too_few_steps_says_so() {
    let values = Array1::linspace(-14.0, 0.0, 120).exp();
    let a = with_spectrum(&values, 4);
    let run = |steps| {
        log_determinant(&a, QuadratureOptions { steps, ..Default::default() }, &mut seeded(0)).unwrap()
    };
    assert!(!run(16).converged && run(16).margin_of_error().is_none());
    let full = run(500);
    assert!(full.converged && (full.value - values.ln().sum()).abs() < 4.0 * full.standard_error);
}

#[test]
fn bad_requests_are_refused() {
    let (eye, empty) = (Array2::<f64>::eye(100), Array2::<f64>::eye(0));
    let broken = from_fn(100, |v| Ok(v * f64::NAN));
    let (options, size, rng) = (LanczosOptions::default(), QuadratureOptions::default(), &mut seeded(0));
    assert_refused(lanczos(&eye, 0, End::Largest, options, rng), "count");
    assert_refused(lanczos(&eye, 101, End::Largest, options, rng), "100 rows");
    assert_refused(
        lanczos(&eye, 1, End::Largest, LanczosOptions { max_steps: 0, ..options }, rng),
        "max_steps",
    );
    assert_refused(extreme_eigenvalues(&empty, options, rng), "0 rows");
    assert_refused(extreme_eigenvalues(&broken, options, rng), "NaN");
    assert_refused(spectral_density(&empty, size, rng), "no rows");
    assert_refused(spectral_density(&broken, size, rng), "NaN");
    assert_refused(spectral_density(&eye, QuadratureOptions { probes: 1, ..size }, rng), "2 probes");
    for singular in [-&eye, 0.0 * &eye, with_spectrum(&spectrum(100, |i| f64::from(i < 2.0)), 0)] {
        assert!(matches!(log_determinant(&singular, size, rng), Err(Error::Indefinite { .. })));
    }
    let density = spectral_density(&eye, size, rng).unwrap();
    assert_refused(density.density(&array![f64::NAN], 1.0), "points");
    assert_refused(density.density(&array![1.0], 0.0), "width");
    assert_refused(density.trace_of(|x| (-x).ln()), "NaN");
}

#[test]
fn distinct_eigenvalues_take_fewer_products_than_a_full_block() {
    let a = Diagonal::new(spectrum(3000, |i| (1.0 + i).powf(-0.3))).unwrap();
    let run = |tolerance| {
        lanczos(&a, 5, End::Largest, LanczosOptions { tolerance, ..Default::default() }, &mut seeded(0))
            .unwrap()
    };
    let (narrow, full) = (run(1e-6), run(1.001e-6));
    println!("{} products against {}", narrow.products, full.products);
    assert!(narrow.converged && 4 * narrow.products < 3 * full.products);
    assert!(norm(&(narrow.values - spectrum(5, |i| (1.0 + i).powf(-0.3)))) < 1e-9);
}

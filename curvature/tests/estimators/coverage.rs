//! How often the error bars hold the truth. `--nocapture` prints the figures.

use std::ops::RangeInclusive;

use curvature::ad_core::random::seeded;
use curvature::compare::{CompareOptions, Measurement, Method, Reference};
use curvature::estimate::*;
use curvature::ndarray::{Array1, Array2};

use crate::stochastic::*;
use crate::{norm, spectrum, with_spectrum};

const ROWS: usize = 80;
const COVERS: RangeInclusive<f64> = 0.90..=0.99;

/// From the most skewed samples that a quadratic form can give to nearly normal ones.
fn matrices() -> [(&'static str, Array2<f64>); 4] {
    [
        ("one spike", spectrum(ROWS, |i| if i == 0.0 { 1.0 } else { 1e-4 * (1.0 + i / 80.0) })),
        ("1/i", spectrum(ROWS, |i| (1.0 + i).recip())),
        ("0.8^i", spectrum(ROWS, |i| 0.8f64.powf(i))),
        ("indefinite", Array1::linspace(-1.0, 2.0, ROWS)),
    ]
    .map(|(name, values)| (name, with_spectrum(&values, 0)))
}

fn fraction(seeds: u64, covered: impl Fn(u64) -> f64) -> f64 {
    (0..seeds).map(covered).sum::<f64>() / seeds as f64
}

fn covers(estimate: Estimate, truth: f64) -> f64 {
    f64::from((estimate.value - truth).abs() <= estimate.margin_of_error().expect("an interval"))
}

#[test]
fn every_interval_that_is_offered_covers_90_to_99_percent() {
    for (name, a) in matrices() {
        let trace = a.diag().sum();
        for (samples, probes) in [(16, Probes::Rademacher), (16, Probes::Gaussian), (64, Probes::Rademacher)]
        {
            let budget = Budget::from(samples).probes(probes);
            let mut found = vec![
                fraction(1500, |seed| covers(HUTCHINSON(&a, budget, seed).unwrap(), trace)),
                fraction(1500, |seed| covers(FROBENIUS(&a, budget, seed).unwrap(), norm(&a))),
                fraction(1500, |seed| {
                    let diagonal = DIAGONAL(&a, budget, seed).unwrap();
                    let slack = diagonal.margin_of_error().unwrap() - (diagonal.value - a.diag()).abs();
                    slack.mapv(|slack| f64::from(slack >= 0.0)).mean().unwrap()
                }),
            ];
            if 3 * samples < ROWS {
                let budget = Budget::from(3 * samples).probes(probes);
                found.push(fraction(1500, |seed| covers(HUTCHPP(&a, budget, seed).unwrap(), trace)));
            }
            println!("{name}, {samples} {probes:?}: trace, norm, diagonal, Hutch++ {found:.3?}");
            assert!(found.iter().all(|coverage| COVERS.contains(coverage)), "{name}: {found:?}");
        }
    }
}

#[test]
fn the_interval_still_covers_when_a_tolerance_stops_the_run() {
    for (name, a) in matrices() {
        let (trace, spread) = (a.diag().sum(), 2f64.sqrt() * norm(&a));
        let budget = Budget::from(1000).until(Tolerance::Absolute(spread / 9.0));
        let coverage = fraction(1000, |seed| covers(HUTCHINSON(&a, budget, seed).unwrap(), trace));
        println!("{name}, under a tolerance: {coverage:.3}");
        assert!(COVERS.contains(&coverage), "{name}: {coverage}");
    }
}

#[test]
fn the_log_determinants_interval_covers() {
    let values = spectrum(30, |i| 1.0 + 3.0 / (1.0 + i));
    let (a, options) = (with_spectrum(&values, 1), QuadratureOptions { steps: 8, ..Default::default() });
    let coverage = fraction(600, |seed| {
        covers(log_determinant(&a, options, &mut seeded(seed)).unwrap(), values.ln().sum())
    });
    println!("log-determinant: {coverage:.3}");
    assert!(COVERS.contains(&coverage), "{coverage}");
}

#[test]
fn exchangeable_estimators_are_unbiased_and_know_their_error() {
    const SEEDS: usize = 400;
    for (name, a) in matrices() {
        let traces: Vec<_> = (0..SEEDS as u64).map(|seed| XTRACE(&a, 32.into(), seed).unwrap()).collect();
        assert!(traces[0].margin_of_error().is_none());
        let errors: Array1<f64> = traces.iter().map(|trace| trace.value - a.diag().sum()).collect();
        let claimed: Array1<f64> = traces.iter().map(|trace| trace.standard_error).collect();
        assert!(errors.sum().abs() < 4.0 * norm(&errors), "{name} is biased");

        let (mut sum, mut squares, mut claimed_squares) =
            (Array1::zeros(ROWS), Array1::<f64>::zeros(ROWS), 0.0);
        for seed in 0..SEEDS as u64 {
            let diagonal = XDIAG(&a, 32.into(), seed).unwrap();
            let error = diagonal.value - a.diag();
            (sum, squares) = (sum + &error, squares + error.pow2());
            claimed_squares += diagonal.standard_error.pow2().sum();
        }
        assert!((sum / squares.sqrt()).iter().all(|z: &f64| z.abs() < 4.0), "{name} is biased");
        let ratios = [norm(&claimed) / norm(&errors), (claimed_squares / squares.sum()).sqrt()];
        println!("{name}: claimed over true error, XTrace and XDiag {ratios:.3?}");
        // The true error of 400 heavy-tailed samples is known to about 5%.
        assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.2), "{name}: {ratios:?}");
    }
}

#[test]
fn a_comparisons_standard_errors_are_the_size_of_its_errors() {
    let [_, (_, b), (_, c), _] = matrices();
    let b = b + Array2::from_diag(&Array1::linspace(0.0, 0.1, ROWS));
    let term = 0.5 * c + with_spectrum(&Array1::linspace(-0.05, 0.05, ROWS), 1);
    let a = &b + &term;
    let measure = |method, seed| -> [Measurement; 4] {
        let metrics = vec![curvature::compare::Metric::Diagonal];
        let lanczos = LanczosOptions { max_steps: 1, ..Default::default() };
        let options = CompareOptions { metrics, method, seed, lanczos, ..Default::default() };
        let reference = Reference::new(&a, options).unwrap();
        let gap = reference.compare(&b).unwrap();
        let share = reference.attribute(&term).unwrap().share;
        [gap.relative_frobenius, gap.frobenius, share, gap.relative_diagonal.unwrap()]
    };
    let exact = measure(Method::Exact, 0);
    let runs: Vec<_> = (0..500).map(|seed| measure(Method::Estimated, seed)).collect();
    for (figure, exact) in exact.iter().enumerate() {
        let coverage = fraction(500, |seed| {
            let found = runs[seed as usize][figure];
            f64::from((found.value - exact.value).abs() <= 2.0 * found.standard_error.unwrap())
        });
        println!("relative norm, norm, share, diagonal [{figure}]: within two standard errors {coverage:.3}");
        assert!(COVERS.contains(&coverage), "figure {figure}: {coverage}");
    }
}

//! The ladder, the damped inverses, the draws and the layers, against dense matrices.

use curvature::ad_core::LinearOperator;
use curvature::ad_core::linalg::{Cholesky, symmetric_eigenvalues};
use curvature::compare::Measurement;
use curvature::ndarray::{Array1, Array2, s};
use curvature::study::Approximation::*;
use curvature::study::{InverseError, Study};

use crate::{assert_covers, assert_exact, classifier, frobenius};

/// Both errors of an approximation A of G, by factorising each damped matrix.
fn inverse_errors(g: &Array2<f64>, a: &Array2<f64>, damping: f64) -> [f64; 2] {
    let [g, a] = [g, a].map(|matrix| matrix + damping * Array2::eye(83));
    let [own, other] = [&g, &a].map(|matrix| Cholesky::new(matrix).unwrap());
    let inverse = own.inverse().unwrap();
    let kl = 0.5 * ((&a * &inverse).sum() - 83.0 + own.log_determinant() - other.log_determinant());
    [frobenius(&(other.inverse().unwrap() - &inverse)) / frobenius(&inverse), kl]
}

#[test]
fn every_measure_matches_its_definition_in_both_modes() {
    let (problem, params) = classifier();
    let here = problem.at(&params).unwrap();
    let (h, g) = (here.hessian().to_dense().unwrap(), here.ggn().to_dense().unwrap());
    let rungs = [
        h.clone(),
        g.clone(),
        here.ggn().block_diagonal().unwrap().to_dense().unwrap(),
        here.ggn().ekfac().unwrap().to_dense().unwrap(),
        here.ggn().kfac().unwrap().to_dense().unwrap(),
        Array2::from_diag(&g.diag()),
    ];
    for dense_limit in [83, 0] {
        let results = Study { dense_limit, ..Study::default() }.run(&problem, &params).unwrap();
        let found = &results.checkpoints[0];
        let check = |found: Measurement, expected: f64| match dense_limit {
            0 => assert_covers(found, Measurement::exact(expected)),
            _ => assert_exact(found, expected),
        };
        assert_eq!(
            found.ladder.iter().map(|rung| rung.above).collect::<Vec<_>>()[..3],
            [None, Some(Ggn), Some(GgnBlocks)]
        );
        assert_eq!(found.ladder.len(), 5);
        for (rung, pair) in found.ladder.iter().zip(rungs.windows(2)) {
            check(rung.relative_frobenius, frobenius(&(&pair[0] - &pair[1])) / frobenius(&pair[0]));
            check(found.traces[&rung.approximation], pair[1].diag().sum());
        }
        check(found.hessian.trace, h.diag().sum());
        let identity = h.diag().sum() / 83.0 * Array2::eye(83);
        check(
            found.baseline.as_ref().unwrap().relative_frobenius,
            frobenius(&(&h - &identity)) / frobenius(&h),
        );
        let values = symmetric_eigenvalues(&h).unwrap();
        assert_eq!(found.hessian.top_eigenvalues.len(), 5);
        for (top, value) in found.hessian.top_eigenvalues.iter().zip(values.iter().rev()) {
            assert!((top.value - value).abs() <= top.residual.unwrap_or(0.0) + 1e-10);
        }

        for ((_, layer), (_, own)) in found.layers.iter().zip(&results.blocks) {
            let block = h.slice(s![own.clone(), own.clone()]);
            check(layer.frobenius, frobenius(&h.slice(s![own.clone(), ..])));
            check(layer.residual_frobenius, frobenius(&(&h - &g).slice(s![own.clone(), ..])));
            check(layer.trace, block.diag().sum());
            let (greatest, values) =
                (layer.greatest_eigenvalue.unwrap(), symmetric_eigenvalues(&block).unwrap());
            assert!(
                (greatest.value - values[own.len() - 1]).abs() <= greatest.residual.unwrap_or(0.0) + 1e-10
            );
        }

        let inverses = found.inverses.as_ref().unwrap();
        let agrees = |found: InverseError, expected: [f64; 2]| {
            for (figure, expected) in [found.relative_frobenius, found.kl].into_iter().zip(expected) {
                // Four probes leave a standard error with three degrees of freedom, whose 99.9% point is 13.
                let allowed = figure.standard_error.map_or(1e-8 * expected, |error| 13.0 * error);
                assert!(
                    !figure.converged || (figure.value - expected).abs() <= allowed,
                    "{figure:?} against {expected}"
                );
            }
        };
        for (index, &damping) in inverses.dampings.iter().enumerate() {
            for (kind, matrix) in [GgnBlocks, Ekfac, Kfac, GgnDiagonal].iter().zip(&rungs[2..]) {
                agrees(inverses.errors[kind][index], inverse_errors(&g, matrix, damping));
                assert!(index < 3 || inverses.errors[kind][index].kl.converged);
            }
            let harmonic = (symmetric_eigenvalues(&g).unwrap() + damping).recip().mean().unwrap().recip();
            let baseline =
                |factor: f64| inverse_errors(&g, &((factor * harmonic - damping) * Array2::eye(83)), damping);
            agrees(inverses.baseline[index], baseline(1.0));
            assert!(
                [0.99, 1.01]
                    .iter()
                    .all(|&factor| (0..2).all(|which| baseline(factor)[which] > baseline(1.0)[which]))
            );
        }
    }
}

#[test]
fn the_mean_and_spread_of_draws_agree_with_those_of_other_seeds() {
    let (problem, params) = classifier();
    let study =
        Study { approximations: Some(vec![MonteCarloFisher]), metrics: Some(Vec::new()), ..Study::default() };
    let run = |seed, draws| {
        Study { seed, draws, ..study.clone() }.run(&problem, &params).unwrap().checkpoints.remove(0)
    };
    let singles: Array1<f64> =
        (1..=24).map(|seed| run(seed, 1).error(MonteCarloFisher).unwrap().value).collect();
    let found = run(0, 24);
    let draws = found.draws[&MonteCarloFisher];
    assert_eq!((draws.count, found.error(MonteCarloFisher)), (24, Some(draws.mean)));
    let error = draws.mean.standard_error.unwrap().hypot(singles.std(1.0) / 24f64.sqrt());
    assert!((draws.mean.value - singles.mean().unwrap()).abs() < 4.0 * error);
    // The logarithm of the ratio of two such spreads has a standard error of 1 / √23.
    assert!((draws.spread.unwrap() / singles.std(1.0)).ln().abs() < 4.0 / 23f64.sqrt());
}

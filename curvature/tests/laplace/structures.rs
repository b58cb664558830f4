//! Each structure against dense algebra on its own matrix.

use approx::assert_relative_eq;
use curvature::ad_core::linalg::Cholesky;
use curvature::ad_core::random::{normal, seeded};
use curvature::ad_core::{Layout, LinearOperator};
use curvature::laplace::{Hyperparameters, Laplace, Structure};
use curvature::ndarray::{Array1, Array2, Axis};
use curvature::{Activation, Loss, Mlp, Model, Point, Problem};

use crate::{assert_close, assert_refused, data, network};

/// The posterior from each structure of the GGN, with that structure as a dense matrix.
pub fn all(here: &Point, hyperparameters: Hyperparameters) -> Vec<(Laplace, Array2<f64>)> {
    let ggn = here.ggn();
    let matrices = [
        (Structure::Dense, ggn.to_dense()),
        (Structure::BlockDiagonal, ggn.block_diagonal().unwrap().to_dense()),
        (Structure::Kfac, ggn.kfac().unwrap().to_dense()),
        (Structure::Ekfac, ggn.ekfac().unwrap().to_dense()),
        (Structure::Diagonal, Ok(Array2::from_diag(&ggn.diagonal().unwrap()))),
        (Structure::LowRank(5), ggn.eigenpairs(5, &mut seeded(0)).unwrap().low_rank().unwrap().to_dense()),
    ];
    matrices
        .map(|(structure, matrix)| (Laplace::new(&ggn, structure, hyperparameters).unwrap(), matrix.unwrap()))
        .into()
}

/// A perceptron; its last layer; and a model with a weight used twice, a gain, an unused array and an
/// embedding that is tied to its head.
fn points() -> [Point; 3] {
    let (problem, params) = network(Loss::Softmax);
    let (last, own) = problem.subset(&["2.weight", "2.bias"], &params).unwrap();
    let layout = Layout::new()
        .with("tied", [3, 3])
        .with("bias", [3])
        .with("gain", [3])
        .with("unused", [2])
        .with("table", [3, 2]);
    let model = Model::new(layout, |p, x| {
        let layer = |x| p.get("tied").matmul(x) + p.get("bias");
        p.get("gain") * layer(layer(x).tanh())
            + p.get("table").matmul(p.get("table").gather(x.gt(0.0)).mean_axis(0))
    });
    let (inputs, targets) = data(&Loss::Logistic, 30);
    let tied = Problem::new(&model, Loss::Logistic, &inputs, &targets).unwrap();
    [problem.at(&params), last.at(&own), tied.at(&normal(23, &mut seeded(3)))].map(Result::unwrap)
}

fn precision(curvature: &Array2<f64>, prior: f64) -> Array2<f64> {
    curvature + prior * Array2::<f64>::eye(curvature.nrows())
}

#[test]
fn evidence_covariance_and_predictive_match_dense_algebra() {
    let new = normal((7, 3), &mut seeded(4));
    for here in points() {
        let (params, dim) = (here.params(), here.params().len() as f64);
        let jacobians = here.problem().model().jacobians(params, &new).unwrap();
        for (laplace, curvature) in all(&here, 0.4.into()) {
            let factor = Cholesky::new(&precision(&curvature, 0.4)).unwrap();
            let occam = 0.4 * params.dot(params) + factor.log_determinant() - dim * 0.4f64.ln();
            assert_relative_eq!(
                laplace.log_evidence(),
                -here.loss().unwrap() - 0.5 * occam,
                max_relative = 1e-12
            );

            let (covariance, expected) = (laplace.covariance().unwrap(), factor.inverse().unwrap());
            assert_close(&covariance.to_dense().unwrap(), &expected, 1e-12);
            assert_close(&covariance.diagonal().unwrap(), &expected.diag(), 1e-12);
            let predictive = laplace.predict(&new).unwrap();
            for (found, jacobian) in predictive.covariance().outer_iter().zip(jacobians.outer_iter()) {
                assert_close(&found, &jacobian.dot(&expected).dot(&jacobian.t()), 1e-12);
            }
        }
    }
}

#[test]
fn whitened_samples_are_standard_normal() {
    let [here, ..] = points();
    for (laplace, curvature) in all(&here, 0.4.into()) {
        let deviations = laplace.sample(4000, &mut seeded(5)).unwrap() - here.params();
        let white = deviations.dot(Cholesky::new(&precision(&curvature, 0.4)).unwrap().factor());
        // ‖S − I‖² for n draws in d dimensions is about (2 / n) χ² with d (d + 1) / 2 degrees of freedom.
        let statistic = (white.t().dot(&white) / 4000.0 - Array2::<f64>::eye(31)).pow2().sum() * 2000.0;
        assert!((statistic - 496.0).abs() < 4.0 * 992f64.sqrt(), "{statistic}");
    }
}

#[test]
fn divergences_match_the_formula_for_every_pair_of_structures() {
    let [here, last, _] = points();
    let shift: Array1<f64> = 0.1 * normal(31, &mut seeded(6));
    let there = here.problem().at(&(&shift + here.params())).unwrap();
    let (firsts, seconds, rng) = (all(&here, 0.4.into()), all(&there, 2.0.into()), &mut seeded(0));
    for (first, a) in &firsts {
        assert!(first.divergence(first, rng).unwrap().kl.value < 1e-12);
        for (second, b) in &seconds {
            let (p1, p2) = (Cholesky::new(&precision(a, 0.4)).unwrap(), precision(b, 2.0));
            let ratio = p1.log_determinant() - Cholesky::new(&p2).unwrap().log_determinant();
            let kl = 0.5 * (p1.solve(&p2).unwrap().diag().sum() - 31.0 + shift.dot(&p2.dot(&shift)) + ratio);
            let found = first.divergence(second, rng).unwrap();
            assert!(found.kl.is_exact());
            assert_relative_eq!(found.kl.value, kl, max_relative = 1e-11);
            assert_eq!(found.log_evidence_difference, first.log_evidence() - second.log_evidence());
        }
    }
    assert_refused(firsts[0].0.divergence(&all(&last, 1.0.into())[0].0, rng), "0.weight");
}

#[test]
fn a_large_model_needs_no_dense_matrix() {
    let (mlp, rng) = (Mlp::new([3, 200, 200, 3], Activation::Tanh).unwrap(), &mut seeded(7));
    let (inputs, targets) = data(&Loss::Squared, 30);
    let here =
        Problem::new(&mlp.model(), Loss::Squared, &inputs, &targets).unwrap().at(&mlp.init(rng)).unwrap();
    assert_refused(Laplace::new(&here.ggn(), Structure::Dense, 1.0), "bytes");

    // Nested low-rank posteriors differ in one eigenvalue a: the divergence is ½ (a − log(1 + a)) for τ = 1.
    let [wider, narrowed] =
        [1, 2].map(|rank| Laplace::new(&here.ggn(), Structure::LowRank(rank), 1.0).unwrap());
    let a = here.ggn().eigenpairs(2, rng).unwrap().values[1];
    let kl = wider.divergence(&narrowed, rng).unwrap().kl;
    assert!((kl.value - 0.5 * (a - a.ln_1p())).abs() < 4.0 * kl.standard_error.unwrap());

    // Enough rows for several batches, whose edges must not show.
    let kfac = Laplace::new(&here.ggn(), Structure::Kfac, 1.0).unwrap();
    for (laplace, rows) in [(kfac, 6000), (narrowed.with(1e-9).unwrap(), 80)] {
        let (new, picked) = (normal((rows, 3), rng), [0, rows / 2, rows - 1]);
        let whole = laplace.predict(&new).unwrap().covariance().select(Axis(0), &picked);
        assert_close(&whole, laplace.predict(&new.select(Axis(0), &picked)).unwrap().covariance(), 1e-12);
    }
}

//! Every exact quantity, on every case, against the oracle.

use ad_core::LinearOperator;
use ad_core::linalg::symmetric_eigenvalues;
use ad_core::ndarray::{Array2, s};
use ad_core::random::{normal, seeded};
use approx::assert_relative_eq;
use curvature::{Curvature, Loss, ggn_diagonal};

use crate::cases::for_each_case;
use crate::{assert_close, assert_within, norm};

/// Checks an operator's dense form, diagonal and products, each of which has its own code.
#[track_caller]
pub fn assert_operator(operator: &dyn LinearOperator, expected: &Array2<f64>, size: f64) {
    assert_within(&operator.to_dense().unwrap(), expected, size, "the dense matrix");
    assert_within(&operator.diagonal().unwrap(), &expected.diag(), size, "the diagonal");
    let vectors = normal((3, operator.dim()), &mut seeded(0));
    assert_within(&operator.apply_rows(&vectors).unwrap(), &vectors.dot(expected), 2.0 * size, "products");
    let strided = vectors.slice(s![0, ..;-1]);
    assert_within(&operator.apply(&strided).unwrap(), &expected.dot(&strided), size, "a product");
}

#[track_caller]
fn assert_matrix(matrix: &Curvature, expected: &Array2<f64>, size: f64) {
    assert_operator(matrix, expected, size);
    let dense = matrix.to_dense().unwrap();
    assert_eq!(dense, dense.t());
    let mut blocks = Array2::zeros(expected.raw_dim());
    for block in matrix.point().problem().blocks() {
        let own = s![block.indices.clone(), block.indices];
        blocks.slice_mut(own).assign(&expected.slice(own));
    }
    assert_operator(&matrix.block_diagonal().unwrap(), &blocks, size);
}

#[test]
fn values_gradients_and_jacobians() {
    for_each_case(|_, here, oracle| {
        let (loss, gradient) = here.value_and_grad().unwrap();
        assert_relative_eq!(loss, oracle.loss, max_relative = 1e-12);
        assert_relative_eq!(here.loss().unwrap(), oracle.loss, max_relative = 1e-12);
        assert_close(&gradient, &oracle.gradient, "the gradient");
        assert_close(&here.outputs().unwrap(), &oracle.outputs, "the outputs");
        assert_close(&here.per_sample_gradients().unwrap(), &oracle.sample_gradients, "per-sample gradients");
        assert_close(&here.jacobians().unwrap(), &oracle.jacobians, "the Jacobians");
    });
}

/// The oracle's Λ comes from the tape, so this also checks the three closed forms.
#[test]
fn the_factors_of_the_ggn() {
    for_each_case(|case, here, oracle| {
        let factors = here.ggn_factors().unwrap();
        assert_close(&factors.jacobians, &oracle.jacobians, "J");
        assert_close(&factors.loss_hessians, &oracle.loss_hessians, "Λ");
        let diagonal = ggn_diagonal(&factors.jacobians, Some(&factors.loss_hessians)).unwrap();
        assert_close(&(diagonal + case.decay), &oracle.ggn.diag(), "the diagonal");
        let jacobians = here.problem().model().jacobians(here.params(), &case.inputs).unwrap();
        assert_close(&jacobians, &oracle.jacobians, "the model's own Jacobians");
    });
}

#[test]
fn blocks_cover_the_parameters_once() {
    for_each_case(|_, here, _| {
        let covered = here.problem().blocks().into_iter().flat_map(|block| block.indices);
        assert_eq!(Vec::from_iter(covered), Vec::from_iter(0..here.problem().dim()));
    });
}

#[test]
fn the_hessian() {
    for_each_case(|_, here, oracle| assert_matrix(&here.hessian(), &oracle.hessian, norm(&oracle.hessian)));
}

#[test]
fn the_ggn() {
    for_each_case(|_, here, oracle| assert_matrix(&here.ggn(), &oracle.ggn, norm(&oracle.ggn)));
}

#[test]
fn the_empirical_fisher() {
    for_each_case(|_, here, oracle| {
        assert_matrix(&here.empirical_fisher(), &oracle.empirical_fisher, norm(&oracle.empirical_fisher));
    });
}

#[test]
fn the_residual() {
    for_each_case(|_, here, oracle| {
        assert_matrix(&here.residual(), &(&oracle.hessian - &oracle.ggn), norm(&oracle.hessian));
    });
}

#[test]
fn the_terms_of_the_parts_sum_to_the_residual() {
    for_each_case(|_, here, _| {
        let residual = here.residual().to_dense().unwrap();
        let mut sum = Array2::zeros(residual.raw_dim());
        for part in here.problem().parts() {
            let term = here.residual_term(part).unwrap();
            let dense = term.to_dense().unwrap();
            assert_operator(&term, &dense, norm(&residual));
            sum += &dense;
        }
        assert_close(&sum, &residual, "the sum of the terms");
    });
}

#[test]
fn every_form_of_a_monte_carlo_fisher_uses_the_same_draws() {
    for_each_case(|case, here, _| {
        if !matches!(case.loss, Loss::Custom(_)) {
            let fisher = here.monte_carlo_fisher(2, &mut seeded(0)).unwrap();
            let dense = fisher.to_dense().unwrap();
            assert_matrix(&fisher, &dense, norm(&dense));
        }
    });
}

#[test]
fn the_top_eigenpairs() {
    for_each_case(|_, here, oracle| {
        let all = [
            (here.ggn(), &oracle.ggn),
            (here.empirical_fisher(), &oracle.empirical_fisher),
            (here.hessian(), &oracle.hessian),
        ];
        for (matrix, dense) in all {
            let count = matrix.dim().min(3);
            let pairs = matrix.eigenpairs(count, &mut seeded(0)).unwrap();
            let expected = symmetric_eigenvalues(dense).unwrap();
            let size = 1e6 * norm(dense);
            assert!(pairs.converged);
            assert_within(
                &pairs.values,
                &expected.slice(s![dense.nrows() - count..;-1]),
                size,
                "eigenvalues",
            );
            assert_within(
                &dense.dot(&pairs.vectors),
                &(&pairs.vectors * &pairs.values),
                size,
                "eigenvectors",
            );
            assert_within(&pairs.vectors.t().dot(&pairs.vectors), &Array2::eye(count), 1e4, "orthonormality");
        }
    });
}

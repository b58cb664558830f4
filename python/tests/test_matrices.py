"""Operators, estimators, solvers and comparisons on matrices whose answers NumPy knows."""

import pickle

import numpy as np
import pytest
import scipy.sparse.linalg
import torch

import curvlab


def spectrum(values):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(len(values), len(values))))[0]
    matrix = basis * values @ basis.T
    return (matrix + matrix.T) / 2


VALUES = 1 + 100 / np.arange(1, 121)
A = spectrum(VALUES)
V = np.random.default_rng(1).normal(size=(120, 3))


@pytest.mark.parametrize("kind", [np.asarray, np.float32, torch.tensor, lambda v: torch.tensor(v).float()])
@pytest.mark.parametrize("v", [V, V[:, 0], V[::-1, 1].copy(), V[:, :0]])
def test_vectors_come_back_as_they_came(kind, v):
    operator, given = curvlab.Operator(A), kind(v)
    left = given.T if v.ndim == 2 else given
    for product, expected in (operator @ given, A @ v), (left @ operator, v.T @ A):
        assert type(product) is type(given) and product.dtype == given.dtype
        np.testing.assert_allclose(product, expected, atol=1e-12 if given.dtype.itemsize == 8 else 1e-4)


def test_whole_numbers_give_doubles_and_a_result_that_overflows_is_refused():
    np.testing.assert_allclose(curvlab.Operator(A) @ np.arange(120), A @ np.arange(120))
    with pytest.raises(OverflowError, match="float32"):
        curvlab.Operator(1e50 * A) @ np.ones(120, np.float32)


def test_operators_combine():
    diagonal = curvlab.Operator.from_diagonal(VALUES)
    combined = (2 * curvlab.Operator(A) - diagonal / 4 + A).shifted(0.5)
    expected = 3 * A + np.diag(0.5 - VALUES / 4)
    np.testing.assert_allclose(combined.to_dense(), expected, atol=1e-12)
    np.testing.assert_allclose((-combined).diagonal(), -np.diag(expected))
    assert combined.shape == (120, 120) and "120 × 120" in repr(combined)


@pytest.mark.parametrize(
    "matrix", [torch.tensor(A), scipy.sparse.linalg.aslinearoperator(A), curvlab.Operator.from_fn(120, A.dot)]
)
def test_any_matrix_is_taken(matrix):
    np.testing.assert_allclose(curvlab.lanczos(matrix, 3).values, VALUES[:3])


@pytest.mark.parametrize(
    ("estimator", "exact"),
    [
        (curvlab.hutchinson_trace, VALUES.sum()),
        (curvlab.hutchpp_trace, VALUES.sum()),
        (curvlab.xtrace, VALUES.sum()),
        (curvlab.frobenius_norm, np.linalg.norm(VALUES)),
        (curvlab.hutchinson_hessian_diag, np.diag(A)),
        (curvlab.xdiag, np.diag(A)),
    ],
)
def test_estimates_carry_their_standard_errors(estimator, exact):
    found = estimator(A, 60, seed=3)
    assert (
        0 < np.linalg.norm(found.value - exact) < 4 * np.linalg.norm(found.standard_error) < 2 * np.linalg.norm(exact)
    )
    assert found.products == 60 and "±" in repr(found)
    np.testing.assert_array_equal(estimator(A, 60, seed=3).value, found.value)
    assert np.any(estimator(A, 60, seed=3, probes="gaussian").value != found.value)


def test_a_tolerance_stops_an_estimator():
    found = curvlab.hutchinson_trace(A, 5000, relative_tolerance=0.02)
    assert found.converged and found.products < 5000 and found.standard_error < 0.02 * float(found)
    assert f"{found:.1f}" == f"{found.value:.1f} ± {found.standard_error:.1f}"
    assert found.margin_of_error > 1.96 * found.standard_error
    assert not curvlab.hutchinson_trace(A, 40, absolute_tolerance=1e-9).converged


def test_spectra():
    np.testing.assert_allclose(curvlab.extreme_eigenvalues(A).values, VALUES[[-1, 0]])
    np.testing.assert_allclose(curvlab.lanczos(-A, 2, "magnitude").values, -VALUES[:2])
    top = curvlab.Operator(A).eigenpairs(2)
    np.testing.assert_allclose(top.low_rank().to_dense(), spectrum(np.r_[VALUES[:2], np.zeros(118)]), atol=1e-5)

    density = curvlab.spectral_density(A, probes=20, steps=50)
    sums = (density.trace_of(np.sqrt), np.sqrt(VALUES).sum()), (curvlab.log_determinant(A), np.log(VALUES).sum())
    assert all(abs(found.value - exact) < 4 * found.standard_error for found, exact in sums)
    assert density.range()[1] == pytest.approx(VALUES[0])
    smooth = density.density(np.arange(-20.0, 130.0), 3.0)
    assert smooth.value.sum() == pytest.approx(1)


@pytest.mark.parametrize("solver", [curvlab.conjugate_gradient, curvlab.minres])
def test_solvers(solver):
    b, damped = torch.tensor(V[:, 0]), A + 0.5 * np.eye(120)
    plain = solver(A, b, damping=0.5)
    assert plain.converged and isinstance(plain.x, torch.Tensor)
    np.testing.assert_allclose(plain.x, np.linalg.solve(damped, V[:, 0]), atol=1e-9)
    assert solver(A, b, damping=0.5, preconditioner=spectrum(1 / (VALUES + 0.5))).products < 4 < plain.products


def test_comparisons():
    diagonal, gradient = np.diag(np.diag(A)), V[:, 0]
    exact = np.linalg.norm(A - diagonal) / np.linalg.norm(A)
    gap = curvlab.compare(A, diagonal)
    assert gap.relative_frobenius.is_exact() and gap.relative_frobenius.value == pytest.approx(exact)
    assert gap.newton_step is None and pickle.loads(pickle.dumps(gap)) == gap
    assert repr(gap).startswith(f"Comparison\n  relative_frobenius: {exact:.6g}\n")
    estimated = curvlab.compare(A, diagonal, method="estimated").relative_frobenius
    assert abs(estimated.value - exact) < 4 * estimated.standard_error

    metrics = ["block_spectral", "top_eigenpairs", "negative_curvature", "newton_step"]
    reference = curvlab.Reference(A, metrics=metrics, blocks=[slice(50), slice(50, 120)], gradient=gradient, damping=0)
    gap, step = reference.compare(diagonal), np.linalg.solve(A, gradient)
    assert gap.blocks[1].relative_spectral.value == pytest.approx(1)
    assert gap.top_eigenpairs.eigenvalues.reference[1].value == pytest.approx(VALUES[1])
    assert gap.negative_curvature.approximation.count == reference.negative_curvature().count == 0
    error = np.linalg.norm(gradient / np.diag(A) - step) / np.linalg.norm(step)
    assert gap.newton_step.relative_error.value == pytest.approx(error)
    assert reference.attribute(A / 4).share.value == pytest.approx(0.25)
    assert reference.frobenius().value == pytest.approx(np.linalg.norm(A))
    assert reference.extremes().least.value == pytest.approx(VALUES[-1])
    np.testing.assert_allclose(reference.eigenvalues(), VALUES[::-1])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: curvlab.Operator(A) @ np.ones(3), ValueError, "length 120"),
        (lambda: curvlab.Operator(A) @ np.full(120, np.nan), ValueError, "vector"),
        (lambda: curvlab.Operator(A) @ np.ones(120, complex), TypeError, "real numbers"),
        (lambda: curvlab.Operator(A) * V[:, 0], TypeError, "`@`"),
        (lambda: curvlab.Operator(np.triu(A)), ValueError, "symmetric"),
        (lambda: curvlab.Operator(A).kfac(), TypeError, "here.ggn()"),
        (lambda: curvlab.Operator(A).inverse(1.0), TypeError, "KFAC"),
        (lambda: curvlab.Operator.from_diagonal(np.ones(10**5)).to_dense(), MemoryError, "limit"),
        (lambda: curvlab.Operator.from_fn(3, lambda v: v[:2]) @ np.ones(3), ValueError, "product"),
        (lambda: curvlab.lanczos(curvlab.Operator.from_fn(120, lambda v: 1 // 0), 1), ZeroDivisionError, "zero"),
        (lambda: curvlab.spectral_density(A).trace_of(lambda x: 1 // 0), ZeroDivisionError, "zero"),
        (lambda: curvlab.conjugate_gradient(-A, V[:, 0]), np.linalg.LinAlgError, "not positive definite"),
        (lambda: curvlab.lanczos(A, 1, "biggest"), ValueError, "largest"),
        (lambda: curvlab.lanczos(A, 1, steps=3), TypeError, "max_steps"),
        (lambda: curvlab.lanczos(A, 1, max_steps=-3), ValueError, "max_steps"),
        (lambda: curvlab.compare(A, A[:3, :3]), ValueError, "3 rows"),
    ],
)
def test_errors_have_fitting_types(call, kind, message):
    with pytest.raises(kind, match=message):
        call()

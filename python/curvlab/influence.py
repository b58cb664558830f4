"""How much each training row matters to each test row, with any approximation of the curvature."""

from typing import Unpack

from . import _native
from ._arrays import Array, doubles
from ._compare import Measurement
from ._estimate import SolveOptions
from ._operator import Matrix, Operator
from ._problem import Point
from ._record import Record

__all__ = ["Agreement", "agreement", "iterative_inverse", "scores"]


class Agreement(Record):
    """How well one set of scores agrees with another. Each figure is a mean over the test rows."""

    correlation: Measurement
    rank_correlation: Measurement
    relative_error: Measurement


def scores(inverse: Matrix, train: Point, test: Point) -> Array:
    """gₜᵀ B gₙ for the gradients of each test row's and each training row's loss, as test rows × training rows.

    B is `inverse`, such as `G.ekfac().inverse(damping)`. A positive score means that more weight on the training row
    lowers the test row's loss. Both points must have the same parameters, and loaders that do not shuffle.
    """
    return train._like(_native.scores(Operator(inverse)._native, train._native, test._native))


def iterative_inverse(matrix: Matrix, **options: Unpack[SolveOptions]) -> Operator:
    """(A + damping · I)⁻¹, whose products are solves by MINRES. One that misses the tolerance is a `RuntimeError`."""
    operator = Operator(matrix)
    return operator._derived(_native.iterative_inverse(operator._native, options), "inverse of {}")


def agreement(reference: Array, approximation: Array) -> Agreement:
    """Compares the scores of an approximation with those of a reference, such as an exact solve."""
    return Agreement._build(
        _native.agreement(doubles("reference", reference, 2), doubles("approximation", approximation, 2))
    )

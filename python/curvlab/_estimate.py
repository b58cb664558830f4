"""Traces, diagonals, spectra and solves of any symmetric matrix, from its products alone."""

from collections.abc import Callable
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from . import _native
from ._arrays import Array, Like, doubles
from ._operator import Eigenpairs, Matrix, Operator
from ._record import Figure, Record

Value = TypeVar("Value")
Probes = Literal["rademacher", "gaussian"]


class Estimate(Figure, Generic[Value]):
    """An estimate of a number, or of each entry of an array."""

    value: Value
    standard_error: Value
    """Over the choice of probes. It is zero if the value is exact, and infinite for a single probe."""
    margin_of_error: Value | None
    """Half of a 95% interval, where one was found to hold: not below 16 samples, nor for `xtrace` and `xdiag`."""
    residual: Value | None = None
    """How far a quadrature moved in the last quarter of its steps. The standard error does not include this."""
    products: int
    converged: bool
    """False if a tolerance was not met, or if the residual is not small beside the standard error."""

    def __float__(self: "Estimate[float]") -> float:
        return float(self.value)

    def __format__(self, spec: str) -> str:
        if isinstance(self.value, float):
            text = f"{self.value:{spec or '.6g'}} ± {self.standard_error:{spec or '.2g'}}"
        else:
            text = f"{self.value} ± {self.standard_error}"
        return text if self.converged else f"{text} (not converged)"


class Budget(TypedDict, total=False):
    """How a stochastic estimator spends its products. A tolerance on the standard error stops it sooner."""

    relative_tolerance: float
    absolute_tolerance: float
    probes: Probes
    """The default, "rademacher", has the least variance."""
    seed: int
    """The default is 0, so a call repeats its result."""


def _stochastic(name: str, matrix: Matrix, products: int, budget: Budget) -> Estimate[Any]:
    operator = Operator(matrix)
    return Estimate._build(_native.stochastic(name, operator._native, products, budget), operator._like)


def hutchinson_trace(matrix: Matrix, products: int, **budget: Unpack[Budget]) -> Estimate[float]:
    """The trace, as the mean of zᵀ A z. Choose it when the spectrum is flat, or products are few."""
    return _stochastic("hutchinson_trace", matrix, products, budget)


def hutchpp_trace(matrix: Matrix, products: int, **budget: Unpack[Budget]) -> Estimate[float]:
    """The trace, with the dominant directions taken exactly. Choose it for a decaying spectrum and an interval."""
    return _stochastic("hutchpp_trace", matrix, products, budget)


def xtrace(matrix: Matrix, products: int, **budget: Unpack[Budget]) -> Estimate[float]:
    """The trace, with every probe used both for directions and as a sample. Choose it for a decaying spectrum."""
    return _stochastic("xtrace", matrix, products, budget)


def frobenius_norm(matrix: Matrix, products: int, **budget: Unpack[Budget]) -> Estimate[float]:
    """The Frobenius norm, as the root of the mean of ‖A z‖²."""
    return _stochastic("frobenius_norm", matrix, products, budget)


def hutchinson_hessian_diag(matrix: Matrix, products: int, **budget: Unpack[Budget]) -> Estimate[Array]:
    """The diagonal, as the mean of z ⊙ A z. Choose it when the spectrum is flat, or memory is short."""
    return _stochastic("hutchinson_hessian_diag", matrix, products, budget)


def xdiag(matrix: Matrix, products: int, **budget: Unpack[Budget]) -> Estimate[Array]:
    """The diagonal, as `xtrace` finds the trace. It holds several vectors for each product."""
    return _stochastic("xdiag", matrix, products, budget)


class LanczosOptions(TypedDict, total=False):
    """When a Lanczos iteration stops. Running out of steps is not an error: see `Eigenpairs.converged`."""

    tolerance: float
    """On each residual, as a fraction of ‖A‖₂ (10⁻⁸). It is at least what the precision allows."""
    max_steps: int
    """The most products for each eigenpair (300)."""
    seed: int


def lanczos(
    matrix: Matrix,
    count: int,
    end: Literal["largest", "smallest", "magnitude"] = "largest",
    **options: Unpack[LanczosOptions],
) -> Eigenpairs:
    """The `count` eigenpairs at one end of the spectrum. A repeated eigenvalue is found as often as it occurs."""
    operator = Operator(matrix)
    return Eigenpairs._build(_native.lanczos(operator._native, count, end, options), operator._like)


def extreme_eigenvalues(matrix: Matrix, **options: Unpack[LanczosOptions]) -> Eigenpairs:
    """The least and the greatest eigenpair, in that order, from one iteration."""
    operator = Operator(matrix)
    return Eigenpairs._build(_native.extreme_eigenvalues(operator._native, options), operator._like)


class QuadratureOptions(TypedDict, total=False):
    """The size of a stochastic Lanczos quadrature, which takes at most probes × steps products."""

    probes: int
    """They set the standard error (16)."""
    steps: int
    """They set the resolution (64)."""
    distribution: Probes
    seed: int


class SpectralDensity:
    """A spectrum, as one quadrature rule for each probe. Using it takes no more products."""

    def __init__(self, native: Any) -> None:
        self._native = native

    def range(self) -> tuple[float, float]:
        """The least and the greatest node. The spectrum reaches at least this far."""
        return self._native.range()

    def density(self, points: Array, width: float) -> Estimate[Array]:
        """The density at each point, smoothed by a Gaussian of this standard deviation. It integrates to one."""
        return Estimate._build(self._native.density(doubles("points", points, 1), width), Like.of(points))

    def trace_of(self, function: Callable[[float], float]) -> Estimate[float]:
        """Σ f(λ), for an f that is smooth on the spectrum."""
        return Estimate._build(self._native.trace_of(function))

    def log_determinant(self) -> Estimate[float]:
        """log det A, for a positive-definite A. It is too large until it has converged."""
        return Estimate._build(self._native.log_determinant())

    def __repr__(self) -> str:
        return "<SpectralDensity: from {:.6g} to {:.6g}>".format(*self.range())


def spectral_density(matrix: Matrix, **options: Unpack[QuadratureOptions]) -> SpectralDensity:
    """The whole spectrum, by stochastic Lanczos quadrature."""
    return SpectralDensity(_native.spectral_density(Operator(matrix)._native, options))


def log_determinant(matrix: Matrix, **options: Unpack[QuadratureOptions]) -> Estimate[float]:
    """log det A, for a positive-definite A. It is too large until it has converged."""
    return spectral_density(matrix, **options).log_determinant()


class SolveOptions(TypedDict, total=False):
    """Settings for solving (A + damping · I) x = b."""

    damping: float
    tolerance: float
    """On the residual, as a fraction of ‖b‖ (10⁻¹⁰). It is at least what the precision allows."""
    max_products: int
    """The default is 1,000."""


class Solution(Record):
    """The result of an iterative solve."""

    x: Array
    relative_residual: float
    """From a product with x itself, and not from the solver's recurrence."""
    converged: bool
    products: int


def _solve(name: str, matrix: Matrix, b: Array, preconditioner: Matrix, options: SolveOptions) -> Solution:
    operator, inverse = Operator(matrix), None if preconditioner is None else Operator(preconditioner)._native
    solution = _native.solve(name, operator._native, doubles("b", b, 1), inverse, options)
    return Solution._build(solution, Like.of(b))


def conjugate_gradient(
    matrix: Matrix, b: Array, *, preconditioner: Matrix = None, **options: Unpack[SolveOptions]
) -> Solution:
    """Solves a positive-definite system. Negative curvature raises `numpy.linalg.LinAlgError`.

    The preconditioner approximates the inverse of the damped matrix.
    """
    return _solve("conjugate_gradient", matrix, b, preconditioner, options)


def minres(matrix: Matrix, b: Array, *, preconditioner: Matrix = None, **options: Unpack[SolveOptions]) -> Solution:
    """Solves any symmetric system. The preconditioner is a positive-definite approximation of the inverse."""
    return _solve("minres", matrix, b, preconditioner, options)

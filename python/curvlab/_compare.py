"""The error of a matrix B as an approximation of a reference A."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from . import _native
from ._arrays import Array, doubles
from ._operator import Matrix, Operator
from ._record import Figure, Record

Both = TypeVar("Both")
Metric = Literal[
    "spectral", "diagonal", "block_frobenius", "block_spectral", "top_eigenpairs", "negative_curvature", "newton_step"
]


class Measurement(Figure):
    """One figure: exact, estimated from random probes, or found by an iteration."""

    value: float
    standard_error: float | None = None
    """If it comes from probes."""
    residual: float | None = None
    """If it comes from an iteration."""
    converged: bool = True

    def is_exact(self) -> bool:
        """Whether it is exact up to rounding."""
        return self.standard_error is None and self.residual is None

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        text = format(self.value, spec or ".6g")
        if self.standard_error is not None:
            text += f" ± {self.standard_error:{spec or '.2g'}}"
        return text if self.converged else f"{text} (not converged)"


class Pair(Record, Generic[Both]):
    """The same figure for A and for B."""

    reference: Both
    approximation: Both


class BlockError(Record):
    """The error in the rows of one block and the columns of another, which are positions in `blocks`."""

    row: int
    column: int
    frobenius: Measurement
    relative_frobenius: Measurement
    relative_spectral: Measurement | None = None


class TopEigenpairs(Record):
    """The k greatest eigenpairs of both matrices."""

    eigenvalues: Pair[list[Measurement]]
    overlap: Measurement
    """‖U_Aᵀ U_B‖²_F / k: one for the same space, and about k / dim for unrelated ones."""


class NegativeCurvature(Record):
    """The negative part A₋ of a matrix."""

    most_negative: Measurement
    frobenius_share: Measurement
    """‖A₋‖_F / ‖A‖_F: the least relative error that a positive semi-definite approximation can have."""
    count: int | None = None
    """How many eigenvalues are negative, which only an exact comparison knows."""


class NewtonStep(Record):
    """−(B + λI)⁻¹ g against −(A + λI)⁻¹ g."""

    relative_error: Measurement
    angle_degrees: Measurement
    damping: Measurement


class Comparison(Record):
    """How far B is from A. A metric that was not asked for is `None`."""

    relative_frobenius: Measurement
    """‖A − B‖_F / ‖A‖_F."""
    frobenius: Measurement
    relative_spectral: Measurement | None = None
    relative_diagonal: Measurement | None = None
    blocks: list[BlockError] | None = None
    top_eigenpairs: TopEigenpairs | None = None
    negative_curvature: Pair[NegativeCurvature] | None = None
    newton_step: NewtonStep | None = None
    products: int


class Extremes(Record):
    """The ends of a spectrum. An iteration that has not converged gives values inside the true ones."""

    least: Measurement
    greatest: Measurement


class Attribution(Record):
    """What one term T contributes to a sum A."""

    frobenius: Measurement
    share: Measurement
    """⟨T, A⟩ / ‖A‖²_F, which may be negative. The shares of terms that sum to A sum to one, also when estimated."""
    least_eigenvalue: Measurement | None = None
    """Where `attribute` estimates, only the largest few terms get their eigenvalues."""
    greatest_eigenvalue: Measurement | None = None
    products: int


class CompareOptions(TypedDict, total=False):
    """What to measure, and what it may cost."""

    metrics: Sequence[Metric]
    """Beside the Frobenius error. The default is the spectral and the diagonal error."""
    blocks: Iterable[slice] | Mapping[str, slice]
    """For the block metrics, such as `problem.blocks`."""
    top_k: int
    """How many eigenpairs to compare (5)."""
    gradient: Array
    """For the Newton step."""
    damping: float
    """For the Newton step. The default makes the reference's step go downhill."""
    method: Literal["affordable", "exact", "estimated"]
    """By default, figures are exact within 1 GiB and 10¹¹ operations."""
    probes: int
    """For an estimate (32). Every matrix gets the same ones."""
    tolerance: float
    """Of each matrix-free eigenvalue search (10⁻³)."""
    max_steps: int
    """Of each such search (40)."""
    solve_products: int
    """The most for each matrix-free Newton step (200)."""
    seed: int


def plain_options(options: CompareOptions) -> dict[str, Any]:
    """The options as Rust takes them."""
    plain: dict[str, Any] = dict(options)
    if (gradient := options.get("gradient")) is not None:
        plain["gradient"] = doubles("gradient", gradient, 1)
    if (blocks := options.get("blocks")) is not None:
        plain["blocks"] = [(b.start or 0, b.stop) for b in (blocks.values() if isinstance(blocks, Mapping) else blocks)]
    return plain


class Reference:
    """A matrix A that others are measured against. Whatever a comparison finds out about A is kept for the next."""

    def __init__(self, matrix: Matrix, **options: Unpack[CompareOptions]) -> None:
        self._operator = Operator(matrix)
        self._native = _native.Reference(self._operator._native, plain_options(options))

    def compare(self, approximation: Matrix) -> Comparison:
        """Measures an approximation B against A."""
        return Comparison._build(self._native.compare(Operator(approximation)._native))

    def attribute(self, term: Matrix) -> Attribution:
        """Measures one term of A."""
        return Attribution._build(self._native.attribute(Operator(term)._native))

    def frobenius(self) -> Measurement:
        """‖A‖_F."""
        return Measurement._build(self._native.frobenius())

    def extremes(self) -> Extremes:
        """A's least and greatest eigenvalue."""
        return Extremes._build(self._native.extremes())

    def negative_curvature(self) -> NegativeCurvature:
        """A's negative part."""
        return NegativeCurvature._build(self._native.negative_curvature())

    def eigenvalues(self) -> Array | None:
        """All of A's eigenvalues in ascending order, if they are affordable."""
        values = self._native.eigenvalues()
        return None if values is None else self._operator._like(values)


def compare(reference: Matrix, approximation: Matrix, **options: Unpack[CompareOptions]) -> Comparison:
    """The relative Frobenius, spectral and diagonal error of an approximation, or the `metrics` that you name."""
    reference, approximation = Operator(reference), Operator(approximation)
    if reference.dim != approximation.dim:
        raise ValueError(f"approximation: has {approximation.dim} rows, and the reference has {reference.dim}")
    return Reference(reference, **options).compare(approximation)

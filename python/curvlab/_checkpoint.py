"""What a study measures at one point. H is the Hessian and G the GGN, and approximations go by their names."""

from ._attribution import ResidualSplit
from ._compare import Comparison, Measurement, NegativeCurvature
from ._record import Record


class Summary(Record):
    """The size and the spectrum of a matrix."""

    frobenius: Measurement
    trace: Measurement
    least_eigenvalue: Measurement | None
    """If the search for it converged."""
    least_eigenvalue_at_most: float | None = None
    """Otherwise, the least curvature that the search met."""
    greatest_eigenvalue: Measurement
    top_eigenvalues: list[Measurement]
    negative_curvature: NegativeCurvature | None = None


class Rung(Record):
    """An approximation's error against the nearest measured one above it, or against H if that is `None`."""

    approximation: str
    above: str | None
    relative_frobenius: Measurement


class Draws(Record):
    """A random approximation's relative Frobenius error over several draws."""

    count: int
    mean: Measurement
    spread: float | None


class InverseError(Record):
    """(A + λI)⁻¹ against (G + λI)⁻¹."""

    relative_frobenius: Measurement
    kl: Measurement
    """Between the two Laplace posteriors, in nats."""


class Inverses(Record):
    """The errors of the damped inverses, at each damping λ."""

    dampings: list[float]
    baseline: list[InverseError]
    """Of the best multiple of the identity."""
    errors: dict[str, list[InverseError]]


class LayerSummary(Record):
    """The norms of one layer's rows of H and of H − G, and the figures of its diagonal block of H."""

    frobenius: Measurement
    residual_frobenius: Measurement
    trace: Measurement
    least_eigenvalue: Measurement | None = None
    greatest_eigenvalue: Measurement | None = None


class Checkpoint(ResidualSplit):
    """The measurements at one point of training, with the split of H − G there."""

    epoch: int
    loss: float
    gradient_norm: float
    hessian: Summary
    errors: dict[str, Comparison]
    """Each approximation against H."""
    baseline: Comparison | None = None
    """The same for the closest multiple of the identity."""
    ladder: list[Rung]
    draws: dict[str, Draws]
    traces: dict[str, Measurement]
    inverses: Inverses | None = None
    numbers_stored: dict[str, int]
    unavailable: dict[str, str] | None = None
    """The approximations that were not measured, each with the reason."""
    layers: dict[str, LayerSummary]

    __repr__ = Record.__repr__

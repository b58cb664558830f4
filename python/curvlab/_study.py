"""The study: every approximation against the exact Hessian, with a report."""

import html
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from . import _native
from ._arrays import Array, Like, doubles
from ._checkpoint import Checkpoint
from ._compare import Metric
from ._problem import Point, Problem
from ._record import Record


class Training(TypedDict, total=False):
    """Adam on all the rows, in Rust. The module's own parameters do not move."""

    epochs: int
    """The number of steps (1,000)."""
    learning_rate: float
    """Its peak (0.01)."""
    checkpoints: int
    """How many times to measure, from the start to the end."""


class Study(TypedDict, total=False):
    """A study's settings."""

    training: Training
    """How to train first. By default there is no training."""
    approximations: Sequence[str]
    """Such as "ggn", "kfac" and "hessian_diagonal", whatever they cost. The default is all that the budget covers."""
    metrics: Sequence[Metric]
    budget: float
    """The floating-point operations for each checkpoint."""
    memory: int
    """The most bytes for an optional figure (2 GiB)."""
    dense_limit: int
    """The most parameters for which matrices are made dense (4,096)."""
    probes: int
    """For each estimate (32)."""
    draws: int
    """Of each random approximation (4)."""
    rank: int
    """Of "ggn_low_rank" (10)."""
    seed: int


class LeftOut(Record):
    """Figures that the budget or the memory did not cover, and what they would take."""

    what: str
    operations: float
    bytes: float


class Cost(Record):
    """How a study spent its budget of operations for each checkpoint."""

    budget: float
    planned: float
    probes: int
    left_out: list[LeftOut]


class StudyResults(Record):
    """Everything that a study found. It prints as a table, and a notebook shows its report."""

    rows: int
    parameters: int
    outputs: int
    matrix_free: bool
    """Whether the figures are estimates from products."""
    blocks: dict[str, slice]
    study: Study
    cost: Cost
    checkpoints: list[Checkpoint]
    params: Array
    """At the last checkpoint."""
    losses: Array
    """Before training and after each epoch, if the study trained."""
    _native: Any

    @classmethod
    def _of(cls, native: Any, like: Like) -> Self:
        return cls._build(native.fields(), like, _native=native)

    def __add__(self, later: "StudyResults") -> Self:
        """These checkpoints, and then those of a study at later steps."""
        return self._of(self._native.joined(later._native), Like.of(self.params))

    def report(self) -> dict[str, str]:
        """The text of `report.html` and of each figure, by file name."""
        return dict(self._native.report())

    def save(self, folder: str | os.PathLike[str]) -> Self:
        """Writes the report and `report.json`, all or nothing. What they would replace moves to `earlier/` there."""
        if note := self._native.save(os.path.expanduser(folder)):
            print(f"curvlab: {note}", file=sys.stderr)
        return self

    def _repr_html_(self) -> str:
        # In a frame, the page's style sheet leaves the notebook's alone.
        page = html.escape(self.report()["report.html"])
        return f'<iframe srcdoc="{page}" title="Report" style="width: 100%; height: 50em; border: 0"></iframe>'

    def __repr__(self) -> str:
        return f"The loss, and each approximation's error ‖H − A‖ / ‖H‖:\n{self._native.table()}"


def study(
    problem: Problem | Point, checkpoints: Mapping[int, Array] | None = None, **settings: Unpack[Study]
) -> StudyResults:
    """Measures every approximation against the exact Hessian, and splits H − G between the submodules.

    Args:
        problem: A problem, which is studied at the module's parameters now, or one of its points.
        checkpoints: Flat vectors from your own training, by step, to measure in place of that point.
    """
    point = problem if isinstance(problem, Point) else problem.at()
    stops = checkpoints and [(step, doubles("checkpoints", checkpoints[step], 1)) for step in sorted(checkpoints)]
    native = _native.StudyResults(point._native, stops or None, list(point.problem._about().items()), settings)
    return StudyResults._of(native, point._like)

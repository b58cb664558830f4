"""Which parts of a model keep its GGN from being its Hessian."""

from typing import Unpack

from . import _native
from ._compare import Attribution, CompareOptions, Measurement, plain_options
from ._problem import Point
from ._record import Record


class Module(Record):
    """A submodule, with all those inside it."""

    name: str
    parent: int | None
    """The position of the module around it in `ResidualSplit.modules`."""
    share: Measurement


class ResidualSplit(Record):
    """The residual R = H − G as a sum of terms T, each with the share ⟨T, R⟩ / ‖R‖². A negative one cancels others."""

    residual_frobenius: Measurement
    """‖R‖_F."""
    attribution: dict[str, Attribution]
    """Each of `problem.parts`, with the figures of its term. Their shares sum to one."""
    modules: list[Module]
    """The tree of submodules, parents first, with the parts as its leaves."""
    operations: dict[str, Measurement]
    """The share of each kind of operation, such as "activation" and "softmax"."""
    roles: dict[str, Measurement]
    """The shares summed over repeated blocks, as "layers.*.mlp"."""

    @property
    def shares(self) -> dict[str, Measurement]:
        """Every submodule's share, by its name. It is the sum of its children's."""
        return {module.name: module.share for module in self.modules}

    def __repr__(self) -> str:
        depths: list[int] = []
        lines = [f"ResidualSplit: ‖H − G‖ = {self.residual_frobenius}, in these shares"]
        for module in self.modules:
            depths.append(1 if module.parent is None else depths[module.parent] + 1)
            lines.append(f"{'  ' * depths[-1]}{module.name}: {module.share:.3f}")
        return "\n".join(lines)


def attribute(point: Point, **options: Unpack[CompareOptions]) -> ResidualSplit:
    """Splits H − G between the model's submodules, and between its kinds of operation.

    The shares are exact if `method` can afford a dense term for each part. Otherwise they all come from the same probes.
    """
    if not isinstance(point, Point):
        raise TypeError(f"point: expected problem.at(), found {type(point).__name__}")
    return ResidualSplit._build(_native.attribute(point._native, plain_options(options)))

"""A PyTorch model with its loss and its data, and that problem at one point."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _native
from ._arrays import Array, Like, doubles
from ._operator import Operator
from ._record import Record

if TYPE_CHECKING:
    import torch

    from ._torch.model import Model


class Problem:
    """The objective L(θ) = loss(model(inputs), targets) + ½ λ ‖θ‖², as if on all the rows at once.

    The model is exported, checked against the module on real rows, and from then on runs in Rust. The module is left as
    it was. What would make it a different model is a `ValueError` that names the submodule and the remedy: dropout or
    batch statistics in training mode, rows that are coupled, and branches on values.

    Args:
        model: Returns a tensor, or something with `.logits`, with the rows on axis 0.
        loss: `CrossEntropyLoss`, `MSELoss` or `BCEWithLogitsLoss` with any options, or any other callable of the
            outputs and targets that sums or averages over rows.
        data: A pair `(inputs, targets)`, or a `DataLoader` or list of pairs. Inputs are a tensor, a tuple of arguments
            or a dict of keywords. Batches may differ in size and length, and be shuffled, but every pass must have the
            same rows.
        params: Patterns such as `"transformer.h.5.*"`, names of submodules, or parameters. The default is those with
            `requires_grad`. They keep the order of `parameters_to_vector`.
        dtype: The precision of the work and of its results. The default is the module's, and at least `float32`.
        weight_decay: λ. It is in H and in every approximation, and never in the residual.
        class_axis: Where cross-entropy's classes are, if both axis 1 and the last fit the targets.
        keep_bytes: A loader's batches are kept if they take at most this much as doubles. Otherwise each product
            reads the loader again.
    """

    def __init__(
        self,
        model: "torch.nn.Module",
        loss: Callable[..., Any],
        data: Iterable[Any],
        *,
        params: "str | Iterable[str | torch.Tensor] | None" = None,
        dtype: "torch.dtype | None" = None,
        weight_decay: float = 0.0,
        class_axis: Literal[1, -1] | None = None,
        keep_bytes: int = 2**30,
    ) -> None:
        import torch

        from ._torch.data import Data
        from ._torch.module import Module, choose

        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"model: expected a torch.nn.Module, found {type(model).__name__}")
        if dtype not in (None, torch.float32, torch.float64):
            raise ValueError(f"dtype: expected torch.float32 or torch.float64, found {dtype!r}")
        self._module, self._data = Module(model, choose(model, params)), Data(data)
        self._loss, self._class_axis, self._settings = loss, class_axis, (weight_decay, keep_bytes)
        parameters = self._module.parameters()
        self._like = Like(dtype or self._module.dtype, parameters[0].device)
        self._layout = {name: tuple(p.shape) for name, p in zip(self._module.free, parameters, strict=True)}
        self._import()

    def _import(self) -> None:
        from ._torch.loss import translate
        from ._torch.model import Model

        data, example = self._data, self._data.example()
        model = Model(self._module, example[0])
        loss = translate(self._loss, model, example, self._class_axis)
        if loss.row_weights is not None and not data.is_pair:
            raise ValueError("loss: has a weight for each row, so the data must be one pair of inputs and targets")

        def batches() -> Iterator[tuple[Any, ...]]:
            for inputs, targets in data:
                loss.cover(inputs, targets)
                yield inputs.doubles(), doubles("targets", targets), inputs.padding_mask(), loss.row_weights

        source = next(batches()) if data.is_pair else batches
        native = _native.Problem(model.export.program, loss.native, source, loss.reduction, *self._settings)
        self._native = native.precision(self._like.name)
        self._model, self._loss_name = model, f"{loss.name} ({loss.reduction})"

    def at(self, params: Array = None) -> "Point":
        """The problem at the module's parameters now, or at a flat vector, whose kind of array the results then have.

        If the module's buffers or frozen parameters have changed, as in training, it is imported again first.
        """
        if not self._model.is_current():
            self._import()
        vector = self._module.vector() if params is None else doubles("params", params, 1)
        return Point(self, self._native.at(vector), self._like.beside(params))

    @property
    def dim(self) -> int:
        """The number of parameters."""
        return sum(map(math.prod, self._layout.values()))

    @property
    def rows(self) -> int:
        """The number of rows in the data."""
        return self._native.rows()

    @property
    def layout(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each parameter, in the order of the flat vector."""
        return dict(self._layout)

    @property
    def parts(self) -> list[str]:
        """The parts of the model whose terms sum to H − G. A module's own operations are `NAME.other`."""
        return self._native.parts()

    @property
    def blocks(self) -> dict[str, slice]:
        """Each layer's place in the flat vector. A bias shares the block of its weight."""
        return {name: slice(start, end) for name, start, end in self._native.blocks()}

    def split(self, vector: Array) -> dict[str, Array]:
        """A flat vector, such as a gradient or a diagonal, as one view for each parameter."""
        if tuple(vector.shape) != (self.dim,):
            raise ValueError(f"vector: expected the shape {[self.dim]}, found {list(vector.shape)}")
        ends = np.cumsum([math.prod(shape) for shape in self._layout.values()])
        pieces = zip(self._layout.items(), ends, strict=True)
        return {name: vector[end - math.prod(shape) : end].reshape(shape) for (name, shape), end in pieces}

    def _about(self) -> dict[str, str]:
        return {
            "Model": f"{type(self._module.module).__name__}, {self.dim:,} parameters",
            "Loss": self._loss_name,
            "Precision": self._like.name,
        }

    def __repr__(self) -> str:
        return f"<Problem: {', '.join(self._about().values())}, {self.rows:,} rows>"


class GgnFactors(Record):
    """G = Σₙ Jₙᵀ Λₙ Jₙ, without weight decay."""

    jacobians: Array
    """Rows × outputs × parameters."""
    loss_hessians: Array
    """Rows × outputs × outputs, with the reduction's factor."""


class Point:
    """A problem at parameters θ, from `Problem.at`. Later changes to the module do not reach it.

    Below, fₙ is a row's output, Jₙ = ∂fₙ/∂θ, rₙ = ∇_f ℓ and Λₙ = ∇²_f ℓ. Sums carry the factor of the loss's reduction.
    Results with one entry for each row come in the order of one pass over the data.
    """

    def __init__(self, problem: Problem, native: Any, like: Like) -> None:
        self.problem = problem
        self._native, self._like = native, like
        self._model: Model = problem._model

    @property
    def params(self) -> Array:
        """A copy of θ."""
        return self._like(self._native.params())

    def loss(self) -> float:
        """L(θ), weight decay included."""
        return self._native.loss()

    def gradient(self) -> Array:
        """∇L(θ)."""
        return self.value_and_grad()[1]

    def value_and_grad(self) -> tuple[float, Array]:
        """L(θ) and ∇L(θ), in one pass."""
        value, gradient = self._native.value_and_grad()
        return value, self._like(gradient)

    def outputs(self) -> Array:
        """fₙ, as rows × outputs."""
        return self._like(self._native.outputs())

    def per_sample_gradients(self) -> Array:
        """∇_θ ℓₙ, as rows × parameters, with no reduction's factor and no weight decay."""
        return self._like(self._native.per_sample_gradients())

    def jacobians(self) -> Array:
        """Jₙ, as rows × outputs × parameters."""
        return self._like(self._native.jacobians())

    def ggn_factors(self) -> GgnFactors:
        """Jₙ and Λₙ."""
        return GgnFactors._build(self._native.ggn_factors(), self._like)

    def _matrix(self, native: Any, name: str) -> Operator:
        operator = Operator._of(native, self._like, name)
        operator._point = self
        return operator

    def hessian(self) -> Operator:
        """The exact Hessian H = G + R."""
        return self._matrix(self._native.hessian(), "Hessian")

    def ggn(self) -> Operator:
        """The generalised Gauss-Newton matrix G = Σ Jₙᵀ Λₙ Jₙ + λI."""
        return self._matrix(self._native.ggn(), "GGN")

    def residual(self) -> Operator:
        """R = H − G, computed directly and so without cancellation."""
        return self._matrix(self._native.residual(), "residual")

    def residual_term(self, module: str) -> Operator:
        """The term of R from the curvature of one submodule, or of one of `problem.parts`."""
        return self._matrix(self._native.residual_term(module), f"residual of {module}")

    def empirical_fisher(self) -> Operator:
        """Σ Jₙᵀ rₙ rₙᵀ Jₙ + λI."""
        return self._matrix(self._native.empirical_fisher(), "empirical Fisher")

    def monte_carlo_fisher(self, samples: int = 1, *, seed: int = 0) -> Operator:
        """The same for `samples` targets drawn from the model at each position. Its mean is G.

        It is one fixed matrix for a seed, however the rows are batched or shuffled. A custom loss has none.
        """
        return self._matrix(self._native.monte_carlo_fisher(samples, seed), "Monte Carlo Fisher")

    def __repr__(self) -> str:
        return f"<Point of {self.problem!r}>"

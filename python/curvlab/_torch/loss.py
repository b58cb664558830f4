"""PyTorch's losses as ours. Three are built in, with their Fisher matrices, and any other is exported."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .. import _native
from .._arrays import doubles
from .data import Batch, Inputs
from .export import Export
from .model import TOLERANCES, Model, differ
from .module import Module

FUNCTIONS: dict[Callable[..., Any], type[nn.Module]] = {
    functional.cross_entropy: nn.CrossEntropyLoss,
    functional.mse_loss: nn.MSELoss,
    functional.binary_cross_entropy_with_logits: nn.BCEWithLogitsLoss,
}


def translate(loss: Any, model: Model, example: Batch, class_axis: int | None) -> "BuiltIn | Custom":
    """The loss for this model's outputs and these targets."""
    if isinstance(loss, type) or not callable(loss):
        raise TypeError(f"loss: expected a callable such as torch.nn.CrossEntropyLoss(), found {loss!r}")
    if getattr(loss, "reduction", None) == "none":
        raise ValueError('loss: its reduction is "none"; use "mean" or "sum"')
    loss = next((kind() for function, kind in FUNCTIONS.items() if loss is function), loss)
    # A subclass with a `forward` of its own is another loss.
    if any(getattr(type(loss), "forward", None) is kind.forward for kind in FUNCTIONS.values()):
        return BuiltIn(loss, model, example, class_axis)
    return Custom(loss, model, example)


def _optional(name: str, tensor: torch.Tensor | None) -> Any:
    return None if tensor is None else doubles(name, tensor)


class BuiltIn:
    """`CrossEntropyLoss`, `MSELoss` or `BCEWithLogitsLoss`."""

    def __init__(self, loss: Any, model: Model, example: Batch, class_axis: int | None) -> None:
        self.model, self.reduction, self.row_weights = model, loss.reduction, None
        self.name, self.class_axis = type(loss).__name__, None
        outputs, targets = model.cover(example[0]), example[1]
        if isinstance(loss, nn.CrossEntropyLoss):
            self.class_axis = _class_axis(outputs, targets, class_axis)
            weights = _optional("weight", loss.weight)
            self.native = _native.Loss.cross_entropy(self.class_axis, loss.ignore_index, weights, loss.label_smoothing)
        elif isinstance(loss, nn.MSELoss):
            self.native = _native.Loss.squared_error()
        else:
            weights = _optional("weight", loss.weight)
            if weights is not None and weights.shape == (weights.size, *[1] * len(outputs)) and weights.any():
                # One weight for each row. Their mean stays a factor, since PyTorch does not divide by it.
                self.row_weights = None if weights.size == 1 else weights.ravel() / weights.mean()
                weights = weights.mean(keepdims=True)
            self.native = _native.Loss.binary_cross_entropy(weights, _optional("pos_weight", loss.pos_weight))

    def cover(self, inputs: Inputs, targets: torch.Tensor) -> None:
        """Checks the targets' shape, which PyTorch would broadcast across rows."""
        outputs = self.model.cover(inputs)
        if self.class_axis is not None:
            _class_axis(outputs, targets, self.class_axis)
        elif targets.shape[1:] != outputs:
            raise ValueError(
                f"targets: expected the outputs' shape {[len(targets), *outputs]}, found {list(targets.shape)}"
            )


def _class_axis(outputs: tuple[int, ...], targets: torch.Tensor, given: int | None) -> int:
    """1 or −1, for outputs whose rows have this shape."""
    shapes = f"outputs {[len(targets), *outputs]} and targets {list(targets.shape)}"
    if given not in (None, 1, -1, len(outputs)):
        raise ValueError(f"class_axis: expected 1 or -1, found {given}")
    labels = {1: outputs[1:], -1: outputs[:-1]} if outputs else {}
    fitting = [
        axis for axis in labels if targets.shape[1:] == (outputs if targets.is_floating_point() else labels[axis])
    ]
    fitting = [axis for axis in fitting if given is None or (axis == 1) == (given == 1)]
    if not fitting:
        raise ValueError(
            f"targets: {shapes} of {targets.dtype} do not fit; cross-entropy takes whole numbers in the outputs' shape "
            "less the class axis, or probabilities in the outputs' shape"
        )
    if len(fitting) > 1 and len(outputs) > 1:
        raise ValueError(f"class_axis: with {shapes} the classes may be on axis 1 or last; pass class_axis=1 or -1")
    return fitting[0]


class _Call(nn.Module):
    """A function as a module, which is what the exporter takes."""

    def __init__(self, loss: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return self.loss(outputs, targets)


class Custom:
    """Any callable that sums or averages one term for each row."""

    ENTRIES = 1 << 22
    """The most outputs on which to tell a sum from a mean."""

    def __init__(self, loss: Any, model: Model, example: Batch) -> None:
        self.model, self.module = model, Module(_Call(loss), [], model.module.dtype)
        self.name, self.row_weights = getattr(loss, "__name__", type(loss).__name__), None
        outputs, targets = model.example_outputs, example[1]
        row = Inputs.of((outputs[:1], targets[:1]))
        with self.module.borrowed():
            self._require_number(row)
            self.reduction = self._reduction(outputs, targets)
            self.export = Export(self.module, row)
            self.native = _native.Loss.custom(self.export.program)
            self._check(row)
        self.covered = {row.shapes}

    def cover(self, inputs: Inputs, targets: torch.Tensor) -> None:
        """Makes the loss take rows of this shape."""
        shapes = self.model.cover(inputs), tuple(targets.shape[1:])
        if shapes not in self.covered:
            row = Inputs.of((self.model.outputs(inputs)[:1], targets[:1]))
            with self.module.borrowed():
                self.export.cover(row, partial(self._check, row))
            self.covered.add(shapes)

    def _require_number(self, row: Inputs) -> None:
        value = self.module(row)
        if value.numel() != 1:
            raise ValueError(f"loss: must sum or average over rows to one number, found the shape {list(value.shape)}")
        free = [parameter for parameter in self.model.module.parameters() if parameter.requires_grad]
        if (
            value.requires_grad
            and free
            and any(g is not None for g in torch.autograd.grad(value, free, allow_unused=True))
        ):
            raise ValueError(
                "loss: reads the model's parameters, and not its outputs alone; for ½ λ ‖θ‖², pass weight_decay=λ"
            )

    def _reduction(self, outputs: torch.Tensor, targets: torch.Tensor) -> str:
        """Whether the loss of many rows is the sum or the mean of their own. The outputs repeat, to meet many targets."""
        count = max(2, min(len(targets), 256, self.ENTRIES // outputs[0].numel()))
        spread = torch.linspace(0, len(targets) - 1, count).long()
        rows = Inputs.of((outputs[torch.arange(count) % len(outputs)], targets[spread]))
        whole = self.module(rows).detach()
        each = torch.cat([self.module(rows[row : row + 1]).detach().reshape(-1).double() for row in range(count)])
        tolerance, size = TOLERANCES[self.module.dtype][0], float(each.abs().sum())
        fitting = [
            name
            for name, divisor in (("sum", 1), ("mean", count))
            if not differ(whole, each.sum() / divisor, tolerance, size / divisor)
        ]
        if len(fitting) == 2 and not torch.equal(shifted := outputs / 2 + 0.25, outputs):
            return self._reduction(shifted, targets)  # Every row's loss is zero here.
        if len(fitting) != 1:
            raise ValueError(
                "loss: is neither the sum nor the mean of one term for each row; if it averages over counted labels, "
                "make it a sum, or use CrossEntropyLoss"
            )
        return fitting[0]

    def _check(self, row: Inputs) -> None:
        outputs, targets = (self.module.cast(tensor) for tensor in row.tensors)
        value = self.module.module(outputs.requires_grad_().clone(), targets)
        if not value.requires_grad:
            raise ValueError("loss: has no gradient in the model's outputs")
        found, tolerance = self.native.at(*row.doubles()), TOLERANCES[self.module.dtype][0]
        expected = value, *torch.autograd.grad(value, outputs)
        if any(differ(ours, theirs, tolerance, 1e-2) for ours, theirs in zip(found, expected, strict=True)):
            raise ValueError(
                "loss: its exported graph has another value or gradient than it has itself; export ignores the "
                "`backward` of an `autograd.Function`, and values that are read outside PyTorch"
            )

"""The exported model, held to what the module itself does on real rows."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .._arrays import doubles
from .data import Inputs, Shapes
from .export import Export, describe
from .module import Module

ROWS = 3
"""How many rows a check runs."""

TOLERANCES = {torch.float64: (1e-5, 1e-4), torch.float32: (2e-4, 2e-2)}
"""On outputs and on gradients, by the module's type. Many a model in double precision casts to single inside, and
rounding can move a unit across its kink."""


def differ(found: Any, expected: Any, tolerance: float, floor: float = 0.0) -> bool:
    """Whether two arrays are further apart than this fraction of the second's norm plus `floor`."""
    found, expected = doubles("found", found).ravel(), doubles("expected", expected).ravel()
    if found.shape != expected.shape:
        return True
    unequal, size = found != expected, np.linalg.norm(expected[np.isfinite(expected)])
    return not np.linalg.norm(found[unequal] - expected[unequal]) <= tolerance * (size + floor)


class Model:
    """A module as a program in Rust. Its buffers and frozen parameters are those of the moment when this was made."""

    def __init__(self, module: Module, example: Inputs) -> None:
        self.module, self.structure, self.checksum = module, example.structure, module.frozen_checksum()
        self.output_shapes: dict[Shapes, tuple[int, ...]] = {}
        rows = example[:ROWS]
        with module.borrowed():
            # The module's own errors are clearer than the exporter's account of them.
            self._run(rows)
            self.export = Export(module, rows)
            if self.export.program.names() != module.free:
                raise ValueError(
                    "the exported graph has other parameters than the module; make them all before the first call"
                )
            outputs = self._run(rows)
            self._check_outputs(rows, outputs)
            self._check_gradient(rows, outputs)
        self.output_shapes[rows.shapes] = tuple(outputs.shape[1:])
        self.example_outputs = outputs.detach()

    def is_current(self) -> bool:
        """Whether the module still has the buffers and frozen parameters that were imported."""
        return self.module.frozen_checksum() == self.checksum

    def cover(self, inputs: Inputs) -> tuple[int, ...]:
        """Makes the program take these inputs, and returns the shape of one row's outputs."""
        if inputs.structure != self.structure:
            raise ValueError(
                f"inputs: expected the arguments {self.structure} of the first batch, found {inputs.structure}"
            )
        if inputs.shapes not in self.output_shapes:
            self.outputs(inputs)
        return self.output_shapes[inputs.shapes]

    def outputs(self, inputs: Inputs) -> torch.Tensor:
        """The module's outputs for the first few rows, which the program is then known to give too."""
        if not self.is_current():
            raise RuntimeError(
                "the module's buffers or frozen parameters have changed since this point was made, so rows of a new "
                "shape cannot be checked against it; call `problem.at()` again"
            )
        rows = inputs[:ROWS]
        with self.module.borrowed():
            outputs = self._run(rows).detach()
            if rows.shapes not in self.output_shapes:
                self.export.cover(rows, partial(self._check_outputs, rows, outputs))
        self.output_shapes[rows.shapes] = tuple(outputs.shape[1:])
        return outputs

    def _run(self, rows: Inputs) -> torch.Tensor:
        outputs = self.module(rows)
        if outputs.shape[:1] == (len(rows),):
            return outputs
        if len(rows) == 1:
            return outputs[None]  # A `squeeze()` took the axis of rows.
        raise ValueError(f"the output must have the batch's {len(rows)} rows on axis 0, found {list(outputs.shape)}")

    def _check_outputs(self, rows: Inputs, outputs: torch.Tensor) -> None:
        tolerance = TOLERANCES[self.module.dtype][0]
        # Rust returns no infinite outputs, such as masked logits. The module can still be held to its single rows.
        if outputs.isneginf().any():
            found = torch.cat([self._run(rows[row : row + 1]) for row in range(len(rows))])
        else:
            found = self.export.program.outputs(self.module.vector(), rows.doubles())
        if not differ(found, outputs, tolerance):
            return
        if differ(self._run(rows), outputs, tolerance):
            raise ValueError("the model gives other outputs each time it runs; call `model.eval()`, and keep no state")
        for row in len(rows) - 1, 0:
            if differ(self._run(rows[row : row + 1]), outputs[row], tolerance):
                raise ValueError(
                    f"{describe(_coupler(self.module, rows, row, tolerance))} couples the rows of a batch: a row's "
                    "output changes when it runs alone; keep the rows on axis 0 (`batch_first=True`), and take no "
                    "statistics across them"
                )
        raise ValueError(
            "the exported graph gives other outputs than the module does; it may read values outside PyTorch, or have "
            f"lost its digits in {self.module.dtype}, in which case `model.double()` helps"
        )

    def _check_gradient(self, rows: Inputs, outputs: torch.Tensor) -> None:
        """Along a random direction, since the loss's own gradient is rounding noise at a minimum."""
        weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0)) * outputs.isfinite()
        if not outputs.requires_grad:
            raise ValueError("params: the model's output has no gradient in any of the chosen parameters")
        parameters = self.module.parameters()
        expected = torch.autograd.grad(outputs, parameters, weights.to(outputs.dtype), materialize_grads=True)
        found = self.export.program.pullback(self.module.vector(), rows.doubles(), doubles("weights", weights))
        pieces, floor = torch.from_numpy(found).split([p.numel() for p in parameters]), 1e-2 * np.linalg.norm(found)
        for name, piece, gradient in reversed(list(zip(self.module.free, pieces, expected, strict=True))):
            if differ(piece, gradient.to_dense(), TOLERANCES[self.module.dtype][1], float(floor)):
                raise ValueError(
                    f"the gradient of `{name}` in the exported graph is not the module's; export ignores the `backward` "
                    "of an `autograd.Function` and backward hooks, so write that step with `detach()`"
                )


def _coupler(module: Module, rows: Inputs, row: int, tolerance: float) -> str:
    """The first submodule in which the first or the last row has other values alone than in the batch."""
    stack, events = [""], []

    def note(values: Any) -> None:
        tensors = [leaf.detach().clone() for leaf in pytree.tree_leaves(values) if torch.is_tensor(leaf)]
        events.append((stack[-1], tensors))

    def enter(name: str, _module: Any, args: Any) -> None:
        note(args)
        stack.append(name)

    def leave(_module: Any, _args: Any, output: Any) -> None:
        note(output)
        stack.pop()

    for name, own in module.module.named_modules():
        own.register_forward_pre_hook(partial(enter, name))
        own.register_forward_hook(leave)
    module(rows)
    together, events = events, []
    module(rows[row : row + 1])
    for (name, batch), (_, single) in zip(together, events, strict=False):
        for whole, part in zip(batch, single, strict=False):
            # The rows may lie on any axis by now, but the row stays at its end of that axis.
            corner = tuple(slice(-length, None) if row else slice(length) for length in part.shape)
            if whole.ndim == part.ndim and differ(part, whole[corner], tolerance):
                return name
    return ""

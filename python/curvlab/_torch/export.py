"""A module's exported graphs, for each shape of input that it meets."""

import contextlib
import io
import logging
import os
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from .. import _native
from .data import Inputs, Shapes
from .module import Module


class Export:
    """The program in Rust, and the module that further graphs come from. The module must be `borrowed` for each call."""

    def __init__(self, module: Module, example: Inputs) -> None:
        self.module, self.first, self.tried_dynamic = module, example.shapes, False
        self.program = _read(self._export(example), lambda saved: _native.Program(_archive(saved), module.free))

    def cover(self, inputs: Inputs, check: Callable[[], None]) -> None:
        """Makes the program take rows of this shape, and pass `check`.

        One graph with dynamic lengths saves an export for each. But a module may branch on a length, or do what has
        no dynamic form, so any failure of that graph only means that this shape needs its own.
        """
        if inputs.shapes != self.first:
            with contextlib.suppress(Exception):
                if not self.tried_dynamic:
                    self.tried_dynamic = True
                    self._add(self._export(inputs, self.first))
                if self.program.accepts(inputs.shapes):
                    return check()
            self._add(self._export(inputs))
        check()

    def _add(self, exported: ExportedProgram) -> None:
        _read(exported, lambda saved: self.program.add_shapes(_archive(_without_state(saved))))

    def _export(self, inputs: Inputs, other: Shapes | None = None) -> ExportedProgram:
        """The graph for one row. Lengths that differ in `other` are dynamic."""
        args, kwargs = inputs[:1].arguments(self.module.cast)
        dynamic = None if other is None else _dynamic_lengths((args, kwargs), other)
        try:
            with _quiet():
                return torch.export.export(self.module.module, args, kwargs, dynamic_shapes=dynamic, strict=False)
        except Exception as error:
            raise _refusal(self.module.module, error) from error


def _dynamic_lengths(call: Any, other: Shapes) -> torch.export.ShapesCollection:
    dynamic = torch.export.ShapesCollection()
    for tensor, shape in zip(filter(torch.is_tensor, pytree.tree_leaves(call)), other, strict=True):
        dynamic[tensor] = {axis: Dim.AUTO for axis, length in enumerate(shape, 1) if tensor.shape[axis] != length}
    return dynamic


def _read(exported: ExportedProgram, read: Callable[[ExportedProgram], Any]) -> Any:
    """Most operators have rules of their own, which are better than PyTorch's decompositions, and come sooner."""
    with contextlib.suppress(NotImplementedError):
        return read(exported)
    known, table = set(_native.operators()), torch.export.default_decompositions().materialize()
    table = {op: rule for op, rule in table.items() if op.name().split("::")[1].split(".")[0] not in known}
    _detach_no_grad_blocks(exported.graph_module)
    with _quiet():
        decomposed = exported.run_decompositions(table)
    return read(decomposed)


def _detach_no_grad_blocks(module: torch.fx.GraphModule) -> None:
    """Decomposing forgets `torch.no_grad()`, but keeps `detach`."""
    for block in list(module.graph.nodes):
        if block.target is torch.ops.higher_order.wrap_with_set_grad_enabled and not block.args[0]:
            for result in [user for user in block.users if isinstance(user.meta.get("val"), torch.Tensor)]:
                with module.graph.inserting_before(result):
                    item = module.graph.node_copy(result)
                result.target, result.args = torch.ops.aten.detach.default, (item,)
    module.recompile()


def _without_state(exported: ExportedProgram) -> ExportedProgram:
    """A shallow copy that leaves out the tensors, which Rust already has."""
    empty = {name: nn.Parameter(torch.empty(0)) for name in exported.state_dict}
    return exported._update(exported.graph_module, exported.graph_signature, state_dict=empty)


def _archive(exported: ExportedProgram) -> bytes:
    buffer = io.BytesIO()
    with _quiet():
        torch.export.save(exported, buffer)
    return buffer.getvalue()


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns about its own workings, and prints a partial graph beside an exception."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def describe(name: str) -> str:
    """A submodule, for a message."""
    return f"module `{name}`" if name else "the model's own `forward`"


def _refusal(root: nn.Module, error: Exception) -> Exception:
    """The exporter's error, with the innermost module and the user's line."""
    names = {id(own): name for name, own in root.named_modules()}
    culprit, line = root, ""
    for frame, number in traceback.walk_tb(error.__traceback__):
        if id(own := frame.f_locals.get("self")) in names and isinstance(own, nn.Module):
            culprit = own
        if not frame.f_code.co_filename.startswith((os.path.dirname(torch.__file__) + os.sep, __file__, "<eval")):
            line = f" ({frame.f_code.co_filename}:{number})"
    place = describe(names[id(culprit)]) + line
    if isinstance(error, GuardOnDataDependentSymNode):
        return ValueError(
            f"{place} branches on a tensor's value, or has a shape that depends on one, so no one graph is the model; "
            "write it with `torch.where` or a mask"
        )
    if isinstance(culprit, nn.modules.batchnorm._BatchNorm):
        return ValueError(
            f"{place} normalises with the batch's statistics, which couples the rows; "
            "call `model.eval()`, and let it track running statistics"
        )
    reason = str(error).strip().split("\n")[0]
    return ValueError(f"{place} cannot be exported for a batch of one row: {type(error).__name__}: {reason}")

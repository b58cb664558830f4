"""The user's module: which of its parameters are free, and a way to run it that leaves it as it was."""

import contextlib
import copy
import difflib
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from .data import Inputs


def choose(module: nn.Module, params: Any) -> list[str]:
    """The names of the parameters with `requires_grad`, or of those that `params` matches, in the module's order."""
    if params is None:
        chosen = {id(parameter) for parameter in module.parameters() if parameter.requires_grad}
    else:
        chosen = set()
        for wanted in [params] if isinstance(params, str | torch.Tensor) else params:
            chosen |= _matches(module, wanted)
    if not chosen:
        raise ValueError("params: no parameter is chosen; set `requires_grad` on some, or name them in `params`")
    return [name for name, parameter in module.named_parameters() if id(parameter) in chosen]


def _matches(module: nn.Module, wanted: Any) -> set[int]:
    named = dict(module.named_parameters(remove_duplicate=False))
    if not isinstance(wanted, str):
        if not any(wanted is parameter for parameter in named.values()):
            raise ValueError(
                f"params: expected patterns or the model's own parameters, found a {type(wanted).__name__}"
            )
        return {id(wanted)}
    found = {id(named[name]) for name in named if fnmatchcase(name, wanted) or fnmatchcase(name, f"{wanted}.*")}
    if not found:
        nearest = difflib.get_close_matches(wanted, named, cutoff=0)
        raise ValueError(f"params: {wanted!r} matches no parameter; the nearest names are {nearest}")
    return found


class Module:
    """A module in the modes that it had when this was made. It runs on the CPU, in single precision or better."""

    def __init__(self, module: nn.Module, free: list[str], dtype: torch.dtype | None = None) -> None:
        self.module, self.free = module, free
        self.modes = {name: own.training for name, own in module.named_modules()}
        self.dtype = dtype or _at_least_single(module.get_parameter(free[0]).dtype)

    def parameters(self) -> list[nn.Parameter]:
        """The free ones."""
        return [self.module.get_parameter(name) for name in self.free]

    def vector(self) -> NDArray[np.float64]:
        """Their values now."""
        return torch.cat([p.detach().cpu().reshape(-1).double() for p in self.parameters()]).numpy()

    def frozen_checksum(self) -> int:
        """Changes with the buffers and the other parameters, which are constants of an import."""
        free, checksum = set(self.free), 0
        for name, tensor in [*self.module.named_parameters(), *self.module.named_buffers()]:
            if name not in free and tensor.numel():
                entries = tensor.detach().cpu().to_dense().contiguous().reshape(-1)
                checksum = zlib.crc32(entries.view(torch.uint8).numpy().data, checksum)
        return checksum

    def cast(self, tensor: torch.Tensor) -> torch.Tensor:
        """A copy of an input, as the module takes it."""
        dtype = self.dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)

    def __call__(self, inputs: Inputs) -> torch.Tensor:
        """The output. The module must be `borrowed`."""
        args, kwargs = inputs.arguments(self.cast)
        return self.module(*args, **kwargs)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Within this block the module returns one tensor, and whatever it writes goes to copies."""
        stand_ins = self._stand_ins()
        saved = [(name, own, dict(vars(own))) for name, own in self.module.named_modules()]
        fast_path = torch.backends.mha.get_fastpath_enabled()
        try:
            for name, own, state in saved:
                containers = {key: item for key, item in state.items() if type(item) in (list, set, dict, OrderedDict)}
                vars(own).update({key: copy.copy(item) for key, item in containers.items()})
                own.training = self.modes.get(name, own.training)
                for tensors in own._parameters, own._buffers:
                    tensors.update({key: stand_ins.get(id(tensor), tensor) for key, tensor in tensors.items()})
            self.module.register_forward_hook(lambda _module, _args, output: _logits(output))
            # The fused encoder is for inference alone, and has other values at padded positions.
            torch.backends.mha.set_fastpath_enabled(False)
            with (
                torch.random.fork_rng(devices=[]),
                torch.inference_mode(False),
                torch.enable_grad(),
                torch.autocast("cpu", enabled=False),
            ):
                yield
        finally:
            torch.backends.mha.set_fastpath_enabled(fast_path)
            for _, own, state in saved:
                vars(own).clear()
                vars(own).update(state)

    @torch.inference_mode(False)
    def _stand_ins(self) -> dict[int, Any]:
        """Copies of the buffers, and of any parameter that cannot serve as it is."""
        stand_ins: dict[int, Any] = {}
        free = set(self.free)
        for buffer in self.module.buffers():
            stand_ins[id(buffer)] = buffer.detach().to("cpu", _at_least_single(buffer.dtype), copy=True)
        for name, parameter in self.module.named_parameters():
            value = parameter.to("cpu", _at_least_single(parameter.dtype))
            if value is not parameter or (name in free and not parameter.requires_grad):
                stand_ins[id(parameter)] = nn.Parameter(value.detach(), requires_grad=name in free)
        return stand_ins


def _at_least_single(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


def _logits(output: Any) -> torch.Tensor:
    if not isinstance(output, torch.Tensor):
        logits = output.get("logits") if isinstance(output, dict) else getattr(output, "logits", None)
        if not isinstance(logits, torch.Tensor):
            raise TypeError(
                f"the output must be a tensor or have `.logits`, found a {type(output).__name__}; "
                "wrap the model in a module that returns the tensor for the loss"
            )
        return logits
    return output

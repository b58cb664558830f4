"""The user's data as batches of inputs and targets."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import _pytree as pytree
from torch.utils.data import Dataset, IterableDataset

from .._arrays import doubles

Shapes = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Inputs:
    """The arguments of one call of a module, as a flat list of leaves. Every tensor has its rows on axis 0."""

    leaves: list[Any]
    tree: pytree.TreeSpec

    @classmethod
    def of(cls, inputs: Any) -> "Inputs":
        """From a tensor, a tuple of arguments or a dict of keywords."""
        if isinstance(inputs, Mapping):
            call: Any = (), dict(sorted(inputs.items()))
        else:
            call = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}
        leaves, tree = pytree.tree_flatten(call)
        flat = cls([_tensor(leaf) if _is_array(leaf) else leaf for leaf in leaves], tree)
        if not flat.tensors:
            raise TypeError(f"inputs: expected a tensor, or a tuple or dict of them, found {type(inputs).__name__}")
        if len({tensor.shape[:1] for tensor in flat.tensors}) > 1 or flat.tensors[0].ndim == 0:
            raise ValueError(
                f"inputs: every tensor must have the same rows on axis 0, found {[list(t.shape) for t in flat.tensors]}; "
                "make a tensor that all rows share a buffer of the module"
            )
        return flat

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    @property
    def shapes(self) -> Shapes:
        """Those of one row."""
        return tuple(tuple(tensor.shape[1:]) for tensor in self.tensors)

    @property
    def structure(self) -> tuple[Any, ...]:
        """All that an exported graph takes for granted, but for the shapes."""
        return self.arguments(lambda tensor: "floats" if tensor.is_floating_point() else "whole numbers")

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, rows: slice) -> "Inputs":
        return Inputs([leaf[rows] if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves], self.tree)

    def arguments(self, convert: Callable[[torch.Tensor], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments and keywords, with `convert` applied to each tensor."""
        leaves = [convert(leaf) if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves]
        return pytree.tree_unflatten(leaves, self.tree)

    def doubles(self) -> list[NDArray[np.float64]]:
        return [doubles("inputs", tensor) for tensor in self.tensors]

    def padding_mask(self) -> NDArray[np.float64] | None:
        """What lets a row be recognised on a pass that pads it differently."""
        mask = self.arguments(lambda tensor: tensor)[1].get("attention_mask")
        return doubles("attention_mask", mask) if isinstance(mask, torch.Tensor) and mask.ndim == 2 else None


Batch = tuple[Inputs, torch.Tensor]


class Data:
    """One pair of inputs and targets, or something that gives such pairs each time it is iterated."""

    def __init__(self, data: Any) -> None:
        self.is_pair = _is_pair(data)
        if isinstance(data, Iterator):
            raise TypeError(
                f"data: a {type(data).__name__} is exhausted after one pass, and every product needs another; "
                "pass list(data), or a DataLoader"
            )
        if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
            raise TypeError("data: a Dataset gives single rows; pass DataLoader(dataset, batch_size=...)")
        if _is_array(data) or isinstance(data, Mapping | str) or not isinstance(data, Iterable):
            raise TypeError(
                f"data: expected (inputs, targets), or a loader or list of those, found {type(data).__name__}"
            )
        self.source: Iterable[Any] = [data] if self.is_pair else data

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.source:
            if not _is_pair(batch):
                found = type(batch).__name__ + (f" of {len(batch)}" if isinstance(batch, tuple | list) else "")
                raise TypeError(
                    f"data: a batch must be a pair (inputs, targets) whose targets are one tensor, found a {found}; "
                    "put several inputs in a tuple, or in a dict of keywords"
                )
            inputs, targets = Inputs.of(batch[0]), _tensor(batch[1])
            if targets.shape[:1] != (len(inputs),):
                raise ValueError(
                    f"targets: expected {len(inputs)} rows on axis 0, found the shape {list(targets.shape)}"
                )
            if len(inputs):
                yield inputs, targets

    def example(self) -> Batch:
        """An early batch. Only one of several rows can show that they are coupled."""
        batch = None
        for batch in itertools.islice(self, 16):
            if len(batch[0]) > 1:
                break
        if batch is None:
            raise ValueError("data: has no rows, or was exhausted by an earlier pass")
        return batch


def _is_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and _is_array(value[1])


def _tensor(array: Any) -> torch.Tensor:
    return array.detach() if isinstance(array, torch.Tensor) else torch.from_numpy(array.copy())

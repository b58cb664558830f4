"""Tensors and NumPy arrays go to Rust as doubles, and come back as they came."""

import sys
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""A `torch.Tensor` or a `numpy.ndarray`. A result has the kind of the arrays that it was made from."""


def is_tensor(value: object) -> bool:
    """Whether it is a PyTorch tensor. This never imports PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def doubles(name: str, value: Array, *ranks: int) -> NDArray[np.float64]:
    """The entries as doubles, in an array that must have one of these numbers of axes, if any are given."""
    if is_tensor(value):
        value = value.detach().cpu()
        # NumPy widens what it can hold, since its large arrays get huge pages and PyTorch's do not.
        value = (value.float() if value.is_floating_point() and value.itemsize < 4 else value).numpy(force=True)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        found = type(value).__name__ if array.dtype == object else array.dtype
        raise TypeError(f"{name}: expected an array of real numbers, found {found}")
    if ranks and array.ndim not in ranks:
        wanted = " or ".join({1: "a vector", 2: "a matrix"}[rank] for rank in ranks)
        raise ValueError(f"{name}: expected {wanted}, found the shape {list(array.shape)}")
    return np.require(np.atleast_1d(array), np.float64, ["A", "C", "E"])


@dataclass(frozen=True)
class Like:
    """A kind of array: NumPy's if there is no device, and otherwise PyTorch's."""

    dtype: Any = np.float64
    device: Any = None

    @classmethod
    def of(cls, value: Array) -> "Like":
        """The kind of this array. Results for whole numbers are doubles."""
        if is_tensor(value):
            return cls(value.dtype if value.is_floating_point() else sys.modules["torch"].float64, value.device)
        return cls(value.dtype) if isinstance(value, np.ndarray) and value.dtype.kind == "f" else cls()

    @property
    def name(self) -> str:
        """The type of the entries, as both libraries call it."""
        return np.dtype(self.dtype).name if self.device is None else str(self.dtype).removeprefix("torch.")

    def beside(self, value: object) -> "Like":
        """This precision, in the library and on the device of `value` if that is an array."""
        if is_tensor(value):
            return Like(getattr(sys.modules["torch"], self.name), Like.of(value).device)
        return Like(np.dtype(self.name)) if isinstance(value, np.ndarray) else self

    def __call__(self, array: NDArray[np.float64]) -> Array:
        """An array from Rust as this kind."""
        if self.device is None:
            return _narrowed(array, self.dtype)
        nearest = _narrowed(array, np.float64 if self.dtype.itemsize == 8 else np.float32)
        result = sys.modules["torch"].from_numpy(nearest).to(self.device, self.dtype)
        if self.dtype.itemsize < 4 and result.isinf().any() and np.isfinite(array).all():
            raise _overflow(array, self.dtype)
        return result


def _narrowed(array: NDArray[np.float64], dtype: Any) -> Array:
    try:
        with np.errstate(over="raise", under="ignore"):
            return array.astype(dtype, copy=False)
    except FloatingPointError:
        raise _overflow(array, np.dtype(dtype)) from None


def _overflow(array: NDArray[np.float64], dtype: Any) -> OverflowError:
    return OverflowError(f"the result reaches {abs(array).max():.3g}, which {dtype} cannot hold")

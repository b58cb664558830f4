"""The one way in which results cross from Rust: plain dicts and lists fill the dataclass that describes them."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from ._arrays import Like

Convert = Callable[[Any], Any]

_hints: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


@typing.dataclass_transform(frozen_default=True, kw_only_default=True)
class Record:
    """A frozen dataclass that prints as an outline. Subclasses need no decorator."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True, kw_only=True, repr=False)(cls)

    @classmethod
    def _build(cls, data: Any, like: Convert | None = None, **more: Any) -> Self:
        return _build(cls, data | more, like or Like(), {})

    def __repr__(self) -> str:
        return type(self).__name__ + _outline(self, "\n  ")


class Figure(Record):
    """A record that prints on one line, and takes a number's format."""

    def __repr__(self) -> str:
        return format(self)


def _build(hint: Any, data: Any, like: Convert, variables: Mapping[TypeVar, Any]) -> Any:
    hint = variables.get(hint, hint)
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if data is None:
        return None
    if isinstance(data, np.ndarray):
        return like(data)
    if origin in (typing.Union, types.UnionType):
        return _build(arguments[0], data, like, variables)
    if origin is list:
        return [_build(arguments[0], item, like, variables) for item in data]
    if origin is dict:
        return {key: _build(arguments[1], item, like, variables) for key, item in dict(data).items()}
    if origin is slice:
        return slice(data["start"], data["end"])
    if isinstance(origin, type) and issubclass(origin, Record):
        bound, hints = dict(zip(getattr(origin, "__parameters__", ()), arguments, strict=False)), _hints(origin)
        return origin(**{name: _build(hints[name], item, like, bound) for name, item in data.items()})
    return data


def _outline(value: Any, indent: str) -> str:
    """What follows a name: the value on the same line, or its parts on lines of their own."""
    if isinstance(value, Record) and not isinstance(value, Figure):
        value = {name: item for name, item in vars(value).items() if not name.startswith("_")}
    elif isinstance(value, list) and value and not isinstance(value[0], Figure | float):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        shown = ((name, item) for name, item in value.items() if item is not None)
        return "".join(f"{indent}{name}:{_outline(item, indent + '  ')}" for name, item in shown)
    if getattr(value, "ndim", 0) > 1:
        return f" <{' × '.join(map(str, value.shape))}>"
    return " " + (f"{value:.6g}" if isinstance(value, float) else str(value)).replace("\n", indent)

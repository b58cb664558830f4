"""A jitted JAX function as a case. Importing this turns on f64."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from harness import TOLERANCE, Case

jax.config.update("jax_enable_x64", True)

Array = Any
Tree = Any


def flat(tree: Tree) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def whole(result: Tree) -> list[np.ndarray]:
    return [flat(result)]


def each(results: Tree) -> list[np.ndarray]:
    return [flat(result) for result in results]


def jitted(
    function: Callable[..., Tree],
    *args: Tree,
    numbers: Callable[[Tree], Iterable[Any]] = whole,
    peer: str = "JAX",
    tolerance: float = TOLERANCE,
) -> Case:
    compiled, args = jax.jit(function), jax.tree.map(jax.numpy.asarray, args)
    return Case(peer, lambda: jax.block_until_ready(compiled(*args)), numbers, tolerance)


def derivative(job: str, function: Callable[..., Array], params: Tree, *data: Array, peer: str = "JAX") -> Case:
    """The job `grad`, or `hvp` along the parameters themselves."""

    def hvp(p: Tree, v: Tree, *data: Array) -> Tree:
        return jax.jvp(lambda p: jax.grad(function)(p, *data), (p,), (v,))[1]

    if job == "grad":
        return jitted(jax.value_and_grad(function), params, *data, numbers=each, peer=peer)
    params = jax.tree.map(jax.numpy.asarray, params)
    return jitted(hvp, params, params, *data, peer=peer)

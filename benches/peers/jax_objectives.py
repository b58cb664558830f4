"""Objectives that are not networks, in JAX."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
from harness import Case, Workload
from jax.nn import logsumexp
from jitted import Array, Tree, derivative


def mixture(p: Tree, x: Array, squares: Array, axis: int) -> Array:
    logit, mean, log_scale = p
    precision = jnp.exp(-2 * log_scale)
    offset = logit - logsumexp(logit) - (log_scale + 0.5 * precision * mean**2).sum(1)
    return logsumexp(affine(precision * mean, x, offset, axis) - affine(0.5 * precision, squares, 0, axis), axis).sum()


def kmeans(p: Tree, x: Array, axis: int) -> Array:
    return -affine(2 * p[0], x, -(p[0] ** 2).sum(1), axis).max(axis).sum()


def affine(weight: Array, x: Array, offset: Array, axis: int) -> Array:
    """The map along this axis of x."""
    return x @ weight.T + offset if axis else weight @ x + jnp.reshape(offset, (-1, 1))


def pendulums(p: Tree, steps: int, unroll: int) -> Array:
    step, stiffness = 2 / steps, jnp.eye(len(p[0])) + p[1]

    def advance(state: Tree, _: None) -> Tree:
        angle, speed = state
        speed = speed - step * (stiffness @ jnp.sin(angle) + 0.1 * speed)
        return (angle + step * speed, speed), None

    (angle, speed), _ = jax.lax.scan(advance, (p[0], jnp.zeros_like(p[0])), length=steps, unroll=unroll)
    return angle @ angle + speed @ speed


def cases(w: Workload) -> Iterator[Case]:
    match w.family:
        case "mixture" | "kmeans":
            for axis, x in enumerate([w["x"], w["x"].T.copy()]):
                function, data = (mixture, [x, x**2]) if w.family == "mixture" else (kmeans, [x])
                yield derivative(w.job, partial(function, axis=axis), w.parameters(), *data)
        case "logsumexp":
            yield derivative(w.job, logsumexp, w.parameters()[0])
        case "ode":
            for unroll in [1, 8]:
                scanned = partial(pendulums, steps=int(w["steps"][0]), unroll=unroll)
                yield derivative(w.job, scanned, w.parameters(), peer="JAX, scan")

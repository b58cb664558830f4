"""The linearised Laplace predictive in JAX, from a posterior with prior precision 1 that is already factorised."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from harness import Case, Workload
from jax.scipy.linalg import solve_triangular
from jax_models import layers, linear, perceptron
from jax_networks import ggn_by_rows, loss_hessian_root, size
from jitted import Array, Tree, each, jitted


def dense_factor(p: Tree, x: Array) -> Array:
    return jnp.linalg.cholesky(ggn_by_rows(perceptron, p, x) + jnp.eye(size(p)))


def predict_dense(p: Tree, factor: Array, x: Array) -> tuple[Array, Array]:
    jacobians = jax.vmap(jax.jacrev(perceptron), (None, 0))(p, x)
    rows = jnp.concatenate([j.reshape(j.shape[0] * j.shape[1], -1) for j in jacobians], 1)
    whitened = solve_triangular(factor, rows.T, lower=True).T.reshape(len(x), -1, size(p))
    return perceptron(p, x), whitened @ whitened.mT


def layer_factors(p: Tree, x: Array) -> tuple[Array, list[Array], list[Array]]:
    """The outputs, each layer's inputs with a last 1, and the outputs' Jacobians in each layer's result."""
    inputs = [x]
    for layer in layers(p[:-2]):
        inputs.append(jnp.tanh(linear(layer, inputs[-1])))
    f = linear(p[-2:], inputs[-1])
    jacobians = [jnp.broadcast_to(jnp.eye(f.shape[1]), (*f.shape, f.shape[1]))]
    for weight, a in zip(p[-2::-2], inputs[:0:-1]):
        jacobians.insert(0, jacobians[0] @ weight * (1 - a**2)[:, None])
    return f, [jnp.pad(a, [(0, 0), (0, 1)], constant_values=1) for a in inputs], jacobians


def kronecker_bases(p: Tree, x: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For each layer, both factors' eigenvectors and the posterior variances in that basis."""
    f, inputs, jacobians = layer_factors(p, x)
    for a, jacobian in zip(inputs, jacobians):
        rows = (jax.vmap(loss_hessian_root)(f) @ jacobian).reshape(f.size, -1)
        (left, u), (right, v) = jnp.linalg.eigh(rows.T @ rows), jnp.linalg.eigh(a.T @ a / len(a))
        yield u, v, 1 / (jnp.outer(right, left) + 1)


def predict_kronecker(p: Tree, bases: Tree, x: Array) -> tuple[Array, Array]:
    f, inputs, jacobians = layer_factors(p, x)
    covariance = 0
    for a, jacobian, (u, v, variances) in zip(inputs, jacobians, bases):
        rotated = jacobian @ u
        covariance += (rotated * ((a @ v) ** 2 @ variances)[:, None]) @ rotated.mT
    return f, covariance


def cases(w: Workload) -> Iterator[Case]:
    if w.job == "laplace":
        p = w.parameters()
        yield jitted(predict_dense, p, jax.jit(dense_factor)(p, w["x"]), w["x_new"], numbers=each)
    if w.job == "laplace_kfac":
        p = w.parameters()
        bases = jax.jit(lambda p, x: list(kronecker_bases(p, x)))(p, w["x"])
        yield jitted(predict_kronecker, p, bases, w["x_new"], numbers=each)

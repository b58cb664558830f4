"""Gaussian processes and linear regression in JAX."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from harness import JITTER, NOISE, TOLERANCE, Case, Workload
from jax.scipy.linalg import cho_solve, solve_triangular
from jitted import Array, Tree, derivative, each, jitted

Profile = Callable[[Array, Array], Array]
Kernel = list[Profile]


class Params(NamedTuple):
    """In curvlab's order. What a model lacks is None."""

    terms: list[tuple[Array, Array]]  # The log length scales and log variance of each term of the kernel.
    log_noise: Array = None
    z: Array = None
    mean: Array = None
    root: Array = None


def rbf(log_variance: Array, squared: Array) -> Array:
    return jnp.exp(log_variance - 0.5 * squared)


def matern32(log_variance: Array, squared: Array) -> Array:
    s = jnp.sqrt(jnp.maximum(3 * squared, 1e-36))
    return (1 + s) * jnp.exp(log_variance - s)


def matern52(log_variance: Array, squared: Array) -> Array:
    s = jnp.sqrt(jnp.maximum(5 * squared, 1e-36))
    return (1 + s + 5 / 3 * squared) * jnp.exp(log_variance - s)


def cross(kernel: Kernel, p: Params, a: Array, b: Array) -> Array:
    def term(profile: Profile, log_length: Array, log_variance: Array) -> Array:
        u, v = a * jnp.exp(-log_length), b * jnp.exp(-log_length)
        return profile(log_variance, (u**2).sum(1)[:, None] + (v**2).sum(1) - 2 * u @ v.T)

    first, *others = (term(profile, *values) for profile, values in zip(kernel, p.terms))
    return sum(others, first)


def prior_variance(p: Params) -> Array:
    return sum(jnp.exp(log_variance) for _, log_variance in p.terms)


def factor(kernel: Kernel, p: Params, x: Array, shift: Array) -> Array:
    return jnp.linalg.cholesky(cross(kernel, p, x, x) + shift * jnp.eye(len(x)))


def whitened_cross(kernel: Kernel, p: Params, x: Array) -> Array:
    return solve_triangular(factor(kernel, p, p.z, JITTER), cross(kernel, p, p.z, x), lower=True)


def marginals(p: Params, a: Array) -> tuple[Array, Array]:
    return p.mean @ a, prior_variance(p) - (a**2).sum(0) + ((jnp.tril(p.root).T @ a) ** 2).sum(0)


def divergence(p: Params) -> Array:
    root = jnp.tril(p.root)
    return 0.5 * ((p.mean**2).sum() + (root**2).sum() - jnp.log(jnp.diag(root) ** 2).sum() - len(root))


def svgp(kernel: Kernel, p: Params, x: Array, y: Array) -> Array:
    mean, variance = marginals(p, whitened_cross(kernel, p, x))
    misfit = ((y - mean) ** 2 + variance).sum() * jnp.exp(-p.log_noise)
    return -0.5 * (len(y) * (jnp.log(2 * jnp.pi) + p.log_noise) + misfit) - divergence(p)


def sgpr(kernel: Kernel, p: Params, x: Array, y: Array) -> Array:
    noise = jnp.exp(p.log_noise)
    a = whitened_cross(kernel, p, x)
    gram = a @ a.T / noise
    chol = jnp.linalg.cholesky(gram + jnp.eye(len(a)))
    c = solve_triangular(chol, a @ y, lower=True) / noise
    trace = len(y) * prior_variance(p) / noise - jnp.trace(gram)
    logdet = len(y) * jnp.log(2 * jnp.pi * noise) + 2 * jnp.log(jnp.diag(chol)).sum()
    return -0.5 * (logdet + y @ y / noise - c @ c + trace)


def exact(kernel: Kernel, p: Params, x: Array, y: Array) -> Array:
    chol = factor(kernel, p, x, jnp.exp(p.log_noise))
    logdet = len(y) * jnp.log(2 * jnp.pi) + 2 * jnp.log(jnp.diag(chol)).sum()
    return -0.5 * (y @ cho_solve((chol, True), y) + logdet)


def condition(kernel: Kernel, p: Params, x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Z, w and Q such that the prediction has mean wᵀk and variance k(x, x) + kᵀQ k, with k = k(Z, x)."""
    noise = jnp.exp(p.log_noise)
    if p.z is None:
        inverse = cho_solve((factor(kernel, p, x, noise), True), jnp.eye(len(x)))
        return x, inverse @ y, -inverse
    eye = jnp.eye(len(p.z))
    if p.mean is None:
        a = whitened_cross(kernel, p, x)
        covariance = jnp.linalg.inv(eye + a @ a.T / noise)
        mean = covariance @ (a @ y) / noise
    else:
        mean, covariance = p.mean, p.root @ p.root.T
    whiten = solve_triangular(factor(kernel, p, p.z, JITTER), eye, lower=True)
    return p.z, mean @ whiten, whiten.T @ (covariance - eye) @ whiten


def predict(kernel: Kernel, p: Params, posterior: Tree, x: Array) -> tuple[Array, Array]:
    z, weights, adjustment = posterior
    k = cross(kernel, p, z, x)
    return weights @ k, prior_variance(p) + (k * (adjustment @ k)).sum(0) + jnp.exp(p.log_noise)


def predict_by_solve(kernel: Kernel, p: Params, z: Array, chol: Array, weights: Array, x: Array) -> tuple[Array, Array]:
    """An exact GP's prediction in half the operations."""
    a = solve_triangular(chol, cross(kernel, p, z, x), lower=True)
    return weights @ a, prior_variance(p) - (a**2).sum(0) + jnp.exp(p.log_noise)


def natural_step(kernel: Kernel, p: Params, x: Array, y: Array) -> tuple[Array, Params]:
    """Half a natural step on q under Bernoulli labels, and the objective after it."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    a, eye = whitened_cross(kernel, p, x), jnp.eye(len(p.z))

    def expected(mean: Array, variance: Array) -> Array:
        f = mean + nodes[:, None] * jnp.sqrt(variance)
        return -(weights / weights.sum() @ jax.nn.softplus((1 - 2 * y) * f)).sum()

    by_mean, by_variance = jax.grad(expected, (0, 1))(*marginals(p, a))
    precision = 0.5 * cho_solve((p.root, True), eye) + 0.5 * (eye - 2 * (a * by_variance) @ a.T)
    covariance = cho_solve((jnp.linalg.cholesky(precision), True), eye)
    p = p._replace(mean=p.mean + 0.5 * covariance @ (a @ by_mean - p.mean), root=jnp.linalg.cholesky(covariance))
    return expected(*marginals(p, a)) - divergence(p), p


def linear_update(features: Array, y: Array) -> tuple[Array, Array]:
    """The posterior mean and precision. The mean-field optimum has that mean too, and that diagonal."""
    precision = jnp.eye(features.shape[1]) + features.T @ features / NOISE
    return cho_solve((jnp.linalg.cholesky(precision), True), y @ features / NOISE), precision


def cases(w: Workload) -> Iterator[Case]:
    if w.family == "linear":
        # curvlab's diagonal update stops its conjugate gradients at a relative residual of 1e-10.
        tolerance = TOLERANCE if w.job == "full_update" else 1e-5
        yield jitted(linear_update, w["features"], w["y"], numbers=lambda result: result[:1], tolerance=tolerance)
    if w.family not in ("svgp", "sgpr", "exact", "matern", "summed", "bernoulli"):
        return
    kernels: dict[str, Kernel] = {"matern": [matern52], "summed": [rbf, matern32]}
    kernel, x, y = kernels.get(w.family, [rbf]), w["x"], w["y"]
    p = Params([(jnp.full(x.shape[1], 0.5), jnp.zeros(())) for _ in kernel], jnp.log(NOISE))
    if w.family != "exact":
        p = p._replace(z=w["z"])
    if w.family in ("svgp", "bernoulli"):
        p = p._replace(mean=jnp.full(len(p.z), 0.1), root=0.9 * jnp.eye(len(p.z)))
    match w.job:
        case "grad":
            yield derivative("grad", partial({"svgp": svgp, "exact": exact}.get(w.family, sgpr), kernel), p, x, y)
        case "natural_step":
            yield jitted(partial(natural_step, kernel), p._replace(log_noise=None), x, y, numbers=each)
        case "predict":
            posterior = jax.jit(partial(condition, kernel))(p, x, y)
            # Q is the quickest form, but it squares the condition number.
            yield jitted(partial(predict, kernel), p, posterior, w["x_new"], numbers=each, tolerance=1e-6)
            if w.family == "exact":
                chol = factor(kernel, p, x, NOISE)
                weights = solve_triangular(chol, y, lower=True)
                yield jitted(partial(predict_by_solve, kernel), p, x, chol, weights, w["x_new"], numbers=each)

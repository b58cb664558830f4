"""Curvature of networks in JAX."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import jax_models as models
import numpy as np
from harness import PERCEPTRONS, PROBES, Case, Workload
from jax.flatten_util import ravel_pytree
from jitted import Array, Tree, derivative, each, jitted
from scipy.sparse.linalg import LinearOperator, eigsh

Net = Callable[[Tree, Array], Array]

NETS: dict[str, list[Net]] = {
    **{family: [models.perceptron] for family in PERCEPTRONS},
    "residual": [models.residual],
    "attention": [models.attention],
    "conv": [partial(models.convolutional, way) for way in [models.convolve, models.convolve_by_patches]],
}


def head(f: Array, y: Array) -> Array:
    if y.ndim == 2:
        return 0.5 * jnp.sum((f - y) ** 2)
    return -jnp.sum(jnp.take_along_axis(jax.nn.log_softmax(f), y[:, None], 1))


def loss(net: Net, p: Tree, x: Array, y: Array) -> Array:
    return head(net(p, x), y)


def on_vectors(product: Callable[[Tree], Tree], p: Tree) -> Callable[[Array], Array]:
    unravel = ravel_pytree(p)[1]
    return lambda v: ravel_pytree(product(unravel(v)))[0]


def hessian_product(net: Net, p: Tree, x: Array, y: Array) -> Callable[[Tree], Tree]:
    return jax.linearize(lambda p: jax.grad(loss, 1)(net, p, x, y), p)[1]


def size(p: Tree) -> int:
    return sum(array.size for array in p)


def ggnvp(net: Net, p: Tree, v: Tree, x: Array, y: Array) -> Tree:
    f, push = jax.linearize(lambda p: net(p, x), p)
    u = jax.jvp(lambda f: jax.grad(head)(f, y), (f,), (push(v),))[1]
    return jax.linear_transpose(push, p)(u)


def draw_probes(p: Tree, key: Array) -> Array:
    return jax.random.rademacher(key, (PROBES, size(p)), jnp.float64)


def hutchinson(net: Net, p: Tree, x: Array, y: Array, probes: Array) -> Array:
    product = on_vectors(hessian_product(net, p, x, y), p)
    return jax.lax.map(lambda z: z * product(z), probes).mean(0)


def hessian(net: Net, p: Tree, x: Array, y: Array) -> Array:
    return jax.lax.map(on_vectors(hessian_product(net, p, x, y), p), jnp.eye(size(p)))


def ggn_by_columns(net: Net, p: Tree, x: Array, y: Array) -> Array:
    f, push = jax.linearize(lambda p: net(p, x), p)
    _, weigh = jax.linearize(lambda f: jax.grad(head)(f, y), f)
    pull = jax.linear_transpose(push, p)
    return jax.lax.map(on_vectors(lambda v: pull(weigh(push(v))), p), jnp.eye(size(p)))


def loss_hessian_root(f: Array) -> Array:
    prob = jax.nn.softmax(f)
    return jnp.eye(1) if f.size == 1 else jnp.sqrt(prob)[:, None] * (jnp.eye(f.size) - prob)


def weighted_jacobian(net: Net, p: Tree, sample: Array) -> Array:
    """The loss Hessian's root times the Jacobian."""
    f, pull = jax.vjp(lambda p: net(p, sample), p)
    return jax.vmap(lambda r: ravel_pytree(pull(r))[0])(loss_hessian_root(f))


def ggn_by_rows(net: Net, p: Tree, x: Array) -> Array:
    j = jax.vmap(partial(weighted_jacobian, net, p))(x).reshape(-1, size(p))
    return j.T @ j


def ggn_diagonal(net: Net, p: Tree, x: Array) -> Array:
    return jax.lax.map(lambda sample: (weighted_jacobian(net, p, sample) ** 2).sum(0), x, batch_size=16).sum(0)


def side_by_side(jacobians: Tree) -> list[np.ndarray]:
    return [np.concatenate([np.reshape(j, (*j.shape[:2], -1)) for j in jacobians], 2)]


def attribution(_: Net, p: Tree, x: Array, y: Array, probes: Array) -> Array:
    """Each part's term is Uᵀ ∇²(adjoint · part) U, where U is the Jacobian of the part's arguments."""
    parts = [models.linear, lambda _, z: jnp.tanh(z)] * (len(p) // 2)

    def run(p: Tree, start: int, stop: int, x: Array) -> Array:
        for k in range(start, stop):
            x = parts[k](p[k : k + 2], x)
        return x

    def norm(k: int) -> Array:
        arguments, push = jax.linearize(lambda p: (p[k : k + 2], run(p, 0, k, x)), p)
        adjoint = jax.grad(lambda out: head(run(p, k + 1, len(p) - 1, out), y))(parts[k](*arguments))
        _, curve = jax.linearize(jax.grad(lambda arguments: (adjoint * parts[k](*arguments)).sum()), arguments)
        product = on_vectors(lambda v: jax.linear_transpose(push, p)(curve(push(v))), p)
        return jnp.sqrt(jax.lax.map(lambda z: (product(z) ** 2).sum(), probes).mean())

    # The first layer is linear in its parameters, so its term is zero.
    return jnp.stack([0.0, *map(norm, range(1, len(p) - 1))])


def on_probes(estimator: Callable[..., Array], w: Workload, p: Tree, x: Array, y: Array) -> Case:
    """Timed with probes of its own, and checked on curvlab's."""

    def drawing(p: Tree, x: Array, y: Array, key: Array) -> Array:
        return estimator(p, x, y, draw_probes(p, key))

    return jitted(drawing, p, x, y, jax.random.key(0), numbers=lambda _: [jax.jit(estimator)(p, x, y, w["probes"])])


def eigenpairs(net: Net, p: Tree, x: Array, y: Array) -> Case:
    """ARPACK on products that share one forward pass."""
    linearize = jax.jit(partial(hessian_product, net))
    apply = jax.jit(lambda product, p, v: on_vectors(product, p)(v))
    start = np.random.default_rng(0).normal(size=size(p))

    def call() -> Tree:
        operator = LinearOperator((size(p), size(p)), partial(apply, linearize(p, x, y), p), dtype=float)
        return eigsh(operator, 5, which="LA", tol=1e-8, v0=start)

    return Case("JAX, SciPy", call, lambda result: [result[0][::-1]])


def compare(net: Net, p: Tree, x: Array, y: Array) -> Case:
    matrices = jax.jit(lambda p, x, y: (hessian(net, p, x, y), ggn_by_rows(net, p, x)))

    def spectral(a: np.ndarray) -> float:
        return abs(eigsh(a, 1, tol=1e-8, return_eigenvectors=False)[0])

    def call() -> list[float]:
        h, g = map(np.asarray, matrices(p, x, y))
        norms: list[Callable[[np.ndarray], float]] = [np.linalg.norm, spectral, lambda a: np.linalg.norm(a.diagonal())]
        gap = h - g
        return [norm(gap) / norm(h) for norm in norms]

    return Case("JAX, SciPy", call, each, 1e-6)


def cases(w: Workload) -> Iterator[Case]:
    nets = NETS.get(w.family, [])
    # Batched over samples or columns, lax.conv takes 5 to 18 times as long as patches.
    for net in nets if w.job in ("grad", "hvp") else nets[-1:]:
        p, x, y = jax.tree.map(jnp.asarray, (w.parameters(), w["x"], w.targets()))
        match w.job:
            case "grad" | "hvp":
                yield derivative(w.job, partial(loss, net), p, x, y)
            case "ggnvp":
                yield jitted(partial(ggnvp, net), p, p, x, y)
            case "hutchinson" | "attribution":
                yield on_probes(partial(hutchinson if w.job == "hutchinson" else attribution, net), w, p, x, y)
            case "jacobians":
                yield jitted(jax.vmap(jax.jacrev(net), (None, 0)), p, x, numbers=side_by_side)
            case "ggn":
                yield jitted(partial(ggn_by_rows, net), p, x)
                yield jitted(partial(ggn_by_columns, net), p, x, y)
            case "hessian":
                yield jitted(partial(hessian, net), p, x, y)
            # Elsewhere BackPACK has a rule for each layer, and need not form a Jacobian.
            case "ggn_diagonal" if w.family in ("attention", "conv") or "small" in w.name:
                yield jitted(partial(ggn_diagonal, net), p, x)
            case "eigenpairs":
                yield eigenpairs(net, p, x, y)
            case "compare":
                yield compare(net, p, x, y)

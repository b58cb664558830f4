"""The networks in JAX. Each takes any leading batch axes, or none."""

import jax
import jax.numpy as jnp
from jitted import Array, Tree


def linear(layer: Tree, x: Array) -> Array:
    return x @ layer[0].T + layer[1]


def layers(params: Tree) -> list[tuple[Array, Array]]:
    return list(zip(params[::2], params[1::2]))


def perceptron(params: Tree, x: Array) -> Array:
    for layer in layers(params[:-2]):
        x = jnp.tanh(linear(layer, x))
    return linear(params[-2:], x)


def residual(params: Tree, x: Array) -> Array:
    for layer in layers(params[:-2]):
        x = x + jnp.tanh(linear(layer, x))
    return linear(params[-2:], x)


def attention(params: Tree, x: Array) -> Array:
    gain, shift, *projections, output = params[:-2]
    centred = x - x.mean(-1, keepdims=True)
    normed = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * (1 + gain) + shift
    q, k, v = ((normed @ weight.T).reshape(*x.shape[:-1], 4, -1) for weight in projections)
    weights = jax.nn.softmax(jnp.einsum("...ihd,...jhd->...hij", q, k) / q.shape[-1] ** 0.5)
    mixed = jnp.einsum("...hij,...jhd->...ihd", weights, v).reshape(x.shape)
    return linear(params[-2:], (x + mixed @ output.T).mean(-2))


def convolve(weight: Array, x: Array) -> Array:
    return jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "OIHW", "NHWC"))


def convolve_by_patches(weight: Array, x: Array) -> Array:
    side, padded = x.shape[1], jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    patches = jnp.concatenate([padded[:, i : i + side, j : j + side] for i in range(3) for j in range(3)], -1)
    return patches @ weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))


def convolutional(convolution: Tree, params: Tree, images: Array) -> Array:
    x = images.reshape(-1, *images.shape[-2:], 1)
    for weight, bias in layers(params[:-2]):
        half = x.shape[1] // 2
        x = jnp.tanh(convolution(weight, x) + bias).reshape(len(x), half, 2, half, 2, -1).mean((2, 4))
    return linear(params[-2:], x.transpose(0, 3, 1, 2).reshape(*images.shape[:-3], -1))

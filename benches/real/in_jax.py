"""The ResNets and GPT-2 in jitted JAX, on the PyTorch models' own weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from networks import Subject

Arrays = dict[str, Array]


def resnet(p: Arrays, x: Array) -> Array:
    """With the channels last, as JAX's users have them."""

    def layer(x: Array, conv: str, norm: str, stride: int) -> Array:
        weight = p[f"{conv}.weight"]
        padding = [(weight.shape[0] // 2,) * 2] * 2
        y = jax.lax.conv_general_dilated(x, weight, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))
        scale = p[f"{norm}.weight"] * jax.lax.rsqrt(p[f"{norm}.running_var"] + 1e-5)
        return (y - p[f"{norm}.running_mean"]) * scale + p[f"{norm}.bias"]

    has_stem = p["conv1.weight"].shape[0] == 7
    x = jax.nn.relu(layer(x, "conv1", "bn1", 2 if has_stem else 1))
    if has_stem:
        x = jax.lax.reduce_window(
            x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)]
        )
    for block in sorted(name.removesuffix(".conv2.weight") for name in p if name.endswith(".conv2.weight")):
        halves = f"{block}.downsample.0.weight" in p
        y = jax.nn.relu(layer(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1))
        shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
        x = jax.nn.relu(layer(y, f"{block}.conv2", f"{block}.bn2", 1) + shortcut)
    return x.mean((1, 2)) @ p["fc.weight"].T + p["fc.bias"]


def gpt(config: Any, p: Arrays, tokens: Array) -> Array:
    def norm(x: Array, name: str) -> Array:
        return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * p[
            f"{name}.weight"
        ] + p[f"{name}.bias"]

    def linear(x: Array, name: str) -> Array:
        return x @ p[f"{name}.weight"] + p[f"{name}.bias"]

    x = p["transformer.wte.weight"][tokens] + p["transformer.wpe.weight"]
    for block in (f"transformer.h.{index}" for index in range(config.n_layer)):
        joined = linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = (part.reshape(*tokens.shape, config.n_head, -1) for part in jnp.split(joined, 3, -1))
        x += linear(jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape), f"{block}.attn.c_proj")
        x += linear(jax.nn.gelu(linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")), f"{block}.mlp.c_proj")
    return norm(x, "transformer.ln_f") @ p["transformer.wte.weight"].T


def calls(name: str, subject: Subject, direction: dict[str, Any]) -> dict[str, list[Callable[[], Sequence[Array]]]]:
    """Each gives one array for each parameter, with a convolution's as [height, width, in, out]."""
    if "resnet" not in name and "gpt" not in name:
        return {}
    forward = resnet if "resnet" in name else partial(gpt, subject.model.config)

    def converted(arrays: Any) -> Arrays:
        return {key: jnp.array((t.permute(2, 3, 1, 0) if t.ndim == 4 else t).detach().numpy()) for key, t in arrays}

    buffers, targets = converted(subject.model.named_buffers()), jnp.array(subject.targets.numpy())
    inputs = jnp.array((subject.inputs.movedim(1, -1) if subject.inputs.ndim == 4 else subject.inputs).numpy())
    arguments = converted(subject.model.named_parameters()), converted(direction.items()), inputs

    def loss(logits: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets[..., None], -1).mean()

    def gradient(params: Arrays, _: Arrays, x: Array) -> Arrays:
        return jax.grad(lambda at: loss(forward(at | buffers, x)))(params)

    def hessian(params: Arrays, v: Arrays, x: Array) -> Arrays:
        return jax.jvp(lambda at: gradient(at, v, x), (params,), (v,))[1]

    def ggn(params: Arrays, v: Arrays, x: Array) -> Arrays:
        logits, linear = jax.linearize(lambda at: forward(at | buffers, x), params)
        return jax.linear_transpose(linear, params)(jax.jvp(jax.grad(loss), (logits,), (linear(v),))[1])[0]

    def run(function: Callable[..., Arrays]) -> Sequence[Array]:
        result = jax.block_until_ready(function(*arguments))
        return [result[key] for key in direction]

    return {job: [partial(run, jax.jit(f))] for job, f in [("grad", gradient), ("hvp", hessian), ("ggnvp", ggn)]}

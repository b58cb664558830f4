"""Samples for `test_operators` that PyTorch's database lacks, as a function followed by its arguments."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

aten = torch.ops.aten
Samples = Iterator[tuple[Any, ...]]


def real(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def recurrent() -> Samples:
    for function, gates, layers, biases, both, first, projection in [
        (torch.lstm, 4, 2, True, True, True, 0),
        (torch.lstm, 4, 1, False, False, False, 2),
        (torch.lstm, 4, 2, True, False, True, 2),
        (torch.gru, 3, 2, True, True, False, 0),
        (torch.gru, 3, 1, False, False, True, 0),
        (torch.rnn_tanh, 1, 1, True, True, True, 0),
        (torch.rnn_relu, 1, 2, False, False, False, 0),
    ]:
        kind = {4: partial(nn.LSTM, proj_size=projection), 3: nn.GRU, 1: nn.RNN}[gates]
        weights = [real(*p.shape) for p in kind(2, 3, layers, bias=biases, bidirectional=both).parameters()]
        state = real(layers * (1 + both), 2, projection or 3)
        states = [state, real(layers * (1 + both), 2, 3)] if gates == 4 else state
        yield function, real(2, 2, 2), states, weights, biases, layers, 0.0, False, both, first
    yield torch.lstm_cell, real(2, 2), [real(2, 3), real(2, 3)], real(12, 2), real(12, 3), real(12), real(12)
    yield torch.gru_cell, real(2, 2), real(2, 3), real(9, 2), real(9, 3), real(9), real(9)
    yield torch.rnn_tanh_cell, real(2, 2), real(2, 3), real(3, 2), real(3, 3)


def indexing() -> Samples:
    rows, columns = torch.tensor([[2], [-3]]), torch.tensor([1, 0, -1])
    for indices in [[rows], [None, rows, columns], [rows, None, columns], [None, None, None, columns]]:
        yield aten.index, real(3, 4, 3, 3), indices
        yield aten.index_put, real(3, 4, 3, 3), indices, real(), True
    mask = torch.tensor([[True, False, True], [False, False, True]])
    yield aten.index_put, real(2, 3, 4), [mask], real()
    yield aten.index_put, real(2, 3, 4), [mask], real(4), True
    yield torch.repeat_interleave, real(2, 3), 2, 1
    yield torch.repeat_interleave, real(2, 3), 3


def basics() -> Samples:
    yield lambda x: 2**x * torch.scalar_tensor(3.0) @ torch.eye(3, dtype=x.dtype), real(3)
    yield torch.narrow, real(3, 5), 1, -3, 2
    yield torch.slice_scatter, real(3, 7), real(3, 3), 1, 1, 6, 2
    yield torch.as_strided_scatter, real(3, 3).detach(), real(2, 2), (2, 2), (3, 2), 1
    yield F.one_hot, torch.tensor([[2, 0]]), 4
    yield lambda x: x * x[0].item(), real(3)
    yield lambda x: torch.linspace(0, 1, 3, dtype=x.dtype) * aten.resize(x, [3]), real(2, 2)


def order() -> Samples:
    """The database's samples are too large, or leave the order of ties open."""
    for length, descending in itertools.product([1, 5, 8, 37], [False, True]):
        yield partial(torch.sort, dim=1, descending=descending, stable=True), real(2, length, 2)
    for largest in False, True:
        yield lambda x, largest=largest: (x + torch.arange(9) / 64).topk(3, largest=largest), real(2, 9)


def attention() -> Samples:
    hidden_row = torch.tensor([[True, False, True], [False, False, False]])
    yield F.scaled_dot_product_attention, real(2, 2, 4), real(2, 3, 4), real(2, 3, 5), hidden_row
    yield F.scaled_dot_product_attention, real(2, 2, 4), real(2, 3, 4), real(2, 3, 5), real(2, 3)
    grouped = partial(F.scaled_dot_product_attention, enable_gqa=True, is_causal=True, scale=0.3)
    yield grouped, real(1, 6, 3, 4), real(1, 2, 3, 4), real(1, 2, 3, 4)


def images() -> Samples:
    yield partial(F.fold, output_size=(5, 6), kernel_size=(2, 3), dilation=(2, 1), padding=1, stride=2), real(2, 12, 9)
    yield partial(F.interpolate, size=(3, 9), mode="bicubic", antialias=True), real(1, 2, 8, 5)
    yield partial(F.interpolate, scale_factor=2), real(1, 2, 3, 4)
    yield partial(F.adaptive_max_pool2d, output_size=(3, 2), return_indices=True), real(1, 2, 7, 4)
    yield partial(F.max_pool2d, kernel_size=3, stride=2, padding=1, ceil_mode=True, return_indices=True), real(2, 6, 7)


def backward() -> Samples:
    image, every = real(2, 4, 5, 5), [True] * 3
    yield aten.avg_pool2d_backward, real(2, 4, 3, 3), image, [3, 3], [2, 2], [1, 1], False, False, None
    yield aten._adaptive_avg_pool2d_backward, real(2, 4, 2, 3), image
    yield aten.embedding_dense_backward, real(4, 3), torch.tensor([1, 0, 1, 4]), 5, 0, False
    geometry = [2, 2], [1, 1], [1, 1], False, [0, 0], 2
    yield aten.convolution_backward, real(2, 6, 3, 3), image, real(6, 2, 3, 3), [6], *geometry, every

    def layer_norm(cotangent: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> Any:
        _, mean, scale = aten.native_layer_norm(x, [5], weight, bias, 0.1)
        return aten.native_layer_norm_backward(cotangent, x, [5], mean, scale, weight, bias, every)

    def group_norm(cotangent: Tensor, x: Tensor, weight: Tensor) -> Any:
        _, mean, scale = aten.native_group_norm(x, weight, None, 2, 4, 25, 2, 0.1)
        return aten.native_group_norm_backward(cotangent, x, mean, scale, weight, 2, 4, 25, 2, every)

    # PyTorch's third derivative of layer normalisation in x is wrong, so x is a constant here.
    yield layer_norm, real(3, 5), real(3, 5).detach(), real(5), real(5)
    yield group_norm, real(2, 4, 5, 5), image, real(4)


def tails() -> Samples:
    """Far out, where a decomposition that guards an `exp` with a `where` overflows."""
    for function in F.softplus, F.elu, F.selu, F.silu, F.mish, F.gelu, F.logsigmoid, partial(F.log_softmax, dim=0):
        yield function, torch.tensor([-800.0, -30.0, 0.2, 30.0, 800.0], dtype=torch.float64, requires_grad=True)


def in_place() -> Samples:
    def clipped(x: Tensor) -> Tensor:
        y = 2 * x
        with torch.no_grad():
            y.clamp_(-1, 1)
        return y.square()

    def assigned(x: Tensor) -> Tensor:
        y = x.tanh() + 1
        y[1:, 0] = x[0, 1:].square()
        row = y[2]
        row[::2] *= 3
        row += x[1]
        y[:] -= x
        return torch.cat([y[:2].flatten(), y.sum(0)])

    yield clipped, real(6)
    yield assigned, real(3, 3)
    yield lambda x: (x + 1).view(2, 3).relu_().mul_(x[:3]), real(6)


def detached() -> Samples:
    def scaled(x: Tensor) -> Tensor:
        with torch.no_grad():
            scale = x.exp().sum()
        return x * scale

    yield scaled, real(6)
    yield lambda x: x.detach() * x, real(6)


MORE: dict[str, Callable[[], Samples]] = {
    samples.__name__: samples
    for samples in [basics, recurrent, indexing, order, attention, images, backward, tails, in_place, detached]
}

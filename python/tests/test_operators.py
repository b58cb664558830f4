"""Each operator's values and first and second derivatives, on the samples of PyTorch's operator database.

Export is slow, so all of an operator's samples are one module, whose parameters are their real tensors. It is read as
the package reads it, and again as the core operators that `run_decompositions()` leaves. A second point, with every
parameter rounded to a half, lands on ties and kinks.
"""

import io
import itertools
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from more_samples import MORE
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from curvlab import _native

MOST_SAMPLES = int(os.environ.get("CURVLAB_SAMPLES", "12"))
"""For each operator, evenly spread over those that the database has."""

MOST_ENTRIES = 6000
NAMES = Path(__file__).with_suffix(".txt").read_text().split("\n")
CASES = [name for line in NAMES if not line.startswith("#") for name in line.split()]
DATABASE = {op.full_name.removeprefix("nn.functional."): op for op in op_db} | {op.full_name: op for op in op_db}

COLLECTING = {"reshape", "to", "_assert_tensor_metadata"}
"""The operators with which the samples' results are joined."""

ONLY_WHOLE = {"special.log_ndtr", "in_place"}
"""The first decomposes into `erfcx`, which is not a core operator. The second loses the derivative of a tensor that is
changed in place under `no_grad`."""

INCONSISTENT_AT_TIES = {"cdist": "inf", "prelu": "", "scatter_reduce.amax": "False", "scatter_reduce.amin": "False"}
"""Text in the samples for which PyTorch's derivatives at a tie are no function's: the shares do not sum to one, or the
double backward takes the other side of the kink."""

TOLERANCES = {"hardsigmoid": 1e-7}
"""PyTorch's backward has 1/6 in single precision."""


class Sample:
    """One call, as a function of its real tensors."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function = function
        self.leaves, self.tree = pytree.tree_flatten((args, kwargs))
        self.tensors = [leaf for leaf in self.leaves if torch.is_tensor(leaf)]
        self.free = [tensor.detach().clone() for tensor in self.tensors if tensor.requires_grad]
        shown = pytree.tree_map_only(Tensor, lambda tensor: f"{tensor.dtype}{list(tensor.shape)}", (args, kwargs))
        self.text = str(shown)

    def __call__(self, free: list[Tensor]) -> Tensor:
        given = iter(free)
        # Running statistics are copied, since a call may update them.
        real = [torch.is_tensor(leaf) and leaf.is_floating_point() for leaf in self.leaves]
        leaves = [
            (next(given) if leaf.requires_grad else leaf.clone()) if is_real else leaf
            for leaf, is_real in zip(self.leaves, real, strict=True)
        ]
        args, kwargs = pytree.tree_unflatten(leaves, self.tree)
        results = pytree.tree_leaves(self.function(*args, **kwargs))
        return torch.cat([torch.as_tensor(result).reshape(-1).double() for result in results])


@dataclass
class Answer:
    """PyTorch's results for Σ (f − target)² at a point. `product` is `None` where it has no finite double backward."""

    point: Tensor
    direction: Tensor
    target: Tensor
    outputs: Tensor
    gradient: Tensor
    product: Tensor | None


def joined(tensors: Any) -> Tensor:
    return torch.cat([torch.zeros(0, dtype=torch.float64), *(tensor.detach().reshape(-1) for tensor in tensors)])


def derivative(value: Tensor, free: list[Tensor]) -> list[Tensor]:
    if not value.requires_grad:
        return [torch.zeros_like(tensor) for tensor in free]
    return list(torch.autograd.grad(value, free, create_graph=True, materialize_grads=True))


def answer(sample: Sample, point: list[Tensor]) -> Answer | None:
    """`None` if PyTorch has no finite value and gradient there."""
    free = [tensor.clone().requires_grad_() for tensor in point]
    direction = [torch.randn_like(tensor) for tensor in free]
    try:
        outputs = sample(free)
        target = torch.randn_like(outputs)
        gradient = derivative((outputs - target).square().sum(), free)
    except (RuntimeError, ValueError, IndexError):
        return None
    if not (0 < len(outputs) <= MOST_ENTRIES and joined([outputs, *gradient]).abs().lt(1e50).all()):
        return None
    try:
        product = joined(derivative(sum((g * v).sum() for g, v in zip(gradient, direction)) + torch.zeros(()), free))
    except RuntimeError:
        product = None
    if product is not None and not product.isfinite().all():
        product = None
    return Answer(joined(free), joined(direction), target, outputs.detach(), joined(gradient), product)


def samples(case: str) -> Iterator[Sample]:
    """A case is a name, with `:int` or `:bool` for other than real entries."""
    name, _, kind = case.partition(":")
    if name in MORE:
        yield from (Sample(function, args, {}) for function, *args in MORE[name]())
        return
    op, dtype = DATABASE[name], {"int": torch.int64, "bool": torch.bool}.get(kind, torch.float64)
    for given in op.sample_inputs("cpu", dtype, requires_grad=dtype.is_floating_point):
        sample = Sample(op.op, (given.input, *given.args), given.kwargs)
        options = given.kwargs
        refused = options.get("dropout_p") or options.get("scale_grad_by_freq") or options.get("max_norm")
        refused = refused or options.get("training") or options.get("sparse") or options.get("sparse_grad")
        narrow = options.get("dtype") not in (None, torch.float64, torch.int64, torch.bool)
        if not refused and not narrow and all(0 < tensor.numel() <= MOST_ENTRIES for tensor in sample.tensors):
            yield sample


class Together(nn.Module):
    """The samples' results in one row. The input and one last parameter make it a model even if they have neither."""

    def __init__(self, chosen: list[Sample]) -> None:
        super().__init__()
        self.chosen = chosen
        self.free = nn.ParameterList(
            [*(tensor for sample in chosen for tensor in sample.free), torch.zeros(1).double()]
        )

    def forward(self, x: Tensor) -> Tensor:
        free = iter(self.free)
        results = [sample([next(free) for _ in sample.free]) for sample in self.chosen]
        return torch.cat([*results, next(free) * x[0]])[None]


def archive(program: torch.export.ExportedProgram) -> bytes:
    buffer = io.BytesIO()
    torch.export.save(program, buffer)
    return buffer.getvalue()


def name_of(operator: Any) -> str:
    return operator.name().split("::")[1].split(".")[0]


@dataclass
class Prepared:
    texts: list[str]
    parameters: list[str]
    given: list[Answer]
    rounded: list[Answer]
    whole: bytes
    core: bytes | None


def prepare(case: str) -> Prepared:
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"), sdpa_kernel(SDPBackend.MATH):
        every = list(samples(case))
        spread = [every[at] for at in torch.randperm(len(every))]
        answered = ((sample, found) for sample in spread if (found := answer(sample, sample.free)))
        chosen, given = zip(*itertools.islice(answered, MOST_SAMPLES), strict=True)
        rounded = [answer(sample, [(2 * tensor).round() / 2 + 0 for tensor in sample.free]) for sample in chosen]
        module = Together(list(chosen))
        program = torch.export.export(module, (torch.ones(1, 1).double(),))
        whole, known = archive(program), set(_native.operators())
        used = {node.target for node in program.graph.nodes if isinstance(node.target, torch._ops.OpOverload)}
        if any(name_of(op).removesuffix("_") not in known for op in used if "assert" not in op.name()):
            table = torch.export.default_decompositions().materialize()
            whole = archive(program.run_decompositions({op: table[op] for op in table if name_of(op) not in known}))
        composite = any(torch.Tag.core not in op.tags for op in used if name_of(op) not in COLLECTING)
        core = archive(program.run_decompositions()) if composite and case not in ONLY_WHOLE else None
    usable = []
    for sample, new, old in zip(chosen, rounded, given, strict=True):
        lost = new is None or (new.product is None and old.product is not None)
        usable.append(old if lost or INCONSISTENT_AT_TIES.get(case, "never") in sample.text else new)
    names = [name for name, _ in module.named_parameters()]
    return Prepared([sample.text for sample in chosen], names, list(given), usable, whole, core)


def mismatches(saved: bytes, prepared: Prepared, answers: list[Answer], tolerance: float) -> Iterator[str]:
    def stacked(field: str) -> Any:
        return joined([*(getattr(own, field) for own in answers), torch.zeros(1)]).numpy()

    program = _native.Program(saved, prepared.parameters)
    batch = ([np.ones((1, 1))], stacked("target")[None], None, None)
    point = _native.Problem(program, _native.Loss.squared_error(), batch, "sum", 0.0, 0).at(stacked("point"))
    found = {"outputs": point.outputs()[0], "gradient": point.value_and_grad()[1]}
    if any(own.product is not None for own in answers):
        found["product"] = point.hessian().apply(stacked("direction"))
    for field, entries in found.items():
        ends = np.cumsum([len(own.outputs if field == "outputs" else own.point) for own in answers])
        for text, own, ours in zip(prepared.texts, answers, np.split(entries, ends)):
            if (expected := getattr(own, field)) is not None:
                error = np.linalg.norm(ours - expected.numpy()) / (1 + float(expected.norm()))
                if not error < tolerance:
                    yield f"{field} off by {error:.1e} for {text}"


@pytest.mark.parametrize("case", [*CASES, *MORE])
def test_operator(case: str) -> None:
    prepared, tolerance = prepare(case), TOLERANCES.get(case, 1e-10)
    assert not list(mismatches(prepared.whole, prepared, prepared.given, tolerance))
    assert not list(mismatches(prepared.whole, prepared, prepared.rounded, tolerance)), "at ties and kinks"
    if prepared.core:
        assert not list(mismatches(prepared.core, prepared, prepared.given, tolerance)), "as core operators"

"""Eager PyTorch's gradient and products, in each of its good forms."""

from collections.abc import Callable, Sequence

import torch
from networks import Subject
from torch import Tensor
from torch.nn.functional import cross_entropy

Call = Callable[[], Sequence[Tensor]]


def calls(subject: Subject, direction: dict[str, Tensor]) -> dict[str, list[Call]]:
    """Each gives one array for each parameter."""
    params = dict(subject.model.named_parameters())
    arrays, tangents = list(params.values()), list(direction.values())
    point = {name: array.detach() for name, array in params.items()}

    def outputs(params: dict[str, Tensor]) -> Tensor:
        result = torch.func.functional_call(subject.model, params, subject.inputs)
        return getattr(result, "logits", result)

    def loss(logits: Tensor) -> Tensor:
        return cross_entropy(logits.flatten(0, -2), subject.targets.flatten())

    def gradient() -> Sequence[Tensor]:
        return torch.autograd.grad(loss(outputs(params)), arrays)

    def reverse_over_reverse() -> Sequence[Tensor]:
        first = torch.autograd.grad(loss(outputs(params)), arrays, create_graph=True)
        return torch.autograd.grad(first, arrays, tangents, materialize_grads=True)

    def forward_over_reverse() -> Sequence[Tensor]:
        return list(torch.func.jvp(torch.func.grad(lambda at: loss(outputs(at))), (point,), (direction,))[1].values())

    def pulled_back(logits: Tensor, tangent: Tensor) -> Sequence[Tensor]:
        curved = torch.func.jvp(torch.func.grad(loss), (logits.detach(),), (tangent.detach(),))[1]
        return torch.autograd.grad(logits, arrays, curved)

    def ggn_by_reverse() -> Sequence[Tensor]:
        logits = outputs(params)
        seed = torch.zeros_like(logits, requires_grad=True)
        linear = torch.autograd.grad(logits, arrays, seed, create_graph=True)
        return pulled_back(logits, torch.autograd.grad(linear, seed, tangents, retain_graph=True)[0])

    def ggn_by_forward() -> Sequence[Tensor]:
        return pulled_back(*torch.func.jvp(outputs, (params,), (direction,))[:2])

    # PyTorch's LSTM has no forward mode.
    forms = 1 if any(isinstance(module, torch.nn.LSTM) for module in subject.model.modules()) else 2
    hessian: list[Call] = [reverse_over_reverse, forward_over_reverse]
    ggn: list[Call] = [ggn_by_reverse, ggn_by_forward]
    return {"grad": [gradient], "hvp": hessian[:forms], "ggnvp": ggn[:forms]}

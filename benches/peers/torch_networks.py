"""Curvature of networks in PyTorch, curvlinops and BackPACK."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from backpack import backpack, extend, extensions
from backpack.custom_module.branching import Parallel
from curvlinops import GGNLinearOperator, HessianLinearOperator, KFACLinearOperator
from harness import PERCEPTRONS, Case, Workload
from torch import Tensor, nn


def flat(arrays: Iterable[Tensor]) -> Tensor:
    return torch.cat([array.detach().ravel() for array in arrays])


def build(w: Workload) -> nn.Sequential:
    params, layers = [torch.tensor(array) for array in w.parameters()], []
    for weight in params[:-2:2]:
        outputs, inputs = weight.shape[:2]
        if w.family == "conv":
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.Tanh(), nn.AvgPool2d(2)]
        elif w.family == "residual":
            layers += [Parallel(nn.Identity(), nn.Sequential(nn.Linear(inputs, outputs), nn.Tanh()))]
        else:
            layers += [nn.Linear(inputs, outputs), nn.Tanh()]
    model = nn.Sequential(*layers, *[nn.Flatten()] * (w.family == "conv"), nn.Linear(*params[-2].shape[::-1]))
    model.load_state_dict(dict(zip(model.state_dict(), params)))
    return model


def cases(w: Workload) -> Iterator[Case]:
    if w.family not in (*PERCEPTRONS, "conv", "residual"):
        return
    model, x, y = build(w), torch.tensor(w["x"]), torch.tensor(w.targets())
    params = list(model.parameters())
    # PyTorch's squared error has no factor ½.
    loss, scale = (nn.MSELoss(reduction="sum"), 0.5) if y.ndim == 2 else (nn.CrossEntropyLoss(reduction="sum"), 1)
    problem, v = (model, loss, params, [(x, y)]), flat(params)

    def gradient() -> tuple[Tensor, Any]:
        value = loss(model(x), y)
        return value, torch.autograd.grad(value, params)

    def kfac() -> KFACLinearOperator:
        operator = KFACLinearOperator(*problem, check_deterministic=False, fisher_type="type-2")
        operator.compute_kronecker_factors()
        return operator

    def kfac_factors(operator: KFACLinearOperator) -> Iterator[Tensor]:
        state = operator.state_dict()
        for name, inputs in state["input_covariances"].items():
            yield from [scale * state["gradient_covariances"][name], inputs]

    def extension(quantity: Any, numbers: Callable[[], list[Tensor]]) -> Case:
        extend(model), extend(loss)

        def call() -> None:
            with backpack(quantity):
                loss(model(x), y).backward()

        return Case("BackPACK", call, lambda _: [array.detach() for array in numbers()])

    match w.job:
        case "grad":
            yield Case("PyTorch", gradient, lambda result: [scale * result[0].item(), scale * flat(result[1])])
        case "hvp" | "ggnvp":
            operator = HessianLinearOperator if w.job == "hvp" else GGNLinearOperator
            matrix = operator(*problem, check_deterministic=False)
            yield Case("curvlinops", lambda: matrix @ v, lambda result: [scale * result.detach()])
        case "kfac":
            yield Case("curvlinops", kfac, kfac_factors)
            yield extension(extensions.KFLR(), lambda: [a for p in params[::2] for a in (scale * p.kflr[0], p.kflr[1])])
        case "ggn_diagonal":
            yield extension(extensions.DiagGGNExact(), lambda: [scale * flat(p.diag_ggn_exact for p in params)])
        case "hessian_diagonal":
            yield extension(extensions.DiagHessian(), lambda: [scale * flat(p.diag_h for p in params)])
        case "jacobians":
            named = {name: p.detach() for name, p in model.named_parameters()}
            one = torch.func.jacrev(lambda p, sample: torch.func.functional_call(model, p, sample))
            yield Case(
                "PyTorch",
                lambda: torch.func.vmap(one, (None, 0))(named, x),
                lambda result: [torch.cat([j.flatten(2) for j in result.values()], 2)],
            )

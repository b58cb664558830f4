"""Saves small PyTorch networks with their loss, Hessian and Gauss-Newton matrix, for the program's tests.

Run it with torch, numpy and safetensors installed. It writes beside itself.
"""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.autograd.functional import hessian, jacobian
from torch.nn import functional

HERE = Path(__file__).parent
ROWS = 12
ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "sigmoid": nn.Sigmoid, "softplus": nn.Softplus, "gelu": nn.GELU}
TARGETS = {"mse": "u,v", "logistic": "flag", "softmax": "label"}


@dataclass
class Case:
    name: str
    dtype: torch.dtype
    widths: list[int]
    activation: str
    loss: str
    bias: bool = True


CASES = [
    Case("f64", torch.float64, [3, 3, 2], "softplus", "mse"),
    Case("f32", torch.float32, [3, 3, 4], "gelu", "softmax"),
    Case("f16", torch.float16, [3, 3, 2, 1], "relu", "logistic"),
    Case("bf16", torch.bfloat16, [3, *[2] * 10, 1], "tanh", "logistic"),
    Case("no-bias", torch.float32, [3, 3, 2], "sigmoid", "mse", bias=False),
]


def network(case: Case) -> nn.Sequential:
    modules: list[nn.Module] = []
    for inputs, outputs in pairwise(case.widths):
        layer = nn.Linear(inputs, outputs, bias=case.bias)
        nn.init.orthogonal_(layer.weight, gain=1.3)
        modules += [layer, ACTIVATIONS[case.activation]()]
    return nn.Sequential(*modules[:-1]).to(case.dtype)


def save(case: Case, table: Tensor) -> dict[str, object]:
    model = network(case)
    save_file(model.state_dict(), HERE / f"{case.name}.safetensors")
    named = dict(model.double().named_parameters())
    theta = nn.utils.parameters_to_vector(named.values()).detach()

    def outputs(flat: Tensor) -> Tensor:
        pieces = flat.split([p.numel() for p in named.values()])
        params = {name: piece.view_as(named[name]) for name, piece in zip(named, pieces)}
        return torch.func.functional_call(model, params, table[:, :3]).flatten()

    def loss(flat_outputs: Tensor) -> Tensor:
        f = flat_outputs.view(ROWS, -1)
        if case.loss == "mse":
            return 0.5 * functional.mse_loss(f, table[:, 3:5], reduction="sum")
        if case.loss == "logistic":
            return functional.binary_cross_entropy_with_logits(f[:, 0], table[:, 5], reduction="sum")
        return functional.cross_entropy(f, table[:, 6].long(), reduction="sum")

    j = jacobian(outputs, theta)
    ggn = j.T @ hessian(loss, outputs(theta).detach()) @ j
    exact = hessian(lambda flat: loss(outputs(flat)), theta)
    np.save(HERE / f"{case.name}.npy", torch.stack([exact, ggn]).numpy())
    ignored = [columns for columns in TARGETS.values() if columns != TARGETS[case.loss]]
    arguments = f"--target {TARGETS[case.loss]} --ignore {','.join(ignored)}"
    arguments += f" --activation {case.activation} --loss {case.loss}"
    return {"name": case.name, "arguments": arguments, "loss": loss(outputs(theta)).item()}


def main() -> None:
    torch.manual_seed(0)
    rows = torch.arange(ROWS)
    # No row has the label 1, so a label must be taken as an index, and not as a rank.
    labels = torch.stack([rows % 2, torch.tensor([0, 2, 3])[rows % 3]], dim=1)
    table = torch.cat([torch.randn(ROWS, 5, dtype=torch.float64).round(decimals=3), labels], dim=1)
    np.savetxt(HERE / "data.csv", table.numpy(), "%g", ",", header="a,b,c,u,v,flag,label", comments="")
    table = torch.from_numpy(np.loadtxt(HERE / "data.csv", delimiter=",", skiprows=1))
    (HERE / "cases.json").write_text(json.dumps([save(case, table) for case in CASES], indent=2) + "\n")


if __name__ == "__main__":
    main()

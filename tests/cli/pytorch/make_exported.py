"""Exports small PyTorch modules with their data, loss, Hessian and Gauss-Newton matrix, for the tests of `--model`.

Run it with torch, numpy and safetensors installed. It writes beside itself.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.autograd.functional import hessian, jacobian
from torch.nn import functional

HERE = Path(__file__).parent
VOCABULARY = 5


class Tokens(nn.Module):
    """A language model that sees the tokens so far, with its output tied to its embedding."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 2)
        self.mix = nn.Linear(2, 2)
        self.head = nn.Linear(2, VOCABULARY, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.head(self.mix((self.embedding(ids) * mask[..., None]).cumsum(1)).tanh())


def export(name: str, model: nn.Module, example: tuple[Tensor, ...], dynamic: object = None) -> None:
    program = torch.export.export(model.eval(), example, dynamic_shapes=dynamic)  # type: ignore[arg-type]
    for node in program.graph.nodes:
        # These hold the paths of the machine that ran the script.
        node.meta.pop("stack_trace", None)
        node.meta.pop("from_node", None)
    program.example_inputs = None
    torch.export.save(program, HERE / f"{name}.pt2")


def case(
    name: str,
    arguments: str,
    model: nn.Module,
    inputs: tuple[Tensor, ...],
    loss: Callable[[Tensor], Tensor],
    prefix: str = "",
) -> dict[str, object]:
    named = {key: value for key, value in model.named_parameters() if key.startswith(prefix)}
    theta = nn.utils.parameters_to_vector(named.values()).detach()
    shape = model(*inputs).shape

    def outputs(flat: Tensor) -> Tensor:
        pieces = flat.split([p.numel() for p in named.values()])
        params = {key: piece.view_as(named[key]) for key, piece in zip(named, pieces)}
        return torch.func.functional_call(model, params, inputs).flatten()

    j = jacobian(outputs, theta)
    ggn = j.T @ hessian(lambda f: loss(f.view(shape)), outputs(theta).detach()) @ j
    exact = hessian(lambda flat: loss(outputs(flat).view(shape)), theta)
    np.save(HERE / f"{name}.npy", torch.stack([exact, ggn]).numpy())
    return {"name": name, "arguments": arguments, "loss": loss(model(*inputs)).item(), "params": theta.tolist()}


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)

    images = nn.Sequential(nn.Conv2d(1, 1, 2, stride=(1, 2)), nn.Tanh(), nn.Flatten(), nn.Linear(4, 3))
    x, labels, y = torch.randint(-16, 16, (6, 1, 3, 4)) / 8, torch.arange(6) % 3, torch.randn(6, 3)
    export("images", images, (x[:2],))
    header = ",".join([*(f"p{index}" for index in range(12)), "label"])
    np.savetxt(
        HERE / "images.csv", torch.cat([x.flatten(1), labels[:, None]], 1), "%g", ",", header=header, comments=""
    )
    save_file({"pixels": x, "y": y}, HERE / "images.safetensors")

    tokens = Tokens()
    ids, following = torch.randint(VOCABULARY, (2, 4, VOCABULARY))
    mask = torch.arange(VOCABULARY) < torch.tensor([5, 2, 3, 4])[:, None]
    following = following.where(mask, -100)
    length = {1: torch.export.Dim("length", min=2, max=64)}
    export("tokens", tokens, (ids[:2], mask[:2]), (length, length))
    save_file({"ids": ids, "mask": mask, "labels": following}, HERE / "tokens.safetensors")

    def cross_entropy(targets: Tensor, axis: int) -> Callable[[Tensor], Tensor]:
        return lambda f: functional.cross_entropy(f.movedim(axis, 1), targets, reduction="sum")

    on_tokens = "tokens.safetensors --model tokens.pt2 --loss softmax --class-axis"
    cases = [
        case(
            "table",
            "images.csv --target label --model images.pt2 --loss softmax",
            images,
            (x,),
            cross_entropy(labels, 1),
        ),
        case(
            "regression",
            "images.safetensors --model images.pt2 --loss mse --params 0",
            images,
            (x,),
            lambda f: 0.5 * functional.mse_loss(f, y, reduction="sum"),
            prefix="0.",
        ),
        case("classes-last", f"{on_tokens} last", tokens, (ids, mask), cross_entropy(following, 2)),
        case(
            "classes-first", f"{on_tokens} first --params m*", tokens, (ids, mask), cross_entropy(following, 1), "mix."
        ),
    ]
    (HERE / "exported.json").write_text(json.dumps(cases, indent=2) + "\n")


if __name__ == "__main__":
    main()

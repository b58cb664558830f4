"""Writes fixtures.json: small networks in PyTorch, and their curvature products from curvlinops.

Needs `pip install torch curvlinops-for-pytorch`.
"""

import json
from pathlib import Path

import curvlinops
import torch
from torch import Tensor, nn


class FirstRow(nn.Module):
    """The first row of each channel, as one vector."""

    def forward(self, images: Tensor) -> Tensor:
        return images[:, :, 0].flatten(1)


class Transformer(nn.Module):
    """Self-attention with two heads and a skip connection, layer norm, and the mean over tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(3, 4, bias=False) for _ in "qkv")
        self.output = nn.Linear(4, 3, bias=False)
        self.norm = nn.LayerNorm(3)

    def forward(self, tokens: Tensor) -> Tensor:
        q, k, v = (layer(tokens).unflatten(2, (2, 2)).transpose(1, 2) for layer in self.projections)
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            heads = nn.functional.scaled_dot_product_attention(q, k, v)
        return self.norm(tokens + self.output(heads.transpose(1, 2).flatten(2))).mean(1)


def fixture(model: nn.Module, loss: nn.Module, inputs: Tensor, targets: Tensor) -> dict[str, object]:
    params = list(model.parameters())
    flat = 0.5 * torch.randn(sum(array.numel() for array in params))
    nn.utils.vector_to_parameters(flat, params)
    problem = (model, loss, params, [(inputs, targets)])
    matrices = {
        "hessian": curvlinops.HessianLinearOperator(*problem),
        "ggn": curvlinops.GGNLinearOperator(*problem),
        "empirical_fisher": curvlinops.EFLinearOperator(*problem),
    }
    has_pixels = targets.ndim > 2
    if has_pixels:
        # It makes a sample of each pixel, and ours of each image.
        del matrices["empirical_fisher"]
    if isinstance(model, nn.Sequential):
        options = {"kfac_approx": "expand", "separate_weight_and_bias": False}
        matrices["kfac"] = curvlinops.KFACLinearOperator(*problem, fisher_type="type-2", **options)
        matrices["empirical_kfac"] = curvlinops.KFACLinearOperator(*problem, fisher_type="empirical", **options)
        if has_pixels:
            # Its EKFAC takes no output with positions.
            options["kfac_approx"] = "reduce"
            matrices["reduced_kfac"] = curvlinops.KFACLinearOperator(*problem, fisher_type="empirical", **options)
        # With the squared loss the last layer's B is a multiple of I, so EKFAC's basis is arbitrary.
        elif not isinstance(loss, nn.MSELoss):
            matrices["ekfac"] = curvlinops.EKFACLinearOperator(*problem, fisher_type="type-2", **options)

    vector = torch.randn_like(flat)
    results = {name: matrix @ vector for name, matrix in matrices.items()}
    if isinstance(model, Transformer):
        # Through nn.LayerNorm, the product from curvlinops 3.0.1 on PyTorch 2.16 disagrees with finite
        # differences. Two backward passes agree with them.
        gradient = torch.autograd.grad(loss(model(inputs), targets), params, create_graph=True)
        product = torch.autograd.grad(nn.utils.parameters_to_vector(gradient) @ vector, params)
        results["hessian"] = torch.cat([array.flatten() for array in product])
    if isinstance(loss, nn.MSELoss):
        # PyTorch's squared loss has no half.
        results = {name: result / (4 if "empirical" in name else 2) for name, result in results.items()}
    results["outputs"] = model(inputs).flatten()
    arrays = {"params": flat, "inputs": inputs, "targets": targets, "vector": vector}
    return {
        "rows": len(inputs),
        **{name: array.flatten().tolist() for name, array in arrays.items()},
        "results": {name: result.tolist() for name, result in results.items()},
    }


def data(*shape: int) -> Tensor:
    return torch.randn(shape).round(decimals=2)


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    perceptron = nn.Sequential(nn.Linear(3, 4), nn.GELU(), nn.Linear(4, 3))
    convolutional = nn.Sequential(
        nn.Conv2d(2, 3, (3, 2), padding=1),
        nn.Tanh(),
        nn.MaxPool2d(2, stride=1),
        nn.Conv2d(3, 2, 2, stride=2, padding=1),
        nn.Sigmoid(),
        nn.AvgPool2d(2, stride=1),
        FirstRow(),
        nn.Linear(4, 3),
    )
    softmax, classes = nn.CrossEntropyLoss(reduction="sum"), torch.randint(3, (8,))
    logistic, labels = nn.BCEWithLogitsLoss(reduction="sum"), data(8, 3).gt(0).double()
    fixtures = {
        "squared": fixture(perceptron, nn.MSELoss(reduction="sum"), data(8, 3), data(8, 3)),
        "logistic": fixture(perceptron, logistic, data(8, 3), labels),
        "softmax": fixture(perceptron, softmax, data(8, 3), classes),
        "convolutional": fixture(convolutional, softmax, data(8, 2, 5, 4), classes),
        "transformer": fixture(Transformer(), softmax, data(8, 4, 3), classes),
    }
    # Its type-2 KFAC takes a class at all pixels in one backward pass, which is exact only if they do not interact.
    grouped = nn.Sequential(nn.Conv2d(2, 4, 2, groups=2), nn.Tanh(), nn.Conv2d(4, 3, 1))
    pixels = torch.randint(3, (4, 4, 3))
    fixtures["pixels"] = fixture(grouped, nn.CrossEntropyLoss(), data(4, 2, 5, 4), pixels)
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in fixtures.items())
    Path(__file__).with_name("fixtures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()

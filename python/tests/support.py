"""PyTorch's own answers, which the tests hold the package to."""

import itertools

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import curvlab


def flat(tensors):
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def relative(found, expected):
    """The relative error in the Euclidean norm."""
    found, expected = (torch.as_tensor(x, dtype=torch.float64).detach() for x in (found, expected))
    return float((found - expected).norm() / expected.norm().clamp(min=1e-300))


def run(model, inputs):
    if isinstance(inputs, torch.Tensor):
        output = model(inputs)
    else:
        output = model(*inputs) if isinstance(inputs, tuple | list) else model(**inputs)
    return getattr(output, "logits", output)


def whole_loss(loss, outputs, targets, class_axis):
    """The loss on all rows at once. Where batches differ in length, each position counts as a row."""
    if isinstance(loss, nn.CrossEntropyLoss) and outputs[0].ndim > 2:
        axis = class_axis or (1 if outputs[0].shape[2:] == targets[0].shape[1:] else -1)
        outputs = [f.movedim(axis, -1).flatten(0, -2) for f in outputs]
        targets = [t.movedim(axis, -1).flatten(0, -2) if t.is_floating_point() else t.flatten() for t in targets]
    elif len({f.shape[1:] for f in outputs}) > 1:
        return loss(flat(outputs), flat(targets))
    return loss(torch.cat(outputs), torch.cat(targets))


def gradients(outputs, inputs, weights=None, **options):
    """As `torch.autograd.grad`, where an output may be constant and an input unused."""
    weights = [None] * len(outputs) if weights is None else weights
    pairs = [pair for pair in zip(outputs, weights, strict=True) if pair[0].requires_grad]
    if not pairs:
        return [torch.zeros_like(x) for x in inputs]
    outputs, weights = zip(*pairs, strict=True)
    return torch.autograd.grad(outputs, inputs, weights, retain_graph=True, materialize_grads=True, **options)


def torch_answers(model, loss, batches, names, v, class_axis=None):
    """The loss, the gradient, H·v and G·v."""
    params = [model.get_parameter(name) for name in names]
    tangents = [piece.view_as(p) for piece, p in zip(v.split([p.numel() for p in params]), params, strict=True)]
    with sdpa_kernel(SDPBackend.MATH):
        outputs = [run(model, inputs) for inputs, _ in batches]
    value = whole_loss(loss, outputs, [targets for _, targets in batches], class_axis)
    gradient = gradients([value], params, create_graph=True)
    answers = {"loss": value.detach(), "gradient": flat(gradient).detach()}
    answers["H·v"] = flat(gradients(gradient, params, tangents))
    del gradient

    # J v is the derivative of the linear map u ↦ Jᵀu along v.
    dummies = [torch.zeros_like(f, requires_grad=True) for f in outputs]
    moved = gradients(gradients(outputs, params, dummies, create_graph=True), dummies, tangents)
    curved = gradients(gradients([value], outputs, create_graph=True), outputs, moved)
    return answers | {"G·v": flat(gradients(outputs, params, curved))}


def errors(problem, model, loss, batches, class_axis=None):
    """The problem's relative errors against PyTorch, by quantity."""
    v = torch.randn(problem.dim, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    expected, here = torch_answers(model, loss, batches, problem.layout, v, class_axis), problem.at()
    ours = {
        "loss": here.loss,
        "gradient": here.gradient,
        "H·v": lambda: here.hessian() @ v,
        "G·v": lambda: here.ggn() @ v,
    }
    return {name: relative(find(), expected.pop(name)) for name, find in ours.items()}


def assert_matches_torch(model, loss, batches, tolerance=1e-10, **options):
    """For a model in double precision, and a list of batches. Returns the problem."""
    problem = curvlab.Problem(model, loss, batches, **({"dtype": torch.float64} | options))
    found = errors(problem, model, loss, batches, options.get("class_axis"))
    assert all(error <= tolerance for error in found.values()), found
    return problem


def perceptron(*widths):
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.Tanh())]
    return nn.Sequential(*layers[:-1]).double()


def uneven(inputs, targets, sizes=(1, 4, 2)):
    return list(zip(inputs.split(sizes), targets.split(sizes), strict=True))


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


class Net(nn.Module):
    """Named layers, and a function of them and the inputs."""

    def __init__(self, forward, **layers):
        super().__init__()
        self.function = forward
        for name, layer in layers.items():
            setattr(self, name, layer)
        self.double()

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def curvlinops_kfac(model, loss, batches, names, matrix, sharing="expand"):
    """curvlinops' KFAC of the GGN or of the empirical Fisher, with each bias joined to its weight."""
    from curvlinops import KFACLinearOperator

    return KFACLinearOperator(
        model,
        loss,
        [model.get_parameter(name) for name in names],
        batches,
        fisher_type={"ggn": "type-2", "empirical_fisher": "empirical"}[matrix],
        kfac_approx=sharing,
        separate_weight_and_bias=False,
        check_deterministic=False,
    )

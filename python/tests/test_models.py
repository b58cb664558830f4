"""The model is the user's module, or it is refused. Either way the module is left as it was."""

import copy

import numpy as np
import pytest
import torch
from support import Net, assert_matches_torch, errors, perceptron, randn, relative
from torch import nn
from torch.nn.utils import parameters_to_vector

import curvlab

LOSS = nn.MSELoss()


def around(layer):
    return nn.Sequential(nn.Linear(3, 3), nn.Sequential(nn.Tanh(), layer), nn.Linear(3, 3)).double()


def state(model):
    """All that can be seen of a module."""
    tensors = [*model.named_parameters(), *model.named_buffers()]
    return (
        [(name, id(t), t.dtype, t.requires_grad, t.grad, t.tolist()) for name, t in tensors],
        [{key: repr(value) for key, value in vars(own).items()} for own in model.modules()],
        torch.get_rng_state().tolist(),
    )


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (nn.Dropout(0.1), (4, 3), r"`1\.1`.*eval\(\)"),
        (nn.BatchNorm1d(3), (4, 3), r"`1\.1`.*eval\(\)"),
        (nn.BatchNorm1d(3), (4, 3, 3), r"`1\.1`.*eval\(\)"),
        (nn.BatchNorm1d(3, track_running_stats=False).eval(), (4, 3, 3), r"`1\.1`.*statistics"),
        (Net(lambda _, x: x - x.mean(0)), (4, 3), r"`1\.1` couples the rows"),
        (Net(lambda net, x: net.rnn(x)[0], rnn=nn.GRU(3, 3)), (4, 2, 3), r"`1\.1\.rnn` couples.*batch_first"),
        (Net(lambda _, x: x if x.sum() > 0 else -x), (4, 3), r"`1\.1` \(.*test_models.py:\d+\) branches.*torch.where"),
        (Net(lambda _, x: x + torch.randn_like(x)), (4, 3), r"`1\.1`.*random"),
        (Net(lambda _, x: x * np.random.rand()), (4, 3), "other outputs each time"),
        (Net(lambda _, x: Reversed.apply(x)), (4, 3), r"`0\.bias`.*autograd.Function"),
    ],
)
def test_a_different_model_is_refused(layer, shape, message):
    model, data = (
        around(layer),
        [(randn(1, *shape[1:]).expand(2, *shape[1:]) + randn(2, *shape[1:]), randn(2, *shape[1:]))],
    )
    before = state(model)
    with pytest.raises(ValueError, match=f"(?s){message}"):
        curvlab.Problem(model, LOSS, data)
    assert state(model) == before


def test_unsupported_operators_are_listed_with_their_modules():
    model = around(Net(lambda _, x: torch.special.bessel_j0(x) + torch.special.bessel_j1(x)))
    with pytest.raises(NotImplementedError, match=r"(?s)bessel_j0.*`1\.1`.*\.py:\d+.*bessel_j1"):
        curvlab.Problem(model, LOSS, (randn(4, 3), randn(4, 3)))


def test_an_output_that_is_no_tensor_is_refused():
    with pytest.raises(TypeError, match="`.logits`, found a tuple"):
        curvlab.Problem(nn.GRU(3, 3, batch_first=True), LOSS, (randn(4, 2, 3), randn(4, 2, 3)))


class Busy(nn.Linear):
    """Writes to itself as it runs."""

    def __init__(self):
        super().__init__(3, 3)
        self.calls, self.log = nn.Buffer(torch.zeros(())), []

    def forward(self, x):
        self.calls += 1
        self.log.append(len(x))
        self.last = x
        return super().forward(x.mul_(2))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_the_module_and_the_data_are_left_as_they_were(dtype):
    model = nn.Sequential(Busy(), nn.BatchNorm1d(3).eval(), nn.Tanh(), nn.Linear(3, 3)).to(dtype)
    model[3].requires_grad_(False)
    x, y = randn(4, 3).to(dtype), randn(4, 3).to(dtype)
    before, inputs, double = state(model), x.clone(), copy.deepcopy(model).double().requires_grad_()
    with torch.inference_mode():
        problem = curvlab.Problem(model, LOSS, (x, y), params=["0", "3.weight"], dtype=torch.float64)
    assert state(model) == before and torch.equal(x, inputs)
    assert max(errors(problem, double, LOSS, [(x.double().clone(), y.double())]).values()) < 1e-10


def test_parameters_are_those_that_require_gradients_or_match():
    model, batches = perceptron(3, 3, 3, 3), [(randn(4, 3), randn(4, 3))]
    model[4].weight = model[0].weight
    model[2].bias.requires_grad_(False)
    problem = assert_matches_torch(model, LOSS, batches)
    assert torch.equal(problem.at().params, parameters_to_vector(p for p in model.parameters() if p.requires_grad))
    assert torch.equal(problem.split(problem.at().params)["2.weight"], model[2].weight)

    for params in ["4.*"], "4", model[4].parameters():
        assert list(curvlab.Problem(model, LOSS, batches, params=params).layout) == ["0.weight", "4.bias"]
    with pytest.raises(ValueError, match="'2.wieght' matches no parameter.*2.weight"):
        curvlab.Problem(model, LOSS, batches, params=["2.wieght"])
    with pytest.raises(ValueError, match="requires_grad"):
        curvlab.Problem(model.requires_grad_(False), LOSS, batches)


def test_a_point_is_the_module_as_it_is_now_and_stays_so():
    model, (x, y) = around(nn.BatchNorm1d(3)).eval(), (randn(5, 3), randn(5, 3))
    problem = curvlab.Problem(model, LOSS, (x, y), params="2")
    first, before = problem.at(), LOSS(model(x), y).item()

    LOSS(model.train()(x), y).backward()
    torch.optim.SGD(model.parameters(), 0.5).step()
    later = problem.at()
    assert model.training
    assert later.loss() == pytest.approx(LOSS(model.eval()(x), y).item(), rel=1e-12)
    assert first.loss() == pytest.approx(before, rel=1e-12) != later.loss()


def test_results_have_the_kind_of_the_parameters():
    problem = curvlab.Problem(perceptron(3, 2, 3), LOSS, (randn(4, 3), randn(4, 3)))
    here = problem.at()
    there = problem.at(here.params.numpy())
    assert isinstance(here.hessian().diagonal(), torch.Tensor) and isinstance(there.ggn().kfac().to_dense(), np.ndarray)
    assert isinstance(there.gradient(), np.ndarray) and relative(there.gradient(), here.gradient()) == 0
    with pytest.raises(ValueError, match="17"):
        problem.at(np.zeros(3))


def test_a_value_that_is_not_finite_names_the_module_and_the_line():
    model = around(Net(lambda _, x: (x + 1).log()))
    problem = curvlab.Problem(model, LOSS, (randn(4, 3), randn(4, 3)))
    with pytest.raises(FloatingPointError, match=r"log.*`1\.1` \(.*\.py:\d+\)"):
        problem.at(1e3 * problem.at().params).loss()

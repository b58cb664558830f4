"""Each loss means what it means in PyTorch on all the rows at once."""

import pytest
import torch
from support import Net, assert_matches_torch, errors, perceptron, randn, relative, uneven
from torch import nn
from torch.nn import functional as F

import curvlab

WEIGHTS = torch.tensor([0.5, 2.0, 1.0], dtype=torch.float64)
EVERY_OPTION = {"weight": WEIGHTS, "ignore_index": 1, "label_smoothing": 0.2}


@pytest.mark.parametrize("options", [{}, {"reduction": "sum"}, {"weight": WEIGHTS}, {"ignore_index": 1}, EVERY_OPTION])
def test_cross_entropy(options):
    assert_matches_torch(perceptron(2, 4, 3), nn.CrossEntropyLoss(**options), uneven(randn(7, 2), torch.arange(7) % 3))


def test_cross_entropy_of_probabilities():
    loss = nn.CrossEntropyLoss(weight=WEIGHTS, label_smoothing=0.1)
    assert_matches_torch(perceptron(2, 4, 3), loss, uneven(randn(7, 2), randn(7, 3).softmax(1)))


def test_the_mean_is_over_counted_tokens_in_batches_of_any_length():
    batches = [(randn(n, length, 2), torch.randint(3, (n, length))) for n, length in [(2, 5), (3, 2), (1, 7), (2, 1)]]
    batches[0][1][0, 2:] = batches[1][1][:] = -100
    assert_matches_torch(perceptron(2, 4, 3), nn.CrossEntropyLoss(weight=WEIGHTS), batches)


def test_classes_on_axis_one():
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.Tanh(), nn.Conv2d(2, 3, 1)).double()
    assert_matches_torch(
        model, nn.CrossEntropyLoss(**EVERY_OPTION), uneven(randn(7, 1, 3, 5), torch.randint(3, (7, 2, 4)))
    )


def test_where_both_axes_fit_it_asks():
    model, batches = perceptron(2, 4, 3), uneven(randn(7, 3, 2), torch.randint(3, (7, 3)))
    with pytest.raises(ValueError, match="class_axis=1 or -1"):
        curvlab.Problem(model, nn.CrossEntropyLoss(), batches)
    for axis in 1, -1:
        assert_matches_torch(model, nn.CrossEntropyLoss(), batches, class_axis=axis)


def test_masked_logits():
    mask = torch.tensor([False, False, True])
    model = Net(lambda net, x: net.body(x).masked_fill(mask, -torch.inf), body=perceptron(2, 4, 3))
    x, y = randn(5, 2), torch.arange(5) % 2
    value = F.cross_entropy(model.body(x)[:, :2], y)
    here = curvlab.Problem(model, nn.CrossEntropyLoss(), (x, y)).at()
    assert (
        relative(here.gradient(), nn.utils.parameters_to_vector(torch.autograd.grad(value, model.parameters()))) < 1e-10
    )


@pytest.mark.parametrize(
    "loss",
    [
        nn.MSELoss(),
        nn.MSELoss(reduction="sum"),
        nn.BCEWithLogitsLoss(),
        nn.BCEWithLogitsLoss(WEIGHTS, pos_weight=WEIGHTS.flip(0), reduction="sum"),
        nn.BCEWithLogitsLoss(WEIGHTS[None], pos_weight=torch.tensor(3.0).double()),
    ],
)
def test_squared_error_and_binary_cross_entropy(loss):
    assert_matches_torch(perceptron(2, 4, 3), loss, uneven(randn(7, 2), randn(7, 3).sigmoid()))


def test_binary_cross_entropy_with_a_weight_for_each_row():
    model, pair = perceptron(2, 4, 3), (randn(7, 2), randn(7, 3).sigmoid())
    loss = nn.BCEWithLogitsLoss(randn(7, 1).abs())
    assert max(errors(curvlab.Problem(model, loss, pair), model, loss, [pair]).values()) < 1e-10
    with pytest.raises(ValueError, match="weight for each row"):
        curvlab.Problem(model, loss, uneven(*pair))


def test_a_squeezed_output():
    model = Net(lambda net, x: net.body(x).squeeze(), body=perceptron(2, 4, 1))
    assert_matches_torch(model, F.mse_loss, uneven(randn(7, 2), randn(7), (5, 2)))


class Doubled(nn.MSELoss):
    def forward(self, outputs, targets):
        return 2 * super().forward(outputs, targets)


@pytest.mark.parametrize(
    "loss",
    [
        nn.HuberLoss(),
        Doubled(),
        lambda f, t: (f - t).cosh().log().sum(),
        lambda f, t: (WEIGHTS * (f - t) ** 4).sum(1).mean(),
    ],
)
def test_custom_losses(loss):
    problem = assert_matches_torch(perceptron(2, 4, 3), loss, uneven(randn(7, 2), randn(7, 3)))
    with pytest.raises(ValueError, match="custom"):
        problem.at().monte_carlo_fisher()


def test_a_custom_loss_on_several_lengths():
    batches = [(randn(2, length, 2), randn(2, length, 3)) for length in (4, 2, 5)]
    assert_matches_torch(perceptron(2, 4, 3), nn.HuberLoss(reduction="sum"), batches)


def test_a_custom_mean_is_known_where_the_fit_is_exact():
    model, x = perceptron(2, 4, 3), randn(3, 2)
    pair = x, model(x).detach()
    custom, built_in = (curvlab.Problem(model, loss, pair).at().hessian() for loss in (Doubled(), nn.MSELoss()))
    assert relative(custom.to_dense(), 2 * built_in.to_dense()) < 1e-10


def test_weight_decay():
    model, pair = perceptron(2, 4, 3), (randn(7, 2), randn(7, 3))
    plain, decayed = (curvlab.Problem(model, nn.MSELoss(), pair, weight_decay=decay).at() for decay in (0, 0.5))
    assert decayed.loss() == pytest.approx(plain.loss() + 0.25 * plain.params.square().sum())
    assert relative(decayed.ggn().to_dense(), plain.ggn().shifted(0.5).to_dense()) < 1e-12


MODEL = perceptron(2, 4, 3)
LABELS = torch.tensor([[0, 1], [1, 2], [2, 0], [0, -100]])


@pytest.mark.parametrize(
    ("loss", "inputs", "targets", "message"),
    [
        (nn.MSELoss(reduction="none"), (4, 2), randn(4, 3), '"mean" or "sum"'),
        (nn.MSELoss(), (4, 2), randn(4), r"outputs' shape \[4, 3\]"),
        (nn.CrossEntropyLoss(), (4, 2), randn(4), "whole numbers"),
        (nn.CrossEntropyLoss(), (4, 2), torch.arange(4), "row 3"),
        (lambda f, t: (f - t) ** 2, (4, 2), randn(4, 3), "one number"),
        (lambda f, t: (f - t).norm(), (4, 2), randn(4, 3), "neither the sum nor the mean"),
        (lambda f, t: F.cross_entropy(f.mT, t), (4, 2, 2), LABELS, "counted labels"),
        (lambda f, t: F.mse_loss(f, t) + MODEL[0].weight.square().sum(), (4, 2), randn(4, 3), "weight_decay"),
    ],
)
def test_refusals(loss, inputs, targets, message):
    with pytest.raises(ValueError, match=message):
        curvlab.Problem(MODEL, loss, (randn(*inputs), targets))

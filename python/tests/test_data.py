"""Data as people have them: loaders, shuffled and uneven, of sequences and of keywords."""

from collections import UserDict
from types import SimpleNamespace

import pytest
import torch
from support import Net, assert_matches_torch, errors, perceptron, randn, relative
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import curvlab

LOSS = nn.CrossEntropyLoss()


@pytest.mark.parametrize("keep_bytes", [0, 2**30])
def test_a_shuffled_loader_is_the_same_problem_with_the_same_monte_carlo_fisher(keep_bytes):
    model, pair = perceptron(2, 4, 3), (randn(11, 2), torch.arange(11) % 3)
    loader = DataLoader(TensorDataset(*pair), batch_size=4, shuffle=True)
    problem = curvlab.Problem(model, LOSS, loader, keep_bytes=keep_bytes)
    assert problem.rows == 11 and max(errors(problem, model, LOSS, [pair]).values()) < 1e-10

    whole = curvlab.Problem(model, LOSS, tuple(tensor.numpy() for tensor in pair)).at()
    fisher, expected = problem.at().monte_carlo_fisher(2, seed=5), whole.monte_carlo_fisher(2, seed=5).to_dense()
    assert all(relative(fisher @ v, expected @ v) < 1e-12 for v in randn(3, problem.dim))
    assert relative(whole.monte_carlo_fisher(2, seed=6).to_dense(), expected) > 1e-3


def pooled(net, input_ids, attention_mask):
    mask = attention_mask[..., None]
    return SimpleNamespace(logits=net.head((net.tokens(input_ids).tanh() * mask).sum(1) / mask.sum(1)))


def collate(rows):
    ids = pad_sequence([ids for ids, _ in rows], batch_first=True)
    return UserDict(input_ids=ids, attention_mask=(ids > 0).long()), torch.tensor([label for _, label in rows])


@pytest.mark.parametrize("keep_bytes", [0, 2**30])
def test_keywords_that_are_padded_anew_on_each_pass(keep_bytes):
    model = Net(pooled, tokens=nn.Embedding(6, 3), head=nn.Linear(3, 2))
    rows = [(torch.randint(1, 6, (length,)), length % 2) for length in range(1, 8)]
    loader = DataLoader(rows, batch_size=2, shuffle=True, collate_fn=collate)
    problem = curvlab.Problem(model, LOSS, loader, keep_bytes=keep_bytes)
    assert max(errors(problem, model, LOSS, [collate(rows)]).values()) < 1e-10
    fisher, v = problem.at().monte_carlo_fisher(), randn(problem.dim)
    assert relative(fisher @ v, fisher @ v) < 1e-12


class Pair(nn.Linear):
    def forward(self, second, first, scale=1.0):
        return scale * super().forward(first).tanh() + second


@pytest.mark.parametrize("pack", [lambda a, b: (b, a, 2.0), lambda a, b: {"scale": 2.0, "first": a, "second": b}])
def test_several_inputs(pack):
    batches = [(pack(randn(rows, 3), randn(rows, 3)), torch.arange(rows)) for rows in (3, 2)]
    assert_matches_torch(Pair(3, 3).double(), LOSS, batches)


def test_a_model_that_branches_on_the_length():
    model = Net(lambda net, x: net.body(x).sin() if x.shape[1] % 2 else net.body(x), body=perceptron(2, 4, 3))
    assert_matches_torch(model, nn.MSELoss(), [(randn(2, n, 2), randn(2, n, 3)) for n in (2, 4, 5, 6, 3)])


class Rows(IterableDataset):
    """Batches from a function of the number of the pass."""

    def __init__(self, batches):
        self.batches, self.passes = batches, 0

    def __iter__(self):
        self.passes += 1
        return iter(self.batches(self.passes))


X, Y = torch.arange(14.0).double().reshape(7, 2).sin(), torch.arange(7) % 3


def exhausted():
    batches = iter([(X, Y)] * 3)
    return Rows(lambda _: batches)


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (Rows(lambda _: [(X + randn(7, 2), Y)]), ValueError, "different rows on two passes"),
        (DataLoader(TensorDataset(X, Y), batch_size=4, shuffle=True, drop_last=True), ValueError, "dropped"),
        (exhausted(), ValueError, "exhausted"),
        (iter([(X, Y)]), TypeError, "exhausted after one pass"),
        (TensorDataset(X, Y), TypeError, "DataLoader"),
        ([], ValueError, "no rows"),
        (X, TypeError, r"\(inputs, targets\)"),
        ([(X, X, Y)], TypeError, "tuple of 3"),
        ((X, Y[:3]), ValueError, "7 rows"),
        ([(X, Y), ({"input": X}, Y)], ValueError, "arguments"),
        ([(X, Y), (X.where(X < 0.9, torch.nan), Y)], ValueError, "row 8"),
        ((X.where(X < 0.9, torch.nan), Y), ValueError, "row 1"),
        (Rows(lambda count: [(X, Y)] if count < 3 else {}["broken"]), KeyError, "broken"),
    ],
)
def test_refusals(data, kind, message):
    with pytest.raises(kind, match=message):
        curvlab.Problem(perceptron(2, 4, 3), LOSS, data)


def test_a_loader_that_changes_later_is_refused_then():
    rows = Rows(lambda _: [(X, Y)])
    here = curvlab.Problem(perceptron(2, 4, 3), LOSS, rows, keep_bytes=0).at()
    rows.batches = lambda _: [(2 * X, Y)]
    with pytest.raises(ValueError, match="different rows"):
        here.loss()

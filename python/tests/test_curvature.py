"""A point's matrices, and what is built on them, against PyTorch, SciPy, curvlinops and closed forms."""

import copy
import json

import numpy as np
import pytest
import scipy.sparse.linalg
import torch
from support import Net, curvlinops_kfac, perceptron, randn, relative, uneven
from torch import nn
from torch.func import functional_call, hessian, jacrev

import curvlab


class Case:
    def __init__(self):
        torch.manual_seed(0)
        self.model = Net(lambda net, x: net.head(net.body(x).tanh()), body=perceptron(2, 4, 3), head=nn.Linear(3, 3))
        self.x, self.y = randn(7, 2), torch.arange(7) % 3
        self.problem = curvlab.Problem(self.model, nn.CrossEntropyLoss(reduction="sum"), uneven(self.x, self.y))
        self.here = self.problem.at()
        self.hessian = hessian(lambda params: self.losses(params).sum())(self.here.params)
        self.jacobians, p = jacrev(self.outputs)(self.here.params), self.outputs(self.here.params).softmax(1)
        self.lambdas = p.diag_embed() - p[:, :, None] * p[:, None]
        self.ggn = (self.jacobians.mT @ self.lambdas @ self.jacobians).sum(0)

    def outputs(self, params):
        return functional_call(self.model, self.problem.split(params), self.x)

    def losses(self, params):
        return nn.functional.cross_entropy(self.outputs(params), self.y, reduction="none")


@pytest.fixture(scope="module")
def case():
    return Case()


def test_dense_matrices_and_factors(case):
    here, rows = case.here, jacrev(case.losses)(case.here.params)
    blocks = {name: case.ggn[own, own] for name, own in case.problem.blocks.items()}
    pairs = [
        (here.hessian().to_dense(), case.hessian),
        (here.hessian().diagonal(), case.hessian.diag()),
        (here.ggn().to_dense(), case.ggn),
        (here.residual().to_dense(), case.hessian - case.ggn),
        (here.empirical_fisher().to_dense(), rows.T @ rows),
        (here.ggn().block_diagonal().to_dense(), torch.block_diag(*blocks.values())),
        (here.ggn().block_diagonal().blocks()["head"], blocks["head"]),
        (here.outputs(), case.outputs(here.params)),
        (here.per_sample_gradients(), rows),
        (here.jacobians(), case.jacobians),
        (here.ggn_factors().loss_hessians, case.lambdas),
    ]
    assert [relative(*pair) < 1e-12 for pair in pairs] == [True] * len(pairs)


def test_damped_inverses(case):
    ggn, v = case.here.ggn(), randn(case.problem.dim)
    for approximation in ggn.kfac(), ggn.ekfac(), ggn.block_diagonal():
        assert relative(approximation.shifted(1e-3) @ (approximation.inverse(1e-3) @ v), v) < 1e-9
    assert (
        relative(
            torch.kron(*[(own := ggn.kfac().factors()["head"]).output, own.input]).trace(),
            ggn.kfac().diagonal()[case.problem.blocks["head"]].sum(),
        )
        < 1e-12
    )
    assert not ggn.kfac().is_sampled() and ggn.kfac(most_exact_outputs=2).is_sampled()


def test_scipy_takes_operators(case):
    here, b = case.here, np.ones(case.problem.dim)
    top = scipy.sparse.linalg.eigsh(here.hessian(), k=2, which="LA", return_eigenvectors=False)
    np.testing.assert_allclose(np.sort(top), np.linalg.eigvalsh(case.hessian)[-2:])
    np.testing.assert_allclose(here.ggn().eigenpairs(2).values, np.linalg.eigvalsh(case.ggn)[:-3:-1])
    x, failed = scipy.sparse.linalg.cg(here.ggn().shifted(0.1), b, rtol=1e-12, M=here.ggn().kfac().inverse(0.1))
    assert not failed and relative(x, np.linalg.solve(case.ggn.numpy() + 0.1 * np.eye(len(b)), b)) < 1e-9


@pytest.mark.parametrize("sharing", ["expand", "reduce"])
@pytest.mark.parametrize("matrix", ["ggn", "empirical_fisher"])
@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(), nn.MSELoss(reduction="sum")])
def test_kfac_agrees_with_curvlinops(loss, matrix, sharing):
    layers = nn.Conv2d(2, 3, 3, padding=1), nn.Tanh(), nn.Conv2d(3, 2, 2, stride=2, bias=False), nn.ReLU()
    model = nn.Sequential(*layers, nn.Flatten(2), nn.Linear(4, 2), nn.Flatten(), nn.Linear(4, 3)).double()
    batches = uneven(randn(7, 2, 4, 4), randn(7, 3) if isinstance(loss, nn.MSELoss) else torch.arange(7) % 3)
    problem = curvlab.Problem(model, loss, batches)
    ours, v = getattr(problem.at(), matrix)().kfac(sharing=sharing), randn(problem.dim)
    assert relative(ours @ v, curvlinops_kfac(model, loss, batches, problem.layout, matrix, sharing) @ v) < 1e-10


def test_shares_are_those_of_the_dense_terms(case):
    split, residual = curvlab.attribute(case.here), case.hessian - case.ggn
    for name in "body", "body.1", "head":
        share = (case.here.residual_term(name).to_dense() * residual).sum() / residual.square().sum()
        assert split.shares[name].value == pytest.approx(float(share), abs=1e-12)
    assert sum(part.share.value for part in split.attribution.values()) == pytest.approx(1)
    assert "\n    body.1: " in repr(split)
    estimated = curvlab.attribute(case.here, method="estimated").shares["head"]
    assert abs(estimated.value - split.shares["head"].value) < 4 * estimated.standard_error


def test_laplace_for_classes(case):
    posterior, precision = curvlab.Laplace(case.here.ggn(), "dense", 2.0), case.ggn + 2 * torch.eye(case.problem.dim)
    evidence = -case.here.loss() - case.here.params.square().sum() - 0.5 * (precision / 2).logdet()
    assert posterior.log_evidence() == pytest.approx(float(evidence), rel=1e-12)
    assert relative(posterior.covariance().to_dense(), precision.inverse()) < 1e-10

    predictive, covariance = posterior.predict(case.x), case.jacobians @ precision.inverse() @ case.jacobians.mT
    assert relative(predictive.covariance(), covariance) < 1e-10
    scaled = predictive.mean() / (1 + torch.pi / 8 * predictive.variance()).sqrt()
    assert relative(predictive.probit(), scaled.softmax(1)) < 1e-12
    assert relative(predictive.sampled_probabilities(50).value.sum(1), torch.ones(7)) < 1e-12
    assert relative(posterior.marginals(case.x).variance(), predictive.variance()) < 1e-10
    log_loss = nn.functional.cross_entropy(scaled, case.y).item()
    assert posterior.scores(case.problem).log_loss == pytest.approx(log_loss)
    assert posterior.tuned_on(case.problem).scores(case.problem).log_loss <= log_loss
    assert posterior.with_layer_priors({"head": 5}).layer_priors == {"body.0": 2, "body.2": 2, "head": 5}
    assert posterior.tuned_by_layer().log_evidence() > posterior.tuned().log_evidence()
    assert posterior.sample(5).shape == (5, case.problem.dim)

    assert posterior.divergence(curvlab.Laplace.from_operator(case.here, case.ggn, 2.0)).kl.value < 1e-10
    for structure in "block_diagonal", "kfac", "ekfac", "diagonal", "low_rank":
        tuned = curvlab.Laplace(case.here.ggn(), structure, rank=3).tuned()
        nearby = [tuned.with_(prior_precision=factor * tuned.hyperparameters.prior_precision) for factor in (0.9, 1.1)]
        assert tuned.log_evidence() > max(other.log_evidence() for other in nearby)
    with pytest.raises(np.linalg.LinAlgError, match="least eigenvalue"):
        curvlab.Laplace(case.here.hessian(), "dense", 1e-6)


def test_laplace_is_exact_for_linear_regression_and_predicts_at_new_lengths():
    model, x, y, new = nn.Linear(2, 1, bias=False).double(), randn(6, 3, 2), randn(6, 3, 1), randn(2, 5, 2)
    rows = x.reshape(-1, 2)
    precision = rows.T @ rows / 0.5 + 2 * torch.eye(2)
    mode = torch.linalg.solve(precision, rows.T @ y.flatten() / 0.5)
    posterior = curvlab.Laplace(curvlab.Problem(model, nn.MSELoss(), (x, y)).at(mode).hessian(), "dense", 2.0, 0.5)
    marginal = torch.distributions.MultivariateNormal(0 * y.flatten(), rows @ rows.T / 2 + 0.5 * torch.eye(18))
    assert posterior.log_evidence() == pytest.approx(float(marginal.log_prob(y.flatten())), rel=1e-12)
    variance = (new @ precision.inverse() * new).sum(-1, keepdim=True) + 0.5
    assert relative(posterior.predict(new).observation_variance(), variance) < 1e-12


def test_the_study_saves_and_shows_its_report(case, tmp_path, capsys):
    results = curvlab.study(case.problem).save(tmp_path / "out")
    error = results.checkpoints[0].errors["ggn"].relative_frobenius.value
    assert error == pytest.approx(relative(case.ggn, case.hessian)) and results.blocks == case.problem.blocks
    assert results.checkpoints[0].shares["head"].value == pytest.approx(
        curvlab.attribute(case.here).shares["head"].value
    )
    saved = json.loads((tmp_path / "out/report.json").read_text())
    assert saved["checkpoints"][0]["errors"]["ggn"]["relative_frobenius"] == error
    assert "KFAC" in repr(results) and "errors:" in repr(results.checkpoints[0]) and "&lt;svg" in results._repr_html_()

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    trained = curvlab.study(case.here, training={"epochs": 30, "checkpoints": 2}, approximations=["ggn"])
    trained.save(tmp_path / "out")
    assert (tmp_path / "out/earlier/1/report.html").read_text(encoding="utf-8") == page
    assert "earlier" in capsys.readouterr().err
    assert (
        case.problem.at(trained.params).loss() == pytest.approx(float(trained.losses[-1]))
        and trained.losses[-1] < case.here.loss()
    )

    joined = results + curvlab.study(case.problem, {40: trained.params}, approximations=["ggn"])
    assert [(own.epoch, own.loss) for own in joined.checkpoints] == [
        (0, results.checkpoints[0].loss),
        (40, trained.checkpoints[-1].loss),
    ]
    with pytest.raises(OSError, match="report.html"):
        results.save(tmp_path / "out/report.html")


def test_influence_scores(case):
    inverse, rows = (
        (case.ggn + 0.1 * torch.eye(case.problem.dim, dtype=torch.float64)).inverse(),
        jacrev(case.losses)(case.here.params),
    )
    test = curvlab.Problem(case.model, nn.CrossEntropyLoss(), (case.x[:2], case.y[:2])).at()
    scores = curvlab.influence.scores(
        curvlab.influence.iterative_inverse(case.here.ggn(), damping=0.1), case.here, test
    )
    assert relative(scores, rows[:2] @ inverse @ rows.T) < 1e-8
    assert curvlab.influence.agreement(scores, 2 * scores).rank_correlation.value == pytest.approx(1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_default_precision_is_single_for_a_module_that_is_not_double(case, dtype):
    model, loss = copy.deepcopy(case.model).to(dtype), nn.CrossEntropyLoss()
    here, exact = (curvlab.Problem(model, loss, (case.x, case.y), dtype=own).at() for own in (None, torch.float64))
    hessian, gradient = here.hessian(), here.gradient()
    assert gradient.dtype == torch.float32 and hessian.dtype == np.float32
    assert 1e-9 < relative(hessian @ gradient.double(), exact.hessian() @ gradient.double()) < 1e-5

    top, step = curvlab.lanczos(hessian, 1), curvlab.conjugate_gradient(here.ggn(), gradient, damping=0.01)
    assert top.converged and relative(top.values, curvlab.lanczos(exact.hessian(), 1).values) < 1e-5
    assert step.converged and relative(exact.ggn().shifted(0.01) @ step.x, gradient) < 2e-4
    found, expected = (
        curvlab.study(own).checkpoints[0].errors["kfac"].relative_frobenius.value for own in (here, exact)
    )
    assert found == pytest.approx(expected, rel=1e-4)

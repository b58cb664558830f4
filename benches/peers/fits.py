"""Whole Gaussian-process fits in scikit-learn and GPyTorch: an RBF kernel with a length scale for each column.

Each gives the mean log density of new rows. The inputs are standard normal, so the usual starting values suit them.
"""

from collections.abc import Callable, Iterator
from typing import Any

import gpytorch
import numpy as np
import torch
from gpytorch import kernels, likelihoods, mlls, variational
from harness import Case, Workload
from scipy.stats import norm
from sklearn import gaussian_process as sk
from torch import Tensor

# Past this many rows an exact GP takes minutes, so GPyTorch's is sparse and scikit-learn sits out.
EXACT_ROWS = 3000
POINTS = 64
# How far curvlab's mean log density may fall short of a peer's, in nats.
SHORTFALL = 0.01


def scikit_regression(x: np.ndarray, y: np.ndarray, x_new: np.ndarray, y_new: np.ndarray) -> float:
    kernel = 1.0 * sk.kernels.RBF(np.ones(x.shape[1])) + sk.kernels.WhiteKernel(0.1)
    model = sk.GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)
    return float(norm.logpdf(y_new, *model.predict(x_new, return_std=True)).mean())


def scikit_labels(x: np.ndarray, y: np.ndarray, x_new: np.ndarray, y_new: np.ndarray) -> float:
    model = sk.GaussianProcessClassifier(1.0 * sk.kernels.RBF(np.full(x.shape[1], x.shape[1] ** 0.5))).fit(x, y)
    return float(np.log(model.predict_proba(x_new)[y_new[:, None] == model.classes_]).mean())


class Prior:
    mean: Any
    kernel: Any

    def describe(self, columns: int) -> None:
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = kernels.ScaleKernel(kernels.RBFKernel(ard_num_dims=columns).initialize(lengthscale=columns**0.5))

    def forward(self, x: Tensor) -> Any:
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


class Exact(Prior, gpytorch.models.ExactGP):
    pass


class Variational(Prior, gpytorch.models.ApproximateGP):
    def __init__(self, points: Tensor) -> None:
        q = variational.CholeskyVariationalDistribution(len(points))
        super().__init__(variational.VariationalStrategy(self, points, q, learn_inducing_locations=False))


def train(objective: Any, x: Tensor, y: Tensor) -> None:
    """L-BFGS, until a step gains under 1e-5 nats for each row."""
    optimiser = torch.optim.LBFGS(
        objective.parameters(), max_iter=500, tolerance_change=1e-5, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        value: Tensor = -objective(objective.model(x), y).sum()
        value.backward()
        return value

    optimiser.step(loss)
    objective.eval()


def torch_regression(x: Tensor, y: Tensor, x_new: Tensor, y_new: Tensor) -> float:
    noise = likelihoods.GaussianLikelihood().initialize(noise=0.1)
    model = Exact(x, y, noise)
    model.describe(x.shape[1])
    if len(y) > EXACT_ROWS:
        model.kernel = kernels.InducingPointKernel(model.kernel, x[:POINTS].clone(), noise)
    train(mlls.ExactMarginalLogLikelihood(noise, model), x, y)
    with torch.no_grad():
        return float(noise.log_marginal(y_new, model(x_new)).mean())


def torch_labels(x: Tensor, y: Tensor, x_new: Tensor, y_new: Tensor) -> float:
    link, model = likelihoods.BernoulliLikelihood(), Variational(x[:POINTS].clone())
    model.describe(x.shape[1])
    train(mlls.VariationalELBO(link, model, len(y)), x, y)
    with torch.no_grad():
        return float(link.log_marginal(y_new, model(x_new)).mean())


def in_torch(fit: Callable[..., float], data: list[np.ndarray]) -> float:
    """With Cholesky factorisations, since L-BFGS cannot follow GPyTorch's stochastic estimates."""
    torch.manual_seed(0)
    with (
        gpytorch.settings.fast_computations(False, False, False) if len(data[0]) <= EXACT_ROWS else torch.enable_grad()
    ):
        return fit(*map(torch.tensor, data))


def cases(w: Workload) -> Iterator[Case]:
    if w.job != "fit":
        return
    data = [w[name] for name in ["x", "y", "x_new", "y_new"]]
    scikit, gpy = (scikit_labels, torch_labels) if w.family == "labels" else (scikit_regression, torch_regression)
    if len(data[0]) <= EXACT_ROWS:
        yield Case("scikit-learn", lambda: scikit(*data), lambda score: [score], SHORTFALL, is_score=True)
    # GPyTorch's softmax is sampled anew at each step, which L-BFGS cannot follow either.
    if w.family == "regression" or len(set(data[1])) == 2:
        yield Case("GPyTorch", lambda: in_torch(gpy, data), lambda score: [score], SHORTFALL, is_score=True)

"""Gaussian-process objectives in GPyTorch."""

import math
from collections.abc import Iterator
from typing import Any

import gpytorch
import torch
from gpytorch import kernels, variational
from harness import JITTER, NOISE, Case, Workload
from torch import Tensor
from torch_networks import flat

# The smoothness of each term of the kernel.
TERMS = {"svgp": [math.inf], "sgpr": [math.inf], "exact": [math.inf], "matern": [2.5], "summed": [math.inf, 1.5]}


class Prior:
    kernel: Any

    def forward(self, x: Tensor) -> Any:
        return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)), self.kernel(x))


class Svgp(Prior, gpytorch.models.ApproximateGP):
    def __init__(self, z: Tensor) -> None:
        q = variational.CholeskyVariationalDistribution(len(z))
        q.variational_mean.data.fill_(0.1)
        q.chol_variational_covar.data.mul_(0.9)
        super().__init__(variational.VariationalStrategy(self, z, q, jitter_val=JITTER))
        self.variational_strategy.variational_params_initialized.fill_(1)


class Exact(Prior, gpytorch.models.ExactGP):
    pass


class Sparse(kernels.InducingPointKernel):
    @property
    def _inducing_mat(self) -> Tensor:
        """With curvlab's jitter."""
        return super()._inducing_mat + JITTER * torch.eye(len(self.inducing_points))


def term(smoothness: float, columns: int) -> kernels.ScaleKernel:
    rbf = smoothness == math.inf
    base = kernels.RBFKernel(ard_num_dims=columns) if rbf else kernels.MaternKernel(smoothness, ard_num_dims=columns)
    base.lengthscale = math.exp(0.5)
    return kernels.ScaleKernel(base).initialize(outputscale=1.0)


def in_logarithm(module: Any, name: str) -> Tensor:
    """The gradient in the logarithm of a parameter that GPyTorch stores under a softplus."""
    raw = getattr(module, f"raw_{name}")
    return raw.grad * getattr(module, name) / raw.sigmoid()


def cases(w: Workload) -> Iterator[Case]:
    if w.family not in TERMS or w.job != "grad":
        return
    x, y = torch.tensor(w["x"]), torch.tensor(w["y"])
    likelihood = gpytorch.likelihoods.GaussianLikelihood().initialize(noise=NOISE)
    terms = [term(smoothness, x.shape[1]) for smoothness in TERMS[w.family]]
    kernel = sum(terms[1:], terms[0])
    if w.family == "svgp":
        model = Svgp(torch.tensor(w["z"]))
        objective = gpytorch.mlls.VariationalELBO(likelihood, model, len(y))
        others = list(model.parameters())
    else:
        model = Exact(x, y, likelihood)
        objective = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
        kernel = kernel if w.family == "exact" else Sparse(kernel, torch.tensor(w["z"]), likelihood)
        others = list(kernel.parameters(recurse=False)) if w.family != "exact" else []
    model.kernel = kernel

    def call() -> Tensor:
        # Cholesky throughout: the default above 800 rows is a stochastic approximation.
        with gpytorch.settings.max_cholesky_size(10**6):
            value = objective(model(x), y)
            value.backward()
        return value

    def numbers(value: Tensor) -> list[Any]:
        # The objective is a mean over rows, and an SVGP adds its jitter to each row's variance too.
        excess = JITTER / (2 * NOISE) if w.family == "svgp" else 0
        gradient = [
            *(g for t in terms for g in (in_logarithm(t.base_kernel, "lengthscale"), in_logarithm(t, "outputscale"))),
            in_logarithm(likelihood.noise_covar, "noise") - excess,
            *(p.grad for p in others),
        ]
        return [len(y) * (value.item() + excess), len(y) * flat(gradient)]

    yield Case("GPyTorch", call, numbers)

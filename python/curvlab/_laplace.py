"""The Laplace approximation: a Gaussian posterior from any curvature, with its evidence and predictions."""

import copy
from collections.abc import Mapping
from typing import Any, Literal, Self

from . import _native
from ._arrays import Array, Like, doubles
from ._compare import Measurement
from ._estimate import Estimate
from ._operator import Matrix, Operator
from ._problem import Point, Problem
from ._record import Record


class Hyperparameters(Record):
    """The prior N(0, I/τ) and the noise."""

    prior_precision: float
    """τ."""
    noise_variance: float
    """σ², the variance of a target around the model's output. It is 1 unless the loss is `MSELoss`."""


class Divergence(Record):
    """How far one posterior is from another."""

    kl: Measurement
    """KL(first ‖ second), in nats."""
    log_evidence_difference: float


class Scores(Record):
    """How well a posterior predicts held-out rows."""

    log_loss: float
    """The mean of minus the log of the predictive density, or of the probit probability."""
    calibration_error: float | None
    """For classification, the gap between the likeliest class's probability and how often it is right."""


class Marginals:
    """A Gaussian over each of a row's outputs, which for a classifier are the logits. Arrays have the outputs' shape."""

    def __init__(self, native: Any, like: Like, shape: tuple[int, ...]) -> None:
        self._native, self._like, self._shape = native, like, shape

    def _shaped(self, array: Any) -> Array:
        return self._like(array.reshape(self._shape))

    def mean(self) -> Array:
        """μ = f(θ, x)."""
        return self._shaped(self._native.mean())

    def variance(self) -> Array:
        """The variance v of each output, without noise."""
        return self._shaped(self._native.variance())

    def observation_variance(self) -> Array:
        """For regression, the variance of a new target: v + σ²."""
        return self._shaped(self._native.observation_variance())

    def probit(self) -> Array:
        """For classification, the softmax or the sigmoid of μ / √(1 + π v / 8)."""
        return self._shaped(self._native.probit())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {list(self._shape)}>"


class Predictive(Marginals):
    """The same, with the covariances between a row's outputs."""

    def covariance(self) -> Array:
        """J P⁻¹ Jᵀ, as rows × outputs × outputs."""
        return self._like(self._native.covariance())

    def sampled_probabilities(self, samples: int, *, seed: int = 0) -> Estimate[Array]:
        """For classification, the mean of the probabilities over draws of the outputs."""
        return Estimate._build(self._native.sampled_probabilities(samples, seed), self._shaped)


class Laplace:
    """The posterior N(θ, P⁻¹), where P is the curvature of the negative log-likelihood plus τI.

    The likelihood is that of the summed loss, whatever its reduction, and the prior takes the place of weight decay.
    θ is taken as the mode. A precision that is not positive definite raises `numpy.linalg.LinAlgError`.

    Args:
        curvature: A point's Hessian, GGN or Fisher matrix.
        structure: How much of it to keep. The Hessian has no KFAC or EKFAC.
        prior_precision: τ.
        noise_variance: σ², for `MSELoss`.
        rank: The eigenpairs that "low_rank" keeps.
    """

    def __init__(
        self,
        curvature: Operator,
        structure: Literal["dense", "block_diagonal", "kfac", "ekfac", "diagonal", "low_rank"],
        prior_precision: float = 1.0,
        noise_variance: float = 1.0,
        *,
        rank: int = 10,
    ) -> None:
        if not isinstance(curvature, Operator) or curvature._point is None:
            raise TypeError(
                'curvature: expected one of a point\'s matrices, as in Laplace(here.ggn(), "kfac"); '
                "for a matrix of your own there is Laplace.from_operator"
            )
        self._point: Point = curvature._point
        self._native = _native.Laplace(curvature._native, structure, rank, (prior_precision, noise_variance))

    @classmethod
    def from_operator(
        cls, point: Point, matrix: Matrix, prior_precision: float = 1.0, noise_variance: float = 1.0
    ) -> Self:
        """From your own estimate of `point.hessian()`, with its reduction and weight decay. It is made dense."""
        posterior, given = cls.__new__(cls), (prior_precision, noise_variance)
        posterior._point = point
        posterior._native = _native.Laplace.from_operator(point._native, Operator(matrix)._native, given)
        return posterior

    def _replaced(self, native: Any) -> Self:
        posterior = copy.copy(self)
        posterior._native = native
        return posterior

    def with_(self, *, prior_precision: float | None = None, noise_variance: float | None = None) -> Self:
        """The same curvature with other hyperparameters. Only a dense block is factorised again."""
        now = self.hyperparameters
        prior_precision = now.prior_precision if prior_precision is None else prior_precision
        noise_variance = now.noise_variance if noise_variance is None else noise_variance
        return self._replaced(self._native.with_hyperparameters((prior_precision, noise_variance)))

    def tuned(self, tune: Literal["prior", "prior_and_noise"] = "prior") -> Self:
        """The same curvature with the hyperparameters that maximise the evidence at this θ."""
        return self._replaced(self._native.tuned(tune))

    def tuned_on(self, held_out: Problem, tune: Literal["prior", "prior_and_noise"] = "prior") -> Self:
        """The same curvature with the hyperparameters that give another problem's rows the least log loss."""
        return self._replaced(self._native.tuned_on(self._covered(held_out), tune))

    def tuned_by_layer(self) -> Self:
        """The same curvature and noise, with the prior for each layer that maximises the evidence."""
        return self._replaced(self._native.tuned_by_layer())

    def with_layer_priors(self, priors: Mapping[str, float]) -> Self:
        """The same curvature and noise, with these prior precisions for some of `problem.blocks`."""
        now = self.layer_priors
        if unknown := priors.keys() - now.keys():
            raise ValueError(f"priors: {sorted(unknown)} are not among the layers {list(now)}")
        return self._replaced(self._native.with_layer_priors(doubles("priors", list({**now, **priors}.values()), 1)))

    @property
    def layer_priors(self) -> dict[str, float]:
        """The prior precision of each of `problem.blocks`."""
        return dict(zip(self._point.problem.blocks, self._native.layer_priors(), strict=True))

    def scores(self, held_out: Problem) -> Scores:
        """Scores the predictions for the rows of another problem with the same model and loss."""
        return Scores._build(self._native.scores(self._covered(held_out)))

    def _covered(self, held_out: Problem) -> Any:
        for inputs, _ in held_out._data:
            self._point._model.cover(inputs)
        return held_out._native

    @property
    def hyperparameters(self) -> Hyperparameters:
        """τ and σ²."""
        return Hyperparameters._build(self._native.hyperparameters())

    def is_sampled(self) -> bool:
        """Whether the GGN's Kronecker factors come from a Monte Carlo draw, because the outputs are many."""
        return self._native.is_sampled()

    def log_evidence(self) -> float:
        """log p(data | θ) − ½ τ ‖θ‖² − ½ log det(P / τ)."""
        return self._native.log_evidence()

    def mean(self) -> Array:
        """θ."""
        return self._point.params

    def covariance(self) -> Operator:
        """P⁻¹. Its diagonal is the parameters' variances."""
        return Operator._of(self._native.covariance(), self._point._like, "posterior covariance")

    def sample(self, count: int, *, seed: int = 0) -> Array:
        """Independent draws of the parameters, one in each row."""
        return self._point._like(self._native.sample(count, seed))

    def predict(self, inputs: Any) -> Predictive:
        """The outputs of the model linearised at θ, for a batch of inputs as the problem's data have them."""
        return Predictive(*self._outputs(self._native.predict, inputs))

    def marginals(self, inputs: Any) -> Marginals:
        """`predict` without the covariances between outputs, and so in far less memory."""
        return Marginals(*self._outputs(self._native.marginals, inputs))

    def _outputs(self, find: Any, inputs: Any) -> tuple[Any, Like, tuple[int, ...]]:
        from ._torch.data import Inputs

        batch = Inputs.of(inputs)
        shape = (len(batch), *self._point._model.cover(batch))
        return find(batch.doubles()), self._point._like.beside(inputs), shape

    def divergence(self, second: "Laplace", *, seed: int = 0) -> Divergence:
        """KL(self ‖ second) and the difference in log evidence. The former is exact if that is affordable."""
        return Divergence._build(self._native.divergence(second._native, seed))

    def __repr__(self) -> str:
        now = self.hyperparameters
        return f"<Laplace: τ = {now.prior_precision:.4g}, σ² = {now.noise_variance:.4g}, log evidence {self.log_evidence():.6g}>"

"""Gaussian processes as scikit-learn estimators."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._arrays import doubles

Doubles: TypeAlias = NDArray[np.float64]


def _in_days(X: Any) -> Any:
    """A pandas DataFrame with its dates as days since 1970, as on the command line. Anything else as it is."""
    if not hasattr(X, "select_dtypes"):
        return X
    dates = X.select_dtypes(["datetime", "datetimetz"])
    X = X.copy() if len(dates.columns) else X
    for name, column in dates.items():
        X[name] = (column.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return X


def _seed(random_state: Any) -> int:
    return random_state if isinstance(random_state, int) else int(check_random_state(random_state).randint(2**31))


class _Process(BaseEstimator):
    """What both estimators share."""

    _process: Any

    def _options(self, **changes: Any) -> dict[str, Any]:
        options = self.get_params() | changes
        options.pop("outputs", None)
        return options | {
            "seed": _seed(options["random_state"]),
            "columns": list(getattr(self, "feature_names_in_", [])),
            "start": [(name, np.ravel(values).tolist()) for name, values in (options["start"] or {}).items()],
            "fixed": [options["fixed"]] if isinstance(options["fixed"], str) else list(options["fixed"]),
            "priors": [(name, family, values) for name, (family, *values) in (options["priors"] or {}).items()],
        }

    def _fit(self, fit: Any, *data: Any, **changes: Any) -> Self:
        options = self._options(**changes)
        del options["random_state"]
        self._keep(fit(*data, options))
        for report in (part["report"] for part in self._process.fits()):
            if options["max_iterations"] != 0 and (not report["converged"] or report.get("growth") == "budget"):
                warnings.warn(f"the fit stopped because {report['stop']}", ConvergenceWarning, stacklevel=3)
        return self

    def _keep(self, process: Any) -> None:
        self._process, fits = process, process.fits()
        for fit in fits:
            fit["hyperparameters"] = {name: np.array(values) for name, values in fit["hyperparameters"]}
        for name in fits[0]:
            setattr(self, f"{name}_", fits[0][name] if len(fits) == 1 else [fit[name] for fit in fits])

    def _inputs(self, X: ArrayLike) -> Doubles:
        check_is_fitted(self)
        return doubles("X", validate_data(self, _in_days(X), reset=False, dtype=np.float64))


class GPRegressor(MultiOutputMixin, RegressorMixin, _Process):
    """Gaussian process regression, on data in any units. Do not standardise them.

    Parameters
    ----------
    kernel : sums and products of kernels, each on all columns or on some by name or number, such as
        ``"rbf + periodic[date](period=7) * matern32"``.
    isotropic : whether each term has one length scale for all of its columns.
    likelihood : "gaussian", "varying-noise", "student-t" or "poisson".
    mean : "constant", "zero" or "linear".
    outputs : how the columns of a matrix `y` are related, "independent" or "coregionalised". NaN is missing there.
    method : "exact", "sgpr", "sgpr-tighter", "svgp" or "svgp-unwhitened". By default a Gaussian model is exact up to
        3,000 rows.
    inducing : the number of inducing points. By default a sparse model adds them while they help, up to
        `max_inducing` or a budget.
    estimate : "average" over the hyperparameters' posterior where rows are few, its "mode", or the greatest "evidence".
    start, fixed, priors : by the names in `hyperparameters_`, such as ``start={"likelihood.noise": 0.01}``,
        ``fixed=["likelihood.noise"]`` and ``priors={"rbf.length_scale": ("log_normal", 30, 0.5)}``. The other priors
        are ``("normal", mean, deviation)``, ``("gamma", shape, rate)`` and ``("flat",)``.
    max_iterations, random_state : the optimiser's limit, and the seed of subsamples and inducing points.

    Attributes
    ----------
    hyperparameters_, hyperparameter_draws_, method_, inducing_points_, report_ : those of the fit, or for independent
        outputs a list with those of each.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        isotropic: bool = False,
        likelihood: str = "gaussian",
        mean: str = "constant",
        outputs: str = "independent",
        method: str | None = None,
        inducing: int | None = None,
        max_inducing: int | None = None,
        estimate: str = "average",
        start: Mapping[str, ArrayLike] | None = None,
        fixed: Sequence[str] = (),
        priors: Mapping[str, tuple[Any, ...]] | None = None,
        max_iterations: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.kernel, self.isotropic, self.likelihood, self.mean = kernel, isotropic, likelihood, mean
        self.outputs, self.method, self.inducing, self.max_inducing = outputs, method, inducing, max_inducing
        self.estimate, self.start, self.fixed, self.priors = estimate, start, fixed, priors
        self.max_iterations, self.random_state = max_iterations, random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, noise: ArrayLike | None = None, exposure: ArrayLike | None = None
    ) -> Self:
        """Fits the model. `noise` is each row's known noise variance, and `exposure` scales a Poisson rate."""
        targets = {"dtype": np.float64, "ensure_2d": False, "ensure_all_finite": False}
        x, y = validate_data(self, _in_days(X), y, validate_separately=({"dtype": np.float64}, targets))
        self._target_shape = np.shape(y)[1:]
        allowed = "allow-nan" if np.prod(self._target_shape) > 1 else True
        y = check_array(y, ensure_2d=False, ensure_all_finite=allowed, input_name="y")
        check_consistent_length(x, y)
        self._known, likelihood = None, self.likelihood
        for name, values, plain, own in [
            ("noise", noise, "gaussian", "known-noise"),
            ("exposure", exposure, "poisson", "poisson-exposure"),
        ]:
            if values is not None and likelihood == plain:
                self._known, likelihood = name, own
            elif values is not None or likelihood == own:
                raise ValueError(f"`{name}` must be given to `fit`, with likelihood={plain!r}")
        rows, columns = self._rows(x, noise, exposure), doubles("y", y).reshape(len(x), -1)
        return self._fit(_native.Process.regress, rows, columns, self.outputs, likelihood=likelihood)

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        latent: bool = False,
        noise: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Any:
        """The mean of an observation at each row, and if asked its standard deviation or the covariance.

        With `latent`, those of the function itself, with no noise. After a fit with `noise` or `exposure`, they are 0
        and 1 here unless they are given.
        """
        if return_std and return_cov:
            raise ValueError("ask for at most one of return_std and return_cov")
        rows, output = self._rows(self._inputs(X), noise, exposure), "latent" if latent else "observed"
        mean, deviation = self._moments(self._process.predict(rows, output))
        if return_cov:
            return mean, self._process.covariance(rows, output)
        return (mean, deviation) if return_std else mean

    def sample_y(
        self,
        X: ArrayLike,
        n_samples: int = 1,
        random_state: Any = 0,
        *,
        latent: bool = False,
        noise: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Doubles:
        """Joint draws of what `predict` describes, as rows × draws, or rows × outputs × draws."""
        rows, output = self._rows(self._inputs(X), noise, exposure), "latent" if latent else "observed"
        draws: Doubles = self._process.sample(rows, output, n_samples, _seed(random_state))
        return np.moveaxis(draws, 0, -1).reshape(len(rows), *self._target_shape, n_samples)

    def leave_one_out(self, X: ArrayLike, y: ArrayLike, noise: ArrayLike | None = None) -> tuple[Doubles, Doubles]:
        """The mean and the standard deviation of each row's observation given the other rows, in closed form."""
        rows = self._rows(self._inputs(X), noise, None)
        return self._moments(self._process.leave_one_out(rows, doubles("y", y).ravel()))

    def condition(
        self, X: ArrayLike, y: ArrayLike, noise: ArrayLike | None = None, exposure: ArrayLike | None = None
    ) -> Self:
        """A copy that has also seen these rows, with the same hyperparameters."""
        rows, other = self._rows(self._inputs(X), noise, exposure), copy.copy(self)
        other._keep(self._process.condition(rows, doubles("y", y).ravel()))
        return other

    def _rows(self, x: Doubles, noise: ArrayLike | None, exposure: ArrayLike | None) -> Doubles:
        """The inputs, followed by what is known of each row."""
        for name, values, usual in [("noise", noise, 0.0), ("exposure", exposure, 1.0)]:
            if name == self._known:
                x = np.column_stack([x, np.broadcast_to(doubles(name, usual if values is None else values), len(x))])
            elif values is not None:
                raise ValueError(f"`{name}` was not given to `fit`")
        return doubles("X", x)

    def _moments(self, columns: Sequence[Doubles]) -> tuple[Doubles, Doubles]:
        mean, variance = (each.reshape(-1, *self._target_shape) for each in columns)
        return mean, np.sqrt(variance)


class GPClassifier(ClassifierMixin, _Process):
    """Gaussian process classification, on data in any units.

    Two classes have one latent function, under the `likelihood` "bernoulli" (logistic) or "probit". More have one each,
    with a shared kernel and a softmax. The other parameters and the attributes are those of `GPRegressor`.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        isotropic: bool = False,
        likelihood: str = "bernoulli",
        inducing: int | None = None,
        max_inducing: int | None = None,
        estimate: str = "mode",
        start: Mapping[str, ArrayLike] | None = None,
        fixed: Sequence[str] = (),
        priors: Mapping[str, tuple[Any, ...]] | None = None,
        max_iterations: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.kernel, self.isotropic, self.likelihood = kernel, isotropic, likelihood
        self.inducing, self.max_inducing, self.estimate = inducing, max_inducing, estimate
        self.start, self.fixed, self.priors = start, fixed, priors
        self.max_iterations, self.random_state = max_iterations, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fits the model. Each distinct label is a class."""
        x, labels = validate_data(self, _in_days(X), y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        return self._fit(_native.Process.classify, doubles("X", x), doubles("y", indices), mean="constant")

    def predict_proba(self, X: ArrayLike) -> Doubles:
        """The probability of each of `classes_`, for each row."""
        rows = self._inputs(X)
        probabilities: Doubles = self._process.predict(rows, "observed")[0]
        return probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable class at each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[likeliest]
        return labels

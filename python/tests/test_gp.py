"""The scikit-learn estimators, against scikit-learn's own checks and its Gaussian process."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.utils.estimator_checks import parametrize_with_checks

from curvlab import GPClassifier, GPRegressor

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(40, 2)), RNG.normal(size=(5, 2))
Y = np.sin(X.sum(1)) + 0.1 * RNG.normal(size=40)
GIVEN = {"kernel": "matern52(length_scale=1.3, variance=0.8)", "mean": "zero", "max_iterations": 0}


@parametrize_with_checks([GPRegressor(), GPClassifier()])
def test_scikit_learns_checks(estimator: Any, check: Callable[[Any], None]) -> None:
    check(estimator)


def test_known_noise_agrees_with_scikit_learn() -> None:
    noise = np.linspace(0.01, 0.3, 40)
    ours = GPRegressor(**GIVEN).fit(X, Y, noise=noise)
    theirs = GaussianProcessRegressor(0.8 * kernels.Matern(1.3, nu=2.5), alpha=noise, optimizer=None).fit(X, Y)
    for asked in [{"return_std": True}, {"return_cov": True}]:
        for found, expected in zip(ours.predict(NEW, **asked), theirs.predict(NEW, **asked), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-10)
    assert ours.report_["objective"] == pytest.approx(theirs.log_marginal_likelihood_value_, abs=1e-9)
    np.testing.assert_allclose(ours.predict(NEW, True, noise=2)[1] ** 2, theirs.predict(NEW, True)[1] ** 2 + 2)
    with pytest.raises(ValueError, match="likelihood='poisson'"):
        GPRegressor().fit(X, Y, exposure=noise)


def test_draws_have_the_predicted_moments() -> None:
    model = GPRegressor().fit(X, Y)
    for latent in [False, True]:
        mean, deviation = model.predict(NEW, return_std=True, latent=latent)
        z = (model.sample_y(NEW, 4000, latent=latent) - mean[:, None]) / deviation[:, None]
        assert z.shape == (5, 4000)
        assert np.abs(z.mean(1)).max() < 4 / np.sqrt(4000)
        assert np.abs(z.var(1) - 1).max() < 4 * np.sqrt(2 / 4000)


def test_conditioning_and_leaving_one_out_agree() -> None:
    model = GPRegressor(**GIVEN, start={"likelihood.noise": 0.02})
    mean, deviation = model.fit(X, Y).leave_one_out(X, Y)
    others = model.fit(X[1:20], Y[1:20]).condition(X[20:], Y[20:])
    np.testing.assert_allclose(np.ravel(others.predict(X[:1], return_std=True)), [mean[0], deviation[0]], rtol=1e-9)


def test_a_dataframe_with_dates_and_a_kernel_on_named_columns() -> None:
    frame = pd.DataFrame({"dose": RNG.normal(size=90), "date": pd.date_range("2024-01-01", periods=90, tz="UTC")})
    y = frame["dose"] + np.sin(2 * np.pi * np.arange(90) / 7) + 0.05 * RNG.normal(size=90)
    model = GPRegressor("linear[dose] + periodic[date]").fit(frame[:70], y[:70])
    assert model.hyperparameters_["periodic.period"] == pytest.approx(7, abs=0.05)
    assert model.score(frame[70:], y[70:]) > 0.98
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match='"day" is no number'):
        GPRegressor("rbf[day]").fit(frame, y)


def test_coregionalised_outputs_with_gaps() -> None:
    y = np.column_stack([Y, np.where(X[:, 0] > 0, np.nan, -100 * Y)])
    model = GPRegressor(outputs="coregionalised").fit(X, y)
    mean, deviation = model.predict(X, return_std=True)
    assert (np.abs(mean[:, 1] + 100 * np.sin(X.sum(1))) < 4 * deviation[:, 1]).all()
    assert deviation[:, 1].mean() < 30
    assert model.sample_y(NEW, 3).shape == (5, 2, 3)


def test_fixed_values_priors_and_warnings() -> None:
    priors = {"rbf.length_scale": ("log_normal", 5.0, 1e-3)}
    model = GPRegressor(isotropic=True, start={"likelihood.noise": 0.3}, fixed=["likelihood.noise"], priors=priors)
    found = model.fit(X, Y).hyperparameters_
    assert found["likelihood.noise"] == [0.3]
    assert found["rbf.length_scale"] == pytest.approx([5.0], rel=1e-3)
    with pytest.warns(ConvergenceWarning, match="budget"):
        GPRegressor(method="sgpr", max_inducing=2).fit(X, Y)


def test_named_classes() -> None:
    iris = load_iris()
    labels = iris.target_names[iris.target]
    model = GPClassifier().fit(iris.data[::2], labels[::2])
    assert model.score(iris.data[1::2], labels[1::2]) > 0.93
    np.testing.assert_allclose(model.predict_proba(iris.data).sum(1), 1)


def test_they_need_no_torch() -> None:
    script = "import sys, curvlab; curvlab.GPRegressor().fit([[0], [1]], [0.5, 2]); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0

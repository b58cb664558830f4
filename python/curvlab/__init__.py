"""Measure curvature: the exact Hessian of any PyTorch model, its approximations, and the error of each.

    here = curvlab.Problem(model, torch.nn.CrossEntropyLoss(), loader).at()
    print(curvlab.compare(here.hessian(), here.ggn().kfac()))

| For | Use |
| --- | --- |
| A model, its loss and its data | `Problem`, `Point` |
| Matrices, with KFAC and EKFAC | `Operator` |
| Traces, diagonals and norms | `hutchinson_trace`, `xtrace`, `hutchinson_hessian_diag`, `xdiag`, `frobenius_norm` |
| Spectra and solves | `lanczos`, `spectral_density`, `log_determinant`, `conjugate_gradient`, `minres` |
| The error of an approximation, and its cause | `compare`, `Reference`, `attribute`, `study` |
| Posteriors and evidence; influence scores | `Laplace`; `influence` |
"""

from . import _native, influence
from ._arrays import Array
from ._attribution import Module, ResidualSplit, attribute
from ._checkpoint import Checkpoint, Draws, InverseError, Inverses, LayerSummary, Rung, Summary
from ._compare import (
    Attribution,
    BlockError,
    CompareOptions,
    Comparison,
    Extremes,
    Measurement,
    Metric,
    NegativeCurvature,
    NewtonStep,
    Pair,
    Reference,
    TopEigenpairs,
    compare,
)
from ._estimate import (
    Budget,
    Estimate,
    LanczosOptions,
    QuadratureOptions,
    Solution,
    SolveOptions,
    SpectralDensity,
    conjugate_gradient,
    extreme_eigenvalues,
    frobenius_norm,
    hutchinson_hessian_diag,
    hutchinson_trace,
    hutchpp_trace,
    lanczos,
    log_determinant,
    minres,
    spectral_density,
    xdiag,
    xtrace,
)
from ._laplace import Divergence, Hyperparameters, Laplace, Marginals, Predictive, Scores
from ._operator import Eigenpairs, KroneckerFactors, KroneckerOptions, Matrix, Operator
from ._problem import GgnFactors, Point, Problem
from ._progress import Progress, progress
from ._study import Cost, LeftOut, Study, StudyResults, Training, study

__version__: str = _native.version
__all__ = [
    "Array",
    "Attribution",
    "BlockError",
    "Budget",
    "Checkpoint",
    "CompareOptions",
    "Comparison",
    "Cost",
    "Divergence",
    "Draws",
    "Eigenpairs",
    "Estimate",
    "Extremes",
    "GgnFactors",
    "Hyperparameters",
    "InverseError",
    "Inverses",
    "KroneckerFactors",
    "KroneckerOptions",
    "LanczosOptions",
    "Laplace",
    "LayerSummary",
    "LeftOut",
    "Marginals",
    "Matrix",
    "Measurement",
    "Metric",
    "Module",
    "NegativeCurvature",
    "NewtonStep",
    "Operator",
    "Pair",
    "Point",
    "Predictive",
    "Problem",
    "Progress",
    "QuadratureOptions",
    "Reference",
    "ResidualSplit",
    "Rung",
    "Scores",
    "Solution",
    "SolveOptions",
    "SpectralDensity",
    "Study",
    "StudyResults",
    "Summary",
    "TopEigenpairs",
    "Training",
    "attribute",
    "compare",
    "conjugate_gradient",
    "extreme_eigenvalues",
    "frobenius_norm",
    "hutchinson_hessian_diag",
    "hutchinson_trace",
    "hutchpp_trace",
    "influence",
    "lanczos",
    "log_determinant",
    "minres",
    "progress",
    "spectral_density",
    "study",
    "xdiag",
    "xtrace",
]


def __getattr__(name: str) -> type:
    """`GPRegressor` and `GPClassifier` import scikit-learn, which nothing else needs."""
    if name not in ("GPRegressor", "GPClassifier"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _gp

    estimator: type = getattr(_gp, name)
    return estimator

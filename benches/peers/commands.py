"""Short JAX scripts for the core of each command, as whole processes. They draw no figures and write no report.

commands.py study|gp FOLDER
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Case, Workload


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def study(folder: Path) -> list[float]:
    from jax_models import perceptron
    from jax_networks import compare
    from safetensors.numpy import load_file

    (x, y), arrays = read(folder / "data.csv"), load_file(folder / "net.safetensors")
    params = [arrays[f"{layer}.{kind}"] for layer in range(0, len(arrays), 2) for kind in ["weight", "bias"]]
    return compare(perceptron, params, x, y.astype(int)).call()


def gp(folder: Path) -> list[float]:
    """L-BFGS from k-means points, with curvlab's rule for stopping: under 1e-4 nats a row in ten iterations."""
    import jax
    from jax.flatten_util import ravel_pytree
    from jax_processes import Params, condition, predict, rbf, sgpr
    from scipy.cluster.vq import kmeans2
    from scipy.optimize import minimize

    (x, y), (x_new, y_new) = read(folder / "data.csv"), read(folder / "new.csv")
    z = kmeans2(x, int(np.load(folder / "inducing.npy")[0]), minit="++", rng=0)[0]
    start, unravel = ravel_pytree(Params([(np.log(x.std(0)), np.log(y.var()))], np.log(0.1 * y.var()), z))
    loss = jax.jit(jax.value_and_grad(lambda flat, x, y: -sgpr([rbf], unravel(flat), x, y - y.mean()) / len(y)))
    trace: list[float] = []

    def stop_when_flat(intermediate_result: Any) -> None:
        trace.append(intermediate_result.fun)
        if len(trace) > 10 and trace[-11] - trace[-1] < 1e-4:
            raise StopIteration

    fit = minimize(
        lambda flat: jax.device_get(loss(flat, x, y)), start, jac=True, method="L-BFGS-B", callback=stop_when_flat
    )
    mean, variance = jax.jit(lambda p, x, y, new: predict([rbf], p, condition([rbf], p, x, y), new))(
        unravel(fit.x), x, y - y.mean(), x_new
    )
    mean = np.asarray(mean) + y.mean()
    np.savetxt(folder / "predictions.csv", np.column_stack([mean, variance]), delimiter=",")
    return [float(np.sqrt(np.mean((mean - y_new) ** 2)))]


def cases(w: Workload) -> Iterator[Case]:
    if w.job == "command":
        command = [sys.executable, __file__, w.family, str(w.folder)]
        # Two fits from different starts can agree only in their quality.
        tolerance = 0.03 if w.family == "gp" else 1e-6
        yield Case("JAX, SciPy", lambda: subprocess.check_output(command), json.loads, tolerance)


if __name__ == "__main__":
    print(json.dumps({"study": study, "gp": gp}[sys.argv[1]](Path(sys.argv[2]))))

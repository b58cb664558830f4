"""Times curvlab's Python package against its peers on real models, in f32. Arguments choose models.

The sides take turns on each workload, so that they meet the same machine. It needs a release build: `pip install .`.
"""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import in_jax
import in_torch
import numpy as np
import torch
from networks import SUBJECTS

import curvlab

ROUNDS = 3
TOLERANCE = 1e-2
"""In relative norm. Rounding moves a few units across their kinks, and a wrong formula would be off by far more."""


def flat(peer: str, arrays: Sequence[Any]) -> torch.Tensor:
    """A peer's result in the order of curvlab's."""
    tensors = [array.detach() if peer == "PyTorch" else torch.tensor(np.asarray(array)) for array in arrays]
    return torch.cat([(t.permute(3, 2, 0, 1) if peer == "JAX" and t.ndim == 4 else t).flatten() for t in tensors])


def seconds(call: Callable[[], Any]) -> float:
    # The other side's threads spin for a while before they sleep.
    time.sleep(0.05)
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(name: str) -> list[float]:
    """Prints a row for each job, and gives the ratios."""
    torch.manual_seed(0)
    subject = SUBJECTS[name]()
    problem = curvlab.Problem(
        subject.model, torch.nn.CrossEntropyLoss(), (subject.inputs, subject.targets), class_axis=-1
    )
    here, v = problem.at(), torch.randn(problem.dim)
    # A new matrix keeps nothing from the call before.
    own = {"grad": here.gradient, "hvp": lambda: here.hessian() @ v, "ggnvp": lambda: here.ggn() @ v}
    peers: dict[str, Any] = {
        "PyTorch": in_torch.calls(subject, problem.split(v)),
        "JAX": in_jax.calls(name, subject, problem.split(v)),
    }
    ratios = []
    for job, call in own.items():
        forms, expected = [(peer, form) for peer, jobs in peers.items() for form in jobs.get(job, [])], call()
        for peer, form in forms:
            error = float(torch.dist(flat(peer, form()), expected) / expected.norm())
            if not error <= TOLERANCE:
                raise SystemExit(f"{name}/{job}: {peer} differs by {error:.1e}")
        rounds = [[seconds(side) for _, side in [("curvlab", call), *forms]] for _ in range(ROUNDS)]
        ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
        best = {
            peer: min((t for (who, _), t in zip(forms, theirs, strict=True) if who == peer), default=None)
            for peer in peers
        }
        cells = [f"{t:.3g}" if t else "" for t in [*best.values(), ours]]
        ratios.append(min(theirs) / ours)
        print(f"| `{name}/{job}` | {' | '.join(cells)} | {ratios[-1]:.2f} |", flush=True)
    return ratios


if __name__ == "__main__":
    print("| Workload | PyTorch, s | JAX, s | curvlab, s | Ratio |\n| --- | --- | --- | --- | --- |")
    found = [ratio for name in sys.argv[1:] or SUBJECTS for ratio in compare(name)]
    print(f"\nGeometric mean over {len(found)}: {statistics.geometric_mean(found):.2f}.")

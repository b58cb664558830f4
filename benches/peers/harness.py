"""What the peers' scripts share: curvlab's saved inputs, the timer, and the folding of results."""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

JITTER = 1e-6
NOISE = 0.1
PROBES = 32
SLOTS = 4093
TOLERANCE = 1e-9
PERCEPTRONS = ("tiny", "digits", "wide", "classes", "odd")


class Workload:
    """`family_size/job`, with the inputs that curvlab's side saved for it."""

    def __init__(self, name: str, folder: Path) -> None:
        group, self.job = name.split("/")
        self.name, self.family, self.folder = name, group.split("_")[0], folder / name

    def __getitem__(self, name: str) -> np.ndarray:
        return np.load(self.folder / f"{name}.npy")

    def parameters(self) -> list[np.ndarray]:
        return [np.load(path) for path in sorted(self.folder.glob("parameter*.npy"))]

    def targets(self) -> np.ndarray:
        """Class indices if the loss is softmax, and otherwise a column of values."""
        y = self["y"]
        return y.astype(int) if y.ndim == 1 else y


@dataclass
class Case:
    """One way to do a workload. `call` is timed; `numbers` puts its result in curvlab's conventions, untimed."""

    peer: str
    call: Callable[[], Any]
    numbers: Callable[[Any], Iterable[Any]]
    tolerance: float = TOLERANCE
    # The result is one score, which curvlab must reach to within the tolerance, and may pass.
    is_score: bool = False


def fold(array: Any) -> list[float]:
    """Adds entry i to slot i mod SLOTS, as curvlab's side does."""
    flat = np.asarray(array).ravel()
    whole = flat.size - flat.size % SLOTS
    slots = flat[:whole].reshape(-1, SLOTS).sum(0)
    slots[: flat.size - whole] += flat[whole:]
    return slots[: flat.size].tolist()


def median_seconds(call: Callable[[], Any]) -> float:
    """Over half a second and 50 calls, or 1.5 seconds and 3 calls, or 5 seconds."""
    times: list[float] = []
    total = 0.0
    while not any(total >= seconds and len(times) >= calls for seconds, calls in [(0.5, 50), (1.5, 3), (5, 1)]):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return statistics.median(times)


def serve(*sources: Callable[[Workload], Iterable[Case]]) -> None:
    """Prints one line of JSON for each case of each workload on the command line."""
    parser = argparse.ArgumentParser()
    parser.add_argument("inputs", type=Path)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--check", action="store_true", help="make one call, and time nothing")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        for case in (case for source in sources for case in source(Workload(name, arguments.inputs))):
            start = time.perf_counter()
            result = case.call()
            row = {"workload": name, "peer": case.peer, "first_s": time.perf_counter() - start}
            row |= {"numbers": [fold(array) for array in case.numbers(result)], "tolerance": case.tolerance}
            row["is_score"] = case.is_score
            del result
            row["warm_s"] = None if arguments.check else median_seconds(case.call)
            print(json.dumps(row), flush=True)

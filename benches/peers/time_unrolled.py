"""Times the ODE in JAX with every step unrolled, until one takes over a minute to compile."""

import os
import sys
import threading
from collections.abc import Iterator
from functools import partial

from harness import Case, Workload, serve
from jax_objectives import pendulums
from jitted import derivative


def give_up(name: str) -> None:
    print(f"{name}: unrolled JAX did not compile in a minute; it and later ones use scan alone", file=sys.stderr)
    os._exit(0)  # A compilation cannot be interrupted.


def cases(w: Workload) -> Iterator[Case]:
    if w.family == "ode":
        steps = int(w["steps"][0])
        case = derivative(w.job, partial(pendulums, steps=steps, unroll=steps), w.parameters(), peer="JAX, unrolled")
        timer = threading.Timer(60, give_up, [w.name])
        timer.start()
        case.call()
        timer.cancel()
        yield case


if __name__ == "__main__":
    serve(cases)

"""The goals, and the Markdown tables that set the measurements against them."""

import math
import os
import platform
import re
import statistics
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Results = dict[str, dict[str, Any]]

NETWORKS = ["tiny", "digits", "wide"]
PRODUCT_GOALS = {"hvp": 1.5, "ggnvp": 1.5, "hutchinson": 1.5}
DENSE_GOALS = {"jacobians": 1.2, "ggn": 8, "hessian": 8}
FACTOR_GOALS = {"kfac": 3, "ggn_diagonal": 2, "hessian_diagonal": 5}
GROUP_GOALS: dict[str, dict[str, float]] = {
    "tiny": {"grad": 2, **PRODUCT_GOALS, **DENSE_GOALS, "ggn": 2, **FACTOR_GOALS},
    "digits": {"grad": 1.5, **PRODUCT_GOALS, **DENSE_GOALS, **FACTOR_GOALS},
    "wide": {"grad": 1.1, **dict.fromkeys(PRODUCT_GOALS, 1.2), **FACTOR_GOALS},
    "svgp_tiny": {"grad": 2},
    "svgp": {"grad": 2},
    "sgpr": {"grad": 3},
    "exact": {"grad": 2},
}
# The fastest peer's time ÷ curvlab's.
GOALS = {f"{group}/{job}": goal for group, jobs in GROUP_GOALS.items() for job, goal in jobs.items()}
MEAN_GOAL = 3
FIT_GOAL = 3
SUMS_OVER_ROWS = [f"digits/{job}" for job in GROUP_GOALS["digits"] if job != "jacobians"]
SUMS_OVER_ROWS += ["wide/grad", "wide/hvp", "wide/ggn_diagonal", "svgp/grad", "sgpr/grad"]


def has_peer(name: str) -> bool:
    return not name.endswith("/further_hvp")


def has_goal(name: str) -> bool:
    return name in GOALS or not has_peer(name)


def is_small(name: str) -> bool:
    return name in GOALS and "tiny" in name


def milliseconds(seconds: float) -> str:
    return f"{float(f'{seconds * 1e3:.3g}'):g}"


def megabytes(count: float | None) -> str:
    return "not measured" if count is None else f"{count / 1e6:.0f}"


def verdict(met: bool) -> str:
    return "" if met else "**missed**"


def table(title: str, header: list[str], rows: Iterable[list[str]], footer: str = "") -> Iterator[str]:
    """A section, unless it has no rows."""
    if body := list(rows):
        text = "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])
        yield f"### {title}\n\n{text}\n\n{footer}".rstrip()


def having(results: Results, part: str) -> Iterator[tuple[str, Any]]:
    return ((name, result[part]) for name, result in results.items() if result.get(part))


def ratios(title: str, results: Results, mean_goal: float | None) -> Iterator[str]:
    rows, found = [], []
    for name, peers in having(results, "peers"):
        best, ours = min(peers, key=lambda peer: peer["warm_s"]), results[name]["seconds"]
        found.append(ratio := best["warm_s"] / ours)
        goal = GOALS.get(name, FIT_GOAL if name.endswith("/fit") else 1)
        times = [milliseconds(best["warm_s"]), milliseconds(ours), f"{ratio:.2f}", f"{goal:g}"]
        rows.append([f"`{name}`", best["peer"], *times, "**loss**" if ratio < 1 else verdict(ratio >= goal)])
    if found:
        aim = f" (goal {mean_goal})" if mean_goal else ""
        footer = f"Geometric mean over {len(found)}: **{statistics.geometric_mean(found):.2f}**{aim}. "
        footer += f"Losses: {sum(ratio < 1 for ratio in found)}."
        yield from table(
            title, ["Workload", "Fastest peer", "Peer, ms", "curvlab, ms", "Ratio", "Goal", ""], rows, footer
        )


def first_calls(results: Results) -> Iterator[list[str]]:
    for name, extra in having(results, "first_extra_s"):
        jax = [peer["first_s"] - peer["warm_s"] for peer in results[name].get("peers", []) if peer["peer"] == "JAX"]
        yield [f"`{name}`", milliseconds(extra), milliseconds(min(jax)) if jax else "", verdict(extra <= 0.005)]


def products(results: Results) -> Iterator[list[str]]:
    seconds = dict(having(results, "seconds"))
    for net in NETWORKS:
        grad, hvp, further = (seconds.get(f"{net}/{job}") for job in ["grad", "hvp", "further_hvp"])
        if grad and hvp and further:
            yield [
                f"`{net}`",
                f"{hvp / grad:.2f}",
                f"{further / hvp:.2f}",
                verdict(hvp <= 2.5 * grad and further < hvp),
            ]


def dense_memory(results: Results) -> Iterator[list[str]]:
    for name, run in having(results, "curvlab"):
        if name in GOALS and name.endswith(("/hessian", "/ggn")) and run["peak_bytes"]:
            sizes = [run["result_bytes"], run["peak_bytes"], 1.5 * run["result_bytes"] + 100e6]
            yield [f"`{name}`", *map(megabytes, sizes), verdict(sizes[1] <= sizes[2])]


def more_rows(results: Results) -> Iterator[list[str]]:
    for name, (usual, tenfold) in having(results, "rows"):
        growth = tenfold["warm_s"] / usual["warm_s"]
        sizes = [usual["working_bytes"], tenfold["working_bytes"], tenfold["budget_bytes"]]
        yield [
            f"`{name}`",
            f"{growth:.1f}",
            *map(megabytes, sizes),
            verdict(growth <= 11 and (sizes[1] or 0) <= sizes[2]),
        ]


def report(results: Results) -> str:
    others = {name: result for name, result in results.items() if name not in GOALS}
    memory = ["Working MB", "Working MB at 10×", "Budget, MB"]
    sections = [
        ratios("Workloads with goals", {name: results[name] for name in GOALS if name in results}, MEAN_GOAL),
        ratios("Other workloads", others, None),
        table(
            "First call minus a warm one", ["Workload", "curvlab, ms (goal ≤ 5)", "JAX, ms", ""], first_calls(results)
        ),
        table("Products", ["Network", "hvp ÷ grad (goal ≤ 2.5)", "Further ÷ first (goal < 1)", ""], products(results)),
        table(
            "Dense matrices", ["Workload", "Matrix, MB", "Process's peak, MB", "Goal, MB", ""], dense_memory(results)
        ),
        table("Ten times the rows", ["Workload", "Time, × (goal ≤ 11)", *memory, ""], more_rows(results)),
    ]
    return "\n\n".join(text for section in sections for text in section)


def setting(python: Path, profile: str, reused: list[str]) -> str:
    """The hardware and the versions."""
    packages = ["jax", "torch", "curvlinops-for-pytorch", "backpack-for-pytorch", "gpytorch", "scipy"]
    script = f"from importlib.metadata import version; print(*(p + ' ' + version(p) for p in {packages}), sep=', ')"
    commands = [["rustc", "--version"], [str(python), "--version"], [str(python), "-c", script]]
    versions = ", ".join(subprocess.check_output(command, text=True).strip() for command in commands)
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    machine = f"{cores} cores of {model[1] if model else platform.machine()}, {platform.system()}"
    earlier = f" From earlier runs: {', '.join(reused)}." if reused else ""
    return f"Measured on {machine}, in cargo's `{profile}` profile, with {versions}.{earlier}"


def relative_error(ours: list[float], theirs: list[float]) -> float:
    return math.dist(ours, theirs) / (math.hypot(*theirs) or 1) if len(ours) == len(theirs) else math.inf


def disagreements(results: Results) -> Iterator[str]:
    """Each workload that no peer checked, and each peer whose numbers differ from curvlab's."""
    for name in filter(has_peer, results):
        if not results[name].get("peers"):
            yield f"UNCHECKED {name}: no peer has run it"
        for peer in results[name].get("peers", []):
            ours, theirs = results[name]["curvlab"]["numbers"], peer["numbers"]
            if peer.get("is_score"):
                if ours[0][0] < theirs[0][0] - peer["tolerance"]:
                    yield f"WORSE {name}: the score is {ours[0][0]:.4f}, against {peer['peer']}'s {theirs[0][0]:.4f}"
                continue
            errors = list(map(relative_error, ours, theirs)) if len(ours) == len(theirs) else [math.inf]
            if not all(error <= peer["tolerance"] for error in errors):
                found = ", ".join(f"{error:.1e}" for error in errors)
                yield f"DIFFERENT {name}: relative errors {found} against {peer['peer']}, limit {peer['tolerance']:g}"

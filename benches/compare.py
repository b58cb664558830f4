#!/usr/bin/env python3
"""Runs curvlab's benchmark and its peers on the same inputs, checks their numbers, and prints the ratios."""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tables

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "benches" / "peers"
FOLDER = ROOT / "target" / "compare"
SCRIPTS = ["time_jax.py", "time_torch.py", "time_unrolled.py"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions for whole names, such as digits/.* or .*/hvp")
    parser.add_argument("--set", choices=["goals", "others"], help="only the 31 workloads with goals, or the others")
    parser.add_argument("--python", type=Path, help="an interpreter that has the peers [default: set one up]")
    parser.add_argument("--profile", default="bench", help="cargo's profile [default: bench]")
    parser.add_argument("--check", action="store_true", help="compare the numbers, and time nothing")
    parser.add_argument(
        "--reuse",
        choices=["peers", "curvlab", "limits"],
        action="append",
        default=[],
        help="take this part from earlier runs; limits are the first calls and ten times the rows",
    )
    return parser.parse_args()


def lines(*command: Any, **options: Any) -> Iterator[str]:
    """A command's output, as it comes. Its failure ends the run."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True, **options) as process:
        yield from process.stdout or []
    if process.returncode:
        sys.exit(f"{command[0]} ended with status {process.returncode}")


def show(*command: Any, **options: Any) -> None:
    """Runs a command with its output as progress, since standard output is for the tables."""
    for line in lines(*command, **options):
        print(line, end="", file=sys.stderr)


def set_up_peers() -> Path:
    prefix, requirements = FOLDER / "python", PEERS / "requirements.txt"
    python = prefix / "bin" / "python"
    if not python.exists():
        if sys.version_info >= (3, 12):
            show(sys.executable, "-m", "venv", prefix)
        elif shutil.which("micromamba"):
            show("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", "python=3.13", "pip")
        else:
            sys.exit("the peers need Python 3.12 or later: run this script with one, or install micromamba")
    show(python, "-m", "pip", "install", "--quiet", "--requirement", requirements)
    return python


def build(profile: str) -> str:
    command = ["cargo", "bench", "--bench", "workloads", "--no-run", "--message-format=json-render-diagnostics"]
    messages = [json.loads(line) for line in lines(*command, "--profile", profile, cwd=ROOT)]
    return next(m["executable"] for m in messages if m.get("executable") and m["target"]["name"] == "workloads")


def choose(binary: str, arguments: argparse.Namespace) -> list[str]:
    names = [line.split(":")[0] for line in lines(binary, "--list") if "/" in line]
    names = [name for name in names if any(re.fullmatch(p, name) for p in arguments.patterns or [".*"])]
    names = [name for name in names if arguments.set in (None, "goals" if tables.has_goal(name) else "others")]
    return names or sys.exit("no workload matches; `cargo bench --bench workloads -- --list` names them")


class Store:
    """Each part of each workload's latest measurements, as a file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, name: str, part: str, value: Any) -> None:
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / name / f"{part}.json").write_text(json.dumps(value))

    def get(self, name: str) -> dict[str, Any]:
        return {path.stem: json.loads(path.read_text()) for path in (self.folder / name).glob("*.json")}


def probe(binary: str, name: str, *options: Any) -> dict[str, Any]:
    return json.loads("".join(lines(binary, "--probe", name, *options)))


def run_once(binary: str, names: list[str], store: Store) -> None:
    """Saves each workload's inputs for the peers, and keeps its numbers."""
    for name in names:
        print(f"{name}: curvlab", file=sys.stderr)
        inputs = FOLDER / "inputs" / name
        shutil.rmtree(inputs, ignore_errors=True)
        inputs.mkdir(parents=True)
        store.put(name, "curvlab", probe(binary, name, "--save", inputs))


def run_criterion(binary: str, names: list[str], store: Store) -> None:
    home = FOLDER / "criterion"
    show(binary, "--bench", "--quiet", f"^({'|'.join(names)})$", env=os.environ | {"CRITERION_HOME": str(home)})
    for name in names:
        estimates = json.loads((home / name / "new" / "estimates.json").read_text())
        store.put(name, "seconds", estimates["median"]["point_estimate"] / 1e9)


def run_limits(binary: str, names: list[str], store: Store) -> None:
    for name in filter(tables.is_small, names):
        runs = [probe(binary, name, "--seconds", 0.02) for _ in range(5)]
        store.put(name, "first_extra_s", statistics.median(run["first_s"] - run["warm_s"] for run in runs))
    for name in (name for name in names if name in tables.SUMS_OVER_ROWS):
        print(f"{name}: ten times the rows", file=sys.stderr)
        store.put(name, "rows", [probe(binary, name, "--seconds", 0.5, "--row-factor", factor) for factor in (1, 10)])


def run_peers(python: Path, names: list[str], store: Store, options: list[str]) -> None:
    rows: dict[str, list[Any]] = {name: [] for name in names if tables.has_peer(name)}
    for script in SCRIPTS:
        for row in map(json.loads, lines(python, PEERS / script, *options, FOLDER / "inputs", *rows)):
            timing = f", {tables.milliseconds(row['warm_s'])} ms" if row["warm_s"] else ""
            print(f"{row['workload']}: {row['peer']}{timing}", file=sys.stderr)
            rows[row["workload"]].append(row)
    for name, found in rows.items():
        store.put(name, "peers", found)


def main() -> None:
    arguments = parse()
    python = arguments.python or set_up_peers()
    binary = build(arguments.profile)
    names = choose(binary, arguments)
    store = Store(FOLDER / ("checked" if arguments.check else "timed"))
    if "curvlab" not in arguments.reuse:
        run_once(binary, names, store)
        if not arguments.check:
            run_criterion(binary, names, store)
    if "peers" not in arguments.reuse:
        run_peers(python, names, store, ["--check"] if arguments.check else [])
    if "limits" not in arguments.reuse and not arguments.check:
        run_limits(binary, names, store)

    results = {name: store.get(name) for name in names}
    if not arguments.check:
        print(tables.report(results), tables.setting(python, arguments.profile, arguments.reuse), sep="\n\n")
    faults = list(tables.disagreements(results))
    print(*faults or ["\nEvery peer computed the same numbers as curvlab."], sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()

"""The package in its process: threads, signals, progress, imports and the program."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from support import perceptron, randn, relative
from torch import nn

import curvlab

ENDLESS = 10**9


@pytest.fixture(autouse=True)
def hears_ctrl_c():
    """A process that a shell starts in the background ignores it."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture(scope="module")
def hessian():
    return curvlab.Problem(perceptron(8, 32, 4), nn.MSELoss(), [(randn(100, 8), randn(100, 4))] * 2).at().hessian()


def test_ctrl_c_from_a_running_thread_stops_a_call_and_leaves_the_objects_usable(hessian):
    v, started = randn(hessian.dim), threading.Event()
    before = hessian @ v
    # This thread runs Python during the call, so the call does not hold the GIL.
    threading.Thread(target=lambda: started.wait() and signal.raise_signal(signal.SIGINT), daemon=True).start()
    with pytest.raises(KeyboardInterrupt), curvlab.progress(lambda _: started.set()):
        curvlab.hutchinson_trace(hessian, ENDLESS)
    assert torch.equal(hessian @ v, before)


def test_ctrl_c_in_a_loader_leaves_the_operator_usable():
    class Loader:
        interrupts = False

        def __iter__(self):
            yield from batches[:1]
            if self.interrupts:
                signal.raise_signal(signal.SIGINT)
            yield from batches[1:]

    model, batches, loader = perceptron(2, 3, 1), [(randn(3, 2), randn(3, 1)) for _ in range(2)], Loader()
    streamed, kept = (
        curvlab.Problem(model, nn.MSELoss(), data, keep_bytes=n).at().ggn() for data, n in [(loader, 0), (batches, 999)]
    )
    loader.interrupts = True
    with pytest.raises(KeyboardInterrupt):
        streamed.to_dense()
    loader.interrupts = False
    assert relative(streamed.to_dense(), kept.to_dense()) < 1e-14


def test_progress_has_the_time_left(hessian):
    seen = []

    def listener(now):
        seen.extend([now] if (now.fraction or 0) > 100 * len(seen) / ENDLESS else [])
        if len(seen) == 4:
            raise TimeoutError

    with pytest.raises(TimeoutError), curvlab.progress(listener):
        curvlab.hutchinson_trace(hessian, ENDLESS)
    assert 0 < seen[0].fraction < seen[-1].fraction < 1
    assert seen[-1].seconds_left > seen[-1].seconds and "hutchinson_trace" in str(seen[-1]) and "left" in str(seen[-1])


@pytest.mark.parametrize(("terminal", "end"), [(True, " \r"), (False, "\n")])
def test_a_long_call_prints_its_progress(terminal, end, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    slow = curvlab.Operator.from_fn(2, lambda v: time.sleep(1.1) or v)
    curvlab.hutchinson_trace(slow, 3 - terminal)
    printed = capsys.readouterr().err
    assert "curvlab hutchinson_trace: " in printed and printed.endswith(end)


def test_calls_nest_and_run_in_several_threads(hessian):
    vectors, found = randn(4, hessian.dim), {}
    nested = curvlab.Operator.from_fn(hessian.dim, lambda v: hessian @ v)
    threads = [threading.Thread(target=lambda n=n: found.update({n: nested @ vectors[n]})) for n in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    np.testing.assert_array_equal(torch.stack([found[n] for n in range(4)]), vectors @ hessian)


def python(*words):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, encoding="utf-8", check=False)


def test_the_package_needs_no_torch():
    script = (
        "import sys; sys.modules['torch'] = None; import curvlab; print(curvlab.lanczos([[2, 0], [0, 3]], 1).values)"
    )
    assert python("-c", script).stdout == "[3.]\n"


def test_the_program(tmp_path):
    assert python("-m", "curvlab", "--version").stdout == f"curvlab {curvlab.__version__}\n"
    assert python("-m", "curvlab", "--hidden", 2, "--epochs", 5, "--out", tmp_path).returncode == 0
    assert "curvlab --hidden 2 " in (tmp_path / "report.html").read_text(encoding="utf-8")
    failed = python("-m", "curvlab", "study", tmp_path / "missing.csv", "--target", "y", "--out", tmp_path)
    assert failed.returncode == 1 and "missing.csv" in failed.stderr


def test_every_public_name_has_a_docstring():
    public = [getattr(curvlab, name) for name in curvlab.__all__]
    own = [item for item in public if getattr(item, "__module__", "").startswith("curvlab")]
    members = [item for cls in own if isinstance(cls, type) for name, item in vars(cls).items() if name[0] != "_"]
    assert len(own) > 40 and not [item for item in own + members if callable(item) and not item.__doc__]

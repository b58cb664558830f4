"""How a long call shows that it is getting on."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Literal

from ._record import Figure


class Progress(Figure):
    """How far a call is. The fraction and the time left are those of its present task."""

    call: str
    seconds: float
    """Since the call began."""
    task: str | None = None
    fraction: float | None = None
    seconds_left: float | None = None

    def __format__(self, spec: str) -> str:
        line = f"{self.call}: {_duration(self.seconds)}"
        if self.task is not None:
            line += f", {self.task} {self.fraction:.0%}"
        return line if self.seconds_left is None else f"{line}, about {_duration(self.seconds_left)} left"


_listener: ContextVar[Callable[[Progress], object] | Literal["print"] | None] = ContextVar("progress", default="print")


@contextlib.contextmanager
def progress(listener: Callable[[Progress], object] | None) -> Iterator[None]:
    """Within this block, long calls report to `listener` ten times a second and print nothing. `None` is silence.

    An exception from the listener stops the call, as Ctrl-C does.
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 100
        else f"{seconds / 60:.0f} min"
        if seconds < 6000
        else f"{seconds / 3600:.1f} h"
    )


class Meter:
    """The progress of one call. On a terminal or in a notebook it is one line, and in a log a line now and then."""

    def __init__(self, call: str) -> None:
        self.call, self.start, self.listener = call, time.monotonic(), _listener.get()
        self.rewrites = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self.due, self.width = 1.0 if self.rewrites else 2.0, 0

    def update(self, state: tuple[str, float, float | None] | None) -> None:
        """Takes the present task's name, its fraction and its seconds left."""
        seconds, (task, fraction, left) = time.monotonic() - self.start, state or (None, None, None)
        now = Progress(call=self.call, seconds=seconds, task=task, fraction=fraction, seconds_left=left)
        if callable(self.listener):
            self.listener(now)
        elif self.listener == "print" and seconds >= self.due:
            line = f"curvlab {now}"
            if self.rewrites:
                self.due, self.width = seconds + 0.5, max(self.width, len(line))
                _write("\r" + line.ljust(self.width))
            else:
                self.due = seconds + min(seconds, 60)
                _write(line + "\n")

    def close(self) -> None:
        """Clears the line."""
        if self.width:
            _write("\r" + " " * self.width + "\r")


def _write(text: str) -> None:
    # A closed stream is no reason to lose the result.
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(text)
        sys.stderr.flush()

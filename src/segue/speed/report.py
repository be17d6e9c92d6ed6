"""`segue report` on an hour at 50 Hz: its time, its memory and its page."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from segue.control.executor import Executor
from segue.core.policy import Request
from segue.core.spec import ActionSpace, Rows, Spec
from segue.speed.measure import Measurement

HZ = 50
PATIENCE_S = 1800


class Wobble:
    """Each chunk is a little off, so that there are seams to find."""

    def __init__(self, horizon: int, dim: int) -> None:
        self.spec = Spec(HZ, horizon, ActionSpace(dim, "position"))

    def predict(self, request: Request) -> Rows:
        seconds = (request.tick + np.arange(self.spec.horizon)[:, None]) / HZ
        rates = np.linspace(0.3, 2, self.spec.actions.dim)
        return (np.sin(seconds * rates) + 0.01 * request.noise((1, len(rates)))).astype(np.float32)


def record(path: Path, steps: int, horizon: int, dim: int) -> None:
    """Now and then an answer comes too late, and the robot holds."""
    delays = itertools.cycle([*[5, 8, 6, 9] * 100, horizon + 10])
    with Executor(Wobble(horizon, dim), simulate_delay=delays, record=path) as executor:
        state = np.zeros(dim)
        for _ in range(steps):
            state = executor.step({"state": state, "prompt": "fold the shirt"})


def report(trace: Path) -> tuple[float, float]:
    """The seconds and peak megabytes of the whole command, start-up included."""
    page = trace.with_suffix(".html")
    command = [sys.executable, "-m", "segue", "report", str(trace), "--out", str(page)]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if time.perf_counter() - start > PATIENCE_S:
                process.kill()
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        if status := process.poll():
            raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start, peak / 1e6


def run() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as folder:
        record(trace := Path(folder, "hour.mcap"), 3600 * HZ, horizon=50, dim=14)
        seconds, megabytes = report(trace)
        page = trace.with_suffix(".html")
        size = f"a trace of {trace.stat().st_size / 1e6:.0f} MB"
        yield Measurement("report of an hour at 50 Hz, 14 joints", seconds, "s", note=size)
        yield Measurement("its peak memory", megabytes, "MB")
        yield Measurement("its page", page.stat().st_size / 1e6, "MB")

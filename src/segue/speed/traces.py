"""Traces of up to ten million ticks: writing and reading beside the MCAP library, and reports.

The longest needs 6 GB in the temporary folder.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from segue.control.messages import TOPICS, Answered, Asked, Header, Tick
from segue.control.recording import TraceWriter
from segue.control.trace import read_trace
from segue.core.spec import ActionSpace, Spec
from segue.speed.measure import Measurement, race, speedup
from segue.speed.report import HZ, report


def messages(steps: int, horizon: int, dim: int) -> Iterator[tuple[float, Asked | Answered | Tick]]:
    """What an executor records when it asks every third of the horizon, without running one."""
    every = horizon // 3
    wave = np.sin(np.arange(997)[:, None] / HZ * np.linspace(0.3, 2, dim), dtype="f4").tolist()
    for step in range(steps):
        (chunk, row), action = divmod(step, every), wave[step % len(wave)]
        if not row:
            yield step / HZ, Asked(chunk, step, step, 0, [1.0] * every, 1.0)
            yield step / HZ, Answered(chunk, step, "merged", 0, 1.0, {}, 0, [], wave[:horizon])
        yield step / HZ, Tick(step, step, action, chunk, row, {"state": action, "prompt": "fold"})


def write(path: Path, steps: int, horizon: int, dim: int) -> None:
    path.unlink(missing_ok=True)
    spec = Spec(HZ, horizon, ActionSpace(dim, "position"))
    writer = TraceWriter(path, Header(spec, "wave", "Replace", clock="virtual"))
    for time_s, message in messages(steps, horizon, dim):
        writer.write(time_s, message)
    writer.close()
    if writer.error:
        raise writer.error


def _plain_write(path: Path, steps: int, horizon: int, dim: int) -> None:
    writer = Writer(str(path), compression=CompressionType.NONE)
    writer.start()
    channels = {kind: writer.register_channel(topic, "json", 0) for kind, topic in TOPICS.items()}
    for time_s, message in messages(steps, horizon, dim):
        time_ns = round(time_s * 1e9)
        writer.add_message(channels[type(message)], time_ns, msgspec.json.encode(message), time_ns)
    writer.finish()


def _plain_read(path: Path) -> None:
    """The ticks alone, and none is kept."""
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        for _, _, message in reader.iter_messages(["/tick"], log_time_order=False):
            msgspec.json.decode(message.data)


def run() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as folder:
        trace, shape = Path(folder, "run.mcap"), (10_000, 24, 7)
        calls: dict[str, Callable[[], object]] = {
            "plain write": partial(_plain_write, Path(folder, "plain.mcap"), *shape),
            "write": partial(write, trace, *shape),
            "plain read": partial(_plain_read, trace),
            "read": partial(read_trace, trace),
        }
        times = race(calls, 8, 1)
        for job in ("write", "read"):
            name = f"{job} 10,000 ticks of 7 joints, against the mcap package with msgspec"
            yield speedup(name, times[f"plain {job}"], times[job])
        for steps in (100, 10**5, 10**6, 10**7):
            started = time.process_time()
            write(trace, steps, horizon=48, dim=2)
            size = f"a trace of {trace.stat().st_size / 1e6:,.2f} MB"
            name = f"{steps:,} ticks of 2 joints"
            yield Measurement(f"write {name}", time.process_time() - started, "s", note=size)
            seconds, megabytes = report(trace)
            yield Measurement(f"report {name}", seconds, "s", note=f"at most {megabytes:,.0f} MB")

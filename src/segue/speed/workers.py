"""A sweep on two workers against one, beside what two of this machine's cores can give."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from segue.bench.runner import run_cells
from segue.bench.sweep import episode_seeds, evaluate
from segue.loading import load
from segue.speed.measure import Measurement, race, summary
from segue.speed.sweep import default_sweep
from segue.tasks import make_task
from segue.workers import Workers
from segue.workers.child import Child

EPISODES = 256


def _seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _one_cell() -> None:
    evaluate(make_task("demo"), load("demo"), "rtc", 5, episode_seeds(0, EPISODES))


def _ceiling() -> Measurement:
    """Two processes that have started, and share nothing. Two hyperthreads give far below 2."""
    with closing(Child()) as child, ThreadPoolExecutor(1) as thread:

        def both() -> None:
            away = thread.submit(child.call, _one_cell)
            _one_cell()
            away.result(600)

        seconds = race({"one": _one_cell, "both": both}, rounds=3, calls=1)
    return summary("This machine: two cores against one", 2 * seconds["one"] / seconds["both"], "×")


def run() -> Iterator[Measurement]:
    """The second worker's start is counted, and so is the wait for the last cell."""
    jobs = default_sweep("demo", range(11), episode_seeds(0, 2 * EPISODES))
    two, one = (_seconds(partial(run_cells, jobs, Workers(count))) for count in (2, 1))
    note = f"{len(jobs)} cells of the demo in {two:.1f} s against {one:.1f} s"
    yield Measurement("Two workers against one", one / two, "×", note=note)
    yield _ceiling()

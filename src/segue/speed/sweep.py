"""The share of a sweep's time that is neither the simulator's nor the network's."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

from segue.bench.jobs import Job
from segue.bench.runner import run_cells
from segue.bench.sweep import episode_seeds
from segue.loading import load, policy_for
from segue.speed.measure import Measurement
from segue.tasks import make_task
from segue.workers import Workers

STRATEGIES = ("sync", "replace", "blend", "rtc")


def default_sweep(task: str, delays: Sequence[int], seeds: Sequence[int]) -> list[Job]:
    return [Job(task, policy_for(task), each, d, seeds) for d in delays for each in STRATEGIES]


def overhead(name: str, delays: Sequence[int], episodes: int, rounds: int) -> Measurement:
    """All counts against Segue but the task's `reset` and `step` and ONNX Runtime's `run`.

    That includes loading the policy and keeping the cells. Compiling the simulator is left out of
    the total, since it would flatter the share.
    """
    task, policy = make_task(name), load(policy_for(name))
    task.reset(range(episodes))
    task.step(np.zeros((episodes, policy.spec.actions.dim)))
    from onnxruntime import InferenceSession  # after `load`, which turns its telemetry off

    spent = dict.fromkeys(("simulator", "network"), 0.0)

    def timed(owner: type, method: str, part: str) -> Any:
        def wrapper(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = original(*arguments)
            spent[part] += time.perf_counter() - started
            return result

        original = getattr(owner, method)
        return patch.object(owner, method, wrapper)

    shares, total_s = [], 0.0
    with ExitStack() as stack:
        keep = Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(timed(InferenceSession, "run", "network"))
        for method in ("reset", "step"):
            stack.enter_context(timed(type(task), method, "simulator"))
        for seed in range(rounds):
            jobs = default_sweep(name, delays, episode_seeds(seed, episodes))
            before_s, started = sum(spent.values()), time.perf_counter()
            run_cells(jobs, Workers(1), keep)
            total_s += (seconds := time.perf_counter() - started)
            shares.append(100 * (1 - (sum(spent.values()) - before_s) / seconds))
    parts = ", ".join(f"{part} {seconds / total_s:.0%}" for part, seconds in spent.items())
    title = f"{name}, {len(jobs)} cells of {episodes} episodes: outside simulator and network"
    return Measurement(title, float(np.mean(shares)), "%", rounds, note=parts)


def run() -> Iterator[Measurement]:
    yield overhead("demo", (0, 5, 10), 256, rounds=2)
    yield overhead("demo", (0, 5, 10), 1024, rounds=1)
    yield overhead("pusht", (2,), 48, rounds=1)

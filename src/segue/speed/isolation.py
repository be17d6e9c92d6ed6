"""Tick lateness at 50 Hz while a policy spins in pure Python, isolated and not."""

import time
from collections.abc import Iterator

import numpy as np

from segue.control.executor import Executor
from segue.control.pacing import ticks
from segue.core.policy import Policy, Request
from segue.core.spec import ActionSpace, Rows, Spec
from segue.net import isolate
from segue.speed.measure import Measurement, summary
from segue.strategies import Blend

HZ, ROUNDS, TICKS = 50, 15, 100


class Spinner:
    """Holds the GIL for 90 ms of each 100."""

    spec = Spec(hz=HZ, horizon=50, actions=ActionSpace(7, "delta"))

    def predict(self, request: Request) -> Rows:
        until = time.perf_counter() + 0.09
        while time.perf_counter() < until:
            pass
        return np.zeros((50, 7))


def _lateness_ms(policy: Policy | None, count: int = TICKS) -> list[float]:
    """How long after its place on the grid each tick began. With no policy, the loop is idle."""
    observation, began = {"state": np.zeros(7)}, []
    with Executor(policy or Spinner(), Blend(every=5)) as executor:
        if policy:
            executor.step(observation)
        for _ in ticks(HZ, count + 1):
            began.append(time.monotonic())
            if policy:
                executor.step(observation)
    due, lateness = began[0] + 1 / HZ, []
    for moment in began[1:]:
        lateness.append(max(0.0, moment - due) * 1e3)
        due = (moment if moment - due > 1 / HZ else due) + 1 / HZ  # a missed period moves the grid
    return lateness


def run() -> Iterator[Measurement]:
    with isolate(f"{__name__}:Spinner") as isolated:
        rounds = np.array(
            [[_lateness_ms(each) for each in (None, isolated)] for _ in range(ROUNDS)]
        )
    idle, apart = rounds[:, 0].ravel(), rounds[:, 1].ravel()
    for name, late in (
        ("idle loop", idle),
        ("isolated", apart),
        ("same process", _lateness_ms(Spinner(), 300)),
    ):
        yield summary(f"p99 lateness, {name}", late, "ms", percentile=99)
    ratio = float(np.percentile(apart, 99) / np.percentile(idle, 99))
    yield Measurement(
        "p99 lateness, isolated over idle", ratio, "×", len(apart), note="lower is better"
    )

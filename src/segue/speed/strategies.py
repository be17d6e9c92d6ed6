"""The control thread's dearest step, the one that merges a chunk, for every strategy and size."""

import time
from collections.abc import Iterator

import numpy as np

from segue.control.executor import Executor
from segue.core.policy import Request
from segue.core.spec import ActionSpace, Rows, Spec
from segue.speed.measure import Measurement, summary
from segue.strategies import parse_strategy

STRATEGIES = ("sync:block=false", "replace", "blend", "ensemble", "ensemble:every=1", "bid", "rtc")
SIZES = ((8, 2), (50, 14), (500, 100))
DELAY = 2


class TwoRoutes:
    """Its chunks take turns at two routes, so the rate limit has a gap to close at each seam."""

    def __init__(self, horizon: int, dim: int) -> None:
        actions = ActionSpace(dim, "position", low=-2, high=2, max_step=0.05)
        self.spec, self.asked = Spec(50, horizon, actions, inpaints=True), set[int]()

    def predict(self, request: Request) -> Rows:
        self.asked.add(request.tick)
        ticks = request.tick + np.arange(self.spec.horizon)[:, None]
        return np.sin(ticks / 100) + np.full(self.spec.actions.dim, len(self.asked) % 2 / 5)


def _step_times_us(strategy: str, horizon: int, dim: int) -> tuple[list[float], list[float]]:
    """Of twenty steps that merged, once the plan has filled, and of those that did nothing else."""
    policy, seen = TwoRoutes(horizon, dim), {"state": np.zeros(dim)}
    merging: list[float] = []
    plain, tick = [], 0
    with Executor(policy, parse_strategy(strategy), simulate_delay=DELAY) as executor:
        while len(merging) < 20:
            started = time.perf_counter()
            executor.step(seen)
            spent = (time.perf_counter() - started) * 1e6
            if tick - DELAY in policy.asked:
                merging += [spent] * (tick > horizon)
            elif tick not in policy.asked:
                plain.append(spent)
            tick += 1
    return merging, plain


def run() -> Iterator[Measurement]:
    for horizon, dim in SIZES:
        for strategy in STRATEGIES:
            merging, plain = _step_times_us(strategy, horizon, dim)
            note = f"other steps take {np.median(plain):.1f} µs"
            yield summary(f"{strategy}, H={horizon}, {dim} joints", merging, "µs", note)

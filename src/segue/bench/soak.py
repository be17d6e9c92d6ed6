"""Seeded random faults against every strategy, with an independent check of each command.

Run `python -m segue.bench.soak [TICKS]`.
"""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from segue.control.executor import Executor
from segue.core.errors import LinkError, SegueError
from segue.core.policy import Request
from segue.core.spec import ActionSpace, Rows, Spec
from segue.strategies import BID, RTC, Blend, Ensemble, Replace, Sync

STRATEGIES = (Sync(), Sync(block=False), Replace(), Blend(), Ensemble(), BID(samples=2), RTC())
RUN_TICKS = 2000
COUNTED = (
    "chunks",
    "hold_steps",
    "expired_chunks",
    "rejected_chunks",
    "lost_requests",
    "unfit_observations",
)


@dataclass
class Soaked:
    ticks: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)


class Faulty:
    """A random robot's policy that jumps about, overshoots, diverges, drops out and crashes."""

    def __init__(self, rng: np.random.Generator) -> None:
        dim = int(rng.integers(1, 8))
        actions = ActionSpace(
            dim,
            rng.choice(["delta", "position"], dim).tolist() if rng.random() < 0.7 else "position",
            discrete=np.flatnonzero(rng.random(dim) < 0.15).tolist(),
            low=(-rng.uniform(0.5, 2, dim)).tolist(),
            high=rng.uniform(0.5, 2, dim).tolist(),
            max_step=rng.uniform(0.02, 0.5, dim).tolist(),
            measured="state",
        )
        self.spec = Spec(50, int(rng.integers(4, 40)), actions, int(rng.integers(1, 3)), True)
        self._rng, self._down = rng, 0

    def predict(self, request: Request) -> Rows:
        rng, luck = self._rng, self._rng.random()
        chunk = rng.normal(size=self.spec.actions.dim) + rng.choice([0.01, 0.2, 5]) * rng.normal(
            size=(self.spec.horizon, self.spec.actions.dim)
        )
        self._down = int(rng.choice([1, 1, 1, 3, 40])) if luck < 0.02 else max(0, self._down - 1)
        if self._down:
            raise LinkError("The link is down.")
        if luck < 0.07:
            chunk.flat[rng.integers(chunk.size)] = rng.choice([np.nan, np.inf, -np.inf, 1e30])
        if luck > 0.998:
            raise RuntimeError("The model crashed.")
        return chunk[:-1] if luck > 0.997 else chunk


def _delays(rng: np.random.Generator, horizon: int) -> Iterator[int]:
    while True:
        yield int(rng.integers(3 * horizon if rng.random() < 0.1 else horizon // 2 + 1))


def _run(seed: tuple[int, int], report: Soaked) -> None:
    rng = np.random.default_rng(seed)
    policy, strategy = Faulty(rng), STRATEGIES[seed[1] % len(STRATEGIES)]
    space = policy.spec.actions
    degrade = strategy.overlaps and not space.is_delta.any() and rng.random() < 0.5
    delays = _delays(rng, policy.spec.horizon)
    executor = Executor(policy, strategy, simulate_delay=delays, timeout=1, degrade=degrade)
    commands, stops = [np.zeros(space.dim)], []
    for luck in rng.random(RUN_TICKS):
        try:
            commands.append(executor.step({"state": commands[-1] * (np.nan if luck < 0.02 else 1)}))
            if luck > 0.999:
                commands.extend(executor.stop())
                stops.append(len(commands) - 1)
        except SegueError as error:
            report.counts[type(error).__name__] += 1
            stops.append(len(commands) - 1)
            executor.reset()
    sent = np.array(commands)
    change = np.abs(np.diff(sent, axis=0, prepend=sent[:1]))
    checks = {
        "non-finite": ~np.isfinite(sent),
        "out of bounds": (sent < space.lower) | (sent > space.upper),
        "over the rate": change > space.step_limit + 1e-12,
        "stopped in motion": np.where(space.is_delta, sent, change)[stops] != 0,
    }
    report.violations += [
        f"{name}: {strategy}, seed {seed}" for name, bad in checks.items() if bad.any()
    ]
    stats = executor.stats()
    report.counts.update({key: stats[key] for key in COUNTED})
    report.ticks += stats["steps"]


def soak(ticks: int, seed: int = 0) -> Soaked:
    report, runs = Soaked(), 0
    while report.ticks < ticks:
        _run((seed, runs), report)
        runs += 1
    return report


if __name__ == "__main__":
    logging.disable()
    print(result := soak(int(sys.argv[1]) if sys.argv[1:] else 10_000_000))
    sys.exit(bool(result.violations))

"""Will a policy hold its rate on this machine and link? Measured without moving anything."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from segue.core.checks import check_int
from segue.core.errors import ConfigError, LinkError, PolicyError, SegueError
from segue.core.observation import conform
from segue.core.policy import Observation, Policy, Prefix, Request, name_of, predict_all
from segue.core.spec import Rows, Spec
from segue.strategies import Strategy

_MOST_PULL_LEFT = 0.75  # a policy that ignores the prefix leaves 1


@dataclass(frozen=True)
class Findings:
    """What preflight measured, and what follows from it.

    Args:
        every: s, the ticks between requests that were asked about.
        first_ms: The first request, which no other figure includes.
        latencies_ms: Each later request that was answered.
        lost: The requests that were not.
        phases_ms: The median time by phase.
        pull_left: The share of the gap to a prefix that inpainting leaves, if it can be measured.
        overlaps: Whether the strategy asks while a plan runs.
    """

    spec: Spec
    every: int
    first_ms: float
    latencies_ms: list[float]
    lost: int
    phases_ms: dict[str, float]
    pull_left: float | None
    overlaps: bool = True

    @property
    def delay(self) -> int:
        """d: the ticks that pass before a 95th-percentile answer can be used."""
        return self._ticks(float(np.percentile(self.latencies_ms, 95)))

    def _ticks(self, ms: float) -> int:
        return max(1, math.ceil(ms * self.spec.hz / 1e3))

    @property
    def late(self) -> int:
        """The answers that came after the plan would have run out.

        An s under d does no harm, since requests then wait.
        """
        room = self.spec.horizon - max(self.every, self.delay)
        return sum(self._ticks(ms) > room for ms in self.latencies_ms)

    @property
    def fits(self) -> bool:
        """Whether d ≤ s ≤ H − d."""
        return self.delay <= self.every <= self.spec.horizon - self.delay

    @property
    def best_every(self) -> int | None:
        """The nearest s that fits and leaves room for the slowest answer, if any does."""
        least, most = self.delay, self.spec.horizon - self._ticks(max(self.latencies_ms))
        return min(max(self.every, least), most) if least <= most else None

    @property
    def pulls(self) -> bool:
        return self.pull_left is not None and self.pull_left < _MOST_PULL_LEFT

    @property
    def bottleneck(self) -> str:
        return max(self.phases_ms, key=self.phases_ms.__getitem__)

    @property
    def holds(self) -> bool:
        """Whether the plan never runs out."""
        return self.overlaps and not self.lost and not self.late


def measure(
    policy: Policy, strategy: Strategy, observation: Observation, requests: int = 30
) -> Findings:
    """Time the requests that `strategy` would make, resizing and all, from `observation`."""
    check_int("requests", requests)
    strategy.check(policy)
    spec, every = policy.spec, strategy.interval(policy.spec)

    def ask(seed: int, prefix: Prefix | None) -> tuple[Rows, float]:
        started = time.perf_counter()
        request = Request(conform(observation, spec), seed * every, seed, prefix)
        chunk = strategy.predict(policy, [request])[0]
        elapsed_ms = (time.perf_counter() - started) * 1e3
        if not np.isfinite(chunk).all():
            raise PolicyError(f"{name_of(policy)!r} answered with a NaN or an infinity.")
        return chunk, elapsed_ms

    latencies, phases, lost = [], [], []
    try:
        chunk, first_ms = ask(0, None)
        prefix = strategy.prefix(chunk[every:], every) if every < spec.horizon else None
        pull_left = _pull_left(policy, conform(observation, spec)) if spec.inpaints else None
        ask(0, prefix)  # this path may have its own compilation
        for seed in range(1, requests + 1):
            try:
                latencies.append(ask(seed, prefix)[1])
            except LinkError as error:
                lost.append(error)
                if len(lost) == 3:
                    break
                continue
            timing = dict(getattr(policy, "timing", None) or {"inference": latencies[-1]})
            if len(timing) > 1:  # what no phase claims went into resizing
                timing["encode"] = timing.get("encode", 0) + max(
                    0, latencies[-1] - sum(timing.values())
                )
            phases.append(timing)
    except Exception as error:  # the policy is the user's code
        ours = isinstance(error, SegueError)
        if ours and not isinstance(error, PolicyError):
            raise
        problem = str(error) if ours else f"{name_of(policy)!r} raised {error!r}"
        if observation.keys() - {"prompt"}:
            raise PolicyError(problem) from error
        raise ConfigError(
            f"{problem.rstrip('.')}. Give it a real observation with --observation."
        ) from error
    if not latencies:
        raise lost[-1]
    medians = {name: float(np.median([each.get(name, 0) for each in phases])) for name in phases[0]}
    return Findings(
        spec, every, first_ms, latencies, len(lost), medians, pull_left, strategy.overlaps
    )


def _pull_left(policy: Policy, observation: Observation) -> float | None:
    """Ask for a chunk that starts unlike the policy's own, and see how much of the gap remains.

    The target is another of the policy's samples, which it can reach. A policy that always gives
    the same chunk is asked for that chunk, shifted.
    """
    frozen = max(1, policy.spec.horizon // 4)
    requests = [Request(observation, seed=seed) for seed in range(6)]
    free = [predict_all(policy, [request])[0][:frozen] for request in requests]
    before = after = 0.0
    for index, request in enumerate(requests):
        own, target = free[index], free[index - 1]
        if np.allclose(own, target, atol=1e-4):
            target = own + 0.1 * max(np.abs(own).max(), 1.0)
        prefix = Prefix(target, np.ones(frozen), frozen)
        guided = predict_all(policy, [replace(request, prefix=prefix)])[0][:frozen]
        before += float(np.linalg.norm(own - target))
        after += float(np.linalg.norm(guided - target))
    return after / before if math.isfinite(after / before) else None

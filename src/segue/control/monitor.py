"""What happened, told once to both the running figures and the trace."""

import math
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from segue.control.clocks import Flight
from segue.control.histogram import Histogram
from segue.control.messages import Answered, Asked, Event, Fate, Tick
from segue.control.recording import TraceWriter, low_dimensional
from segue.core.policy import Observation, Prefix
from segue.core.spec import Rows, Spec

COUNT_EVERY = 16


class Monitor:
    """Counts and records. Memory does not grow with the length of a run."""

    def __init__(self, spec: Spec, now: Callable[[], float], writer: TraceWriter | None) -> None:
        self.steps = 0
        self.writer = writer
        self._now, self._period_ms = now, 1e3 / spec.hz
        self._continuous = (~spec.actions.is_discrete).tolist()
        self._counts: Counter[str] = Counter()
        self._values: dict[str, Histogram] = defaultdict(Histogram)
        self._phases: dict[str, Histogram] = defaultdict(Histogram)
        self._first_s, self._last_s = math.inf, 0.0
        self._last_arm: list[float] = []
        self._uncounted: deque[tuple[float, int, list[float], int]] = deque()
        self._counting = threading.Lock()

    def stepped(
        self, tick: int, action: Rows, chunk: int, row: int, age: int, seen: Observation
    ) -> None:
        now, numbers = self._now(), action.tolist() if action.ndim == 1 else []
        if self.writer:
            self.writer.write(
                now, Tick(self.steps, tick, numbers, chunk, row, low_dimensional(seen))
            )
        self.steps += 1
        # Between ticks the caches go cold, so the arithmetic is cheaper for several ticks at once.
        self._uncounted.append((now, tick, numbers, age if chunk >= 0 else -1))
        if len(self._uncounted) >= COUNT_EVERY:
            self._catch_up(wait=False)

    def _catch_up(self, wait: bool) -> None:
        if not self._counting.acquire(blocking=wait):
            return
        try:
            for _ in range(len(self._uncounted)):
                self._count_step(*self._uncounted.popleft())
        finally:
            self._counting.release()

    def _count_step(self, now: float, tick: int, numbers: list[float], age: int) -> None:
        values, arm = self._values, list(compress(numbers, self._continuous))
        self._first_s = min(self._first_s, now)
        if tick:
            interval_ms = (now - self._last_s) * 1e3
            values["interval"].add(interval_ms)
            values["lateness"].add(max(0.0, interval_ms - self._period_ms))
            values["change"].add(math.dist(arm, self._last_arm))
        if age < 0:
            self._counts["hold"] += 1
        else:
            values["age"].add(age)
        self._last_s, self._last_arm = now, arm

    def asked(self, flight: Flight, delay: int, prefix: Prefix | None, horizon: int) -> None:
        self._counts["requests"] += 1
        self._counts["stretched"] += flight.stretch > 1
        if prefix is not None:
            self._values["frozen"].add(min(prefix.delay, len(prefix.weights)) / horizon)
        if self.writer:
            weights = [] if prefix is None else prefix.weights.tolist()
            message = Asked(flight.id, self.steps, flight.tick, delay, weights, flight.stretch)
            self.writer.write(self._now(), message)

    def answered(
        self,
        flight: Flight,
        fate: Fate,
        delay: int,
        *,
        sample: bool = False,
        trimmed: int = 0,
        fade: Sequence[float] = (),
    ) -> None:
        """Only a `sample` counts towards latency: the wait for the first chunk does not."""
        self._counts[fate] += 1
        latency_ms = flight.latency_s * 1e3
        timing = {"inference": latency_ms, **flight.timing}
        if sample:
            self._values["latency"].add(latency_ms)
            self._values["delay"].add(delay)
            for phase, spent_ms in timing.items():
                self._phases[phase].add(spent_ms)
        if self.writer:
            rows = [] if flight.chunk is None else flight.chunk.tolist()
            message = Answered(
                flight.id, self.steps, fate, delay, latency_ms, timing, trimmed, list(fade), rows
            )
            self.writer.write(self._now(), message)

    def count(self, what: str) -> None:
        self._counts[what] += 1

    def event(self, kind: str, detail: str = "") -> None:
        if self.writer:
            self.writer.write(self._now(), Event(self.steps, kind, detail))

    def stats(self) -> dict[str, Any]:
        self._catch_up(wait=True)
        counts, values = self._counts, self._values
        latency = values["latency"].summary("_ms")
        latency["p99_over_p50"] = (
            latency["p99_ms"] / latency["p50_ms"] if latency["p50_ms"] else 0.0
        )
        phases = dict.fromkeys(("encode", "network", "queue", "inference"), 0.0)
        phases |= {phase: spent.mean for phase, spent in dict(self._phases).items()}
        return {
            "steps": self.steps,
            "requests": counts["requests"],
            "chunks": counts["merged"],
            "hold_steps": counts["hold"],
            "expired_chunks": counts["expired"],
            "rejected_chunks": counts["rejected"],
            "lost_requests": counts["lost"],
            "stretched_requests": counts["stretched"],
            "unfit_observations": counts["unfit"],
            "dropped_trace_messages": self.writer.dropped if self.writer else 0,
            "rollout_wall_time_s": max(0.0, self._last_s - self._first_s),
            "frozen_share": values["frozen"].mean,
            "action_age_ticks": values["age"].summary(),
            "delay_ticks": values["delay"].summary(),
            "latency": latency,
            "request_time_ms": phases,
            "control_intervals": values["interval"].summary("_ms"),
            "control_lateness": values["lateness"].summary("_ms"),
            "arm_action_changes": values["change"].summary(),
        }

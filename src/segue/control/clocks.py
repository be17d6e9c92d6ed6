"""The two ways in which time passes and inference runs: really, or by the count of ticks."""

import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from segue.core.checks import check_int
from segue.core.errors import ConfigError
from segue.core.spec import Rows

PATIENT_S = 1e9
"""On the virtual clock, a policy that cannot keep up times out; it does not end the sweep."""


@dataclass
class Flight:
    """One request on its way, and later its answer: a chunk or an error."""

    id: int
    tick: int
    stretch: float
    chunk: Rows | None = None
    error: Exception | None = None
    latency_s: float = 0.0
    timing: Mapping[str, float] = field(default_factory=dict)
    due_tick: int = 0
    done: threading.Event = field(default_factory=threading.Event)


Job = Callable[[Flight], None]
"""Fills in a flight's answer, and never raises."""


class WallClock:
    """Real time. Inference runs on one worker thread, which shares no lock with control."""

    virtual = False
    now = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Flight, Job, float] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="segue-inference", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        for flight, job, sent_s in iter(self._jobs.get, None):
            job(flight)
            flight.latency_s = time.monotonic() - sent_s
            flight.done.set()

    def submit(self, flight: Flight, job: Job, awaited: bool) -> None:
        flight.due_tick = flight.tick + 1
        self._jobs.put((flight, job, time.monotonic()))

    def advance(self) -> None:
        """Real time needs no help."""

    def close(self, timeout_s: float) -> None:
        self._jobs.put(None)
        self._thread.join(timeout_s)


class VirtualClock:
    """Ticks alone. Inference runs at once, and its answer is kept back for the given delay."""

    virtual = True

    def __init__(self, hz: float, delays: int | Iterable[int]) -> None:
        if not isinstance(delays, Iterable):
            check_int("simulate_delay", delays, least=0)
            delays = itertools.repeat(delays)
        self._hz, self._delays, self._ticks = hz, iter(delays), 0

    def now(self) -> float:
        return self._ticks / self._hz

    def sleep(self, seconds: float) -> None:
        self._ticks += max(1, round(seconds * self._hz))

    def submit(self, flight: Flight, job: Job, awaited: bool) -> None:
        """An `awaited` request is one that `step` waits for, so that no tick passes."""
        delay = 0 if awaited else next(self._delays, None)
        if delay is None:
            raise ConfigError(
                f"simulate_delay has no entry left for the request of tick {flight.tick}."
            )
        check_int("Each entry of simulate_delay", delay, least=0)
        job(flight)
        flight.due_tick, flight.latency_s = flight.tick + delay, delay / self._hz
        flight.done.set()

    def advance(self) -> None:
        self._ticks += 1

    def close(self, timeout_s: float) -> None:
        """There is no thread to end."""

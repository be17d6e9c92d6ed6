"""A trace on the shared clock, which starts at each run's first command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from segue.control.messages import Event, Fate
from segue.control.trace import Timed, Trace
from segue.core.checks import check_positive
from segue.core.errors import ConfigError
from segue.report.style import Look, clock_text, looks

GAP_TICKS = 1.5
"""Commands further apart than this have a pause between them."""

ROUTINE = {"hold", "outcome", "reset", "stage", "stop"}
"""Events that are no fallback. A hold shows in the ticks themselves."""


class Window(NamedTuple):
    start_s: float
    end_s: float


class Reply(Struct, gc=False):
    """An `Answered` without its rows."""

    id: int
    step: int
    fate: Fate
    delay: int
    latency_ms: float
    trimmed: int
    fade: tuple[float, ...]


_REPLY = [("time_s", "f8"), ("step", "i8"), ("fate", "O"), ("delay", "i8"), ("latency_ms", "f8")]


@dataclass(frozen=True)
class Run:
    """The wait for the first chunk, which every strategy shares, comes before time 0."""

    look: Look
    trace: Trace

    @cached_property
    def period_s(self) -> float:
        return 1 / self.trace.header.spec.hz

    @cached_property
    def origin_s(self) -> float:
        return float(self.trace.time_s[0]) if len(self.trace.time_s) else 0.0

    @cached_property
    def time_s(self) -> NDArray[np.float64]:
        return self.trace.time_s - self.origin_s

    @cached_property
    def end_s(self) -> float:
        return float(self.time_s[-1]) + self.period_s if len(self.time_s) else 0.0

    @cached_property
    def outcomes(self) -> dict[int, str]:
        """How each episode ended, by the row of its last step."""
        return {
            int(np.searchsorted(self.trace.step, event.step)) - 1: event.detail
            for _, event in self.trace.events
            if event.kind == "outcome" and len(self.time_s) and event.step > self.trace.step[0]
        }

    @cached_property
    def over(self) -> NDArray[np.bool_]:
        """The braking that follows an episode's outcome, which is no part of its figures."""
        over = np.zeros(len(self.time_s), bool)
        starts = np.flatnonzero(np.append(self.starts, True))
        for last in self.outcomes:
            over[last + 1 : starts[np.searchsorted(starts, last, "right")]] = True
        return over

    @cached_property
    def holds(self) -> NDArray[np.bool_]:
        return (self.trace.chunk < 0) & ~self.over

    @cached_property
    def starts(self) -> NDArray[np.bool_]:
        """The steps that do not follow on from the one before: a reset, or lost messages."""
        return np.diff(self.trace.tick, prepend=-2) != 1

    @cached_property
    def seams(self) -> NDArray[np.bool_]:
        """The steps that take over from another chunk, or from a hold."""
        changed = np.diff(self.trace.chunk, prepend=-1) != 0
        return changed & (self.trace.chunk >= 0) & ~self.starts & bool(self.trace.requests)

    @cached_property
    def turn(self) -> NDArray[np.bool_]:
        """Flips at each seam, so that consecutive chunks can be told apart."""
        return np.logical_xor.accumulate(self.seams)

    @cached_property
    def pauses(self) -> NDArray[np.bool_]:
        """The steps after which no command came in time."""
        return np.diff(self.time_s, append=self.end_s) > GAP_TICKS * self.period_s

    @cached_property
    def replies(self) -> NDArray[np.void]:
        """Every answer's `time_s`, `step`, `fate`, `delay` and `latency_ms`."""
        answers, origin_s = self.trace.answers, self.origin_s
        each = (
            (time_s - origin_s, reply.step, reply.fate, reply.delay, reply.latency_ms)
            for time_s, reply in answers.read_as(Reply)
        )
        return np.fromiter(each, _REPLY, len(answers))

    @cached_property
    def timed_replies(self) -> NDArray[np.void]:
        """The replies that measure the delay: not a start's first chunk, nor a lost one."""
        came = np.isin(self.replies["fate"], ("merged", "expired", "rejected"))
        return self.replies[came & ~np.isin(self.replies["step"], self.trace.step[self.starts])]

    @cached_property
    def events(self) -> Timed[Event]:
        return [(t - self.origin_s, event) for t, event in self.trace.events]

    def steps(self, window: Window) -> range:
        """The rows of the trace that a window shows, from the one under way at its start."""
        first, last = np.searchsorted(self.time_s, window, "right")
        return range(max(first - 1, 0), last)

    @property
    def filmed(self) -> bool:
        return bool(self.trace.scenes or self.trace.pictures)

    @property
    def ending(self) -> str:
        return f"{'Ended' if self.trace.complete else 'Cut short'} at {clock_text(self.end_s)}"

    def until_s(self, row: int) -> float:
        """When a step's command gave way to the next, or to a pause."""
        if self.pauses[row] or row + 1 == len(self.time_s):
            return float(self.time_s[row]) + self.period_s
        return float(self.time_s[row + 1])

    def pause_text(self, row: int) -> str:
        """Why nothing was sent after this step."""
        blocked = self.trace.step[row + 1] in self._awaited
        return "Waiting for the policy" if blocked else "No command"

    @cached_property
    def _awaited(self) -> set[int]:
        """The steps that both asked and were answered, and so waited."""
        return set(self.replies["step"][self.replies["delay"] == 0].tolist())


def strategies_of(traces: Mapping[str, Trace]) -> dict[str, str]:
    return {label: trace.header.strategy for label, trace in traces.items()}


def runs_of(traces: Mapping[str, Trace], known: Mapping[str, Look] | None = None) -> list[Run]:
    known = known or looks(strategies_of(traces))
    return [Run(known[label], trace) for label, trace in traces.items()]


def window_of(runs: Sequence[Run], start_s: float, seconds: float | None) -> Window:
    """The part that a user asked for, up to the end of the longest run."""
    check_positive("The start", start_s, or_zero=True)
    end_s = max((run.end_s for run in runs), default=0.0)
    if not end_s:
        raise ConfigError("There is nothing to draw: no trace holds a step.")
    if start_s >= end_s:
        raise ConfigError(f"The start, {start_s:g} s, is past the traces' end at {end_s:.2f} s.")
    if seconds is not None:
        check_positive("seconds", seconds)
        end_s = min(end_s, start_s + seconds)
    return Window(start_s, end_s)


def chunk_name(chunk: int) -> str:
    return chr(ord("A") + chunk % 26)

"""The control thread's side of a slow policy: an observation in, this tick's action out."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from segue.control.clocks import VirtualClock, WallClock
from segue.control.corrector import Corrector
from segue.control.guard import Guard
from segue.control.inference import Inference
from segue.control.messages import Event, Header
from segue.control.monitor import Monitor
from segue.control.planner import Planner
from segue.control.recording import TraceWriter
from segue.control.senses import Senses, Unfit
from segue.core.checks import check_flag, check_int, check_positive
from segue.core.errors import ConfigError, LinkError, ObservationError, StalledError
from segue.core.observation import snapshot
from segue.core.policy import Observation, Policy, check_policy, name_of
from segue.core.spec import ActionSpace, Rows, Spec
from segue.core.task import Scene
from segue.reflex import reflex_of
from segue.strategies import RTC, Blend, Strategy

RETRY_S = 0.05
"""The pause before `step`, while it is waiting anyway, tries a lost link again."""

MOST_BAD_CHUNKS = 5
"""A `step` that is waiting gives up on a policy after this many unusable chunks."""


def default_strategy(spec: Spec) -> Strategy:
    return RTC() if spec.inpaints else Blend()


class Executor:
    """Runs a chunking policy one tick at a time, and never waits for it once it is under way.

    Args:
        policy: Anything with `spec` and `predict`. It stays open when the executor closes.
        strategy: By default, `RTC` if the policy inpaints, else `Blend`.
        simulate_delay: Ticks per request, or one number for each request after the first. This
            switches to the virtual clock: no threads, and every run is the same.
        timeout: Seconds of holding before `StalledError`. A longer gap between steps is a pause,
            and nothing planned before it runs.
        startup_timeout: Seconds to wait for the first chunk.
        seed: Seeds the requests. A sequence runs that many episodes in lockstep: every array then
            has a leading axis, and each episode runs as it would alone with its seed.
        record: The path of an MCAP trace.
        record_images: Also record the camera frames that each request was planned from.
        max_age: An observation whose timestamp is older than this, in seconds, is not planned from.
        degrade: Stretch position targets in time when the delay nears half the horizon.
        actions: This robot's limits, in place of those in the policy's spec.
    """

    def __init__(
        self,
        policy: Policy,
        strategy: Strategy | None = None,
        *,
        simulate_delay: int | Iterable[int] | None = None,
        timeout: float = 2.0,
        startup_timeout: float = 120.0,
        seed: int | Sequence[int] = 0,
        record: str | os.PathLike[str] | None = None,
        record_images: bool = False,
        max_age: float = 0.5,
        degrade: bool = False,
        actions: ActionSpace | None = None,
    ) -> None:
        spec = check_policy(policy).spec
        if actions is not None and actions.dim != spec.actions.dim:
            raise ConfigError(f"actions has dim={actions.dim}, and the policy {spec.actions.dim}.")
        spec = self.spec = dataclasses.replace(spec, actions=actions or spec.actions)
        self.strategy = default_strategy(spec) if strategy is None else strategy
        if not isinstance(self.strategy, Strategy):
            raise ConfigError(f"A strategy looks like segue.Blend(), not {strategy!r}.")
        self.strategy.check(policy)
        self._reflex = reflex_of(policy) if self.strategy.reflex else None
        check_positive("timeout", timeout)
        check_positive("startup_timeout", startup_timeout)
        check_positive("max_age", max_age)
        check_flag("degrade", degrade)
        check_flag("record_images", record_images)
        if degrade and (spec.actions.is_delta.any() or not self.strategy.overlaps):
            raise ConfigError(
                "degrade needs position targets and a strategy other than Sync: "
                "deltas that are stretched in time would move the robot further."
            )
        self._batch = np.shape(seed)
        if self._batch and record is not None:
            raise ConfigError("A trace holds one episode. Record with a single seed.")
        seeds = np.ravel(np.array(seed, object)).tolist()
        for each in seeds:
            check_int("seed", each, least=0)
        self._timeout_s, self._startup_timeout_s, self._max_age_s = (
            timeout,
            startup_timeout,
            max_age,
        )
        self._record_images = record_images

        virtual = None if simulate_delay is None else VirtualClock(spec.hz, simulate_delay)
        writer = None
        if record is not None:
            name, settings = type(self.strategy).__name__, self.strategy.settings(spec)
            name += "+reflex" * self.strategy.reflex
            clock: Any = "virtual" if virtual else "wall"
            writer = TraceWriter(record, Header(spec, name_of(policy), name, settings, clock))
        self._clock = virtual or WallClock()
        self._monitor = Monitor(spec, self._clock.now, writer)
        inference = Inference(policy, self.strategy, list(map(int, seeds)), self._batch)
        self._planner = Planner(spec, inference, self._clock, self._monitor, degrade)
        self._guard = Guard(spec)
        self._tick, self._closed = 0, False
        self._failure: Exception | None = None
        self._start_over()

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def waiting(self) -> bool:
        """Whether a `step` is waiting for its first chunk right now."""
        return self._planner.source is None and self._planner.flight is not None

    @property
    def holding(self) -> bool:
        """Whether the last command was a hold."""
        return self._guard.holding

    @property
    def plan(self) -> tuple[Rows, int] | None:
        """The plan from the last command on, before any correction, and its age. None in a hold."""
        planner, tick = self._planner, self._tick - 1
        if planner.source is None or not 0 <= tick < planner.timeline.end:
            return None
        return planner.timeline.rows(tick), tick - planner.source.tick

    @property
    def recording(self) -> bool:
        return self._monitor.writer is not None

    def step(self, observation: Observation, timestamp: float | None = None) -> Rows:
        """Merge a chunk that has arrived, send a request if one is due, and give an action.

        `timestamp` is when the observation was made, by `time.monotonic()` or `time.time()`.
        After a failure, steps give holds until the robot is at rest, and then raise until `reset`.
        """
        if self._closed:
            raise ConfigError("This executor is closed.")
        self._notice_pause()
        wrong = None if isinstance(observation, (dict, Mapping)) else type(observation).__name__
        if self._failure is None:
            try:
                if wrong:
                    raise ObservationError(f"An observation is a mapping of arrays, not a {wrong}.")
                self._supply(observation, timestamp)
            except Exception as error:
                self._monitor.event("failure", f"{type(error).__name__}: {error}")
                if self._guard.last is None:
                    self._start_over()
                    raise
                self._planner.clear(self._tick)
                self._failure = error
        if self._failure is not None and self._guard.at_rest:
            self._raised, self._stepped_s = True, self._clock.now()
            raise self._failure
        return self._take({} if wrong else observation)

    def stop(self) -> Iterator[Rows]:
        """Drop the plan, and give the commands that bring the robot to rest: send one per tick.

        A later `step` starts afresh from there.
        """
        self._notice_pause()
        self._monitor.event("stop")
        self._planner.clear(self._tick)
        while not self._guard.at_rest:
            yield self._take({})
        self._guard.stand_still()
        self._start_over()

    def reset(self) -> None:
        """Start a new episode: forget the plan, the history, the last command and any failure."""
        self._monitor.event("reset")
        self._guard = Guard(self.spec)
        self._planner.estimate = self.strategy.delay_estimate(self.spec)
        self._planner.running = np.arange(np.prod(self._batch, dtype=int))
        self._start_over()

    def retire(self, ended: ArrayLike) -> None:
        """Stop asking the policy about the episodes of a batch that are marked `ended`."""
        self._planner.running = np.flatnonzero(np.logical_not(ended))

    def annotate(self, note: Scene | str, detail: str = "") -> None:
        """Add a picture of the task, or a named event, to the trace."""
        if writer := self._monitor.writer:
            message = Event(self._monitor.steps, note, detail) if isinstance(note, str) else note
            writer.write(self._clock.now(), message)

    def stats(self) -> dict[str, Any]:
        """Figures since construction, as plain values. Any thread may ask."""
        return {**self._monitor.stats(), "delay_estimate_ticks": self._planner.estimate.ticks}

    def close(self) -> None:
        """Finish the trace and end the worker. This sends nothing: see `stop`."""
        if not self._closed:
            self._closed = True
            self._planner.clear(self._tick)
            if self._monitor.writer:
                self._monitor.writer.close()
            self._clock.close(self._timeout_s)

    def _start_over(self) -> None:
        self._planner.clear(self._tick)
        self._senses = Senses(self.spec, self._batch, self._max_age_s)
        self._corrector = self._reflex and Corrector(self._reflex, self.spec, self._batch)
        self._tick, self._stepped_s = 0, 0.0
        # At very low rates one period may be longer than the timeout, and is no pause.
        self._gap_s = max(self._timeout_s, 1.5 / self.spec.hz)
        self._holding_since_s: float | None = None
        self._failure = None
        self._raised = False

    def _notice_pause(self) -> None:
        if not self._tick or (gap_s := self._clock.now() - self._stepped_s) <= self._gap_s:
            return
        self._guard.stand_still()
        if self._failure is None or self._raised:
            self._monitor.event("pause", f"No step for {gap_s:.2f} s.")
            self._start_over()

    def _supply(self, observation: Observation, timestamp: float | None) -> None:
        planner, tick = self._planner, self._tick
        if self.waiting:  # the last step was interrupted in its wait
            planner.clear(tick)
        self._senses.see(observation)
        if self._corrector:
            self._corrector.see(observation, self._senses.is_fresh(timestamp))
        if planner.arrived(tick):
            planner.receive(tick, self._guard, observation)
        if planner.due(tick):
            self._ask(observation, timestamp)
        if tick < planner.timeline.end:
            self._holding_since_s = None
        elif self._holding_since_s is None:
            self._holding_since_s = self._clock.now()
            self._monitor.event("hold", planner.trouble)
        elif self._clock.now() - self._holding_since_s >= self._timeout_s - 1e-9:
            raise self._stalled(self._timeout_s)

    def _ask(self, observation: Observation, timestamp: float | None) -> None:
        planner, tick = self._planner, self._tick
        try:
            copy = self._senses.capture(observation, timestamp)
        except Unfit as error:
            self._monitor.count("unfit")
            if self._guard.last is None:
                raise ObservationError(str(error)) from None
            return planner.note_trouble("observation", str(error))
        if self._record_images and self._monitor.writer:
            self._monitor.writer.write_images(self._clock.now(), observation)
        if planner.source is None:
            self._wait_for_plan(copy, observation, self._startup_timeout_s)
        elif self.strategy.blocks:
            self._wait_for_plan(copy, observation, self._timeout_s)
        else:
            planner.ask(tick, copy, awaited=False)
            if planner.arrived(tick):
                planner.receive(tick, self._guard, observation)

    def _wait_for_plan(self, copy: Observation, observation: Observation, timeout_s: float) -> None:
        planner, clock = self._planner, self._clock
        started_s, bad_chunks = clock.now(), 0
        while self._tick >= planner.timeline.end:
            left_s = started_s + timeout_s - clock.now()
            if left_s <= 0 or bad_chunks == MOST_BAD_CHUNKS:
                raise self._stalled(clock.now() - started_s)
            flight = planner.ask(self._tick, snapshot(copy), awaited=True)
            if not flight.done.wait(left_s):
                raise self._stalled(timeout_s)
            planner.receive(self._tick, self._guard, observation)
            if isinstance(flight.error, LinkError):
                clock.sleep(RETRY_S)
            else:
                bad_chunks += 1

    def _stalled(self, waited_s: float) -> StalledError:
        cause = self._planner.trouble or "The policy has not answered."
        return StalledError(f"No usable chunk for {waited_s:.3g} s. {cause}")

    def _take(self, observation: Observation) -> Rows:
        planner, tick, guard, corrector = self._planner, self._tick, self._guard, self._corrector
        if tick < planner.timeline.end and (source := planner.source):
            age, correction = tick - source.tick, None
            if corrector:  # it would undo a slowing down that is meant
                allowed = source.stretch == 1 and not guard.resuming
                correction = corrector.correct(planner.timeline.rows(tick), age, allowed)
            action = guard.send(planner.timeline.action(tick), correction)
            row = int((tick - planner.first_row_tick) / source.stretch)
            self._monitor.stepped(tick, action, source.id, row, age, observation)
        else:
            action = guard.hold()
            if corrector:
                corrector.rest()
            self._monitor.stepped(tick, action, -1, -1, 0, observation)
        self._tick += 1
        self._stepped_s = self._clock.now()
        self._clock.advance()
        return action

"""Keeping the timeline supplied: sending requests, and merging what comes back."""

import logging
import math
import statistics
from functools import partial

import numpy as np

from segue.control.clocks import Flight, VirtualClock, WallClock
from segue.control.guard import Guard
from segue.control.inference import Inference
from segue.control.monitor import Monitor
from segue.control.stretch import resample, stretch_for
from segue.core.errors import ConfigError, LinkError
from segue.core.plugins import blaming
from segue.core.policy import Observation
from segue.core.spec import Rows, Spec
from segue.core.timeline import Timeline

SLOW_SHARE = 0.45
"""A typical delay above this share of the horizon earns a warning."""

log = logging.getLogger("segue")


class Planner:
    """Owns the timeline and the one request in flight. It runs on the control thread alone."""

    def __init__(
        self,
        spec: Spec,
        inference: Inference,
        clock: WallClock | VirtualClock,
        monitor: Monitor,
        degrade: bool,
    ) -> None:
        self._inference, self._clock, self._monitor = inference, clock, monitor
        self._strategy, self._spec = inference.strategy, spec
        self._every = self._strategy.interval(self._spec)
        self._degrade, self._warned, self._next_id = degrade, bool(inference.batch), 0
        self.estimate = self._strategy.delay_estimate(self._spec)
        self.running = np.arange(len(inference.seeds))
        """The episodes of a batch that still need chunks."""
        self.flight: Flight | None = None
        self.clear(0)

    def clear(self, tick: int) -> None:
        """Forget the plan, and any answer that is on its way."""
        if self.flight is not None:
            self._monitor.answered(
                Flight(self.flight.id, 0, 1), "abandoned", tick - self.flight.tick
            )
        self.flight = None
        self.timeline = Timeline((*self._inference.batch, self._spec.actions.dim))
        self.source: Flight | None = None
        """The request behind the present plan; None until the first has been merged."""
        self.first_row_tick = self._asked_tick = 0
        self.trouble = ""
        """Why the last attempt gave no plan."""

    def due(self, tick: int) -> bool:
        return self.flight is None and (
            tick >= self.timeline.end
            or (self._strategy.overlaps and tick - self._asked_tick >= self._every)
        )

    def arrived(self, tick: int) -> bool:
        flight = self.flight
        return flight is not None and tick >= flight.due_tick and flight.done.is_set()

    def ask(self, tick: int, observation: Observation, awaited: bool) -> Flight:
        delay, horizon = self.estimate.ticks, self._spec.horizon
        stretch = stretch_for(delay, horizon) if self._degrade and self.estimate.recent else 1.0
        prefix = None
        if tick < self.timeline.end:
            plan = resample(self.timeline.rows(tick), stretch, self._spec.actions)
            prefix = self._strategy.prefix(
                plan[..., :horizon, :].copy(), math.ceil(delay / stretch)
            )
        flight = Flight(self._next_id, tick, stretch)
        self._monitor.asked(flight, delay, prefix, horizon)
        job = partial(self._inference.answer, observation, prefix, self.running)
        self._clock.submit(flight, job, awaited)
        self.flight, self._asked_tick, self._next_id = flight, tick, self._next_id + 1
        return flight

    def receive(self, tick: int, guard: Guard, observation: Observation) -> None:
        """Merge the answer that has arrived, or count why it cannot be used."""
        flight, self.flight = self.flight, None
        assert flight is not None
        delay, sample = tick - flight.tick, self.source is not None
        report = partial(self._monitor.answered, flight, delay=delay)
        if flight.error is not None:
            lost = isinstance(flight.error, LinkError)
            report("lost" if lost else "failed")
            if not lost:
                raise flight.error
            return self.note_trouble("link", str(flight.error))
        assert flight.chunk is not None
        chunk = self._usable(flight.chunk, tick, guard)
        if sample:
            self.estimate.observe(delay, usable=chunk is not None)
            self._warn_if_slow()
        if chunk is None:
            report("rejected", sample=sample)
            return self.note_trouble("rejected", "The policy's chunk was non-finite or diverged.")
        chunk = resample(chunk, 1 / flight.stretch, self._spec.actions)
        start = flight.tick if self._strategy.overlaps else tick
        if tick - start >= chunk.shape[-2]:
            report("expired", sample=sample, trimmed=self._spec.horizon)
            return self.note_trouble("expired", "Chunks arrive after their last row was due.")
        old, chunks = self.timeline.rows(tick), self.timeline.add_chunk(start, chunk, tick)
        plan = self._combined(old, chunks)
        if self.source is None:
            guard.start_from(observation, plan)
        self.timeline.swap(tick, guard.admit(plan, trimmed=start < tick))
        self.source, self.first_row_tick, self.trouble = flight, start, ""
        fade = self._strategy.fade(min(old.shape[-2], plan.shape[-2])).tolist()
        report("merged", sample=sample, trimmed=int((tick - start) / flight.stretch), fade=fade)

    def note_trouble(self, kind: str, detail: str) -> None:
        self._monitor.event(kind, detail)
        self.trouble = detail

    def _usable(self, chunk: Rows, tick: int, guard: Guard) -> Rows | None:
        usable = guard.usable(chunk)
        if usable.all():
            return chunk
        if guard.last is None or not usable.any():
            return None
        # Episodes in lockstep share one timeline, so the unlucky ones get their own old plan and
        # then a hold in place of the chunk, and the others are not disturbed.
        assert self.source is not None
        self._monitor.count("rejected")
        old, space = self.timeline.rows(tick), self._spec.actions
        end = old[..., -1, :] if old.size else guard.last
        fallback = np.repeat(np.where(space.is_delta, 0.0, end)[:, None], chunk.shape[-2], axis=1)
        late = fallback[:, tick - self._asked_tick :][:, : old.shape[-2]]
        late[...] = old[:, : late.shape[-2]]
        return np.where(usable[:, None, None], chunk, fallback)

    def _combined(self, old: Rows, chunks: list[Rows]) -> Rows:
        """A user's strategy is trusted no more than a policy."""
        name = type(self._strategy).__name__
        with blaming(f"The strategy {name}"):
            plan = np.asarray(self._strategy.combine(old, chunks, self._spec.actions), float)
        fits = (
            plan.ndim == old.ndim and plan.size and plan[..., :0, :].shape == old[..., :0, :].shape
        )
        if not (fits and np.isfinite(plan).all()):
            raise ConfigError(
                f"{name} made a plan of shape {plan.shape} that is empty, "
                f"non-finite or not (rows, {old.shape[-1]})."
            )
        return plan

    def _warn_if_slow(self) -> None:
        recent, spec = self.estimate.recent, self._spec
        if self._warned or not self._strategy.overlaps or len(recent) < min(5, recent.maxlen or 5):
            return
        if (delay := statistics.median(recent)) >= SLOW_SHARE * spec.horizon:
            self._warned = True
            advice = "Speed up the policy or its link, or use a longer horizon."
            if self._degrade:
                advice = "The plan is being stretched in time to keep up."
            elif not spec.actions.is_delta.any():
                advice += " Or pass degrade=True (--degrade) to move more slowly."
            message = (
                f"Inference takes {delay:g} ticks ({delay / spec.hz * 1e3:.0f} ms), and past "
                f"{spec.horizon / 2:g}, half the horizon of {spec.horizon}, the robot must hold. "
                + advice
            )
            self._monitor.event("slow", message)
            log.warning(message)

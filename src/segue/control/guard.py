"""The last word on every command: bounds, rate limits, braking and resuming."""

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import ObservationError
from segue.core.policy import Observation
from segue.core.spec import Rows, Spec

RESUME_S = 0.2
"""After a hold, a position target closes the gap to its new plan over this time."""

DIVERGED_SPANS = 100
"""A value this many times `high − low` outside the bounds is a diverged sampler, not a command."""

DIVERGED_SIZE = 1e9
"""The same, for a dimension that lacks a bound."""


class Guard:
    """Keeps commands within an `ActionSpace`. Arrays may have leading batch axes."""

    def __init__(self, spec: Spec) -> None:
        space = self._space = spec.actions
        self._lower, self._upper, self._step = space.lower, space.upper, space.step_limit
        self._bounded = bool(np.isfinite([self._lower, self._upper]).any())
        self._rate_limited = bool(np.isfinite(self._step).any())
        self._deceleration = self._step / max(1.0, space.brake_s * spec.hz)
        self._resume_ticks = max(2, round(RESUME_S * spec.hz))
        slack = DIVERGED_SPANS * (self._upper - self._lower)
        self._sane = (
            np.where(np.isfinite(slack), self._lower - slack, -DIVERGED_SIZE),
            np.where(np.isfinite(slack), self._upper + slack, DIVERGED_SIZE),
        )
        self.last: Rows | None = None
        """The last command, or None before the first."""
        self.at_rest = True
        """Whether the last command was a hold that has finished braking."""
        self._before: Rows | None = None
        self.holding = False

    def usable(self, chunk: Rows) -> NDArray[np.bool_]:
        """For each episode, whether its chunk is finite and has not diverged."""
        return np.all((chunk >= self._sane[0]) & (chunk <= self._sane[1]), axis=(-2, -1))

    def start_from(self, observation: Observation, plan: Rows) -> None:
        """Take the robot to be still: where it is measured, else where it was last sent."""
        space = self._space
        start = (
            np.clip(plan[..., 0, :], self._lower, self._upper) if self.last is None else self.last
        )
        start = np.where(space.is_delta, 0.0, start)
        if space.measured is not None and space.is_position.any():
            start[..., space.is_position] = self._measured(observation, space.measured, start)
        self._before = self.last = start

    def _measured(self, observation: Observation, key: str, like: Rows) -> Rows:
        if key not in observation:
            raise ObservationError(
                f"measured={key!r} is not in the observation {list(observation)}."
            )
        present, position = np.asarray(observation[key], float), self._space.is_position
        if present.shape == like.shape:
            present = present[..., position]
        if present.shape != like[..., position].shape or not np.isfinite(present).all():
            raise ObservationError(
                f"measured={key!r} must be a finite position of shape {like.shape}, "
                f"but is {observation[key]}."
            )
        return present

    def admit(self, plan: Rows) -> Rows:
        """A copy of `plan` as it will really run after the last command."""
        assert self.last is not None
        plan = np.clip(plan, self._lower, self._upper, dtype=float)
        if self.holding and self._space.is_position.any():
            plan = self._resume(plan, self.last)
        if self._rate_limited:
            steps = np.diff(plan, axis=-2, prepend=self.last[..., None, :])
            if (np.abs(steps) > self._step).any():
                previous = self.last
                for row in np.moveaxis(plan, -2, 0):
                    previous = row[...] = self._towards(row, previous)
        return plan

    def _resume(self, plan: Rows, held: Rows) -> Rows:
        """Fade out the part of the gap to the plan that is larger than the plan's own steps."""
        own_step = np.abs(np.diff(plan, axis=-2)).max(axis=-2, initial=0)
        gap = plan[..., 0, :] - held
        jump = (gap - np.clip(gap, -own_step, own_step)) * self._space.is_position
        share = np.clip(1 - np.arange(1, plan.shape[-2] + 1) / self._resume_ticks, 0, 1)
        return np.clip(plan - share[:, None] * jump[..., None, :], self._lower, self._upper)

    def _towards(self, target: Rows, last: Rows) -> Rows:
        return np.minimum(np.maximum(target, last - self._step), last + self._step)

    def send(self, action: Rows) -> Rows:
        """Check a command on its way out."""
        assert self.last is not None
        if self._bounded:
            action = np.minimum(np.maximum(action, self._lower), self._upper)
        # The rate limit comes last: a robot that starts out of bounds ramps in rather than jumps.
        if self._rate_limited:
            action = self._towards(action, self.last)
        self._before, self.last = self.last, action
        self.holding = self.at_rest = False
        return action.copy()

    def hold(self) -> Rows:
        """Deltas go to zero, positions brake and stay, and discrete dimensions keep their value."""
        assert self.last is not None and self._before is not None
        space, last = self._space, self.last
        velocity = (last - self._before) * space.is_position
        velocity = np.sign(velocity) * np.maximum(np.abs(velocity) - self._deceleration, 0)
        action = self.send(np.where(space.is_delta, 0.0, last + velocity))
        self.holding = True
        self.at_rest = bool((action == np.where(space.is_delta, 0.0, last)).all())
        return action

    def stand_still(self) -> None:
        """Time has passed with no commands, so there is no speed left to brake."""
        self._before = self.last

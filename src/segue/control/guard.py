"""The last word on every command: bounds, rate limits, braking and resuming."""

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import ObservationError
from segue.core.observation import leaves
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
        """The last command, or None while it is not known where the robot is."""
        self.at_rest = True
        """Whether the last command was a hold that has finished braking."""
        self._before: Rows | None = None
        self._uncorrected: Rows | None = None
        self.holding = False
        self._resuming, self._closing = 0, np.zeros(space.dim)

    @property
    def resuming(self) -> bool:
        """Whether position targets are still closing the gap that a hold left."""
        return self._resuming > 0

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
        self._uncorrected = None

    def _measured(self, observation: Observation, key: str, like: Rows) -> Rows:
        if key not in (observation := dict(leaves(observation))):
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

    def admit(self, plan: Rows, trimmed: bool) -> Rows:
        """A copy of `plan` as it will really run after the last command.

        A `trimmed` plan lacks its first rows. After a hold, it begins where the robot never went.
        """
        assert self.last is not None
        # The reflex will add its correction to this plan too, so it must not be counted twice.
        last = self.last if self._uncorrected is None else self._uncorrected
        plan = np.clip(plan, self._lower, self._upper, dtype=float)
        if trimmed and self.holding and self._space.is_position.any():
            self._resume(plan, last)
        if self._rate_limited or self._resuming:
            limits = np.broadcast_to(self._step, plan.shape).copy()
            gentle = np.minimum(np.where(self._closing > 0, self._closing, np.inf), self._step)
            limits[..., : self._resuming, :] = gentle[..., None, :]
            steps = np.diff(plan, axis=-2, prepend=last[..., None, :])
            over = (np.abs(steps) > limits).any(axis=-1).reshape(-1, plan.shape[-2]).any(axis=0)
            lagging = False
            for row, too_fast in enumerate(over.tolist()):
                if too_fast or lagging:  # once it has caught up, the plan runs as it is
                    previous, wanted = plan[..., row - 1, :] if row else last, plan[..., row, :]
                    limited = _towards(wanted, previous, limits[..., row, :])
                    lagging = too_fast or bool((limited != wanted).any())
                    plan[..., row, :] = limited
        return plan

    def _resume(self, plan: Rows, held: Rows) -> None:
        """For a while, let positions move only as fast as the plan does and the gap to it needs."""
        own_step = np.abs(np.diff(plan, axis=-2)).max(axis=-2, initial=0)
        jump = np.abs(plan[..., 0, :] - held) - own_step
        closing = (own_step + jump / self._resume_ticks) * (self._space.is_position & (jump > 0))
        # Another hold on the way must not slow it down, or short chunks would never arrive.
        self._closing = np.maximum(closing, self._closing) if self._resuming else closing
        self._resuming = self._resume_ticks

    def send(self, action: Rows, correction: Rows | None = None) -> Rows:
        """Check a planned command on its way out, with the reflex's correction."""
        self._resuming = max(0, self._resuming - 1)
        if correction is None:
            return self._checked(action)
        self._uncorrected = action
        return self._checked(action + correction)

    def _checked(self, action: Rows) -> Rows:
        assert self.last is not None
        if self._bounded:
            action = np.minimum(np.maximum(action, self._lower), self._upper)
        # The rate limit comes last: a robot that starts out of bounds ramps in rather than jumps.
        if self._rate_limited:
            action = _towards(action, self.last, self._step)
        self._before, self.last = self.last, action
        self.holding = self.at_rest = False
        return action.copy()

    def hold(self) -> Rows:
        """Deltas go to zero, positions brake and stay, and discrete dimensions keep their value."""
        assert self.last is not None and self._before is not None
        space, last = self._space, self.last
        velocity = (last - self._before) * space.is_position
        velocity = np.sign(velocity) * np.maximum(np.abs(velocity) - self._deceleration, 0)
        action = self._checked(np.where(space.is_delta, 0.0, last + velocity))
        self.holding, self._uncorrected = True, None
        self.at_rest = bool((action == np.where(space.is_delta, 0.0, last)).all())
        return action

    def stand_still(self) -> None:
        """Time has passed with no commands: the robot has stopped, and may have been moved."""
        if self._space.measured is not None and self._space.is_position.any():
            self.last, self.at_rest = None, True  # there is no safe hold until it is measured again
        elif self.last is not None:
            self.last = np.where(self._space.is_delta, 0.0, self.last)
        self._before, self._resuming, self._uncorrected = self.last, 0, None


def _towards(target: Rows, last: Rows, step: Rows) -> Rows:
    return np.minimum(np.maximum(target, last - step), last + step)

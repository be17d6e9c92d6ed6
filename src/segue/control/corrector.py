"""A reflex at work on one robot: when it may correct, by how much, and how fast."""

from collections import deque

import numpy as np

from segue.core.policy import Observation
from segue.core.spec import Rows, Spec
from segue.reflex import Reflex
from segue.reflex.view import Floats, prompt_code

RISE_S = 0.1
"""The correction of a position target takes this long between zero and its bound."""


class Corrector:
    """Arrays may have leading batch axes. Discrete dimensions are never corrected."""

    def __init__(self, reflex: Reflex, spec: Spec, batch: tuple[int, ...]) -> None:
        space = spec.actions
        self._reflex, self._view, self._batch = reflex, reflex.view, batch
        self._high = np.where(space.is_discrete, 0.0, reflex.bound.astype(float))
        self._low = -self._high
        self._slews = bool(space.is_position.any())
        self._slew = np.where(space.is_position, self._high / max(2, RISE_S * spec.hz), np.inf)
        self._sensed: deque[Floats] = deque(maxlen=self._view.memory)
        self._prompts = reflex.info.get("prompts")
        self._last = self._none = np.zeros((*batch, space.dim))

    def see(self, observation: Observation, fresh: bool) -> None:
        """An observation that cannot be read is no error here: the next request will name it."""
        if self._prompts is not None:
            fresh = fresh and prompt_code(observation) in self._prompts
        try:
            sensed = self._view.sense(observation, self._batch) if fresh else None
        except (KeyError, TypeError, ValueError, RuntimeError):
            sensed = None
        if sensed is None:
            self._sensed.clear()
        elif self._sensed:
            self._sensed.append(sensed)
        else:
            self._sensed.extend([sensed] * self._view.memory)

    def correct(self, plan: Rows, age: int, allowed: bool) -> Rows:
        """What to add to row 0 of `plan`, which was made from the observation of `age` ticks ago.

        At age 0 the plan is the policy's own answer to this observation, and is left alone.
        """
        wanted = self._none
        if allowed and age and self._sensed:
            inputs = self._view.inputs(self._sensed, plan, age)
            wanted = self._reflex.propose(inputs, plan[..., 0, :])
            wanted = np.fmin(np.fmax(wanted, self._low), self._high)
        if self._slews:
            last = self._last
            wanted = self._last = np.minimum(
                np.maximum(wanted, last - self._slew), last + self._slew
            )
        return wanted

    def rest(self) -> None:
        """A hold brakes from the corrected command, so nothing is left to fade."""
        self._last = self._none

"""What the policy gets to see: recent ticks, copied only when they are needed."""

import time
from collections import deque

from segue.core.errors import ObservationError
from segue.core.observation import declared, non_finite_key, snapshot, stack
from segue.core.policy import Observation
from segue.core.spec import Spec


def age_s(timestamp: float) -> float:
    """Drivers stamp with either clock, and the two are decades apart."""
    return min(abs(time.monotonic() - timestamp), abs(time.time() - timestamp))


class Unfit(ObservationError):
    """This tick's observation must not be planned from, though the next may be fine."""


class Senses:
    """Keeps the last `spec.history` ticks. Until there are that many, the first is repeated."""

    def __init__(self, spec: Spec, batch: tuple[int, ...], max_age_s: float) -> None:
        self._spec, self._axis, self._max_age_s = spec, len(batch), max_age_s
        self._history: deque[Observation] = deque(maxlen=spec.history)

    def see(self, observation: Observation) -> None:
        if self._spec.history > 1:
            copy = snapshot(declared(observation, self._spec))
            self._history.extend([copy] * (1 if self._history else self._spec.history))

    def is_fresh(self, timestamp: float | None) -> bool:
        return timestamp is None or age_s(timestamp) <= self._max_age_s

    def capture(self, observation: Observation, timestamp: float | None) -> Observation:
        """A private copy for a request."""
        if timestamp is not None and not self.is_fresh(timestamp):
            raise Unfit(
                f"The observation is stale: its timestamp is {age_s(timestamp):.2f} s from now, "
                f"and max_age is {self._max_age_s:g} s."
            )
        if self._spec.history > 1:
            copy = stack(self._history, self._axis)
        else:
            copy = snapshot(declared(observation, self._spec))
        if (key := non_finite_key(copy)) is not None:
            raise Unfit(f"Observation {key!r} holds a non-finite number (NaN or infinity).")
        return copy

"""A simulated task: many episodes that step in lockstep."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from segue.core.policy import Observation
from segue.core.spec import ActionSpace, Rows


class Outcome(IntEnum):
    RUNNING = 0
    SUCCESS = 1
    COLLISION = 2
    """A failure that ends the episode early: a crash, a fall, a drop."""
    TIMEOUT = 3


@dataclass(frozen=True)
class Shape:
    """A disc of `radius` around its one point or, with no radius, a polygon."""

    role: Literal["robot", "obstacle", "object", "goal"]
    points: Sequence[tuple[float, float]]
    radius: float = 0.0


@dataclass(frozen=True)
class Scene:
    """What one episode looks like now. `view` is `(left, bottom, right, top)`, with y up."""

    view: tuple[float, float, float, float]
    shapes: Sequence[Shape]


class Task(Protocol):
    """Episodes in lockstep: every array has a leading axis with one entry per episode.

    An episode depends only on its own seed and actions, whatever else is in the batch. Once it has
    ended, its `outcome` and `progress` stay as they are, and its observation stays finite.
    """

    name: str
    hz: float
    actions: ActionSpace
    max_steps: int
    outcome: NDArray[np.int8]
    """An `Outcome` for each episode. None is `RUNNING` after `max_steps` steps."""
    progress: NDArray[np.float64]
    """The best share of the job done so far, from 0 to 1."""

    def reset(self, seeds: Sequence[int]) -> Observation:
        """Start one episode per seed."""

    def step(self, actions: Rows) -> Observation:
        """Advance one tick under `(episodes, dim)` actions."""

    def scene(self, episode: int = 0) -> Scene:
        """The picture that reports animate."""
